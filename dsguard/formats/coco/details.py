"""Going back to a COCO file for whole records. A check needs none of them, so they stay on disk until asked."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.formats.coco.document import Span
from dsguard.formats.coco.records import REGIONS, encode
from dsguard.formats.text import UnreadableError
from dsguard.model import columns
from dsguard.model.columns import Mask, Rows
from dsguard.model.dataset import Dataset
from dsguard.model.errors import UsageError

Slices = Mapping[str, list[tuple[Span, int]]]
"""For each array of one file, its slices and how many records each holds."""
RawRecord = dict[str, msgspec.Raw]

_RECORDS = msgspec.json.Decoder(list[RawRecord])
_IMAGE_COLUMNS = ("id", "file_name", "width", "height", REGIONS)
_ANNOTATION_COLUMNS = ("id", "image_id", "category_id", "bbox", "area", "iscrowd")


def _records(span: Span, count: int) -> list[RawRecord]:
    try:
        content = span.as_array()
        try:
            found = _RECORDS.decode(content)
        except (msgspec.MsgspecError, ValueError):
            loose = (record if isinstance(record, dict) else {} for record in json.loads(content))
            found = _RECORDS.decode(encode(list(loose)))
    except (UnreadableError, ValueError, TypeError):
        found = []
    if len(found) != count:
        raise UsageError(f"{span.path} changed while it was being read")
    return found


def _fetch(slices: list[tuple[Span, int]], indexes: Rows) -> Iterator[list[RawRecord]]:
    """The records at ascending `indexes` of one array, reading only the slices that hold them."""
    first = 0
    for span, count in slices:
        start, end = np.searchsorted(indexes, [first, first + count])
        if start < end:
            records = _records(span, count)
            yield [records[index - first] for index in indexes[start:end].tolist()]
        first += count


def _runs(table: pa.Table, is_region: Mask) -> Iterator[tuple[str, bool, slice]]:
    """The stretches of rows that come from one array of one file. Rows keep their files' order."""
    file_codes, files = columns.codes(table["file"])
    starts = np.flatnonzero(np.diff(file_codes * 2 + is_region, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(table)], strict=False):
        yield files[file_codes[start]], bool(is_region[start]), slice(start, end)


def load_details(slices: Mapping[str, Slices], data: Dataset) -> Dataset:
    images = _with_details(slices, data.images, np.zeros(len(data.images), bool), "images", _IMAGE_COLUMNS, ())
    annotations = _with_details(
        slices,
        data.annotations,
        data.is_region,
        "annotations",
        _ANNOTATION_COLUMNS,
        ("segmentation", "keypoints"),
    )
    return replace(data, images=images, annotations=annotations)


def _with_details(
    slices: Mapping[str, Slices],
    table: pa.Table,
    is_region: Mask,
    array: str,
    known: tuple[str, ...],
    bulky: tuple[str, ...],
) -> pa.Table:
    chunks: dict[str, list[pa.Array]] = {name: [] for name in (*bulky, "extra")}
    indexes = columns.integers(table["index"])
    for file, are_regions, rows in _runs(table, is_region):
        if are_regions:  # few, and read whole from the start
            for name, arrays in chunks.items():
                arrays += table[name][rows].chunks
            continue
        for records in _fetch(slices[file][array], indexes[rows]):
            for name in bulky:
                raws = [record.pop(name, None) for record in records]
                chunks[name].append(columns.to_arrow([raw and bytes(raw) for raw in raws], columns.TEXT))
            others = [{key: raw for key, raw in record.items() if key not in known} for record in records]
            extras = [msgspec.json.encode(fields) if fields else None for fields in others]
            chunks["extra"].append(columns.to_arrow(extras, columns.TEXT))
    filled = {name: pa.chunked_array(arrays, columns.TEXT) for name, arrays in chunks.items()}
    return columns.with_columns(table, **filled)


def copy_labels(data: Dataset, root: Path) -> None:
    for file, slices in data.source.layout.items():
        document: dict[str, Any] = dict(data.source.headers[file])
        for array, table, skipped in (
            ("images", data.images, False),
            ("annotations", data.annotations, data.is_region),
            ("categories", data.categories, False),
        ):
            is_wanted = np.array([path == file for path in table["file"].to_pylist()], bool) & ~np.array(skipped)
            indexes = columns.integers(table["index"])[is_wanted]
            document[array] = [record for part in _fetch(slices.get(array, []), indexes) for record in part]
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_bytes(encode(document))
