"""Repairing YOLO rows, and the paths in a config and its lists."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from dsguard.core import columns, outlines
from dsguard.core.columns import NO_ROW, Floats
from dsguard.core.edits import AddBox, CorrectPaths, Edit, SetBox
from dsguard.core.files import base_name, inside, join, parent, stem
from dsguard.formats.common.editing import RowEditor
from dsguard.formats.common.text import parse_number, read_lines
from dsguard.formats.yolo.config import BOX_COLUMNS
from dsguard.formats.yolo.layout import Layout, YoloFiles
from dsguard.formats.yolo.write import round_inwards


class YoloEditor(RowEditor):
    @cached_property
    def _ids(self) -> dict[tuple[str | None, str], int]:
        """By class list and name. Of two ids with one name, the one that more boxes have."""
        uses = np.bincount(self.data.category_rows + 1, minlength=len(self.data.categories) + 1)[1:]
        declared = columns.take(self.data.categories.select(["file", "name", "id"]), np.argsort(uses, kind="stable"))
        return {(each["file"], each["name"]): each["id"] for each in declared.to_pylist()}

    @cached_property
    def _class_lists(self) -> dict[str, str | None]:
        """By label folder, the list that names its classes."""
        known = np.flatnonzero(self.data.category_rows != NO_ROW)
        rows = known[np.unique(self.data.image_rows[known], return_index=True)[1]]
        files = self.data.annotations["file"].take(columns.row_numbers(rows)).to_pylist()
        lists = self.data.categories["file"].take(columns.row_numbers(self.data.category_rows[rows])).to_pylist()
        return dict(zip(map(parent, files), lists, strict=True))

    def _id(self, name: str, label_file: str) -> int | None:
        first_list = self.data.categories["file"][0].as_py()
        return self._ids.get((self._class_lists.get(parent(label_file), first_list), name))

    @cached_property
    def _label_folders(self) -> dict[str, str]:
        """By image folder."""
        images = self.data.images.select(["path", "file", "background"]).to_pylist()
        return {
            parent(each["path"]): parent(each["file"]) for each in images if each["path"] and not each["background"]
        }

    def label_file(self, image: int) -> str | None:
        """A background's goes with those of its neighbours, or else where Ultralytics looks."""
        path, is_background = (self.data.images[name][image].as_py() for name in ("path", "background"))
        if not is_background:
            return super().label_file(image)
        usual = "/labels/".join(f"/{parent(path)}/".rsplit("/images/", 1)).strip("/")
        label_file = join(self._label_folders.get(parent(path), usual), f"{stem(path)}.txt")
        return label_file if label_file == inside(label_file) else None

    def new_row(self, edit: AddBox) -> list[str] | None:
        """Keypoints are written as not labelled, which takes their third number."""
        layout = self.data.source.layout_as(YoloFiles).layout
        shape = layout.config.keypoint_shape if layout else None
        points, numbers = shape or (self.data.categories["keypoint_count"][0].as_py() or 0, 3)
        if numbers != 3 or (label := self._id(edit.name, self.label_file(edit.image) or "")) is None:
            return None
        size = np.array([self.data.images[side][edit.image].as_py() for side in ("width", "height")])
        return [str(label), *_box_fields(edit.corners, size), *["0"] * (points * numbers)]

    def with_class(self, row: int, name: str, fields: list[str]) -> list[str]:
        label = self._id(name, self.data.annotations["file"][row].as_py())
        return fields if label is None else [str(label), *fields[1:]]

    def with_box(self, edit: SetBox, fields: list[str]) -> list[str]:
        (label, *numbers), row = fields, edit.row
        size = np.array([self.data.boxes.image_width[row], self.data.boxes.image_height[row]])
        is_polygon = self.data.has_mask[row]
        keypoints = (self.data.annotations["keypoint_numbers"][row].as_py() or 0) // 3
        if edit.normalises_points and (is_polygon or keypoints):
            first = 0 if is_polygon else BOX_COLUMNS - 1
            points = np.array([parse_number(text) for text in numbers[first:]], float)
            points = points.reshape(-1, 2 if is_polygon else len(points) // keypoints)
            points[:, :2] /= size
            numbers[first:] = (f"{value:.6f}" for value in points.ravel())
        if is_polygon:
            ring = np.array([parse_number(text) for text in numbers], float).reshape(-1, 2)
            ring = ring if edit.normalises_points else outlines.clipped(ring, np.ones(2))
            return [label, *(f"{value + 0.0:.6f}" for value in ring.ravel())] if len(ring) > 2 else fields
        return [label, *_box_fields(edit.corners, size), *numbers[BOX_COLUMNS - 1 :]]

    def make(self, edit: Edit) -> bool:
        if not (isinstance(edit, CorrectPaths) and (layout := self.data.source.layout_as(YoloFiles).layout)):
            return super().make(edit)
        if edit.file == layout.config.path:
            return self._correct_config(layout)
        lines = range(1, len(read_lines(self.data.source.storage, edit.file)) + 1)
        return sum(self.edit_line(edit.file, n, partial(_corrected_entry, layout, edit.file, n)) for n in lines) > 0

    def _correct_config(self, layout: Layout) -> bool:
        config, by_line = layout.config, defaultdict(list)
        for stated, place in layout.found:
            by_line[stated.line].append((stated.text, posixpath.relpath(place or ".", parent(config.path) or ".")))
        changes: dict[int, Callable[[str], str]]
        changes = {line: partial(_replaced, pairs, config.is_darknet) for line, pairs in by_line.items()}
        if config.base:  # the splits now start from the config. The line stays, so that later ones keep their numbers
            changes[config.base.line] = lambda text: f"# {text}"
        return sum(self.edit_line(config.path, line, change) for line, change in changes.items()) > 0


def _box_fields(corners: tuple[float, ...], size: Floats) -> list[str]:
    start, end = np.array(corners).reshape(2, 2)
    is_inside = (start >= 0).all() and (end <= size).all()
    box = round_inwards(start, end, size) if is_inside else ((start + end) / 2 / size, (end - start) / size)
    return [f"{value:.6f}" for value in np.concatenate(box)]


def _corrected_entry(layout: Layout, holder: str, line: int, entry: str) -> str:
    path = entry.strip().replace("\\", "/")
    folder = layout.entry_folders.get((holder, parent(path)))
    name = layout.entry_names.get((holder, line), base_name(path))
    return entry if folder is None or not name else "./" + posixpath.relpath(join(folder, name), parent(holder) or ".")


def _replaced(pairs: list[tuple[str, str]], is_darknet: bool, line: str) -> str:
    start = 0  # one line may name every clip's folder, so each search goes on from the last
    for old, new in pairs:
        written = "|".join(map(re.escape, (json.dumps(old, ensure_ascii=False), f"'{old}'", old)))
        scalar = new if is_darknet or re.fullmatch(r"[\w./-]+", new) else json.dumps(new, ensure_ascii=False)
        pattern = re.compile(rf"(?<=[\s=\[,])(?:{written})(?=\s*(?:[,\]#]|$))")
        if found := pattern.search(line, start) or pattern.search(line):
            line, start = line[: found.start()] + scalar + line[found.end() :], found.start() + len(scalar)
    return line
