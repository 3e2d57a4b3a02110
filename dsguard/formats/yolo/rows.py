"""Parsing YOLO rows: a class, then a box, a polygon, or a box and keypoints, all as fractions of the image."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.boxes import BoxFormat, to_pixels
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import Storage
from dsguard.core.masks import extents, keypoint_defect
from dsguard.core.schemas import MaskType
from dsguard.core.wording import counted, number, shortened
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.text import UnreadableError, parse_number, read_lines
from dsguard.formats.common.text_rows import TextRows, read_rows
from dsguard.formats.yolo import mending
from dsguard.formats.yolo.config import BOX_COLUMNS, SLACK

BOXES = BoxFormat("cxcywh", normalised=True)
_LARGEST_CLASS = 2**31


def read_batch(storage: Storage, keypoint_shape: tuple[int, int] | None, paths: Sequence[str]) -> Batch:
    """`names` holds each row's class number."""
    text = read_rows(storage, paths)
    owners = np.repeat(np.arange(len(text.count)), text.count)
    values, is_word = text.numbers(np.arange(len(owners)), owners)
    rows = _valid_rows(text, values, is_word, owners, keypoint_shape)
    start, count = text.start[rows], text.count[rows]
    is_pose = _are_poses(values, start, count, keypoint_shape)
    is_polygon = (count > BOX_COLUMNS) & ~is_pose

    stated = values[start[:, None] + np.arange(1, BOX_COLUMNS)]
    found: dict[str, Any] = {"image": text.file[rows], "line": text.line[rows]}
    has_box = np.ones(len(rows), bool)
    if is_polygon.any():
        has_box, more = _read_polygons(values, start, count, is_polygon, stated)
        found |= more
    if is_pose.any() or keypoint_shape:
        found |= _keypoint_columns(values, start, count, ~is_polygon if keypoint_shape else is_pose, keypoint_shape)
    found |= {name: columns.nullable(side, ~has_box) for name, side in zip(schemas.STATED, stated.T, strict=True)}
    return Batch(
        columns.partial_table(schemas.IMAGES, {"malformed": text.unreadable}),
        columns.partial_table(schemas.ANNOTATIONS, found),
        columns.to_arrow(values[start], pa.int64()),
        text.faults(),
    )


def _valid_rows(
    text: TextRows, values: Floats, is_word: BoolArray, owners: Rows, keypoint_shape: tuple[int, int] | None
) -> Rows:
    classes = values[text.start]
    with np.errstate(invalid="ignore"):
        is_whole = (classes == np.floor(classes)) & (np.abs(classes) < _LARGEST_CLASS)
    has_word = np.bincount(owners[is_word], minlength=len(classes)) > 0
    is_valid = is_whole & ~has_word & (text.count >= BOX_COLUMNS) & (text.count != BOX_COLUMNS + 1)
    widths = [BOX_COLUMNS + int(np.prod(keypoint_shape))] if keypoint_shape else [BOX_COLUMNS + 1, BOX_COLUMNS]
    joined = dict(item for width in widths for item in mending.joined_rows(text, values, has_word, width).items())
    for row, parts in joined.items():
        text.report_joined(row, f"the line holds {len(parts):,} rows: line breaks are missing", parts)
        is_valid[row] = False
    has_six = is_whole & ~has_word & (text.count == BOX_COLUMNS + 1)
    spare = mending.spare_column(values[text.start[has_six, None] + np.arange(6)]) if has_six.any() else None
    for row in np.flatnonzero(has_six).tolist():
        message = f"the row has 6 columns, where a box has 5: is the {'second' if spare == 1 else 'last'} a confidence?"
        text.report(row, message, mend=mending.DROP_COLUMN[spare] if spare else None)
    for row in sorted(set(np.flatnonzero(~is_valid & ~has_six).tolist()) - joined.keys()):
        fields = text.text[row].as_py().split()
        word = next((field for field in fields if parse_number(field) is None), None)
        if len(fields) < BOX_COLUMNS:
            message = f"the row has {counted(len(fields), '{column|columns}')}, where a box has 5"
        elif word is not None:
            message = f"{shortened(word)!r} is not a number"
        else:
            message = f"the class is {shortened(fields[0])}, not a whole number"
        text.report(row, message)
    return np.flatnonzero(is_valid)


def _are_poses(values: Floats, start: Rows, count: Rows, keypoint_shape: tuple[int, int] | None) -> BoolArray:
    if keypoint_shape:
        return count > BOX_COLUMNS
    # With no config to say so, keypoints show by a visibility flag in every third place.
    is_pose: BoolArray = (count > BOX_COLUMNS) & ((count - BOX_COLUMNS) % 3 == 0)
    is_pose[is_pose] = np.isin(values[start[is_pose] + count[is_pose] - 1], (0, 1, 2))
    for at in np.flatnonzero(is_pose).tolist():
        flags = values[start[at] + BOX_COLUMNS + 2 : start[at] + count[at] : 3]
        is_pose[at] = np.isin(flags, (0, 1, 2)).all() and (count[at] % 2 == 0 or 2 in flags or len(flags) > 3)
    return is_pose


def _read_polygons(
    values: Floats, start: Rows, count: Rows, is_polygon: BoolArray, stated: Floats
) -> tuple[BoolArray, dict[str, Any]]:
    """Puts the box around each polygon into `stated`. Returns which rows have a box, and the mask columns."""
    is_even = is_polygon & (count % 2 == 1)
    lengths = count[is_even] - 1
    positions = np.repeat(start[is_even] + 1 - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    x0, y0, x1, y1 = extents(values[positions], lengths.astype(np.int64)).T
    stated[is_even] = np.column_stack(BOXES.from_corners((x0, y0, x1, y1)))
    is_odd = is_polygon & ~is_even
    defects = [
        f"the polygon has an odd count of numbers, {n - 1}" if odd else None
        for odd, n in zip(is_odd, count, strict=True)
    ]
    kinds, points = np.where(is_polygon, MaskType.POLYGON, MaskType.NONE), np.where(is_even, count // 2, 0)
    return ~is_odd, {"mask_type": kinds, "mask_defect": defects, "polygon_points": points}


def _keypoint_columns(
    values: Floats, start: Rows, count: Rows, is_pose: BoolArray, shape: tuple[int, int] | None
) -> dict[str, Any]:
    numbers: list[int | None] = [None] * len(start)
    defects: list[str | None] = [None] * len(start)
    for at in np.flatnonzero(is_pose).tolist():
        given = values[start[at] + BOX_COLUMNS : start[at] + count[at]]
        points, per_point = shape or (len(given) // 3, 3)
        if len(given) != points * per_point:
            defects[at] = f"the row has {count[at]} columns, where kpt_shape needs {BOX_COLUMNS + points * per_point}"
            continue
        triples = _triples(given, per_point)
        outside = triples[:, :2][np.abs(triples[:, :2] - 0.5) > 0.5 + SLACK]
        stray = f"a keypoint is at {number(outside[0])}, outside 0 to 1" if len(outside) else None
        numbers[at], defects[at] = points * 3, keypoint_defect(triples.ravel().tolist()) or stray
    return {"keypoint_numbers": numbers, "keypoint_defect": defects}


def _triples(numbers: Floats, per_point: int) -> Floats:
    points = numbers.reshape(-1, per_point)
    if per_point == 3:
        return points
    return np.column_stack([points, np.where(points.any(axis=1), 2.0, 0.0)])


def load_details(data: Dataset, shapes: bool) -> Dataset:
    """Read polygons and keypoints again, now in pixels. With no image size they stay as written, in `extra`."""
    table = data.annotations
    is_polygon = (columns.integers(table["mask_type"]) == MaskType.POLYGON) & ~columns.present(table["mask_defect"])
    keypoint_numbers, lines = columns.integers(table["keypoint_numbers"]), columns.integers(table["line"])
    rows = np.flatnonzero(is_polygon | (keypoint_numbers > 0))
    if not len(rows):
        return data
    file_codes, files = columns.codes(table["file"])
    sizes = np.column_stack([data.boxes.image_width, data.boxes.image_height])
    filled: dict[str, list[bytes | None]] = {
        name: [None] * len(table) for name in ("segmentation", "keypoints", "extra")
    }
    current, text = -1, list[str]()
    for row in rows.tolist():
        try:
            if file_codes[row] != current:
                current, text = file_codes[row], read_lines(data.source.storage, files[file_codes[row]])
            numbers = np.array([parse_number(field) for field in text[lines[row] - 1].split()[1:]], float)
            fields = _details(numbers, keypoint_numbers[row], None if data.boxes.is_nominal[row] else sizes[row])
        except (UnreadableError, IndexError, ValueError) as error:
            raise UsageError(f"{files[file_codes[row]]} changed while it was being read") from error
        for name, value in fields.items():
            filled[name][row] = msgspec.json.encode(value)
    return data.with_annotations(**filled)


def _details(numbers: Floats, keypoint_numbers: int, size: Any) -> dict[str, Any]:
    if size is None:
        return {"extra": {"attributes": {"normalised_row": numbers.tolist()}}}
    if keypoint_numbers <= 0:
        return {"segmentation": [to_pixels(numbers.reshape(-1, 2), size).ravel().tolist()]}
    given = numbers[BOX_COLUMNS - 1 :]
    triples = _triples(given, len(given) * 3 // keypoint_numbers)
    points = zip(to_pixels(triples[:, :2], size).tolist(), triples[:, 2].tolist(), strict=True)
    keypoints = [value for (x, y), flag in points for value in (x, y, int(flag) if flag in (0, 1, 2) else flag)]
    return {"keypoints": keypoints, "extra": {"num_keypoints": int((triples[:, 2] > 0).sum())}}
