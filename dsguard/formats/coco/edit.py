"""Repairing a COCO file. Records that no fix touches are written as they were read."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, cast

from dsguard.core import columns, edits
from dsguard.core.dataset import Dataset
from dsguard.core.masks import inspect_mask, mask_area
from dsguard.core.schemas import LARGEST_SAFE_ID, TableName
from dsguard.formats.coco.records import REGIONS
from dsguard.formats.common.editing import Editor
from dsguard.formats.common.text import parse_json, parse_number, read_text

Record = dict[str, Any]


def _key(identity: Any) -> str:
    """7, 7.0 and "7" are one id to the reader."""
    return str(int(identity) if isinstance(identity, float) and identity.is_integer() else identity)


def _box(record: Record) -> list[float]:
    box = record.get("bbox")
    numbers = [parse_number(str(value).strip()) for value in box] if isinstance(box, list) else []
    return [value for value in numbers if value is not None]


def _tidy(value: float) -> float:
    return int(value) if float(value).is_integer() else round(value, 10)


def _set_box(record: Record, box: list[float]) -> bool:
    old, area = _box(record), record.get("area")
    record["bbox"] = list(map(_tidy, box))
    follows_box = isinstance(area, int | float) and len(old) == 4 and abs(abs(area) - abs(old[2] * old[3])) <= 1
    if follows_box and not record.get("segmentation"):
        _fill_area(record)
    return box != old


def _fill_area(record: Record) -> None:
    mask, box = record.get("segmentation"), _box(record)
    area = mask_area(mask) if mask and inspect_mask(mask).defect is None else None
    if area or len(box) == 4:
        product = abs(box[2] * box[3]) if len(box) == 4 else 0
        record["area"] = _tidy(area or (product if product < 1e300 else 0))


def _update(record: Record, **values: Any) -> bool:
    is_new = any(record.get(key) != value for key, value in values.items())
    record |= values
    return is_new


def _new_values(edit: edits.Edit) -> tuple[TableName, Record]:
    match edit:
        case edits.SetImageSize(_, width, height):
            return TableName.IMAGES, {"width": width, "height": height}
        case edits.SetFileName(_, name):
            return TableName.IMAGES, {"file_name": name}
        case edits.SetClassId(_, number):
            return TableName.ANNOTATIONS, {"category_id": number}
    return TableName.ANNOTATIONS, {"iscrowd": 0}


class _File:
    def __init__(self, text: str) -> None:
        self.document: Record = parse_json(text)
        self.is_ascii = text.isascii() or "\\ud" in text  # half a surrogate pair can only be written as an escape
        self.unnumbered: dict[str, list[Record]] = {"images": [], "annotations": []}
        self.dropped: set[int] = set()
        """By `id()`, since records keep their positions until the file is written."""

    def records(self, array: str) -> list[Record]:
        found = self.document.get(array)
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    @property
    def class_names(self) -> list[str]:
        return list(self._by_class[0])

    def merge_class(self, old: str, new: str) -> None:
        categories, annotations = self._by_class
        rare, usual = categories.pop(old, []), categories[new]
        if not usual:
            for category in rare:
                category["name"] = new
            usual += rare
            return
        self.dropped.update(map(id, rare))
        in_use = max(usual, key=lambda each: len(annotations[_key(each.get("id"))])).get("id")
        for record in [record for each in rare for record in annotations.pop(_key(each.get("id")), ())]:
            record["category_id"] = in_use
            annotations[_key(in_use)].append(record)

    @cached_property
    def _by_class(self) -> tuple[defaultdict[str, list[Record]], defaultdict[str, list[Record]]]:
        """The categories by name and the annotations by class id, for the merges, which follow each other."""
        categories, annotations = defaultdict(list), defaultdict(list)
        for category in (each for each in self.records("categories") if isinstance(each.get("name"), str)):
            categories[category["name"]].append(category)
        for record in self.records("annotations"):
            annotations[_key(record.get("category_id"))].append(record)
        return categories, annotations

    def category_named(self, name: str) -> Record | None:
        """Of two with one name, the one that more annotations have."""
        named = [
            each for each in self.records("categories") if each.get("name") == name and id(each) not in self.dropped
        ]
        return max(named, key=lambda each: self._uses[_key(each.get("id"))], default=None)

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(_key(record.get("category_id")) for record in self.records("annotations"))

    def declare(self, category: Record) -> Record:
        """Another file's, under its own id if that is free here."""
        taken = {*self._uses, *(_key(each.get("id")) for each in self.records("categories"))}
        free = next(each for each in chain([category.get("id")], count(1)) if _key(each) not in taken)
        return self.append("categories", {**category, "id": free})

    def append(self, array: str, record: Record) -> Record:
        if not isinstance(self.document.get(array), list):
            self.document[array] = []
        self.document[array].append(record)
        return record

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
        return json.dumps(self.document, ensure_ascii=self.is_ascii) + "\n"

    def _renumber(self, array: str) -> dict[str, int]:
        """Ids that nothing in the file has or refers to, so that no other record changes its meaning."""
        records = list({id(record): record for record in self.unnumbered[array]}.values())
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


def _unify_categories(files: list[_File]) -> bool:
    """The first split's categories, then those that only the others have, under ids that are still free."""
    declared: list[Record] = []
    in_use = {_key(record.get("category_id")) for file in files for record in file.records("annotations")}
    undeclared = in_use - {_key(each.get("id")) for file in files for each in file.records("categories")}
    ids = set[str]()
    free = (each for each in count(1) if str(each) not in ids and str(each) not in undeclared)
    for file in files:
        names = {each.get("name") for each in declared}
        for category in (each for each in file.records("categories") if each.get("name") not in names):
            is_free = _key(category.get("id")) not in ids
            identity = category.get("id") if is_free else next(free)
            declared.append({**category, "id": identity})
            ids.add(_key(identity))
    differs = any(file.records("categories") != declared for file in files)
    for file in files:
        file.take_classes_of(declared)
    return differs


class CocoEditor(Editor):
    def __init__(self, data: Dataset, root: Path, wanted: Collection[edits.Edit]) -> None:
        super().__init__(data, root, wanted)
        self._files: dict[str, _File] = {}
        self._has_merged = False

    def _file(self, path: str) -> _File:
        if path not in self._files:
            self._files[path] = _File(read_text(self.data.source.storage, path))
        return self._files[path]

    def _file_of(self, table: TableName, row: int) -> _File:
        return self._file(self.data.table(table)["file"][row].as_py())

    def _record(self, row: int, table: TableName = TableName.ANNOTATIONS) -> Record:
        """One that is no JSON object is replaced by an empty one, so that it can be dropped like any other."""
        is_region = table is TableName.ANNOTATIONS and self.data.is_region[row]
        holder = self._record(self.data.image_rows[row], TableName.IMAGES) if is_region else None
        records = holder[REGIONS] if holder else self._file_of(table, row).document[table]
        if not isinstance(records[index := self.data.table(table)["index"][row].as_py()], dict):
            records[index] = {}
        return cast(Record, records[index])

    def make(self, edit: edits.Edit) -> bool:
        match edit:
            case edits.SetBox(row, corners):
                return _set_box(self._record(row), self.stated(corners))
            case edits.FillField(row, "area"):
                _fill_area(record := self._record(row))
                return bool(record.get("area") != self.data.annotations["area"][row].as_py())
            case edits.FillField() | edits.SetImageSize() | edits.SetClassId() | edits.SetFileName():
                table, values = _new_values(edit)
                return _update(self._record(edit.row, table), **values)
            case edits.UnifyClasses():  # after a merge, the next pass does it
                return not self._has_merged and _unify_categories(list(map(self._file, self.data.source.label_files)))
            case edits.SetClass(row, name):
                category = self._category(self._file_of(TableName.ANNOTATIONS, row), name)
                return _update(self._record(row), category_id=category.get("id"))
            case edits.AddBox(image, name, corners):
                self._add_box(image, name, self.stated(corners))
            case edits.MergeClass(old, new):
                self._merge_class(old, new)
            case edits.Renumber(table, row):
                self._file_of(table, row).unnumbered[table].append(self._record(row, table))
            case edits.RenumberAll(table, path):
                self._file(path).unnumbered[table] += self._file(path).records(table)
            case edits.AddInfo(path):
                self._file(path).document = {"info": {}, **self._file(path).document}
            case edits.Remove(table, row):
                self._remove(table, row)
            case _:
                return super().make(edit)
        return True

    def _category(self, file: _File, name: str) -> Record:
        if category := file.category_named(name):
            return category
        row = self.data.categories["name"].to_pylist().index(name)
        path, index = (self.data.categories[column][row].as_py() for column in ("file", "index"))
        return file.declare(_File(read_text(self.data.source.storage, path)).document["categories"][index])

    @cached_property
    def _new_ids(self) -> Iterator[int]:
        """After those of every split, which some people join. An id that is too large for evaluation is no guide."""
        ids = columns.integers(self.data.annotations["id"])
        return count(int(ids[ids < LARGEST_SAFE_ID // 2].max(initial=0)) + 1)

    def _add_box(self, image: int, name: str, box: list[float]) -> None:
        """With the keys that loaders expect of every record in the file."""
        file, image_id = self._file_of(TableName.IMAGES, image), self._record(image, TableName.IMAGES).get("id")
        category = self._category(file, name)
        record = {"id": next(self._new_ids), "image_id": image_id, "category_id": category.get("id")}
        record |= {"bbox": list(map(_tidy, box)), "area": _tidy(box[2] * box[3]), "iscrowd": 0}
        file.append("annotations", record)
        if isinstance(first := file.document["annotations"][0], dict) and "segmentation" in first:
            record["segmentation"] = []
        if isinstance(points := category.get("keypoints"), list) and points:
            record |= {"keypoints": [0] * (3 * len(points)), "num_keypoints": 0}

    def _remove(self, table: TableName, row: int) -> None:
        for own in self.data.rows_by_image[row].tolist() if table is TableName.IMAGES else ():
            self._remove(TableName.ANNOTATIONS, own)
        self._file_of(table, row).dropped.add(id(self._record(row, table)))
        super().make(edits.Remove(table, row))

    def _merge_class(self, old: str, new: str) -> None:
        self._has_merged = True
        files = self._files_by_class.pop(old, {})
        for file in files:
            file.merge_class(old, new)
        self._files_by_class[new] |= files

    @cached_property
    def _files_by_class(self) -> defaultdict[str, dict[_File, None]]:
        found = defaultdict[str, dict[_File, None]](dict)
        for file in map(self._file, self.data.source.label_files):
            for name in file.class_names:
                found[name][file] = None
        return found

    def save(self) -> None:
        for path, file in self._files.items():
            self.write(path, file.finish())
        super().save()
