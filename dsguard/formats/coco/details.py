"""Going back to a COCO file for whole records. A check needs none of them, so they stay on disk until asked."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.schemas import TableName
from dsguard.formats.coco.document import Span
from dsguard.formats.coco.records import REGIONS
from dsguard.formats.common.json_values import encode
from dsguard.formats.common.text import UnreadableError, write_text
from dsguard.parallel import Runner


class Piece(NamedTuple):
    span: Span
    records: int
    may_have_extras: bool


Slices = Mapping[str, list[Piece]]
"""For each array of one file, its slices."""
RawRecord = dict[str, msgspec.Raw]


class _Shapes(msgspec.Struct, gc=False):
    segmentation: msgspec.Raw = None  # type: ignore[assignment]


_RECORDS, _SHAPES = msgspec.json.Decoder(list[RawRecord]), msgspec.json.Decoder(list[_Shapes])
_IMAGE_KEYS = frozenset(("id", "file_name", "width", "height", REGIONS))
_ANNOTATION_KEYS = frozenset(("id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "keypoints"))


def _records(piece: Piece, positions: Rows) -> list[RawRecord]:
    try:
        content = piece.span.as_array()
        try:
            found = _RECORDS.decode(content)
        except (msgspec.MsgspecError, ValueError):
            loose = (record if isinstance(record, dict) else {} for record in json.loads(content))
            found = _RECORDS.decode(encode(list(loose)))
    except (UnreadableError, ValueError, TypeError):
        found = []
    if len(found) != piece.records:
        raise UsageError(f"{piece.span.path} changed while it was being read")
    return [found[position] for position in positions.tolist()]


def _locate(pieces: list[Piece], indexes: Rows) -> Iterator[tuple[Piece, Rows]]:
    """The slices that hold the records at ascending `indexes` of one array, and where in each."""
    firsts = np.cumsum([0, *(piece.records for piece in pieces)])
    for piece, first, (start, end) in zip(pieces, firsts, pairwise(np.searchsorted(indexes, firsts)), strict=False):
        if start < end:
            yield piece, indexes[start:end] - first


def _runs(table: pa.Table, is_region: BoolArray) -> Iterator[tuple[str, bool, slice]]:
    """The stretches of rows that come from one array of one file. Rows keep their files' order."""
    file_codes, files = columns.codes(table["file"])
    starts = np.flatnonzero(np.diff(file_codes * 2 + is_region, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(table)], strict=False):
        yield files[file_codes[start]], bool(is_region[start]), slice(start, end)


def load_details(runner: Runner, data: Dataset, shapes: bool, as_digests: bool = False) -> Dataset:
    slices: Mapping[str, Slices] = data.source.layout_as(dict)

    def filled(array: TableName, is_region: BoolArray, known: frozenset[str], bulky: tuple[str, ...]) -> pa.Table:
        table, names = data.table(array), [*bulky, "extra"]
        parts, indexes = list[pa.Table](), columns.integers(table["index"])
        for file, are_regions, rows in _runs(table, is_region):
            if are_regions:  # few, and read whole from the start
                parts.append(table.select(names)[rows])
            else:
                work = list(_locate(slices[file][array], indexes[rows]))
                is_needed = bulky or any(piece.may_have_extras for piece, _ in work)
                task = partial(_details, known, bulky, as_digests)
                parts += runner.map(task, work, f"Reading {array} in full") if is_needed else map(task, work)
        details = columns.stack_tables(pa.schema([(name, columns.TEXT) for name in names]), parts)
        return columns.with_columns(table, **{name: details[name] for name in names})

    images = filled(TableName.IMAGES, np.zeros(len(data.images), bool), _IMAGE_KEYS, ())
    bulky = ("segmentation", "keypoints") if shapes else ()
    annotations = filled(TableName.ANNOTATIONS, data.is_region, _ANNOTATION_KEYS, bulky)
    return data.with_tables(images=images, annotations=annotations)


def _texts(values: list[Any], as_digests: bool) -> pa.Array:
    if as_digests:
        values = [None if each is None else xxhash.xxh3_128_hexdigest(each) for each in values]
    return columns.to_arrow(values, columns.TEXT)


def _only_shapes(piece: Piece, positions: Rows, as_digests: bool) -> pa.Table | None:
    """Of records with no other details. Twice as quick as whole ones, and None if the slice has changed."""
    try:
        records = _SHAPES.decode(piece.span.as_array())
    except (msgspec.MsgspecError, ValueError, UnreadableError):
        return None
    if len(records) != piece.records:
        return None
    masks = [records[position].segmentation for position in positions.tolist()]
    return pa.table({"segmentation": _texts(masks, as_digests)})


def _details(known: frozenset[str], bulky: tuple[str, ...], as_digests: bool, work: tuple[Piece, Rows]) -> pa.Table:
    piece, positions = work
    if bulky and not piece.may_have_extras and (shapes := _only_shapes(piece, positions, as_digests)):
        return shapes
    records = _records(piece, positions) if bulky or piece.may_have_extras else []
    found = {name: [bytes(record[name]) if name in record else None for record in records] for name in bulky}
    texts = {name: _texts(values, as_digests and name == "segmentation") for name, values in found.items()}
    if not piece.may_have_extras:
        return pa.table({**texts, "extra": pa.nulls(len(positions), columns.TEXT)})
    others = [{key: raw for key, raw in record.items() if key not in known} for record in records]
    extras = [msgspec.json.encode(fields) if fields else None for fields in others]
    return pa.table({**texts, "extra": columns.to_arrow(extras, columns.TEXT)})


def copy_labels(data: Dataset, root: Path) -> None:
    for file, slices in data.source.layout_as(dict).items():
        document: dict[str, Any] = dict(data.source.label_files[file].header)
        for name in TableName:
            array, rows = name.value, data.rows_in_file(name, file)
            rows = rows[~data.is_region[rows]] if name is TableName.ANNOTATIONS else rows
            indexes = columns.integers(columns.take(data.table(name).select(["index"]), rows)["index"])
            document[array] = [record for work in _locate(slices.get(array, []), indexes) for record in _records(*work)]
        write_text(root / file, encode(document).decode())
