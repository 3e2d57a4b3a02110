"""Causes that spoil many YOLO rows at once, and how each is mended without removing a row."""

import re
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import DropColumn, Edit, Fix, ReplaceLine
from dsguard.core.kernels import pc
from dsguard.core.schemas import MaskType
from dsguard.core.wording import literal
from dsguard.formats.common.text import parse_number, read_lines
from dsguard.formats.common.text_rows import TextRows
from dsguard.formats.yolo.config import BOX_COLUMNS, SLACK, Config
from dsguard.rules.context import Context
from dsguard.rules.masks import bad_keypoints, bad_polygon

_MOST = 0.8
_SAMPLE = 2000
_DROPPED = "confidence column dropped"
_WRITTEN_BREAK = re.compile(r"(?:\\r)?[\\/]n")
_MOST_DECIMALS = 10  # beyond that they are a float's own digits, whose count varies


def _fit_image(boxes: Floats) -> BoolArray:
    centres, sides = boxes[:, :2], boxes[:, 2:4]
    return np.asarray(((sides > 0) & (np.abs(centres - 0.5) + sides / 2 <= 0.5 + SLACK)).all(axis=1))


def spare_column(rows: Floats) -> int | None:
    """In rows of six numbers. Ultralytics writes a confidence or a track last, and mAP tools a confidence second."""
    last, second = (_fit_image(rows[:, first:]).mean() for first in (1, 2))
    if max(last, second) >= _MOST:
        return BOX_COLUMNS if last >= second else 1
    # The boxes have a fault of their own. If they are in pixels, the confidence is the only fraction.
    fractions = np.flatnonzero((np.abs(rows[:, 1:] - 0.5) <= 0.5).all(axis=0)) + 1
    return int(fractions[0]) if fractions.tolist() in ([1], [BOX_COLUMNS]) else None


def _drop_column(column: int, context: Context, found: Diagnostic) -> Fix:
    return Fix(_DROPPED, lambda row: [DropColumn(found.file or "", found.line or 0, column)], is_safe=False)


DROP_COLUMN = {column: partial(_drop_column, column) for column in (1, BOX_COLUMNS)}


def joined_rows(text: TextRows, values: Floats, has_word: BoolArray, width: int) -> dict[int, list[str]]:
    """The lines that hold several rows of `width` columns, each with those rows."""
    is_long = text.count > width
    if not is_long.any():
        return {}
    rows = np.flatnonzero(is_long)
    start, count = text.start[rows], text.count[rows]
    last, before = (columns.integers(pc.binary_length(text.take_fields(start + width - at))) for at in (1, 2))
    is_spaced = (count % width == 0) & (values[start + width] % 1 == 0)
    is_glued = (count % (width - 1) == 1) & (last > before)
    suspects = rows[is_spaced | is_glued | has_word[rows]].tolist()
    found = {row: parts for row in suspects if (parts := _split(text.text[row].as_py(), width))}
    # A polygon can look like this by chance, though not most of the polygons.
    is_polygon = (text.count % 2 == 1) & ~has_word & (width <= BOX_COLUMNS + 1)
    return found if len(found) * 2 > len(rows) else {row: found[row] for row in found if not is_polygon[row]}


def _split(line: str, width: int) -> list[str] | None:
    fields = _WRITTEN_BREAK.sub(" ", line).split()
    for attempt in (fields, _unglued(fields, width)):
        numbers = np.array([parse_number(field) for field in attempt], float)
        is_whole = len(attempt) % width == 0 and all(map(str.isdigit, attempt[::width]))
        if attempt and is_whole and _fit_image(numbers.reshape(-1, width)[:, 1:]).mean() >= _MOST and attempt[width:]:
            return [" ".join(attempt[at : at + width]) for at in range(0, len(attempt), width)]
    return None


def _unglued(fields: list[str], width: int) -> list[str]:
    """With a fixed count of decimals, the digits beyond it are the next row's class."""
    joints = range(width - 1, len(fields) - 1, width - 1)
    decimals = {len(field.partition(".")[2]) for at, field in enumerate(fields) if at and at not in joints}
    if len(decimals) != 1 or not 2 <= max(decimals) <= _MOST_DECIMALS:
        return []
    ends = {at: fields[at].find(".") + 1 + max(decimals) for at in joints}
    return [part for at, f in enumerate(fields) for part in ([f[: ends[at]], f[ends[at] :]] if at in ends else [f])]


def _numbers(data: Dataset, rows: Rows) -> Iterator[Floats]:
    """What follows the box in each of these rows."""
    lines = cache(partial(read_lines, data.source.storage))
    for record in columns.take(data.annotations.select(["file", "line"]), rows).to_pylist():
        fields = lines(record["file"])[record["line"] - 1].split()
        yield np.array([parse_number(field) for field in fields[BOX_COLUMNS:]], float)


def _keypoint_shape(numbers: Floats) -> tuple[int, int] | None:
    """That of a matrix with a row for each object."""
    for per_point in (3, 2):
        if numbers.shape[1] % per_point == 0:
            points = numbers.reshape(-1, per_point)
            if (np.abs(points[:, :2] - 0.5) <= 0.5 + SLACK).mean() >= 0.95 and np.isin(points[:, 2:], (0, 1, 2)).all():
                return numbers.shape[1] // per_point, per_point
    return None


def _drop_last(context: Context, found: Diagnostic) -> Fix:
    def edits(row: int) -> list[DropColumn]:
        file, line = (context.data.annotations[name][row].as_py() for name in ("file", "line"))
        return [DropColumn(file, line, -1)]

    return Fix(_DROPPED, edits, is_safe=False)


def _set_shape(config: Config, shape: tuple[int, int] | None, context: Context, found: Diagnostic) -> Fix:
    """Old lines become comments, so that the others keep their numbers."""

    @cache
    def planned() -> list[Edit]:
        text = read_lines(context.data.source.storage, config.path)
        keeps_order = shape and len(config.flip_order or ()) == shape[0]
        lines = [*config.lines["kpt_shape"], *(() if keeps_order else config.lines.get("flip_idx", ()))]
        new = {line: f"# {text[line - 1]}" for line in lines if line <= len(text)}
        new |= {lines[0]: f"kpt_shape: {list(shape)}"} if shape else {}
        return [ReplaceLine(config.path, line, each) for line, each in new.items()]

    return Fix(
        f"kpt_shape set to {list(shape)}" if shape else "kpt_shape removed", lambda row: planned(), is_safe=False
    )


def _with_keypoint_cause(context: Context, config: Config, found: Diagnostic) -> Diagnostic:
    data, stated = context.data, config.keypoint_shape or (0, 0)
    sample = list(_numbers(data, found.rows[:: len(found.rows) // _SAMPLE + 1]))
    if len(set(map(len, sample))) > 1:
        return found
    numbers = np.array(sample)
    if numbers.shape[1] == stated[0] * stated[1] + 1 and _keypoint_shape(numbers[:, :-1]) == stated:
        return found.mended_by(_drop_last, "The last column seems to be a confidence: remove it.")
    shape = _keypoint_shape(numbers) if numbers.size else None
    is_every_row = found.count == context.kept.sum()
    has_own_line = sum(config.lines["kpt_shape"].start == lines.start for lines in config.lines.values()) == 1
    if is_every_row and has_own_line and shape != stated and (shape or not numbers.size):
        hint = f"The rows fit kpt_shape: {list(shape)}. Write that in" if shape else "Remove kpt_shape from"
        return found.mended_by(partial(_set_shape, config, shape), f"{hint} {literal(config.path)}.")
    return found


def with_causes(context: Context, config: Config | None, found: Diagnostic) -> Diagnostics:
    if found.case is bad_keypoints and config and config.keypoint_shape:
        yield _with_keypoint_cause(context, config, found)
    elif found.case is bad_polygon:
        # A program adds a confidence to every row of a file, and a file that was cut short loses the end of one.
        annotations = context.data.annotations
        files, _ = columns.codes(annotations["file"])
        is_polygon = columns.integers(annotations["mask_type"]) == MaskType.POLYGON
        has_even = np.bincount(files, is_polygon & ~columns.present(annotations["mask_defect"])) > 0
        is_spare = ~has_even[files[found.rows]]
        is_spare &= is_spare.sum() > 1
        yield found.only(is_spare).mended_by(_drop_last, "The last column seems to be a confidence: remove it.")
        yield found.only(~is_spare)
    else:
        yield found
