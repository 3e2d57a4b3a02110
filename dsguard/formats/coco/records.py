"""Decoding a slice of a COCO array into columns: typed and quick if it is valid, leniently if it is not."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.formats.coco.lenient import Fields, Id, Notes
from dsguard.formats.coco.shapes import keypoint_columns, mask_columns

Record = TypeVar("Record")

REGIONS = "ignore_regions"
_ABSENT = msgspec.Raw(b"")
_STAND_IN_DIGITS = b"8.675309"
_STAND_INS = {b"-Infinity": b" -8.675309e307 ", b"Infinity": b" 8.675309e307 ", b"NaN": b" 8.675309e306 "}

# An annotation's references stay as written until the whole file is read, since the arrays come in any order.
_REFERENCES = dict.fromkeys(("image_id", "category_id"), pa.int64())
_TEXT_REFERENCES = dict.fromkeys(("text_image_id", "text_category_id"), columns.TEXT)
_WITH_REFERENCES = pa.unify_schemas([schemas.ANNOTATIONS, pa.schema(_REFERENCES | _TEXT_REFERENCES)])


class Slice(NamedTuple):
    table: pa.Table
    notes: Notes
    regions: Sequence[tuple[int, Any]] = ()
    """The position and `ignore_regions` of each image that has them."""
    may_have_extras: bool = True


class _BareAnnotation(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """As nearly all are."""

    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float = math.nan
    iscrowd: Literal[0, 1] = -1  # type: ignore[assignment]
    segmentation: msgspec.Raw = _ABSENT


_BARE_ROW = np.dtype(
    [
        *((name, "=i8") for name in ("id", *_REFERENCES, "iscrowd")),
        *((name, "=f8") for name in ("area", *schemas.STATED)),
    ]
)
_pack_bare_row = struct.Struct("=4q5d").pack


class _Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | None = None
    segmentation: msgspec.Raw = _ABSENT
    keypoints: msgspec.Raw = _ABSENT
    ignore: Any = None
    score: Any = None
    attributes: msgspec.Raw = _ABSENT


class _LooseAnnotation(TypedDict, total=False):
    """Whatever a record's fields hold, its polygons need not become Python objects."""

    id: Any
    image_id: Any
    category_id: Any
    bbox: Any
    area: Any
    iscrowd: Any
    segmentation: msgspec.Raw
    keypoints: msgspec.Raw
    ignore: Any
    score: Any
    attributes: Any


class _Attributes(msgspec.Struct):
    rotation: float = 0


class _Image(msgspec.Struct, gc=False):
    id: int
    file_name: str
    width: float
    height: float
    ignore_regions: Any = None


_ANNOTATIONS = msgspec.json.Decoder(list[_Annotation])
_BARE_ANNOTATIONS = msgspec.json.Decoder(list[_BareAnnotation])
_LOOSE_ANNOTATIONS = msgspec.json.Decoder(list[_LooseAnnotation])
_IMAGES = msgspec.json.Decoder(list[_Image])

# What an annotation's field is in a sound slice, and how it is read in any other. Problems are worded in this order.
_CHECKED_FIELDS: dict[str, tuple[Any, Callable[[Fields], Any]]] = {
    "id": (list[int], lambda fields: fields.id("id", fixed_on_write=True)),
    "image_id": (list[int], lambda fields: fields.id("image_id")),
    "category_id": (list[int], lambda fields: fields.id("category_id")),
    "bbox": (list[tuple[float, float, float, float]], Fields.box),
    "area": (list[float | None], lambda fields: fields.number("area")),
    "iscrowd": (list[Literal[0, 1] | None], lambda fields: fields.flag("iscrowd")),
}


def _decode_typed(content: bytes, decoder: "msgspec.json.Decoder[list[Record]]") -> list[Record] | None:
    try:
        if not content.isascii():
            content.decode()  # msgspec does not look at the text of the fields that it skips
        return decoder.decode(content)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def _decode_leniently(
    content: bytes, noun: str, read: Callable[[Fields], Record], notes: Notes
) -> tuple[list[Record], list[bool]] | None:
    try:
        each = notes.fields_of(json.loads(content.decode()), noun)
        return list(map(read, each)), notes.finish(each)
    except (ValueError, RecursionError):
        return None


def _id_columns(ids: Sequence[Id | None], name: str = "id") -> dict[str, Any]:
    try:
        return {name: np.frombuffer(struct.pack(f"{len(ids)}q", *ids), np.int64)}
    except struct.error:
        fits = [isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids]
        return {
            name: [value if fit else None for value, fit in zip(ids, fits, strict=True)],
            f"text_{name}": [None if fit or v is None else str(v) for v, fit in zip(ids, fits, strict=True)],
        }


def decode_annotations(content: bytes) -> Slice | None:
    if bare := _bare_columns(content):
        return Slice(columns.partial_table(_WITH_REFERENCES, bare), Notes(), (), may_have_extras=False)
    notes, records = Notes(), _decode_with_extras(content)
    fields = _by_field(records) if records else None
    if fields is None or not set(fields["iscrowd"]) <= {0, 1, None}:
        try:
            fields = _lenient_annotations(content, notes)
        except (ValueError, RecursionError):
            return None
    found: dict[str, Any] = {name: fields[name] for name in ("malformed", "area", "iscrowd") if name in fields}
    found |= schemas.stated_columns(fields["bbox"])
    for name in ("id", *_REFERENCES):
        found |= _id_columns(fields[name], name)
    if any(fields["ignore"]):
        found["ignored"] = list(map(bool, fields["ignore"]))
    if fields["score"].count(None) < len(fields["score"]):
        found["score"] = list(map(as_score, fields["score"]))
    if b'"rotation"' in content:
        found["rotation"] = [rotation_in(bytes(raw)) for raw in fields["attributes"]]
    found |= mask_columns(fields["segmentation"]) | keypoint_columns(fields["keypoints"])
    return Slice(columns.partial_table(_WITH_REFERENCES, found), notes)


def _bare_columns(content: bytes) -> dict[str, Any] | None:
    """In one pass over the records, which are too many for the processor's cache."""
    if not (records := _decode_typed(content, _BARE_ANNOTATIONS)):
        return None
    try:
        packed = [_pack_bare_row(r.id, r.image_id, r.category_id, r.iscrowd, r.area, *r.bbox) for r in records]
    except struct.error:  # an id beyond 64 bits
        return None
    rows, masks = np.frombuffer(b"".join(packed), _BARE_ROW), [record.segmentation for record in records]
    del records, packed
    found: dict[str, Any] = {name: rows[name] for name in ("id", *_REFERENCES, *schemas.STATED)}
    found["area"] = columns.nullable(rows["area"])
    found["iscrowd"] = columns.only_where(rows["iscrowd"] >= 0, columns.to_arrow(rows["iscrowd"], pa.bool_()))
    return found | mask_columns(masks)


def _by_field(records: Sequence[_Annotation]) -> dict[str, Sequence[Any]]:
    by_field = zip(*map(msgspec.structs.astuple, records), strict=True)
    return dict(zip(_Annotation.__struct_fields__, by_field, strict=True))


def _decode_with_extras(content: bytes) -> list[_Annotation] | None:
    return _decode_typed(content, _ANNOTATIONS) or _decode_with_non_finite(content)


def _decode_with_non_finite(content: bytes) -> list[_Annotation] | None:
    """msgspec refuses NaN and Infinity, so numbers stand in for them. No text is read, so none can be harmed."""
    # One letter is found many times quicker than a word.
    if (
        not any(word[:1] in content and word in content for word in (b"NaN", b"Infinity"))
        or _STAND_IN_DIGITS in content
    ):
        return None
    for word, number in _STAND_INS.items():
        content = content.replace(word, number)
    records = _decode_typed(content, _ANNOTATIONS)
    meant = {float(number): float(word) for word, number in _STAND_INS.items()}.get
    if _STAND_IN_DIGITS in b"".join([raw for each in records or () for raw in (each.segmentation, each.keypoints)]):
        return None
    for record in records or ():
        x, y, width, height = record.bbox
        record.bbox = meant(x, x), meant(y, y), meant(width, width), meant(height, height)
        record.area = record.area and meant(record.area, record.area)
    return records


def _lenient_annotations(content: bytes, notes: Notes) -> dict[str, Sequence[Any]]:
    """By field. Only a field that is wrong somewhere in the slice is read record by record."""
    typed = _decode_typed(content, _LOOSE_ANNOTATIONS)
    each, fields = notes.fields_of(typed or json.loads(content.decode()), "annotation"), dict[str, Any]()
    records = [one.record for one in each]

    def column(name: str, absent: Any = None) -> list[Any]:
        return list(map(dict.get, records, repeat(name), repeat(absent)))

    for name, (kind, read) in _CHECKED_FIELDS.items():
        try:
            fields[name] = msgspec.convert(column(name), kind)
        except (msgspec.ValidationError, OverflowError):
            fields[name] = list(map(read, each))
    fields["malformed"] = notes.finish(each)
    fields |= {name: column(name) for name in ("ignore", "score")}
    for name in ("segmentation", "keypoints"):
        fields[name] = column(name, _ABSENT)
        if not typed:
            fields[name] = [raw if raw is _ABSENT else msgspec.Raw(json.dumps(raw)) for raw in fields[name]]
    fields["attributes"] = [b"" if value is None else encode(value) for value in column("attributes")]
    return fields


def decode_images(content: bytes) -> Slice | None:
    notes, found = Notes(), dict[str, Any]()
    records = _decode_typed(content, _IMAGES)
    if records is None or not all(record.file_name.strip() for record in records):
        lenient = _decode_leniently(content, "image", _lenient_image, notes)
        if lenient is None:
            return None
        records, found["malformed"] = lenient
    found |= _id_columns([record.id for record in records])
    found["file_name"] = [record.file_name for record in records]
    found["declared_width"] = [record.width for record in records]
    found["declared_height"] = [record.height for record in records]
    regions = [(position, r.ignore_regions) for position, r in enumerate(records) if r.ignore_regions is not None]
    return Slice(columns.partial_table(schemas.IMAGES, found), notes, regions)


def _lenient_image(fields: Fields) -> _Image:
    url = fields.record.get("coco_url")
    if "file_name" not in fields.record and isinstance(url, str) and url:  # LVIS
        name: str | None = "/".join(url.split("/")[-2:])
    else:
        name = fields.text("file_name")
    values: list[Any] = [fields.id("id"), name]
    values += [fields.number("width", required=True), fields.number("height", required=True)]
    return _Image(*values, fields.record.get(REGIONS))  # type: ignore[call-arg]


def decode_categories(content: bytes) -> Slice | None:
    notes = Notes()
    lenient = _decode_leniently(content, "category", _category, notes)
    if lenient is None:
        return None
    records, malformed = lenient
    names = ("name", "supercategory", "keypoint_count", "extra")
    found = {name: [record[name] for record in records] for name in names}
    found |= _id_columns([record["id"] for record in records])
    return Slice(columns.partial_table(schemas.CATEGORIES, {**found, "malformed": malformed}), notes)


def _category(fields: Fields) -> dict[str, Any]:
    record = fields.record
    if type(record.get("name")) in (int, float):  # digits are common classes, and loaders take any name
        record["name"] = str(record["name"])
    named = {"id": fields.id("id"), "name": fields.text("name"), "extra": other_fields(record, ("id", "name"))}
    return named | declared_fields(record)


def declared_fields(category: dict[str, Any]) -> dict[str, Any]:
    """The columns that the rules need of a category's other fields."""
    supercategory, keypoints = category.get("supercategory"), category.get("keypoints")
    return {
        "supercategory": supercategory if isinstance(supercategory, str) else None,
        "keypoint_count": len(keypoints) if isinstance(keypoints, list) and keypoints else None,
    }


def rotation_in(attributes: bytes) -> float | None:
    """CVAT exports a rotated box as the box before its rotation, with the degrees as an attribute."""
    try:
        degrees = msgspec.json.decode(attributes, type=_Attributes, strict=False).rotation
    except msgspec.MsgspecError:
        return None
    return degrees if math.isfinite(degrees) and degrees % 180 else None


def as_score(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e308 else None


def other_fields(record: dict[str, Any], known: Sequence[str]) -> bytes | None:
    """The JSON for an `extra` column."""
    others = {key: value for key, value in record.items() if key not in known}
    return encode(others) if others else None


def encode(value: Any) -> bytes:
    """Strict JSON, in which a NaN from a lenient source is null."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair
        text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return msgspec.json.encode(json.loads(text))
