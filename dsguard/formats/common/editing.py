"""What the formats share in changing their own files. `root` is always a copy, never the source."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import Convention
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.core.files import inside
from dsguard.formats.common.label_folders import write_text
from dsguard.formats.common.split_lists import entries_of
from dsguard.formats.common.text import read_lines

LineEdits = defaultdict[str, dict[int, Callable[[str], str | None]]]
"""By file and line, a function from the old text to the new. None removes the line."""


def annotation_changes(data: Dataset, edits: Edits) -> dict[int, dict[str, Any]]:
    """Each changed annotation's new values, those that follow from merged classes included."""
    changes = {row: dict(values) for row, values in edits.annotations.items()}
    for old, new in edits.merged_classes.items():
        for row in np.flatnonzero(data.class_rows == data.class_names.index(old)).tolist():
            changes.setdefault(row, {})["class"] = new
    return changes


def stated_as(convention: Convention, corners: Iterable[float]) -> list[float]:
    x0, y0, x1, y1 = np.array(list(corners)).reshape(4, 1)
    numbers: list[float] = (np.round(convention.from_corners((x0, y0, x1, y1)), 10) + 0.0).ravel().tolist()
    return numbers


def edit_rows(
    data: Dataset, edits: Edits, root: Path, rewrite: Callable[[list[str], int, dict[str, Any]], list[str]]
) -> None:
    """For text labels. `rewrite(fields, row, values)` gives an annotation's new fields."""
    lines: LineEdits = defaultdict(dict)
    files, numbers = data.annotations["file"], columns.integers(data.annotations["line"])
    for row, values in annotation_changes(data, edits).items():
        lines[files[row].as_py()][int(numbers[row])] = lambda text, row=row, values=values: " ".join(
            rewrite(text.split(), row, values)
        )  # type: ignore[misc]
    for row in edits.dropped_annotations:
        lines[files[row].as_py()][int(numbers[row])] = _removed
    for fault in edits.faults:
        if fault.rule == "malformed-record" and fault.file and fault.line:
            lines[fault.file][fault.line] = _removed
    edit_lines(data, root, lines)


def _removed(text: str) -> None:
    return None


def edit_lines(data: Dataset, root: Path, lines: Mapping[str, Mapping[int, Callable[[str], str | None]]]) -> None:
    for path, changes in lines.items():
        old = enumerate(read_lines(data.source.storage, path), 1)
        new = (changes[number](text) if number in changes else text for number, text in old)
        text = "\n".join(line for line in new if line is not None)
        write_text(root / inside(path), text)


def remove_images(data: Dataset, edits: Edits, root: Path) -> None:
    """Take images out of the lists, and remove their files with any label file of their own."""
    lines: LineEdits = defaultdict(dict)
    for split, path, line, row in entries_of(data) if edits.dropped_images or edits.unlisted_images else ():
        if row in edits.dropped_images or split in edits.unlisted_images.get(row, ()):
            lines[path][line] = _removed
    for fault in edits.faults:
        if fault.rule == "missing-label-file" and fault.file and fault.line:
            lines[fault.file][fault.line] = _removed
    edit_lines(data, root, lines)

    images = data.images.select(["path", "file", "background"]).to_pylist()
    still_used = {image["path"] for row, image in enumerate(images) if row not in edits.dropped_images}
    for image in (images[row] for row in edits.dropped_images):
        has_own_label = not (data.source.pairs_by_name or image["background"])
        labels = [image["file"], data.source.companions.get(image["file"])] if has_own_label else []
        for path in filter(None, [*labels, None if image["path"] in still_used else image["path"]]):
            if path == inside(path):  # images from --images were not copied, and are not ours to remove
                (root / path).unlink(missing_ok=True)
