"""What Ultralytics would not find. dsguard pairs labels and images in any layout, and it follows one rule."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.files import and_above, inside, parent
from dsguard.core.roles import UNLISTED_SPLIT
from dsguard.core.schemas import TableName
from dsguard.core.task import Task
from dsguard.core.wording import counted
from dsguard.formats.yolo.layout import Layout, YoloFiles
from dsguard.rules.context import Context
from dsguard.rules.paths import IMAGES_NOT_FOUND, LABELS_NOT_FOUND
from dsguard.rules.records import labels_of
from dsguard.rules.tasks import NO_KEYPOINT_SHAPE

_READ_BY_ULTRALYTICS = re.compile(r"\.(avif|bmp|dng|heic|heif|jp2|jpe?g|mpo|png|tiff?|webp)$", re.IGNORECASE)


class _Miss(NamedTuple):
    case: Case[Context]
    message: str
    key: str
    """A fingerprint's, which is frozen."""
    hint: str | None = None


_MISPLACED_LABEL = _Miss(
    LABELS_NOT_FOUND,
    "label {file is|files are} not where {trainer} looks",
    "label {file is|files are} not where Ultralytics looks",
    "Keep the images under a folder called images, and their labels at the same place under labels.",
)
_UNKNOWN_TYPE = _Miss(
    IMAGES_NOT_FOUND,
    "{image is|images are} of a type that {trainer} skips",
    "{image is|images are} of a type that Ultralytics passes over",
    "Save them as JPEG or PNG.",
)
_MISPLACED_IMAGE = _Miss(
    IMAGES_NOT_FOUND,
    "{image is|images are} outside the split's folder",
    "{image is|images are} not in the split's folder",
)


def layout_of(data: Dataset) -> Layout | None:
    return data.source.layout.layout if isinstance(data.source.layout, YoloFiles) else None


def _has_own_config(data: Dataset) -> bool:
    return (layout := layout_of(data)) is not None and not layout.config.is_darknet


def check(context: Context) -> Diagnostics:
    """A config of its own kind is taken to be for Ultralytics. A target that reads YOLO has its own check."""
    if not (context.target and context.format in context.target.formats) and _has_own_config(context.data):
        yield from missed(context.data)


def check_for_ultralytics(context: Context) -> Diagnostics:
    data, layout = context.data, layout_of(context.data)
    if not isinstance(data.source.layout, YoloFiles):
        return
    yield from missed(data)
    yield from _from_working_directory(data, layout) if layout else ()
    has_keypoints = (columns.integers(data.annotations["keypoint_numbers"]) > 0).any()
    if layout and has_keypoints and not layout.config.keypoint_shape and context.task in (None, Task.KEYPOINTS):
        message, hint = "the rows have keypoints, and it has no kpt_shape", "Add `kpt_shape: [keypoints, 3]`."
        yield NO_KEYPOINT_SHAPE.in_file(message, layout.config.path, key="kpt_shape", hint=hint)


def _label_path(root: str, image: str) -> str:
    """The last `/images/` of the whole path becomes `/labels/`."""
    wanted = "/labels/".join(f"{root}/{image}".rsplit("/images/", 1)).rpartition(".")[0] + ".txt"
    return wanted.removeprefix(f"{root}/")


def missed(data: Dataset, trainer: str = "Ultralytics") -> Iterator[Diagnostic]:
    layout, root = layout_of(data), data.root.replace("\\", "/")
    folders = layout.image_folders if layout else []
    tops, splits = [top for _, top in folders], dict(folders)
    has_only_folders = (
        layout and len(tops) == len(layout.lists) and all(e.path == layout.config.path for e in layout.lists)
    )
    split_folders = set(tops)
    misses: defaultdict[_Miss, dict[int, str]] = defaultdict(dict)
    rows = np.flatnonzero(columns.present(data.images["path"]) & ~columns.flags(data.images["background"]))
    images = columns.take(data.images.select(["file", "path", "split"]), rows)
    for row, file, path, split in zip(rows.tolist(), *map(columns.to_list, images.columns), strict=True):
        if split == UNLISTED_SPLIT or path != inside(path):
            continue
        if (wanted := _label_path(root, path)) != file:
            misses[_MISPLACED_LABEL][row] = f"it looks for {wanted}, not {file}"
        elif not _READ_BY_ULTRALYTICS.search(path):
            misses[_UNKNOWN_TYPE][row] = f"one is {path}"
        elif has_only_folders and split in splits and split_folders.isdisjoint(and_above(path)):
            misses[_MISPLACED_IMAGE][row] = f"one is {path}"
    for miss, examples in misses.items():
        message = f"{counted(len(examples), miss.message).format(trainer=trainer)}: {next(iter(examples.values()))}"
        place = layout.config.path if layout else labels_of(data)
        found = miss.case.in_file(message, place, key=miss.key, hint=miss.hint)
        yield found.affecting(TableName.IMAGES, columns.chosen(list(examples), len(data.images)))


def _from_working_directory(data: Dataset, layout: Layout) -> Iterator[Diagnostic]:
    """Only an entry that starts with `./` starts from its list."""
    for holder, entries in layout.plain_entries.items() if os.path.isdir(data.root) else ():
        files, paths = data.images["file"].to_pylist(), data.images["path"].to_pylist()
        is_lost = np.array(
            [file in entries and path is not None for file, path in zip(files, paths, strict=True)], bool
        )
        is_lost &= np.array([not (file in entries and os.path.isfile(entries[file].text)) for file in files], bool)
        if is_lost.any():
            first = entries[files[int(is_lost.argmax())]]
            entry = counted(int(is_lost.sum()), "{entry leads|entries lead}")
            message = f"{entry} nowhere from the working directory, where Ultralytics starts: one is {first.text}"
            start = posixpath.relpath(paths[int(is_lost.argmax())], parent(holder) or ".")
            hint = f"Start each entry with ./, so that it starts from the list: ./{start}."
            found = IMAGES_NOT_FOUND.in_file(message, holder, first.line, key="working directory", hint=hint)
            yield found.affecting(TableName.IMAGES, is_lost)
