"""dsguard's own stored format: three Parquet tables that pandas reads by itself. docs/formats.md specifies it.

What is stored is fixed for each version, and is kept apart from the tables in memory, which may change.
"""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.boxes import XYWH
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import Storage, base_name, join, parent
from dsguard.core.kernels import pc
from dsguard.core.options import WriteOptions
from dsguard.core.source import LabelFile
from dsguard.core.wording import listed
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, Ledger, PassedOver, Tree, Writer
from dsguard.formats.coco import COCO
from dsguard.formats.coco.records import declared_fields, encode, rotation_in
from dsguard.formats.common import adapting
from dsguard.formats.common.collector import shape_columns
from dsguard.formats.common.text import UnreadableError, read_bytes
from dsguard.parallel import Runner

VERSION = 1
_VERSION_KEY, _DATASET_KEY = b"dsguard.format_version", b"dsguard.dataset"
_PANDAS_KEY = b"PANDAS_ATTRS"
_TEXT, _BOX = pa.large_string(), ("x", "y", "width", "height")
_INT, _FLOAT = pa.int64(), pa.float64()
_RECORD = {"id": _INT, "text_id": _TEXT, "extra": _TEXT}
_IMAGE = {"file_name": _TEXT, "split": _TEXT, "other_splits": pa.list_(_TEXT), "width": _FLOAT, "height": _FLOAT}
_OBJECT = dict.fromkeys((*_BOX, "area"), _FLOAT) | dict.fromkeys(("iscrowd", "ignore_region"), pa.bool_())
_SHAPES = {"segmentation": _TEXT, "keypoints": _TEXT}
_STORED = {
    "images": pa.schema({"key": _INT, **_IMAGE, **_RECORD}),
    "annotations": pa.schema({"image_key": _INT, "category_key": _INT, **_OBJECT, **_SHAPES, **_RECORD}),
    "categories": pa.schema({"key": _INT, "name": _TEXT, **_RECORD}),
}


class _About(msgspec.Struct):
    source_format: str = ""
    headers: dict[str, dict[str, Any]] = {}
    """For each split, even an empty one, what its COCO file held beside the records."""


def detect(tree: Tree) -> FormatMatch:
    found = [path for paths in tree.candidates(".parquet").values() for path in paths]
    folders = sorted({parent(path) for path in found if base_name(path).removesuffix(".parquet") in _STORED})
    if not folders:
        return FormatMatch(passed_over=dict.fromkeys(found[:1], PassedOver("Parquet that dsguard did not write")))
    ambiguity = f"{listed(folders)} are each a Parquet dataset: give one of them as the path" if folders[1:] else None
    return FormatMatch(Evidence.CONTENT, {join(folders[0], f"{name}.parquet"): None for name in _STORED}, {}, ambiguity)


def stated_images(storage: Storage, path: str) -> list[str]:
    return list(filter(None, _read_table(storage, join(parent(path), "images.parquet"))["file_name"][:200].to_pylist()))


def _read_table(storage: Storage, path: str) -> pa.Table:
    import pyarrow.parquet as pq

    schema = _STORED[base_name(path).removesuffix(".parquet")]
    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(storage, path)))
        metadata = _metadata(file.schema_arrow)
        # A tool that saves the table again may drop the metadata. Its columns then show that it is ours.
        is_ours = set(schema.names) <= set(file.schema_arrow.names)
        version = metadata.get(_VERSION_KEY, b"1" if is_ours else b"").decode(errors="replace")
        if not version.isdecimal():
            raise UnreadableError(f"has no {_VERSION_KEY.decode()} in its metadata, so dsguard did not write it")
        if int(version) > VERSION:
            raise UsageError(f"{path} has format version {version}, and this dsguard reads up to {VERSION}: upgrade it")
        table = file.read()
        table.validate(full=True)
        return table.select(schema.names).cast(schema).replace_schema_metadata(metadata)
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError, RecursionError) as error:
        raise UnreadableError(f"is not a table of dsguard's Parquet format: {error}") from error


def _metadata(schema: pa.Schema) -> dict[bytes, bytes]:
    """pandas keeps only its own key, so ours are stored under that too."""
    own = schema.metadata or {}
    kept = json.loads(own.get(_PANDAS_KEY, b"{}"))
    return {key.encode(): value.encode() for key, value in dict(kept).items() if isinstance(value, str)} | own


def _parsed(text: str | None, kind: Any = Any) -> Any:
    return None if text is None else msgspec.json.decode(text, type=kind)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    paths, stored, faults = list(found.files), [], []
    for path in paths:
        try:
            stored.append(_read_table(tree.storage, path))
            _check_values(stored[-1])
        except UnreadableError as error:
            faults.append(error.fault(path))
    if faults:  # no table means anything without the others
        stored = [columns.make_table(schema) for schema in _STORED.values()]
    images, annotations, categories = stored
    stated = (images.schema.metadata or {}).get(_DATASET_KEY)
    about = msgspec.json.decode(stated or b"{}", type=_About)
    lacks = f"{paths[0]} was saved without dsguard's metadata, so any COCO info and licenses are gone"
    # Only COCO gives its images ids.
    has_coco_ids = about.source_format == COCO.name if stated else images["id"].null_count < len(images)

    def table(schema: pa.Schema, source: pa.Table, path: str, **more: Any) -> pa.Table:
        same = {name: source[name] for name in source.schema.names if name in schema.names and name not in _BOX}
        origin = {"file": columns.repeated([path], np.zeros(len(source), int)), "index": np.arange(len(source))}
        return columns.make_table(schema, **same, **origin, **more)

    fields = [declared_fields(_parsed(text) or {}) for text in categories["extra"].to_pylist()]
    declared = {name: [each[name] for each in fields] for name in declared_fields({})}
    return (
        tree.dataset(
            table(schemas.IMAGES, images, paths[0], declared_width=images["width"], declared_height=images["height"]),
            table(schemas.ANNOTATIONS, annotations, paths[1], **_annotation_facts(annotations, images, categories)),
            table(schemas.CATEGORIES, categories, paths[2], **declared),
            faults,
            origin_format=about.source_format,
            has_class_ids=has_coco_ids,
            remarks=[] if stated or faults else [lacks],
            label_files={f"{paths[0]}#{split}": LabelFile(split, header) for split, header in about.headers.items()},
        )
        .with_corners()
        .with_rotated_corners()
    )


def _check_values(table: pa.Table) -> None:
    """A table may have been edited. The rules judge its values, as long as they are there and are JSON."""
    required = ("key", "file_name", "split", "name", "image_key", *(_BOX if "x" in table.schema.names else ()))
    for name in (name for name in required if name in table.schema.names and table[name].null_count):
        raise UnreadableError(f"has no {name} in some rows")
    if "key" in table.schema.names and pc.count_distinct(table["key"]).as_py() < len(table):
        raise UnreadableError("has the same key in two rows")
    try:
        _parsed((table.schema.metadata or {}).get(_DATASET_KEY), _About)
        for name in {"extra", "segmentation", "keypoints"}.intersection(table.schema.names):
            for text in table[name].drop_null().to_pylist():
                _parsed(text, dict[str, msgspec.Raw] if name == "extra" else msgspec.Raw)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UnreadableError(f"holds text that should be JSON: {error}") from error


def _annotation_facts(annotations: pa.Table, images: pa.Table, categories: pa.Table) -> dict[str, Any]:
    facts: dict[str, Any] = dict(zip(schemas.STATED, (annotations[name] for name in _BOX), strict=True))
    for name, others in (("image", images), ("category", categories)):
        keys = annotations[f"{name}_key"]
        facts[name] = pc.index_in(keys, value_set=others["key"].combine_chunks())
        written = pc.coalesce(keys.cast(_TEXT), columns.text_scalar("null"))
        is_known = columns.present(facts[name]) | (columns.flags(annotations["ignore_region"]) & (name == "category"))
        facts[f"unknown_{name}"] = columns.only_where(~is_known, written)
    extras = annotations["extra"].to_pylist()
    raw = dict[str, msgspec.Raw]
    attributes = (_parsed(text, raw).get("attributes") if '"rotation"' in (text or "") else None for text in extras)
    facts["rotation"] = [None if each is None else rotation_in(bytes(each)) for each in attributes]
    texts = zip(annotations["segmentation"].to_pylist(), annotations["keypoints"].to_pylist(), strict=True)
    shapes = [shape_columns(_parsed(mask), _parsed(points)) for mask, points in texts]
    derived = {name for each in shapes for name in each}.difference(annotations.schema.names)
    return facts | {name: [each.get(name) for each in shapes] for name in derived}


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    return adapting.name_images(data.with_boxes(data.corners, XYWH), ledger, keep_folders=True)


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    import pyarrow.parquet as pq

    headers = {split: adapting.header_of(data, split, ledger) for split in data.splits}
    about = encode({"source_format": data.source.origin_format or data.format, "headers": headers})
    box = {name: data.annotations[stated] for name, stated in zip(_BOX, schemas.STATED, strict=True)}
    links = {"image_key": data.annotations["image"], "category_key": data.annotations["category"], **box}
    for name, table in {"images": data.images, "annotations": data.annotations, "categories": data.categories}.items():
        own = links if name == "annotations" else {"key": np.arange(len(table))}
        values = {column: own[column] if column in own else table[column] for column in _STORED[name].names}
        metadata = {_VERSION_KEY: b"%d" % VERSION, **({_DATASET_KEY: about} if name == "images" else {})}
        metadata[_PANDAS_KEY] = encode({key.decode(): value.decode() for key, value in metadata.items()})
        stored = columns.make_table(_STORED[name], **values).replace_schema_metadata(metadata)
        pq.write_table(stored, folder / f"{name}.parquet", compression="zstd")


_WRITER = Writer(_adapt, _write, holds_shapes=True, holds_any_field=True)
PARQUET = Format(
    "parquet",
    XYWH,
    detect=detect,
    read=read,
    yields=False,
    writer=_WRITER,
    stated_images=stated_images,
    richness=3,
    holds=~Holds.BOXES_ONLY,
)
