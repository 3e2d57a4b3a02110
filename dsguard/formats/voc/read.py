"""Finding and reading Pascal VOC labels."""

import re
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from dsguard.formats import label_folders
from dsguard.formats.base import Detection, Tree
from dsguard.formats.label_folders import Batch
from dsguard.formats.text import Oddities, UnreadableError, parse_number, read_whole
from dsguard.formats.xml import parse, root_tag, text_of, to_fields
from dsguard.model import columns, limits, schemas
from dsguard.model.boxes import Convention
from dsguard.model.dataset import Dataset
from dsguard.model.faults import Fault
from dsguard.model.files import Storage
from dsguard.model.wording import shortened

BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")
FLAGS = ("truncated", "difficult", "occluded")
_FLAG_VALUES = {"0": False, "1": True, "false": False, "true": True}
_OWN_FOLDER = re.compile(r"annotations?", re.IGNORECASE)


def detect(tree: Tree) -> Detection:
    by_content, undecided = {}, {}
    for folder, paths in tree.candidates(".xml").items():
        votes = Counter(label_folders.sample_kinds(tree, paths, root_tag))
        if "annotation" in votes:
            by_content[folder] = paths
        elif not votes:
            undecided[folder] = paths
    return label_folders.detection_from(tree, by_content, undecided, _OWN_FOLDER, {})


def read(tree: Tree, found: Detection) -> Dataset:
    parts = label_folders.read_batches(tree, found, partial(_read_batch, tree.storage), size=250)
    data = label_folders.assemble("voc", tree, found, parts)
    origin = tree.options.voc_origin
    if origin is None and tree.manifest:
        origin = tree.manifest.voc_origin
    if origin is None:
        xmin, ymin, _, _ = data.stated_boxes
        origin = 0 if (xmin == 0).any() or (ymin == 0).any() else 1
        if origin == 0:
            remark = "boxes are read as 0-based, because some start at 0 (--voc-origin 1 overrides this)"
            data = data.with_source(remarks=[*data.source.remarks, remark], is_origin_guessed=True)
    data = label_folders.with_corners(data, Convention.XYXY_FROM_ONE if origin else Convention.XYXY)
    return data.with_source(load_details=_with_part_boxes)


class _BatchReader:
    """Gathers the columns of a run of files."""

    def __init__(self) -> None:
        self.images: list[dict[str, Any]] = []
        self.objects: list[dict[str, Any]] = []
        self.faults: list[Fault] = []

    def add(self, storage: Storage, path: str) -> None:
        self._path, self._oddities = path, Oddities()
        faults_before = len(self.faults)
        try:
            root, self._lines = parse(read_whole(storage, path, limits.LABEL_FILE_BYTES), self._oddities)
            image = self._image(root)
            objects = [self._object(element) | {"index": at} for at, element in enumerate(self._objects_of(root))]
        except UnreadableError as error:
            self.faults[faults_before:] = [error.fault(path)]
            image, objects = {"malformed": True}, []
        else:
            self.faults += self._oddities.faults(path)
        self.images.append(image)
        self.objects += objects

    def _objects_of(self, root: ET.Element) -> list[ET.Element]:
        objects = list(root.iter("object"))
        if len(objects) != len(root.findall("object")):
            self._oddities.add("an <object> is not directly under <annotation>", self._lines[objects[0]])
        return objects

    def _image(self, root: ET.Element) -> dict[str, Any]:
        size = root.find("size")
        line = 1 if size is None else self._lines[size]
        holders = tuple(child.tag for child in root if len(child) and child.find(".//object") is not None)
        attributes = to_fields(root, without=("filename", "size", "object", *holders))
        if size is not None:
            attributes |= to_fields(size, without=("width", "height"))
        problems: list[str] = []
        sides = self._numbers(root, size, "size", ("width", "height"), line, problems)
        is_absent = size is None or not (text_of(size.find("width")) or text_of(size.find("height")))
        if problems:
            message = problems[0] if size is None else "; ".join(problems)
            self.faults.append(Fault("malformed-record", message, self._path, line, mendable=is_absent))
        return {
            "file_name": text_of(root.find("filename")) or None,
            "declared_width": sides and sides[0],
            "declared_height": sides and sides[1],
            "line": line,
            "malformed": bool(problems) and not is_absent,
            "extra": msgspec.json.encode({"attributes": attributes}) if attributes else None,
        }

    def _object(self, element: ET.Element) -> dict[str, Any]:
        line, problems = self._lines[element], list[str]()
        name = text_of(element.find("name"))
        if not name:
            problems.append("<object> has no <name>")
        elif "\n" in name:
            name = " ".join(name.split())
        if name != element.findtext("name", ""):
            self._oddities.add("a <name> has white space around it", line)
        boxes = element.findall("bndbox")
        if len(boxes) > 1:
            problems.append(f"<object> has {len(boxes)} <bndbox> elements, and loaders read only one")
        box = self._numbers(element, boxes[0] if boxes else None, "bndbox", BOX_TAGS, line, problems)
        attributes = self._attributes(element, line)
        if problems:
            content = " ".join("".join(element.itertext()).split())
            self.faults.append(Fault("malformed-record", "; ".join(problems), self._path, line, content=content))
        return {
            "image": len(self.images),
            "line": line,
            "name": name or None,
            **dict(zip(schemas.STATED, box or (), strict=False)),
            "malformed": bool(problems),
            "extra": msgspec.json.encode({"attributes": attributes}) if attributes else None,
        }

    def _attributes(self, element: ET.Element, line: int) -> dict[str, Any]:
        attributes = to_fields(element, without=("name", "bndbox", "object"))
        if attributes.get("difficult", "0") not in ("0", "1"):  # the one flag that loaders pass to int()
            self._oddities.add("<difficult> is not 0 or 1", line)
        for flag in FLAGS:
            if isinstance(value := attributes.get(flag), str):
                attributes[flag] = _FLAG_VALUES.get(value.lower(), value)
        return attributes

    def _numbers(
        self,
        owner: ET.Element,
        element: ET.Element | None,
        tag: str,
        names: Sequence[str],
        line: int,
        problems: list[str],
    ) -> list[float] | None:
        if element is None:
            problems.append(f"<{owner.tag}> has no <{tag}>")
            return None
        numbers = []
        for name in names:
            text = element.findtext(name, "").strip()
            number = float(text) if text.isascii() and text.isdigit() else parse_number(text)
            if number is None:
                problems.append(
                    f"<{name}> is {shortened(text)!r}, not a number" if text else f"<{tag}> has no <{name}>"
                )
                continue
            if "," in text:
                self._oddities.add("has decimal commas", line)
            numbers.append(number)
        return numbers if len(numbers) == len(names) else None


def _read_batch(storage: Storage, paths: Sequence[str]) -> Batch:
    reader = _BatchReader()
    for path in paths:
        reader.add(storage, path)

    def gathered(rows: list[dict[str, Any]], *names: str) -> dict[str, list[Any]]:
        return {name: [row.get(name) for row in rows] for name in ("line", "malformed", "extra", *names)}

    images = gathered(reader.images, "file_name", "declared_width", "declared_height")
    return Batch(
        columns.partial_table(schemas.IMAGES, images),
        columns.partial_table(schemas.ANNOTATIONS, gathered(reader.objects, "image", "index", *schemas.STATED)),
        columns.to_arrow([row["name"] for row in reader.objects], columns.TEXT),
        reader.faults,
    )


def _with_part_boxes(data: Dataset) -> Dataset:
    """Turn each `<part>` into an entry of `parts` with a COCO `bbox`, now that the origin is known."""
    extras = data.annotations["extra"].to_pylist()
    for row, extra in enumerate(extras):
        if extra and '"part":' in extra:
            fields = msgspec.json.decode(extra)
            if found := fields["attributes"].pop("part", None):
                parts = found if isinstance(found, list) else [found]
                fields["attributes"]["parts"] = [_part(part, data.source.convention) for part in parts]
                extras[row] = msgspec.json.encode(fields)
    return replace(data, annotations=columns.with_columns(data.annotations, extra=extras))


def _part(part: Any, convention: Convention) -> Any:
    try:
        a, b, c, d = np.array([[float(part["bndbox"][tag])] for tag in BOX_TAGS])
    except (KeyError, TypeError, ValueError):
        return part  # carried as it is
    bbox = np.round(Convention.XYWH.from_corners(convention.to_corners((a, b, c, d))), 10).ravel()
    return {**{key: value for key, value in part.items() if key != "bndbox"}, "bbox": bbox.tolist()}
