"""Finding and reading KITTI object labels."""

import re
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.classes import DONT_CARE
from dsguard.core.columns import BoolArray, Floats, Rows, text_scalar
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostics
from dsguard.core.files import Storage
from dsguard.core.kernels import pc
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, number, shortened
from dsguard.formats.base import FormatMatch, PassedOver, Tree
from dsguard.formats.common import label_folders
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.row_kinds import RowKind
from dsguard.formats.common.text import Oddity, UnreadableError, parse_number, read_text
from dsguard.formats.common.text_rows import TextRows, read_rows
from dsguard.formats.kitti.fields import ATTRIBUTES, BOX, CALIBRATION, COLUMN_NAMES, POINT_CLOUDS
from dsguard.formats.kitti.frames import files_beside
from dsguard.rules.context import Context
from dsguard.rules.conventions import kitti_field_out_of_range
from dsguard.rules.records import RARELY_REFUSED
from dsguard.storage import read_each

_OWN_FOLDER = re.compile(r"label_0?2", re.IGNORECASE)
_JOINED_ROWS = re.compile(r"-?\d+(\.\d+)?[^\W\d_]\w+")
_ROW = re.compile(r"([^\W\d]\S*(?: [-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?){14,15})(?:[\\/]n)? ?")
_HALF_TURN = 3.15  # π, as files round it
_NUMBERS = len(COLUMN_NAMES) - 1  # without the score


def detect(tree: Tree) -> FormatMatch:
    by_content, undecided, by_kind = label_folders.sort_text_folders(tree, RowKind.KITTI)
    passed_over = {
        tree.only_file or folder: PassedOver(kind) for folder, kind in by_kind.items() if kind is RowKind.TRACKING
    }
    return label_folders.match_from(tree, by_content, undecided, _OWN_FOLDER, passed_over)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    parts = label_folders.read_batches(tree, found, partial(_read_batch, tree.storage), size=1000)
    data = label_folders.assemble(tree, found, parts).with_corners().with_source(load_details=_load_details)
    return data.with_images(
        calibration_file=files_beside(tree.listing, list(found.files), [CALIBRATION], ".txt"),
        point_cloud_file=files_beside(tree.listing, list(found.files), POINT_CLOUDS, ".bin"),
    )


def check_row_order(context: Context) -> Diagnostics:
    data = context.data
    early = np.flatnonzero(data.is_region[:-1] & ~data.is_region[1:] & (np.diff(data.image_rows) == 0))
    files = counted(len(np.unique(data.image_rows[early])), "{file|files}")
    message = f"DontCare comes before an object in {files}, and OpenPCDet takes the first rows as the objects"
    yield RARELY_REFUSED.in_rows(TableName.ANNOTATIONS, early[:1], message)


def _read_batch(storage: Storage, paths: Sequence[str]) -> Batch:
    text = read_rows(storage, paths)
    name_fields = _count_name_fields(text)
    rows = np.flatnonzero(name_fields)
    values, has_score, is_valid = _read_numbers(text, rows, name_fields[rows])
    rows, values, has_score = rows[is_valid], values[is_valid], has_score[is_valid]
    names = _class_names(text, rows, name_fields[rows])
    is_region = columns.flags(pc.equal(pc.utf8_lower(names), text_scalar(DONT_CARE.lower())))
    _note_oddities(text, rows, name_fields[rows], has_score, is_region)
    note_impossible_fields(text, rows, values)
    annotations = {"image": text.file[rows], "line": text.line[rows], "ignore_region": is_region}
    annotations |= zip(schemas.STATED, values[:, BOX].T, strict=True)
    for name, where, stored_in, placeholder in ATTRIBUTES:
        is_unknown = ~has_score if name == "score" else (values[:, where] == placeholder).all(axis=1)
        annotations |= zip(stored_in, (columns.nullable(each, is_unknown) for each in values[:, where].T), strict=True)
    images = columns.partial_table(schemas.IMAGES, {"malformed": text.unreadable})
    names = columns.only_where(~is_region, names)
    return Batch(images, columns.partial_table(schemas.ANNOTATIONS, annotations), names, text.faults())


def _count_name_fields(text: TextRows) -> Rows:
    """How many fields each row's class takes. 0 for a row of the wrong length, which is reported."""
    name_fields = np.ones(len(text.count), np.int64)
    sixteen = np.flatnonzero(text.count == _NUMBERS + 2)
    _, second_is_word = text.numbers(text.start[sixteen] + 1, sixteen)
    doubtful = np.flatnonzero((text.count != _NUMBERS + 1) & (text.count != _NUMBERS + 2))
    for row in np.union1d(doubtful, sixteen[second_is_word]).tolist():
        fields = text.text[row].as_py().split()
        words = next((at for at, field in enumerate(fields) if at and parse_number(field) is not None), 0)
        if words and len(fields) - words in (_NUMBERS, _NUMBERS + 1):
            name_fields[row] = words
            continue
        name_fields[row] = 0
        message = f"the row has {len(fields):,} column{'s' * (len(fields) > 1)}, where KITTI has 15 or 16"
        joined = next(filter(_JOINED_ROWS.fullmatch, fields[_NUMBERS:]), None)
        message += f": line breaks are missing, as in {shortened(joined)!r}" if joined else ""
        if len(parts := _split_rows(" ".join(fields))) > 1:
            text.report_joined(row, message if joined else f"{message}: line breaks are missing", parts)
        else:
            text.report(row, message)
    return name_fields


def _split_rows(line: str) -> list[str]:
    """Nothing, unless the line is whole rows from end to end."""
    rows, end = [], 0
    while found := _ROW.match(line, end):
        rows.append(found[1])
        end = found.end()
    return rows if end == len(line) else []


def _read_numbers(text: TextRows, rows: Rows, name_fields: Rows) -> tuple[Floats, BoolArray, BoolArray]:
    """A matrix of the rows' numbers, which rows have a score, and which hold nothing but numbers."""
    count = text.count[rows] - name_fields
    column = np.arange(len(COLUMN_NAMES))
    exists = column < count[:, None]
    positions = (text.start[rows] + name_fields)[:, None] + column
    values, is_word = np.full(exists.shape, np.nan), np.zeros(exists.shape, bool)
    values[exists], is_word[exists] = text.numbers(positions[exists], np.repeat(rows, count))
    for at in np.flatnonzero(is_word.any(axis=1)).tolist():
        first = int(is_word[at].argmax())
        word = shortened(text.fields[int(positions[at, first])].as_py())
        text.report(int(rows[at]), f"{COLUMN_NAMES[first]} is {word!r}, not a number")
    return values, exists[:, -1], is_word.sum(axis=1) == 0


def _class_names(text: TextRows, rows: Rows, name_fields: Rows) -> pa.Array:
    names = text.take_fields(text.start[rows])
    spaced = name_fields > 1
    if not spaced.any():
        return names
    spans = zip(text.start[rows][spaced].tolist(), name_fields[spaced].tolist(), strict=True)
    whole = [" ".join(text.fields[start : start + count].to_pylist()) for start, count in spans]
    return pc.replace_with_mask(names, columns.to_arrow(spaced, pa.bool_()), columns.to_arrow(whole, columns.TEXT))


def _note_oddities(text: TextRows, rows: Rows, name_fields: Rows, has_score: BoolArray, is_region: BoolArray) -> None:
    """The loaders of torchvision, mmdetection3d and OpenPCDet split each line on one space."""
    text.note_odd(rows[name_fields > 1], Oddity("a class name has a space", key="a class name holds a space"))
    text.note_odd_lines(*text.blank_lines, Oddity("has a blank line", key="has a blank line"))
    wide_gaps = columns.flags(pc.match_substring_regex(text.text, r"[\t\p{Z}][\t\p{Z}]|\t"))
    gaps = Oddity("columns are not separated by single spaces", key="columns are not separated by single spaces")
    text.note_odd(rows[wide_gaps[rows]], gaps)
    occluded = text.take_fields(text.start[rows] + name_fields + 1)
    is_whole = columns.flags(pc.match_substring_regex(occluded, r"^[-+]?\d+$"))
    text.note_odd(
        rows[~is_whole], Oddity("occluded is not an integer", key="occluded is not written as a whole number")
    )
    # One number too many shifts the box by a column, and looks just like a score.
    unscored_files = text.file[rows[~has_score & ~is_region]]
    mixed = has_score & np.isin(text.file[rows], unscored_files)
    key = "a row has 16 columns where others have 15: its last is read as a score"
    text.note_odd(rows[mixed], Oddity("a row has 16 columns where others have 15: its last is read as a score", key))


def note_impossible_fields(text: TextRows, rows: Rows, values: Floats) -> None:
    """The devkit's ranges. -1, -10 and zeros are how tools say that they do not know."""
    (truncated, occluded, alpha), sizes, rotation = values.T[:3], values.T[7:10], values.T[13]
    angles = "from -π to π"
    checks = [
        (0, ((truncated >= 0) & (truncated <= 1)) | (truncated == -1), "from 0 to 1"),
        (1, np.isin(occluded, (-1, 0, 1, 2, 3)), "0, 1, 2 or 3"),
        (2, (np.abs(alpha) <= _HALF_TURN) | (alpha == -10), angles),
        *((at, (side >= 0) | (side == -1) | (side == -1000), "a size in metres") for at, side in enumerate(sizes, 7)),
        (13, (np.abs(rotation) <= _HALF_TURN) | (rotation == -10), angles),
    ]
    for at in np.flatnonzero(~np.logical_and.reduce([is_fine for _, is_fine, _ in checks])).tolist():
        wrong = [
            f"{COLUMN_NAMES[c]} is {number(values[at, c])}, not {valid}" for c, fine, valid in checks if not fine[at]
        ]
        text.report(int(rows[at]), "; ".join(wrong), kitti_field_out_of_range)


def _attributes(annotations: pa.Table) -> pa.Array:
    """Each row's other fields as the JSON of its `extra` column."""

    def joined(*parts: str | pa.Array, separator: str = "") -> pa.Array:
        texts = (text_scalar(part) if isinstance(part, str) else part for part in parts)
        return pc.binary_join_element_wise(*texts, text_scalar(separator))

    def as_json(numbers: pa.ChunkedArray) -> pa.Array:
        texts = numbers.cast(columns.TEXT)
        return pc.if_else(pc.is_finite(numbers), texts, joined('"', texts, '"'))  # JSON has no NaN

    members: list[pa.Array] = []
    for name, _, stored_in, _ in ATTRIBUTES:
        value = joined(*(as_json(annotations[column]) for column in stored_in), separator=",")
        opening, closing = "[]" if len(stored_in) > 1 else ("", "")
        members.append(joined(f'{"," if members else ""}"{name}":{opening}', value, closing).fill_null(text_scalar("")))
    return joined('{"attributes":{', *members, "}}")


def _load_details(data: Dataset, shapes: bool) -> Dataset:
    """Calibration is kept as an attribute of its image, so that it survives a trip through another format."""
    storage, calibrations = data.source.storage, data.images["calibration_file"].to_pylist()
    outside = data.links_outside(filter(None, calibrations))

    def as_extra(calibration: str | None) -> bytes | None:
        if calibration is None or calibration in outside:
            return None
        try:
            return msgspec.json.encode({"attributes": {CALIBRATION: read_text(storage, calibration)}})
        except UnreadableError:
            return None

    extras = list(read_each(storage, as_extra, calibrations))
    data = data.with_images(extra=extras).with_annotations(extra=_attributes(data.annotations))
    return data.with_inventory(unread={"unreadable-calibration-files": extras.count(None) - calibrations.count(None)})
