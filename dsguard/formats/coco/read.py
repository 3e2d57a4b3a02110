"""Reading COCO files into tables, and joining each annotation to its image and category."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dsguard.core import columns, kernels, schemas
from dsguard.core.boxes import XYWH
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.roles import DEFAULT_SPLIT, Role, role_of
from dsguard.core.schemas import TableName
from dsguard.core.source import LabelFile
from dsguard.core.wording import counted
from dsguard.formats.base import FormatMatch, Tree
from dsguard.formats.coco import records
from dsguard.formats.coco.details import Piece, Slices, load_details
from dsguard.formats.coco.document import Document, JsonFile, read_document
from dsguard.formats.coco.lenient import Notes, shown
from dsguard.formats.coco.records import REGIONS, Slice
from dsguard.formats.common.text import Oddities, UndecodableError, UnreadableError, encoding_oddity
from dsguard.rules.records import BAD_RECORD, LACKS_FIELD, NO_ID, NO_INFO, NO_SIZE, TEXT_IDS, malformed_record

_DECODERS = {
    "images": records.decode_images,
    "annotations": records.decode_annotations,
    "categories": records.decode_categories,
}
_SCHEMAS = {"images": schemas.IMAGES, "annotations": schemas.ANNOTATIONS, "categories": schemas.CATEGORIES}
_FIXED_ON_WRITE = {"/images": NO_SIZE, "/annotations": NO_ID}
_MANY_ROWS = 100_000
_Parts = dict[str, list[pa.Table]]
"""Of each table, from all the files read so far."""


def _open(tree: Tree, path: str) -> tuple[JsonFile, Document[Slice]]:
    try:
        file = JsonFile(tree.storage, path)
        return file, read_document(file, _DECODERS, tree.runner)
    except UndecodableError:  # which shows only once the reader gets there
        file = JsonFile(tree.storage, path, is_utf8=False)
        return file, read_document(file, _DECODERS, tree.runner)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    parts: _Parts = {name: [] for name in _SCHEMAS}
    faults, files, slices = list[Diagnostic](), dict[str, LabelFile](), dict[str, Slices]()
    row_counts = Counter[str]()
    for path, split in found.files.items():
        try:
            file, document = _open(tree, path)
        except UnreadableError as error:
            faults.append(error.fault(path))
            continue
        split = split or DEFAULT_SPLIT
        files[path] = LabelFile(split, {key: value for key, value in document.values.items() if key not in _DECODERS})
        slices[path] = {
            key: [Piece(span, len(piece.table), piece.may_have_extras) for span, piece in pieces]
            for key, pieces in document.arrays.items()
        }
        faults += _FileReader(file, document, split).add_to(parts, row_counts)
    images, annotations, categories = (columns.stack_tables(schema, parts[name]) for name, schema in _SCHEMAS.items())
    data = tree.dataset(images, annotations, categories, faults, label_files=files, has_class_ids=True, layout=slices)
    details = partial(load_details, tree.runner)
    data = data.with_source(load_details=details, load_digests=partial(details, shapes=True, as_digests=True))
    return data.with_rotated_corners()


class _FileReader:
    def __init__(self, file: JsonFile, document: Document[Slice], split: str) -> None:
        self._path, self._document, self._split = file.path, document, split
        self._faults: list[Diagnostic] = []
        self._oddities = Oddities()
        self._oddities.add(encoding_oddity(file.encoding))
        self._regions: list[tuple[int, Any]] = []

    def add_to(self, parts: _Parts, row_counts: Counter[str]) -> list[Diagnostic]:
        images, annotations, categories = map(self._table, TableName)
        if len(annotations) > _MANY_ROWS:
            columns.release_freed_memory()
        self._faults += self._top_level_faults(has_annotations=len(annotations) > 0)
        first_image = row_counts["images"]
        joined = self._join(annotations, "image", images, first_image)
        malformed = joined.pop("malformed")
        joined |= self._join(annotations, "category", categories, row_counts["categories"])
        joined["malformed"] |= malformed | columns.flags(_column(annotations, "malformed", pa.bool_()))
        split = columns.repeated([self._split], np.zeros(len(images), np.int32))
        parts["images"].append(images.append_column("split", split))
        parts["annotations"] += [_completed(annotations, joined), self._region_table(first_image)]
        parts["categories"].append(categories)
        row_counts.update(images=len(images), categories=len(categories))
        return [*self._faults, *self._oddities.faults(self._path)]

    def _origin(self, indexes: Rows) -> dict[str, pa.Array]:
        file = columns.repeated([self._path], np.zeros(len(indexes), np.int32))
        return {"file": file, "index": columns.to_arrow(indexes, pa.int32())}

    def _table(self, key: str) -> pa.Table:
        """Takes the slices' own tables out of the document, which would hold every column twice."""
        array = self._document.arrays.get(key, [])
        pieces = [piece for _, piece in array]
        array[:] = [(span, piece._replace(table=None)) for span, piece in array]
        first, has_quoted_ids = 0, False
        for piece in pieces:
            self._add_notes(piece.notes, f"/{key}", first)
            self._regions += [(first + position, regions) for position, regions in piece.regions]
            if piece.notes.first_quoted_id is not None and not has_quoted_ids:
                has_quoted_ids, pointer = True, f"/{key}/{first + piece.notes.first_quoted_id}"
                case = TEXT_IDS[TableName(key)]
                self._faults.append(case.in_file(f"ids in {key} are text", self._path, None, pointer, key=key))
            first += len(piece.table)
        schema = pa.unify_schemas([pa.schema([]), *(piece.table.schema for piece in pieces)])
        table = columns.stack_tables(schema, [piece.table for piece in pieces])
        return pa.table({**dict(zip(schema.names, table.columns, strict=True)), **self._origin(np.arange(first))})

    def _add_notes(self, notes: Notes, array: str, first: int) -> None:
        for is_fixed_on_write, lacks_field, run in notes.problems:
            case = malformed_record if array not in _FIXED_ON_WRITE else LACKS_FIELD if lacks_field else BAD_RECORD
            case = _FIXED_ON_WRITE[array] if is_fixed_on_write else case
            self._faults.append(case.in_run(run._replace(indexes=first + run.indexes), self._path, array))
        for what, position in notes.oddities.items():
            self._oddities.add(what, pointer=f"{array}/{first + position}")

    def _top_level_faults(self, has_annotations: bool) -> Iterator[Diagnostic]:
        document = self._document
        may_be_unlabelled = role_of(self._split) is Role.TEST and not has_annotations
        for key in _DECODERS:
            if key in document.values:
                message = f"{key} is {shown(document.values[key])}, not a list"
            elif key not in document.arrays and (key == "images" or not may_be_unlabelled):
                message = f"the file has no {key}"
            elif Counter(document.keys)[key] > 1:
                message = f"{key} appears more than once, and loaders read only the last"
            else:
                continue
            yield malformed_record.in_file(message, self._path, pointer=f"/{key}", key=key)
        if "info" not in document.keys:
            yield NO_INFO.in_file("the file has no info", self._path, key="info")

    def _join(self, annotations: pa.Table, name: str, targets: pa.Table, first_row: int) -> dict[str, Any]:
        """The row that each annotation's `image_id` or `category_id` names: the first, if the id repeats."""
        numbers = _column(annotations, f"{name}_id", pa.int64())
        texts = _column(annotations, f"text_{name}_id", columns.TEXT)
        ids, text_ids = _column(targets, "id", pa.int64()), _column(targets, "text_id", columns.TEXT)
        rows = _positions(numbers, ids)
        rows = np.maximum(rows, _positions(texts, text_ids)) if texts.null_count < len(texts) else rows
        dangling = (rows == NO_ROW) & (columns.present(numbers) | columns.present(texts))
        found = {name: columns.row_numbers(np.where(rows == NO_ROW, NO_ROW, rows + first_row))}
        if not dangling.any():
            return {**found, "malformed": dangling}
        unknown = columns.only_where(dangling, kernels.coalesce(texts, kernels.cast(numbers, columns.TEXT)))
        # References to records that lack their id, or to an array that is absent, are that fault over again.
        without_id = int((~columns.present(ids) & ~columns.present(text_ids)).sum())
        key = {"image": "images", "category": "categories"}[name]
        if self._document.arrays.get(key) == []:
            referring = counted(int(dangling.sum()), "{annotation refers|annotations refer}")
            message = f"{key} is empty, and {referring} to it"
            self._faults.append(malformed_record.in_file(message, self._path, pointer=f"/{key}", key=key))
        if not len(targets) or len(columns.codes(unknown)[1]) <= without_id:
            return {**found, "malformed": dangling}
        return {**found, f"unknown_{name}": unknown, "malformed": np.zeros(len(rows), bool)}

    def _region_table(self, first_image: int) -> pa.Table:
        rows: list[tuple[Any, ...]] = []
        for image, regions in self._regions:
            notes = Notes()
            if not isinstance(regions, list):
                message, key = f"{REGIONS} is {shown(regions)}, not a list", f"{REGIONS} {shown(regions)}"
                self._faults.append(malformed_record.in_file(message, self._path, None, f"/images/{image}", key=key))
                continue
            each = notes.fields_of(regions, "ignore region")
            boxes = [fields.box() or [None] * 4 for fields in each]
            for fields, box, is_malformed in zip(each, boxes, notes.finish(each), strict=True):
                extra = records.other_fields(fields.record, ("bbox",))
                rows.append((fields.position, first_image + image, extra, is_malformed, True, *box))
            self._add_notes(notes, f"/images/{image}/{REGIONS}", 0)
        names = ("index", "image", "extra", "malformed", "ignore_region", *schemas.STATED)
        found = {name: [row[at] for row in rows] for at, name in enumerate(names)}
        origin = self._origin(np.array(found["index"], np.int32))
        return _completed(columns.partial_table(schemas.ANNOTATIONS, found | origin), {})


def _column(table: pa.Table, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    return table[name] if name in table.schema.names else pa.chunked_array([columns.all_null(kind, len(table))])


def _positions(values: pa.ChunkedArray, among: pa.ChunkedArray) -> Rows:
    if values.null_count == len(values) or among.null_count == len(among):
        return np.full(len(values), NO_ROW)
    return columns.integers(kernels.index_in(values, among))


def _completed(annotations: pa.Table, more: dict[str, Any]) -> pa.Table:
    """With corners computed from the stated boxes, and with `more` columns."""
    stated = [_column(annotations, name, pa.float64()) for name in schemas.STATED]
    no_box: BoolArray = ~columns.present(stated[0])
    a, b, c, d = map(columns.floats, stated)
    _, _, x1, y1 = XYWH.to_corners((a, b, c, d))
    corners = {"x0": stated[0], "y0": stated[1]}
    corners |= {"x1": columns.nullable(x1, no_box), "y1": columns.nullable(y1, no_box)}
    kept = {name: annotations[name] for name in annotations.schema.names if name in schemas.ANNOTATIONS.names}
    return columns.partial_table(schemas.ANNOTATIONS, kept | corners | more)
