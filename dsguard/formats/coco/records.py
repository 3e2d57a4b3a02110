"""Decoding a slice of a COCO array into columns: typed and quick if it is sound, leniently if it is not."""

import array
import json
import re
from collections.abc import Callable, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dsguard.formats.coco.lenient import Fields, Id, Notes
from dsguard.model import columns, schemas
from dsguard.model.masks import extents, inspect_mask, keypoint_defect
from dsguard.model.schemas import MaskType

Record = TypeVar("Record")

REGIONS = "ignore_regions"
_ABSENT = msgspec.Raw(b"")
_NO_BOX = (np.nan,) * 4
_NUMBER_CHARACTERS = b"0123456789.- \t\r\n"
_SOUND_POLYGONS = re.compile(rb"\[\[,{5}(?:,,)*\](?:,\[,{5}(?:,,)*\])*\]")

# An annotation's references stay as written until the whole file is read, since the arrays come in any order.
_WITH_REFERENCES = pa.schema(
    [
        *schemas.ANNOTATIONS,
        *[(f"{name}_id", pa.int64()) for name in ("image", "category")],
        *[(f"text_{name}_id", columns.TEXT) for name in ("image", "category")],
    ]
)


class Slice(NamedTuple):
    table: pa.Table
    notes: Notes
    regions: Sequence[tuple[int, Any]] = ()
    """The position and `ignore_regions` of each image that has them."""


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


class _Image(msgspec.Struct, gc=False):
    id: int
    file_name: str
    width: float
    height: float
    ignore_regions: Any = None


_ANNOTATIONS = msgspec.json.Decoder(list[_Annotation])
_IMAGES = msgspec.json.Decoder(list[_Image])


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
        records, malformed = [], []
        for position, record in enumerate(json.loads(content.decode())):
            fields = Fields(record, noun, position, notes)
            records.append(read(fields))
            malformed.append(fields.finish())
    except (ValueError, RecursionError):
        return None
    return records, malformed


def _id_columns(ids: Sequence[Id | None], name: str = "id") -> dict[str, Any]:
    try:
        return {name: np.frombuffer(array.array("q", ids), np.int64)}  # type: ignore[type-var]
    except (TypeError, OverflowError):
        fits = [isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids]
        return {
            name: [value if fit else None for value, fit in zip(ids, fits, strict=True)],
            f"text_{name}": [None if fit or v is None else str(v) for v, fit in zip(ids, fits, strict=True)],
        }


def _numbers(values: list[Any]) -> Any:
    """A list that may hold None, as a column."""
    return values if None in values else np.array(values)


def decode_annotations(content: bytes) -> Slice | None:
    notes, found = Notes(), dict[str, Any]()
    records = _decode_typed(content, _ANNOTATIONS)
    if records is None or not {record.iscrowd for record in records} <= {0, 1, None}:
        lenient = _decode_leniently(content, "annotation", _lenient_annotation, notes)
        if lenient is None:
            return None
        records, found["malformed"] = lenient
    boxes = [record.bbox or _NO_BOX for record in records]
    stated = np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4).T
    no_box = [box is _NO_BOX for box in boxes]
    found |= {name: np.ma.array(side, mask=no_box) for name, side in zip(schemas.STATED, stated, strict=True)}
    found |= _id_columns([record.id for record in records])
    found |= _id_columns([record.image_id for record in records], "image_id")
    found |= _id_columns([record.category_id for record in records], "category_id")
    found["area"] = _numbers([record.area for record in records])
    found["iscrowd"] = _numbers([record.iscrowd for record in records])
    if any(ignored := [bool(record.ignore) for record in records]):
        found["ignored"] = np.array(ignored)
    found |= _mask_columns([record.segmentation for record in records])
    found |= _keypoint_columns([record.keypoints for record in records])
    return Slice(columns.partial_table(_WITH_REFERENCES, found), notes)


def _lenient_annotation(fields: Fields) -> _Annotation:
    def raw(key: str) -> msgspec.Raw:
        return msgspec.Raw(json.dumps(fields.record[key])) if key in fields.record else _ABSENT

    values: list[Any] = [fields.id("id", mendable=True), fields.id("image_id"), fields.id("category_id")]
    values += [fields.box(), fields.number("area"), fields.flag("iscrowd")]
    return _Annotation(*values, raw("segmentation"), raw("keypoints"), fields.record.get("ignore"))  # type: ignore[call-arg]


def _mask_columns(masks: list[msgspec.Raw]) -> dict[str, Any]:
    """Without its digits a polygon is `[[,,,,,]]`, which shows whether it is sound with no number parsed."""
    outlines = b"\0".join(masks).translate(None, _NUMBER_CHARACTERS).split(b"\0")
    sound = {outline for outline in set(outlines) if _SOUND_POLYGONS.fullmatch(outline)}
    is_sound = np.fromiter(map(sound.__contains__, outlines), bool, len(masks))
    types = np.where(is_sound, MaskType.POLYGON, MaskType.NONE)
    extent = np.full((len(masks), 4), np.nan)
    if sound:
        digits = b",".join(compress(masks, is_sound)).translate(None, b"[] \t\r\n")
        points = pc.split_pattern(columns.to_arrow([digits], columns.TEXT), ",").flatten().cast(pa.float64())
        counts = {outline: outline.count(b",") + 1 for outline in sound}
        lengths = np.fromiter(map(counts.__getitem__, compress(outlines, is_sound)), np.int64)
        extent[is_sound] = extents(columns.floats(points), lengths)
        is_sound &= ~(np.abs(extent) >= 1e38).any(axis=1)  # hundreds of digits
    defects: list[str | None] = [None] * len(masks)
    sizes = np.full((len(masks), 2), np.nan)
    for position in np.flatnonzero(~is_sound).tolist():
        if len(masks[position]) and bytes(masks[position]) != b"[]":
            facts = inspect_mask(json.loads(bytes(masks[position])))
            types[position], defects[position] = facts.type, facts.defect
            sizes[position], extent[position] = (facts.width, facts.height), facts.extent or np.nan
    found = dict(zip((*schemas.MASK_EXTENT, "mask_width", "mask_height"), (*extent.T, *sizes.T), strict=True))
    found = {name: np.ma.masked_invalid(side) for name, side in found.items() if not np.isnan(side).all()}
    return {"mask_type": types, **found, **({"mask_defect": defects} if any(defects) else {})}


def _keypoint_columns(lists: list[msgspec.Raw]) -> dict[str, Any]:
    if not any(map(len, lists)):
        return {}
    parsed = [json.loads(bytes(raw)) if len(raw) else None for raw in lists]
    return {
        "keypoint_numbers": [len(points) if isinstance(points, list) else None for points in parsed],
        "keypoint_defect": [None if points is None else keypoint_defect(points) for points in parsed],
    }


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
    found["declared_width"] = _numbers([record.width for record in records])
    found["declared_height"] = _numbers([record.height for record in records])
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
    supercategory, keypoints = record.get("supercategory"), record.get("keypoints")
    if type(record.get("name")) in (int, float):  # digits are common classes, and loaders take any name
        record["name"] = str(record["name"])
    return {
        "id": fields.id("id"),
        "name": fields.text("name"),
        "supercategory": supercategory if isinstance(supercategory, str) else None,
        "keypoint_count": len(keypoints) if isinstance(keypoints, list) and keypoints else None,
        "extra": other_fields(record, ("id", "name")),
    }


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
