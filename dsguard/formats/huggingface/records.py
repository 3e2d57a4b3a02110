"""One image's record. Its objects are a list of records, a record of lists, or lists at the top."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from dsguard.core import columns, schemas
from dsguard.core.diagnostics import Diagnostic, SourceLocation
from dsguard.core.files import is_image_name, stem
from dsguard.core.wording import counted
from dsguard.formats.common.box_layouts import ANY_LAYOUT
from dsguard.formats.common.box_sheets import flag_of
from dsguard.formats.common.box_tables import ONE_CLASS, Part
from dsguard.formats.common.class_lists import class_number
from dsguard.formats.common.collector import MALFORMED, number, shape_columns
from dsguard.formats.common.json_values import as_score, encode, shown
from dsguard.rules.records import UNREAD_RECORD

Record = dict[str, Any]
BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
BOX_KEY = re.compile(rf'"({"|".join(BOX_KEYS)})"\s*:\s*\[')
_LABEL_KEYS = (
    *("category", "categories", "label", "labels", "class", "classes", "category_id", "category_ids", "class_id"),
    *("class_labels", "category_name", "class_name", "name"),
)
_NAME_KEYS = ("category_name", "category_names", "class_name", "class_names", "label_name", "label_names")
_FILE_KEYS = ("file_name", "image_file_name", "filename", "image_path", "image")


def _first(keys: tuple[str, ...], fields: Mapping[str, Any]) -> str | None:
    return next((key for key in keys if key in fields), None)


def _holds_boxes(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and _first(BOX_KEYS, first) is not None


def _transposed(lists: Record) -> list[Record]:
    """A list that is null or empty was left out."""
    boxes = lists[key := _first(BOX_KEYS, lists) or ""] or []
    if not isinstance(boxes, list):
        raise ValueError(f"{key} is {shown(boxes)}, which is not a list of boxes")
    if boxes and not any(isinstance(box, list) or box is None for box in boxes):
        return [lists]  # one object, not in a list
    given = {name: values for name, values in lists.items() if values or (name in _LABEL_KEYS and values is not None)}
    for name, values in given.items():
        if not isinstance(values, list) or len(values) != len(boxes):
            count = f"{len(values):,}" if isinstance(values, list) else "no list"
            raise ValueError(f"{key} has {counted(len(boxes), '{entry|entries}')}, and {name} has {count}")
    return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]


def _take_objects(record: Record) -> list[Any]:
    if key := next((key for key in ("objects", *record) if _holds_boxes(record.get(key))), None):
        objects = record.pop(key)
        return objects if isinstance(objects, list) else _transposed(objects)
    if key := _first(BOX_KEYS, record):
        count = len(record[key] or ())
        own = [
            name
            for name, value in record.items()
            if name in (key, *_LABEL_KEYS) or (isinstance(value, list) and len(value) == count)
        ]
        return _transposed({name: record.pop(name) for name in own})
    if record.get("objects") or BOX_KEY.search(json.dumps(record, default=str)):
        raise ValueError("its boxes are not in objects.bbox")
    return []


def take_file_name(record: Record, image_column: str | None = None) -> str | None:
    """A name without a suffix is all that some datasets kept of a download's path."""
    stored = record.pop(image_column, None) if image_column else None
    names = [record.pop(key) for key in _FILE_KEYS if isinstance(record.get(key), str)]
    names += [stored.get("path")] if isinstance(stored, dict) else []
    return next(
        (name for name in names if isinstance(name, str) and name and (not image_column or is_image_name(name))), None
    )


def _label(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        raise ValueError(f"its class is {shown(value)}")
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _extra(fields: Record) -> str | None:
    given = {key: value for key, value in fields.items() if value not in (None, "", {}, [])}
    return encode({"attributes": msgspec.to_builtins(given, enc_hook=str)}).decode() if given else None


class FileRecords:
    """Gathers those of one file."""

    def __init__(self, path: str) -> None:
        self.path, self.faults = path, list[Diagnostic]()
        self.label_key: str | None = None
        self.unread = set[str]()
        """Columns that hold bytes, such as a second image."""
        self.names: dict[int, str] = {}
        """Where objects give their class's name beside its number."""
        self._images, self._objects = list[Record](), list[Record]()
        self._boxes, self._labels = list[list[float]](), list[str]()

    def reject(self, place: SourceLocation, noun: str, why: object, content: object) -> None:
        key = content if isinstance(content, str) else json.dumps(content, sort_keys=True, default=str)
        self.faults.append(UNREAD_RECORD.in_file(f"the {noun} cannot be read: {why}", *place, key=key))

    def add(self, place: SourceLocation, whole: Any, image_column: str | None = None) -> None:
        """`image_column` holds the image itself."""
        try:
            if not isinstance(whole, dict):
                raise ValueError(f"it is {shown(whole)}")
            record = dict(whole)
            image = self._image(place, record, image_column)
            objects = _take_objects(record)
            image["extra"] = _extra(record)
        except (*MALFORMED, RecursionError) as error:
            self.reject(place, "record", error, whole)
            return
        self._images.append(image)
        for position, fields in enumerate(objects):
            own = place._replace(pointer=place.pointer and f"{place.pointer}/objects/{position}")
            try:
                self._add_object(own, fields)
            except (*MALFORMED, RecursionError) as error:
                self.reject(own, "object", error, [image["file_name"], fields])

    def _image(self, place: SourceLocation, record: Record, image_column: str | None) -> Record:
        name, row = take_file_name(record, image_column), (place.pointer or "").lstrip("/")
        if name is None and image_column is None:
            raise ValueError("it has no file_name")
        sides = [None if (side := record.pop(key, None)) is None else number(side) for key in ("width", "height")]
        if record.get("image_id") in (len(self._images), len(self._images) + 1):
            del record["image_id"]  # it only counts the rows
        image = {"file_name": name or f"{stem(self.path)}-{row}", "line": place.line, "pointer": place.pointer}
        return image | {
            "declared_width": sides[0],
            "declared_height": sides[1],
            "index": int(row) if image_column else None,
        }

    def _add_object(self, place: SourceLocation, whole: Any) -> None:
        if not isinstance(whole, dict) or (box_key := _first(BOX_KEYS, whole)) is None:
            raise ValueError("it has no bbox")
        fields, label_key = dict(whole), _first(_LABEL_KEYS, whole)
        if not (isinstance(box := fields.pop(box_key), list) and len(box) == 4):
            raise ValueError(f"{box_key} is {shown(box)}, which is not four numbers")
        if label_key is None and self.label_key:
            raise ValueError(f"it has no {self.label_key}")
        box, label = list(map(number, box)), _label(fields.pop(label_key)) if label_key else ONE_CLASS
        self._note_name(label, fields)
        record: Record = {"image": len(self._images) - 1, "line": place.line, "pointer": place.pointer}
        record |= {"area": as_score(fields.pop("area", None)), "score": as_score(fields.get("score"))}
        record |= {"iscrowd": flag_of(str(fields.pop("iscrowd", None)))}
        record |= shape_columns(fields.pop("segmentation", None) or None, fields.pop("keypoints", None) or None)
        self._objects.append(record | {"extra": _extra(fields)})
        self._boxes.append(box)
        self._labels.append(label)
        self.label_key = self.label_key or label_key

    def _note_name(self, label: str, fields: Record) -> None:
        if (key := _first(_NAME_KEYS, fields)) and (class_id := class_number(label)) is not None:
            name = _label(fields.pop(key))
            if self.names.setdefault(class_id, name) != name:
                raise ValueError(f"class {label} is {name} here, and {self.names[class_id]} in an earlier record")

    def part(self) -> Part:
        def table(schema: Any, records: list[Record], *always: str) -> Any:
            names = {*always, *(name for record in records for name in record)}
            return columns.partial_table(schema, {name: [record.get(name) for record in records] for name in names})

        return Part(
            self.path,
            table(schemas.IMAGES, self._images, "file_name"),
            table(schemas.ANNOTATIONS, self._objects, "image"),
            np.array(self._boxes, float).reshape(-1, 4).T,
            ANY_LAYOUT,
            *columns.codes(columns.to_arrow(self._labels, columns.TEXT)),
        )
