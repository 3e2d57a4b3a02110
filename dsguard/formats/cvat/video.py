"""The frames of an export for video, which lists none: their numbers, their sizes and their files."""

import posixpath
import re
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from dsguard.core.files import IMAGE_SUFFIXES, Listing, and_above, base_name, folded, parent, stem
from dsguard.formats.common.collector import MALFORMED, number
from dsguard.formats.common.text import UnreadableError
from dsguard.formats.common.xml import text_of
from dsguard.formats.cvat.shapes import Size
from dsguard.formats.cvat.tracks import whole_number
from dsguard.images.index import is_label_image


class Task(NamedTuple):
    element: ET.Element
    frames: range | None
    """None if the file does not say."""
    offset: int
    """A project numbers the frames of a subset's tasks one after another."""
    size: Size
    name: str
    subset: str

    @property
    def is_of_images(self) -> bool:
        return text_of(self.element.find("mode")) == "annotation"


def frame_stem(frame: int) -> str:
    return f"frame_{frame:06d}"


def tasks_of(root: ET.Element) -> dict[str | None, Task]:
    """By id. A job is read as a task."""
    elements = [each for path in ("meta/task", "meta/job", "meta/project/tasks/task") for each in root.findall(path)]
    found, ends = dict[str | None, Task](), Counter[str]()
    for element in elements or [root]:
        sides = (
            element.findtext(f"original_size/{side}") or root.findtext(f"meta/original_size/{side}")
            for side in ("width", "height")
        )
        try:
            frames, (width, height) = _frames(element), (number(side) if side else None for side in sides)
        except MALFORMED as error:
            raise UnreadableError(f"has a task whose frames or size cannot be read: {error}") from error
        name = text_of(element.find("name")) or text_of(element.find("source")) or text_of(root.find("meta/source"))
        subset = text_of(element.find("subset")) or "default"
        found[text_of(element.find("id")) or None] = Task(element, frames, ends[subset], (width, height), name, subset)
        ends[subset] += frames.start + frames.step * len(frames) if frames else 0
    return found


def _frames(task: ET.Element) -> range | None:
    size, start, stop = (text_of(task.find(tag)) for tag in ("size", "start_frame", "stop_frame"))
    stated_step = re.search(r"step\s*=\s*([1-9]\d*)", text_of(task.find("frame_filter")))
    first, step = whole_number(start or "0"), whole_number(stated_step[1]) if stated_step else 1
    if size:
        return range(first, first + whole_number(size) * step, step)
    return range(first, whole_number(stop) + 1, step) if stop else None


def numbered(task: Task, stated: set[int]) -> Sequence[int]:
    """Older releases of CVAT start each task of a project from its own first frame."""
    if task.frames is None:
        return range(min(stated), max(stated) + 1) if stated else ()
    shifted = range(task.frames.start + task.offset, task.frames.stop + task.offset, task.frames.step)
    return max(shifted, task.frames, key=lambda frames: sum(frame in frames for frame in stated))


class FrameNames(NamedTuple):
    names: dict[int, str]
    paths: dict[int, str]
    """Of the frames whose file is beyond doubt. If no file was found among several clips, their bare names."""
    absent: set[int]
    """The frames with no file, if others have one."""
    is_by_order: bool


class FrameFiles:
    """The images on disk, among which each task's are sought."""

    def __init__(self, listing: Listing, label_files: Collection[str]) -> None:
        """One of several label files never takes the frames in another's folder, or in a folder of another's name."""
        self._listing, self._is_one_file = listing, len(label_files) == 1
        self._clips = {folded(stem(path)) for path in label_files}
        self._beside, self._files_in = cache(self._unnamed_under), cache(self._files_by_stem)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = self._listing.paths(*IMAGE_SUFFIXES).items()
        return {folder: paths for folder, paths in found if not all(map(is_label_image, paths))}

    @cached_property
    def _usual_suffix(self) -> str:
        names = (base_name(path) for paths in self._by_folder.values() for path in paths)
        return posixpath.splitext(next((name for name in names if name.startswith("frame_")), "frame.png"))[1]

    @cached_property
    def _under(self) -> dict[str, list[str]]:
        """The image folders within each folder, and by `*/name` within every folder of that name."""
        found: defaultdict[str, list[str]] = defaultdict(list)
        for folder in self._by_folder:
            for above in and_above(folder):
                for key in (above, f"*/{folded(base_name(above))}"):
                    found[key].append(folder)
        return dict(found)

    def _unnamed_under(self, top: str) -> tuple[str, ...]:
        """The image folders within a folder that are named after no label file."""
        folders = self._under.get(top) or (self._under.get("", []) if self._is_one_file else [])
        return tuple(each for each in folders if self._is_one_file or not self._is_named(each.removeprefix(top)))

    def _is_named(self, folder: str) -> bool:
        return not self._clips.isdisjoint(folded(folder).split("/"))

    def _files_by_stem(self, folders: tuple[str, ...]) -> tuple[list[str], dict[str, str]]:
        files = [file for folder in folders for file in self._by_folder[folder]]
        return files, {folded(stem(file)): file for file in files}

    def _folders(self, path: str, task: Task, has_subsets: bool) -> tuple[Sequence[str], str]:
        """Those of a task's frames. If their name is the task's, that is stated too: other clips' frames are alike."""
        for name in filter(None, (task.name, stem(task.name), stem(path))):
            named = [each for each in self._under.get(f"*/{folded(name)}", ()) if parent(path) != each]
            if len(named) == 1 and not (has_subsets and folded(name) == folded(task.subset)):
                return named, named[0]
        has_own_name = f"*/{folded(stem(path))}" in self._under
        own = (has_own_name and self._under.get(parent(path))) or self._beside(parent(path))
        in_subset = set(self._under.get(f"*/{folded(task.subset)}", ())) if has_subsets else ()
        return (in_subset and [each for each in own if each in in_subset]) or own, ""

    def names(self, path: str, task: Task, frames: Sequence[int], has_subsets: bool) -> FrameNames:
        folders, stated_folder = self._folders(path, task, has_subsets)
        files, by_stem = self._files_in(tuple(folders))
        present = {frame: by_stem[name] for frame in frames if (name := frame_stem(frame)) in by_stem}
        # Frames that another tool cut from the video may count from 1.
        is_by_order = len(files) == len(frames) > len(present) and len(folders) == 1
        if is_by_order:
            present = dict(zip(frames, sorted(files, key=None if task.is_of_images else _natural_order), strict=True))
        stated = {frame: base_name(present.get(frame, frame_stem(frame) + self._usual_suffix)) for frame in frames}
        return FrameNames(
            {frame: posixpath.join(stated_folder, name) for frame, name in stated.items()},
            (present if len(folders) == 1 else {}) if present or self._is_one_file else stated,
            set(frames).difference(present) if present else set(),
            is_by_order,
        )


def _natural_order(path: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]
