"""Repairing YOLO rows, and the paths in a config and its lists."""

import json
import posixpath
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.core.files import base_name, join, parent
from dsguard.formats.common import editing
from dsguard.formats.common.text import parse_number, read_lines
from dsguard.formats.yolo.layout import Layout
from dsguard.formats.yolo.rows import BOX_COLUMNS
from dsguard.formats.yolo.write import inwards


def edit(data: Dataset, edits: Edits, root: Path) -> None:
    ids = dict(zip(data.categories["name"].to_pylist(), data.categories["id"].to_pylist(), strict=True))
    is_polygon = columns.integers(data.annotations["mask_type"]) > 0

    keypoints = columns.integers(data.annotations["keypoint_numbers"]) // 3

    def rewrite(fields: list[str], row: int, values: dict[str, Any]) -> list[str]:
        label, *numbers = fields
        size = np.array([data.boxes.image_width[row], data.boxes.image_height[row]])
        first = 0 if is_polygon[row] else BOX_COLUMNS - 1
        if values.get("was_in_pixels") and (is_polygon[row] or keypoints[row] > 0):
            points = np.array([parse_number(text) for text in numbers[first:]], float)
            points = points.reshape(-1, 2 if is_polygon[row] else len(points) // keypoints[row])
            points[:, :2] /= size
            numbers[first:] = (f"{value:.6f}" for value in points.ravel())
        if "corners" in values and is_polygon[row]:
            numbers = [f"{min(max(parse_number(text) or 0, 0), 1):.6f}" for text in numbers]
        elif "corners" in values:
            start, end = np.array(values["corners"]).reshape(2, 2)
            is_inside = (start >= 0).all() and (end <= size).all()
            box = inwards(start, end, size) if is_inside else ((start + end) / 2 / size, (end - start) / size)
            numbers[: BOX_COLUMNS - 1] = (f"{value:.6f}" for value in np.concatenate(box))
        return [str(ids[values["class"]]) if "class" in values else label, *numbers]

    editing.edit_rows(data, edits, root, rewrite)
    layout: Layout | None = data.source.layout["config"]
    broken = {fault.file for fault in edits.faults if fault.rule == "broken-path"}
    if layout and broken:
        editing.edit_lines(data, root, _corrected_paths(data, layout, broken))


def _corrected_paths(data: Dataset, layout: Layout, broken: set[str | None]) -> editing.LineEdits:
    config, lines = layout.config, editing.LineEdits(dict)
    if config.path in broken:
        by_line = defaultdict(list)
        for stated, place in layout.found:
            by_line[stated.line].append((stated.text, posixpath.relpath(place or ".", parent(config.path) or ".")))
        for line, pairs in by_line.items():
            lines[config.path][line] = partial(_replaced, pairs, config.is_darknet)
        if config.base:  # the splits now start from the config. The line stays, so that later ones keep their numbers
            lines[config.path][config.base.line] = lambda text: f"# {text}"
    for holder in filter(None, broken - {config.path}):
        for line in range(1, len(read_lines(data.source.storage, holder)) + 1):
            lines[holder][line] = partial(_corrected_entry, layout, holder)
    return lines


def _corrected_entry(layout: Layout, holder: str, entry: str) -> str:
    path = entry.strip().replace("\\", "/")
    folder = layout.entry_folders.get((holder, parent(path)))
    return (
        entry
        if folder is None or not base_name(path)
        else "./" + posixpath.relpath(join(folder, base_name(path)), parent(holder) or ".")
    )


def _replaced(pairs: list[tuple[str, str]], is_darknet: bool, line: str) -> str:
    for old, new in pairs:
        written = "|".join(map(re.escape, (json.dumps(old, ensure_ascii=False), f"'{old}'", old)))
        scalar = new if is_darknet or re.fullmatch(r"[\w./-]+", new) else json.dumps(new, ensure_ascii=False)
        line = re.sub(rf"(?<=[\s=\[,])(?:{written})(?=\s*(?:[,\]#]|$))", scalar.replace("\\", "\\\\"), line, count=1)
    return line
