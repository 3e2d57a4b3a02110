"""Repairing a COCO file. Records that no fix touches are written as they were read."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from dsguard.core.boxes import Convention
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.core.faults import Fault
from dsguard.core.masks import inspect_mask, mask_area
from dsguard.core.schemas import LARGEST_SAFE_ID, TableName
from dsguard.formats.coco.records import REGIONS
from dsguard.formats.common import editing
from dsguard.formats.common.label_folders import write_text
from dsguard.formats.common.text import parse_number, read_json

Record = dict[str, Any]


def _key(identity: Any) -> str:
    """7, 7.0 and "7" are one id to the reader."""
    return str(int(identity) if isinstance(identity, float) and identity.is_integer() else identity)


def _box(record: Record) -> list[float]:
    numbers = (
        [parse_number(str(value).strip()) for value in record.get("bbox") or ()]
        if isinstance(record.get("bbox"), list)
        else []
    )
    return [value for value in numbers if value is not None]


def _tidy(value: float) -> float:
    return int(value) if float(value).is_integer() else round(value, 10)


class _File:
    def __init__(self, document: Record) -> None:
        self.document = document
        self.unnumbered: dict[str, list[Record]] = {"images": [], "annotations": []}
        self.dropped: set[int] = set()
        """By `id()`, since records are removed only once every pointer has been followed."""

    def records(self, array: str) -> list[Record]:
        found = self.document.get(array)
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    def at(self, pointer: str | None) -> Any:
        value: Any = self.document
        for step in (pointer or "").split("/")[1:]:
            value = value[int(step) if isinstance(value, list) else step]
        return value

    def drop(self, pointer: str | None) -> None:
        holder, _, position = (pointer or "").rpartition("/")
        self.at(holder)[int(position)] = placeholder = dict[str, Any]()
        self.dropped.add(id(placeholder))

    def change_annotation(self, record: Record, values: Record) -> None:
        old = _box(record)
        if "corners" in values:
            record["bbox"] = list(map(_tidy, editing.stated_as(Convention.XYWH, values["corners"])))
        area, has_mask = record.get("area"), bool(record.get("segmentation"))
        follows_box = isinstance(area, int | float) and len(old) == 4 and abs(abs(area) - abs(old[2] * old[3])) <= 1
        if "area" in values or ("corners" in values and follows_box and not has_mask):
            self.fill_area(record)
        if "iscrowd" in values:
            record["iscrowd"] = 0
        if "class" in values:
            record["category_id"] = next(
                c["id"] for c in self.records("categories") if c.get("name") == values["class"]
            )
        if "id" in values:
            self.unnumbered["annotations"].append(record)

    def fill_area(self, record: Record) -> None:
        mask, box = record.get("segmentation"), _box(record)
        area = mask_area(mask) if mask and inspect_mask(mask).defect is None else None
        if area or len(box) == 4:
            product = abs(box[2] * box[3]) if len(box) == 4 else 0
            record["area"] = _tidy(area or (product if product < 1e300 else 0))

    def mend(self, fault: Fault) -> None:
        if fault.rule == "missing-field" and fault.kind == "info":
            self.document = {"info": {}, **self.document}
        elif fault.rule == "missing-field":
            for record in self.records("annotations"):
                self.change_annotation(record, {fault.kind: None})
        elif fault.rule == "unsafe-id":
            self.unnumbered[fault.kind] += self.records(fault.kind)

    def merge_classes(self, merges: dict[str, str]) -> None:
        categories = self.records("categories")
        for category in categories:
            usual = merges.get(category.get("name", ""))
            if usual and any(each.get("name") == usual for each in categories):
                self.dropped.add(id(category))
            elif usual:
                category["name"] = usual

    def take_classes_of(self, declared: list[Record]) -> None:
        ids = {each.get("name"): each.get("id") for each in reversed(declared)}
        new_ids = {_key(each.get("id")): ids[each.get("name")] for each in self.records("categories")}
        for record in self.records("annotations"):
            record["category_id"] = new_ids.get(_key(record.get("category_id")), record.get("category_id"))
        self.document["categories"] = declared

    def finish(self) -> str:
        self._renumber("annotations")
        new_ids = self._renumber("images")
        for key, value in self.document.items():
            for record in self.records(key) if new_ids else ():
                if _key(record.get("image_id")) in new_ids:
                    record["image_id"] = new_ids[_key(record["image_id"])]
            if isinstance(value, list):
                value[:] = [each for each in value if id(each) not in self.dropped]
        for image in (image for image in self.records("images") if isinstance(image.get(REGIONS), list)):
            image[REGIONS] = [each for each in image[REGIONS] if id(each) not in self.dropped]
        return json.dumps(self.document) + "\n"

    def _renumber(self, array: str) -> dict[str, int]:
        """Ids that nothing in the file has or refers to, so that no other record changes its meaning."""
        records = list({id(record): record for record in self.unnumbered[array]}.values())
        if any(isinstance(r.get("id"), int) and abs(r["id"]) > LARGEST_SAFE_ID for r in records):
            records = self.records(array)
        changing = set(map(id, records))
        taken = {_key(record.get("id")) for record in self.records(array) if id(record) not in changing}
        if array == "images":
            own = {_key(record.get("id")) for record in records}
            taken |= {_key(record.get("image_id")) for record in self.records("annotations")} - own
        free, new_ids = (each for each in count(1) if str(each) not in taken), dict[str, int]()
        for record in records:
            fresh = next(free)
            record["id"] = new_ids.setdefault(_key(record.get("id")), fresh) if array == "images" else fresh
        return new_ids


def _one_class_list(files: dict[str, _File]) -> None:
    """The first split's categories, then those that only the others have, under ids that are still free."""
    declared: list[Record] = []
    for file in files.values():
        names, ids = {each.get("name") for each in declared}, {_key(each.get("id")) for each in declared}
        for category in (each for each in file.records("categories") if each.get("name") not in names):
            is_free = _key(category.get("id")) not in ids
            identity = category.get("id") if is_free else next(each for each in count(1) if str(each) not in ids)
            declared.append({**category, "id": identity})
            ids.add(_key(identity))
    for file in files.values():
        file.take_classes_of(declared)


def edit(data: Dataset, edits: Edits, root: Path) -> None:
    class Files(dict[str, _File]):
        def __missing__(self, path: str) -> _File:
            self[path] = _File(read_json(data.source.storage, path))
            return self[path]

    files = Files()

    def located(table: TableName, rows: Any) -> list[tuple[int, _File, str | None]]:
        ordered = sorted(rows)
        origins = data.origins(table, np.array(ordered, int))
        return [(row, files[origin.file or ""], origin.pointer) for row, origin in zip(ordered, origins, strict=True)]

    for path in data.source.label_files if edits.merged_classes else ():
        files[path].merge_classes(edits.merged_classes)
    changes = editing.annotation_changes(data, edits)
    for row, file, pointer in located(TableName.ANNOTATIONS, changes):
        file.change_annotation(file.at(pointer), changes[row])
    for row, file, pointer in located(TableName.IMAGES, edits.images):
        values, record = edits.images[row], file.at(pointer)
        record |= dict(zip(("width", "height"), values.get("size", ()), strict=False))
        record |= {"file_name": values["file_name"]} if "file_name" in values else {}
        file.unnumbered["images"] += [record] if "id" in values else []
    for fault in edits.faults:
        files[fault.file or ""].mend(fault)
    on_dropped = (row for image in edits.dropped_images for row in data.rows_by_image[image].tolist())
    for _, file, pointer in located(TableName.ANNOTATIONS, {*edits.dropped_annotations, *on_dropped}):
        file.drop(pointer)
    for _, file, pointer in located(TableName.IMAGES, edits.dropped_images):
        file.drop(pointer)
    if any(fault.rule == "class-order-mismatch" for fault in edits.faults) and not edits.merged_classes:
        _one_class_list({path: files[path] for path in data.source.label_files})
    for path, file in files.items():
        write_text(root / path, file.finish())
