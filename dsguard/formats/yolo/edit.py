"""Repairing YOLO rows, and the paths in a config and its lists."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from dsguard.core import outlines
from dsguard.core.edits import CorrectPaths, Edit, SetBox
from dsguard.core.files import base_name, join, parent
from dsguard.formats.common.editing import RowEditor
from dsguard.formats.common.text import parse_number, read_lines
from dsguard.formats.yolo.config import BOX_COLUMNS
from dsguard.formats.yolo.layout import Layout, YoloFiles
from dsguard.formats.yolo.write import round_inwards


class YoloEditor(RowEditor):
    @cached_property
    def _ids(self) -> dict[str, int]:
        """Of two ids with one name, the one that more boxes have."""
        uses = np.bincount(self.data.category_rows + 1, minlength=len(self.data.categories) + 1)[1:]
        declared = self.data.categories.select(["name", "id"]).to_pylist()
        return {declared[row]["name"]: declared[row]["id"] for row in np.argsort(uses, kind="stable")}

    def with_class(self, name: str, fields: list[str]) -> list[str]:
        return [str(self._ids[name]), *fields[1:]]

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
        start, end = np.array(edit.corners).reshape(2, 2)
        is_inside = (start >= 0).all() and (end <= size).all()
        box = round_inwards(start, end, size) if is_inside else ((start + end) / 2 / size, (end - start) / size)
        return [label, *(f"{value:.6f}" for value in np.concatenate(box)), *numbers[BOX_COLUMNS - 1 :]]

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
