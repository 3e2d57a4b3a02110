"""What the formats share in changing their own files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.edits import (
    AddBox,
    ClearOrientation,
    DropColumn,
    Edit,
    MergeClass,
    Remove,
    RemoveLine,
    ReplaceLine,
    SetBox,
    SetClass,
    SetClassId,
    Unlist,
)
from dsguard.core.files import inside
from dsguard.core.schemas import TableName
from dsguard.formats.common.split_lists import entries_of
from dsguard.formats.common.text import read_lines, rewrite_text, write_text

_ORDER = {kind: position for position, kind in enumerate(get_args(Edit))}


class Editor:
    """Edits split lists and removes files. A format's subclass adds the edits of its labels."""

    def __init__(self, data: Dataset, root: Path, edits: Collection[Edit]) -> None:
        self.data, self.root, self.edits = data, root, edits
        self._removed = {edit.row for edit in edits if isinstance(edit, Remove) and edit.table is TableName.IMAGES}
        self._lines: dict[str, list[str | None]] = {}
        self._changed: set[str] = set()
        self._changed_images: set[str] = set()
        self._unwanted: list[str] = []

    @classmethod
    def apply(cls, data: Dataset, root: Path, edits: Collection[Edit]) -> set[Edit]:
        """`root` holds a copy, from which `data` was read. Returns the edits that changed something."""
        editor = cls(data, root, edits)
        if applied := set(filter(editor.make, sorted(edits, key=lambda edit: (_ORDER[type(edit)], edit)))):
            editor.save()
        return applied

    def make(self, edit: Edit) -> bool:
        """False if it changes nothing, or if the format has no way to make it."""
        match edit:
            case ReplaceLine(file, line, new):
                return self.edit_line(file, line, lambda text: new)
            case DropColumn(file, line, column):
                return self.edit_line(file, line, partial(_without_column, column))
            case ClearOrientation(row, turns_pixels):
                return self._clear_orientation(row, turns_pixels)
            case RemoveLine(file, line):
                return self.edit_line(file, line, lambda text: None)
            case Unlist(row, splits):
                return sum(self.make(entry) for split, entry in self._entries[row] if split in splits) > 0
            case Remove(TableName.IMAGES, row):
                self._unwanted += (files := self._files_of(row))
                return len(files) + sum(self.make(entry) for _, entry in self._entries[row]) > 0
        return False

    def _clear_orientation(self, row: int, turns_pixels: bool) -> bool:
        from dsguard.images.orientation import without_orientation  # --labels-only does without the decoders

        path, damage = (self.data.images[name][row].as_py() for name in ("path", "damage"))
        if damage or path != inside(path):
            return False
        if path not in self._changed_images:  # several records may name it
            content = without_orientation(self.data.source.storage.read(path), turn_pixels=turns_pixels)
            (self.root / path).unlink()  # in a dry run it is a link into the source
            (self.root / path).write_bytes(content)
            self._changed_images.add(path)
        return True

    def save(self) -> None:
        for path in self._changed:
            self.write(path, "\n".join(line for line in self._lines[path] if line is not None))
        for path in self._unwanted:
            (self.root / path).unlink(missing_ok=True)

    def write(self, path: str, text: str) -> None:
        rewrite_text(self.root / inside(path), text, self.data.source.storage.encoding)

    def edit_line(self, path: str, line: int, change: Callable[[str], str | None]) -> bool:
        """`change` gives the new text, or None to remove the line."""
        if (old := self._lines_of(path)[line - 1]) is None:  # another edit wanted the same
            return True
        if (new := change(old)) != old:
            self._lines[path][line - 1] = new
            self._changed.add(path)
        return new != old

    def _lines_of(self, path: str) -> list[str | None]:
        if path not in self._lines:
            self._lines[path] = [*read_lines(self.data.source.storage, path)]
        return self._lines[path]

    def rows_of_class(self, name: str) -> list[int]:
        return self._rows_by_class[name]

    @cached_property
    def _rows_by_class(self) -> dict[str, list[int]]:
        groups = columns.rows_by_code(self.data.class_rows, len(self.data.class_names))
        return {name: rows.tolist() for name, rows in zip(self.data.class_names, groups, strict=True)}

    def stated(self, corners: Iterable[float]) -> list[float]:
        """A box in the dataset's own format."""
        x0, y0, x1, y1 = np.array(list(corners))
        return [float(np.round(side, 10)) + 0.0 for side in self.data.source.box_format.from_corners((x0, y0, x1, y1))]

    @cached_property
    def _entries(self) -> defaultdict[int, list[tuple[str, RemoveLine]]]:
        """By image row, each split that lists it, and the edit that takes it off."""
        found = defaultdict(list)
        for split, path, line, row in entries_of(self.data):
            found[row].append((split, RemoveLine(path, line)))
        return found

    @cached_property
    def _still_used(self) -> set[str]:
        return {path for row, path in enumerate(self.data.images["path"].to_pylist()) if row not in self._removed}

    def _files_of(self, row: int) -> list[str]:
        names = "path", "file", "calibration_file", "point_cloud_file", "background"
        image, label, calibration, cloud, is_background = (self.data.images[name][row].as_py() for name in names)
        paths = [] if is_background or self.data.source.format.states_image_paths else [label, calibration, cloud]
        paths += [] if image in self._still_used else [image]
        return [path for path in paths if path and path == inside(path)]  # those of --images are not in the copy


def _without_column(column: int, text: str) -> str:
    fields = text.split()
    del fields[column]
    return " ".join(fields)


class RowEditor(Editor):
    """For labels with one line of fields for each object."""

    def __init__(self, data: Dataset, root: Path, edits: Collection[Edit]) -> None:
        super().__init__(data, root, edits)
        self._added = defaultdict[int, list[str]](list)

    def label_file(self, image: int) -> str | None:
        """Where the image's rows are, or would be."""
        path: str | None = self.data.images["file"][image].as_py()
        return path

    def new_row(self, edit: AddBox) -> list[str] | None:
        """None if the format cannot say it."""
        raise NotImplementedError

    def with_class(self, row: int, name: str, fields: list[str]) -> list[str]:
        raise NotImplementedError

    def with_box(self, edit: SetBox, fields: list[str]) -> list[str]:
        raise NotImplementedError

    def make(self, edit: Edit) -> bool:
        match edit:
            case MergeClass(old, new):
                return sum(self.make(SetClass(row, new)) for row in self.rows_of_class(old)) > 0
            case SetClass(row, name):
                return self._rewrite(row, partial(self.with_class, row, name))
            case AddBox(image) if self.label_file(image) and (fields := self.new_row(edit)):
                self._added[image].append(" ".join(fields))
                return True
            case SetClassId(row, number):
                return self._rewrite(row, lambda fields: [str(number), *fields[1:]])
            case SetBox(row):
                return self._rewrite(row, partial(self.with_box, edit))
            case Remove(TableName.ANNOTATIONS, row):
                return self._rewrite(row, lambda fields: [])
        return super().make(edit)

    def save(self) -> None:
        for image, rows in self._added.items():
            if path := self.label_file(image):
                self._insert(path, self.data.rows_by_image[image], rows)
        super().save()

    def _insert(self, path: str, present: Rows, new: list[str]) -> None:
        """Last, but before any ignore regions at the end: OpenPCDet takes the first rows as the objects."""
        if not (self.root / inside(path)).exists():
            write_text(self.root / inside(path), "")
            self._lines[path] = [""]
        lines = self._lines_of(path)
        lines += [] if lines[-1] == "" else [""]
        numbers = columns.integers(self.data.annotations["line"].take(columns.row_numbers(present)))
        after_objects = numbers[numbers > numbers[~self.data.is_region[present]].max(initial=0)]
        at = int(after_objects.min(initial=len(lines))) - 1
        lines[at:at] = new
        self._changed.add(path)

    def _rewrite(self, row: int, change: Callable[[list[str]], list[str]]) -> bool:
        file, line = (self.data.annotations[name][row].as_py() for name in ("file", "line"))
        return self.edit_line(file, line, lambda text: " ".join(change(text.split())) or None)
