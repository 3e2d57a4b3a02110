"""Repairing VOC files element by element, so that everything else in them stays."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from dsguard.core import columns, limits
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.core.wording import number
from dsguard.formats.common import editing, label_folders, xml
from dsguard.formats.common.text import Oddities, parse_number, read_whole
from dsguard.formats.voc.records import BOX_TAGS


def _parsed(data: Dataset, path: str) -> ET.Element:
    return xml.parse(read_whole(data.source.storage, path, limits.LABEL_FILE_BYTES), Oddities()).root


def _without(root: ET.Element, positions: Collection[int]) -> str:
    holders = {child: holder for holder in root.iter() for child in holder}
    for position, element in enumerate(list(root.iter("object"))):
        if position in positions:
            siblings = list(holders[element])
            if element is siblings[-1] and len(siblings) > 1:  # its tail indents the closing tag
                siblings[-2].tail = element.tail
            holders[element].remove(element)
    return ET.tostring(root, encoding="unicode") + "\n"


def copy_labels(data: Dataset, root: Path) -> None:
    positions = columns.integers(data.annotations["index"])

    def keep(path: str, rows: Rows) -> str:
        annotation = _parsed(data, path)
        return _without(
            annotation, set(range(len(list(annotation.iter("object"))))).difference(positions[rows].tolist())
        )

    label_folders.copy_label_files(data, root, keep)


def _set(owner: ET.Element, path: str, text: str) -> None:
    for tag in path.split("/"):
        found = owner.find(tag)
        owner = ET.SubElement(owner, tag) if found is None else found
    owner.text = text


def _set_all(owner: ET.Element, holder: str, tags: Iterable[str], values: Iterable[float]) -> None:
    for tag, value in zip(tags, values, strict=True):
        _set(owner, f"{holder}/{tag}", number(value))


def edit(data: Dataset, edits: Edits, root: Path) -> None:
    positions, files = columns.integers(data.annotations["index"]), data.images["file"].to_pylist()
    changed: defaultdict[int, dict[int, dict[str, Any]]] = defaultdict(dict)
    for row, values in editing.annotation_changes(data, edits).items():
        changed[int(data.image_rows[row])][int(positions[row])] = values
    dropped: defaultdict[int, set[int]] = defaultdict(set)
    for row in edits.dropped_annotations:
        dropped[int(data.image_rows[row])].add(int(positions[row]))
    is_readable = columns.present(data.images["line"])
    everything = (row for row in range(len(files)) if edits.counts_from_one and is_readable[row])

    for image in {*changed, *dropped, *edits.images, *everything}:
        annotation = _parsed(data, files[image])
        objects, own = list(annotation.iter("object")), edits.images.get(image, {})
        if "file_name" in own:
            _set(annotation, "filename", own["file_name"])
        if "size" in own:
            _set_all(annotation, "size", ("width", "height"), own["size"])
        for position, values in changed[image].items():
            if "class" in values:
                _set(objects[position], "name", values["class"])
            if "corners" in values:
                _set_all(
                    objects[position], "bndbox", BOX_TAGS, editing.stated_as(data.source.convention, values["corners"])
                )
        for minimum in (*annotation.iter("xmin"), *annotation.iter("ymin")) if edits.counts_from_one else ():
            value = parse_number(xml.text_of(minimum))
            minimum.text = minimum.text if value is None else number(value + 1)
        label_folders.write_text(root / files[image], _without(annotation, dropped[image]))
