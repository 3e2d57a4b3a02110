"""Repairing VOC files element by element, so that everything else in them stays."""

import xml.etree.ElementTree as ET
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from dsguard.core import columns, limits
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.edits import (
    AddBox,
    CountFromOne,
    Edit,
    MergeClass,
    Remove,
    SetBox,
    SetClass,
    SetFileName,
    SetImageSize,
)
from dsguard.core.schemas import TableName
from dsguard.core.wording import number
from dsguard.formats.common import label_folders, xml
from dsguard.formats.common.editing import Editor
from dsguard.formats.common.text import Oddities, parse_number, read_whole, write_text
from dsguard.formats.voc.records import BOX_TAGS


class _File:
    def __init__(self, data: Dataset, path: str) -> None:
        self.path, self.is_changed = path, False
        content = read_whole(data.source.storage, path, limits.LABEL_FILE_BYTES)
        self.root = xml.parse(content, Oddities(), data.source.storage.encoding).root
        self.declares_encoding = xml.declared_encoding(content) is not None and not data.source.storage.encoding
        self.objects = list(self.root.iter("object"))
        self.removed: set[int] = set()

    def put(self, owner: ET.Element, path: str, text: str) -> bool:
        for tag in path.split("/"):
            found = owner.find(tag)
            owner = ET.SubElement(owner, tag) if found is None else found
        is_new, owner.text = owner.text != text, text
        self.is_changed |= is_new
        return is_new

    def put_numbers(self, owner: ET.Element, holder: str, tags: Iterable[str], values: Iterable[float]) -> bool:
        return (
            sum(self.put(owner, f"{holder}/{tag}", number(value)) for tag, value in zip(tags, values, strict=True)) > 0
        )

    def add_object(self, name: str, box: Iterable[float]) -> None:
        """Last, and indented as the file is."""
        indent, last = self.root.text or "", self.root[-1:]
        corners = dict(zip(BOX_TAGS, map(number, box), strict=True))
        flags = {"pose": "Unspecified", "truncated": False, "difficult": False}
        xml.add_field(self.root, "object", {"name": name, **flags, "bndbox": corners})
        if last and indent.isspace():
            self.root[-1].tail, last[0].tail = last[0].tail, indent
            ET.indent(self.root[-1], indent.rpartition("\n")[2], level=1)
        self.is_changed = True

    def count_from_one(self) -> bool:
        for minimum in (*self.root.iter("xmin"), *self.root.iter("ymin")):
            if (value := parse_number(xml.text_of(minimum))) is not None:
                self.put(minimum, ".", number(value + 1))
        return self.is_changed

    def text(self) -> str:
        holders = {child: holder for holder in self.root.iter() for child in holder}
        removed = {self.objects[position] for position in self.removed}
        for holder in {holders[element] for element in removed}:
            if kept := [child for child in holder if child not in removed]:
                kept[-1].tail = holder[-1].tail  # it indents the closing tag
            holder[:] = kept
        return ET.tostring(self.root, encoding="unicode") + "\n"


def copy_labels(data: Dataset, root: Path) -> None:
    positions = columns.integers(data.annotations["index"])

    def keep(path: str, rows: Rows) -> str:
        file = _File(data, path)
        file.removed = set(range(len(file.objects))).difference(positions[rows].tolist())
        return file.text()

    label_folders.copy_label_files(data, root, keep)


class VocEditor(Editor):
    """One file is open at a time. Removals come last and in order, so positions hold until the last write."""

    _open: _File | None = None

    def _file(self, image: int) -> _File:
        path = self.data.images["file"][image].as_py()
        if self._open is None or self._open.path != path:
            self._close()
            self._open = _File(self.data, path)
        return self._open

    def _object(self, row: int) -> tuple[_File, int]:
        return self._file(self.data.image_rows[row]), self.data.annotations["index"][row].as_py()

    @cached_property
    def _merges_made(self) -> set[MergeClass]:
        """All are made at once, or else a file with many spellings would be parsed again for each."""
        merges = (each for each in self.edits if isinstance(each, MergeClass))
        objects = sorted((row, merge) for merge in merges for row in self.rows_of_class(merge.old))
        return {merge for row, merge in objects if self.make(SetClass(row, merge.new))}

    def make(self, edit: Edit) -> bool:
        match edit:
            case MergeClass():
                return edit in self._merges_made
            case SetClass(row, name):
                file, position = self._object(row)
                return file.put(file.objects[position], "name", name)
            case AddBox(image, name, corners):
                self._file(image).add_object(name, self.stated(corners))
                return True
            case SetBox(row, corners):
                file, position = self._object(row)
                return file.put_numbers(file.objects[position], "bndbox", BOX_TAGS, self.stated(corners))
            case SetImageSize(row, width, height):
                return self._file(row).put_numbers(self._file(row).root, "size", ("width", "height"), (width, height))
            case SetFileName(row, name):
                return self._file(row).put(self._file(row).root, "filename", name)
            case CountFromOne():
                readable = np.flatnonzero(columns.present(self.data.images["line"]))
                return sum(self._file(row).count_from_one() for row in readable.tolist()) > 0
            case Remove(TableName.ANNOTATIONS, row):
                file, position = self._object(row)
                file.removed.add(position)
                return True
        return super().make(edit)

    def _close(self) -> None:
        if (file := self._open) and (file.is_changed or file.removed):
            # The declaration is not written again, and without one XML is UTF-8.
            if file.declares_encoding:
                write_text(self.root / file.path, file.text())
            else:
                self.write(file.path, file.text())

    def save(self) -> None:
        self._close()
        super().save()
