"""Following a config's paths to the label files of each split, even when they are another machine's paths."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct, field

from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import (
    IMAGE_SUFFIXES,
    base_name,
    by_folder_above,
    folded,
    is_image_name,
    is_within,
    join,
    parent,
    stem,
)
from dsguard.core.namesakes import Namesakes
from dsguard.core.roles import Role, folder_role, folder_split, is_train_and_val, role_of
from dsguard.core.wording import counted
from dsguard.formats.base import Tree
from dsguard.formats.common.split_lists import SplitList
from dsguard.formats.common.text import UnreadableError, read_lines
from dsguard.formats.yolo.config import Config, Stated, label_twin
from dsguard.rules.paths import broken_path

_NOT_FROM_WORKING_DIRECTORY = re.compile(r"\.?/|\w:")


class Layout(Struct):
    """Where a config's splits turned out to be."""

    config: Config
    lists: list[SplitList] = field(default_factory=list)
    image_folders: list[tuple[str, str]] = field(default_factory=list)
    """Each split that is given as a folder, and that folder."""
    places: dict[str, list[str]] = field(default_factory=dict)
    """For each of the config's keys, the folders, lists and images that it names."""
    found: list[tuple[Stated, str]] = field(default_factory=list)
    """Each path in the config, and where it was found."""
    entry_folders: dict[tuple[str, str], str] = field(default_factory=dict)
    """For a list and a folder that its entries state, the folder that they mean."""
    entry_names: dict[tuple[str, int], str] = field(default_factory=dict)
    """For a list's line that misspells its image's name, the real one."""
    plain_entries: dict[str, dict[str, Stated]] = field(default_factory=dict)
    """For a list, and by their label file: the relative entries that do not start with `./`."""
    faults: list[Diagnostic] = field(default_factory=list)


class YoloFiles(NamedTuple):
    layout: Layout | None
    without_labels: list[tuple[str, str, int, str]]
    """As in `Splits`."""


def _folded_name(path: str) -> str:
    return folded(base_name(path))


class PathFinder:
    """Finds the file or folder that a stated path means."""

    def __init__(self, tree: Tree) -> None:
        self._root = tree.storage.root.replace("\\", "/")
        self._folders = tree.listing.folders
        self._names_in = cache(lambda folder: set(self._folders.get(folder, ())))
        # Labels may be there without their images, and still give away where those would be.
        twins = {"/".join("images" if p == "labels" else p for p in folder.split("/")) for folder in self._folders}
        self._known = twins.union(self._folders)
        self._by_name = Namesakes(sorted(self._known), _folded_name)

    @cached_property
    def _files_by_name(self) -> Namesakes:
        return Namesakes(
            (join(folder, name) for folder, names in self._folders.items() for name in names), _folded_name
        )

    def _inside(self, start: str, stated: str) -> str | None:
        path = posixpath.relpath(posixpath.join(self._root, start, stated), self._root)
        path = "" if path == "." else path
        return path if path in self._known or base_name(path) in self._names_in(parent(path)) else None

    def find(self, stated: str, starts: Sequence[str], base: str = "") -> tuple[str | None, bool]:
        """The place, and whether the path leads there as written from one of `starts`."""
        for start in starts:
            for text in (stated, stated.removeprefix("../")):  # Ultralytics tries again without Roboflow's `../`
                if (path := self._inside(start, text)) is not None:
                    return path, True
        parts = [
            folded(part) for part in f"{base}/{stated}".replace("\\", "/").split("/") if part not in ("", ".", "..")
        ]
        if not parts:
            return None, False
        name, above = parts[-1], "/".join(parts[:-1])
        files = self._files_by_name.near(name, above) if "." in name else ()
        role = folder_role("/".join(parts[-2:]))
        fitting = [p for p in (*self._by_name.near(name, above), *files) if role in (None, folder_role(p))]

        def shared_ending(path: str) -> tuple[int, int]:
            own = folded(path).split("/")
            return sum(own[-count:] == parts[-count:] for count in range(1, len(own) + 1)), -len(own)

        return max(fitting, key=shared_ending, default=None), False


def starts_of(config: Config) -> list[str]:
    """The folders that its paths may start from."""
    own, base = parent(config.path), config.base_path
    # A relative `path` is also tried from the working directory, which is usually just above the data.
    starts = [posixpath.join(own, up, base) for up in ("", "..", "../..")[: 3 if base else 1]]
    return [*starts, posixpath.join(own, "..")] if config.is_darknet else starts


class _LayoutReader:
    def __init__(self, tree: Tree, config: Config, paths: Sequence[str]) -> None:
        self._tree, self._config, self._paths = tree, config, paths
        self._finder, self.layout = PathFinder(tree), Layout(config)
        self._misstated: defaultdict[str, list[tuple[Stated, str]]] = defaultdict(list)
        self._in_folder: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for position, path in enumerate(paths):
            self._in_folder[parent(path)][folded(stem(path))] = position
        self._within = by_folder_above(self._in_folder)
        self._images_in: dict[str, dict[str, list[str]]] = {}
        for folder, images in tree.listing.paths(*IMAGE_SUFFIXES).items():
            for image in images:
                self._images_in.setdefault(folder, {}).setdefault(folded(stem(image)), []).append(base_name(image))
        self._starts = starts_of(config)

    def read(self) -> Layout:
        for key, values in self._config.splits.items():
            for stated in values:
                self._read_value(key, stated)
        for path, wrong in filter(all, self._misstated.items()):
            (stated, found), others = wrong[0], len(wrong) - 1
            more = f", and {counted(others, 'more {path is|paths are} wrong')}" if others else ""
            message = f"{stated.text} was found at {found}{more}"
            self.layout.faults.append(broken_path.in_file(message, path, stated.line))
        return self.layout

    def locate(self, stated: Stated) -> str | None:
        place, is_right = self._finder.find(stated.text, self._starts, self._config.base_path)
        if place is not None:
            self.layout.found.append((stated, place))
            self._misstated[self._config.path] += [] if is_right else [(stated, place or ".")]
        return place

    def _read_value(self, key: str, stated: Stated) -> None:
        place = self.locate(stated)
        if place is None and is_image_name(stated.text):
            place = stated.text
        if place is None:
            if key != "test":  # Roboflow names a test split whether or not it exports one
                message = f"{key} is {stated.text}, which was not found"
                self._config.refuse(message, stated.line, key=f"{key} is {stated.text}, which was not found")
            return
        self.layout.places.setdefault(key, []).append(place)
        is_written = self._tree.manifest and base_name(place) in self._tree.manifest.splits
        own_name = stem(place) if place.lower().endswith(".txt") else folder_split(place) or ""
        own_name = base_name(place) if is_written else own_name
        name = own_name if role_of(own_name) == role_of(key) and (is_written or not is_train_and_val(own_name)) else key
        if is_image_name(place):
            self._add_entries(name, self._config.path, [Stated(place, stated.line)])
        elif place.lower().endswith(".txt"):
            self._read_list(name, place)
        else:
            self._add_folder(name, place)

    def _add_folder(self, name: str, folder: str) -> None:
        named = [at for inner in self._within.get(label_twin(folder), ()) for at in self._in_folder[inner].values()]
        # A label beside its image is the split's too, unless the image has another in the usual place.
        named += [
            at
            for inner in self._within.get(folder, ())
            if not is_within(inner, label_twin(folder))
            for name, at in self._in_folder[inner].items()
            if name not in self._in_folder.get(label_twin(inner), ())
            and (not named or name in self._images_in.get(inner, ()))
        ]
        self.layout.image_folders.append((name, folder))
        self.layout.lists.append(SplitList(name, self._config.path, named, []))

    def _read_list(self, name: str, path: str) -> None:
        try:
            lines = read_lines(self._tree.storage, path, self.layout.faults)
        except UnreadableError as error:
            self.layout.faults.append(error.fault(path))
            return
        self._add_entries(
            name, path, [Stated(text.strip(), line) for line, text in enumerate(lines, 1) if text.strip()]
        )

    def _entry_folders(self, holder: str, first_lines: Mapping[str, int]) -> dict[str, str]:
        """Where a list's folders are. Once some lead there as written, a last name alone does not identify another."""
        starts, base = [parent(holder), *self._starts], self._config.base_path
        found = {
            stated: self._finder.find(stated, starts, base)
            for stated in sorted(first_lines, key=first_lines.__getitem__)
            if stated
        }
        is_strict, folders = any(is_right for _, is_right in found.values()), {}
        for stated, (folder, is_right) in found.items():
            ending = folded("/".join(("/" + (folder or "")).split("/")[-2:]))
            if folder is not None and (is_right or not is_strict or folded(stated).endswith(ending)):
                folders[stated] = self.layout.entry_folders[holder, stated] = folder
                self._misstated[holder] += [] if is_right else [(Stated(stated, first_lines[stated]), folder or ".")]
        return folders

    @cached_property
    def _labels_by_role(self) -> dict[Role | None, dict[str, int]]:
        """By their stems. A folder with no role of its own may be of any."""
        found: dict[Role | None, dict[str, int]] = {role: {} for role in (*Role, None)}
        for folder, labels in self._in_folder.items():
            for role in [own] if (own := folder_role(folder)) else found:
                found[role] |= labels
        return found

    def _add_entries(self, name: str, holder: str, entries: list[Stated]) -> None:
        first_lines = {parent(entry.text.replace("\\", "/")): entry.line for entry in reversed(entries)}

        folders = self._entry_folders(holder, first_lines)

        @cache
        def labels_of(stated_folder: str) -> dict[str, int]:
            if (folder := folders.get(stated_folder)) is not None:
                return self._in_folder.get(label_twin(folder)) or self._in_folder.get(folder, {})
            if stated_folder and folders:  # the list's other folders are there, so this one is missing
                return {}
            # Bare names, or folders that were not kept: any label of the same split will do.
            return self._labels_by_role[folder_role(stated_folder) or role_of(name)]

        split, claims = SplitList(name, holder, [], []), dict[int, str]()
        for entry in entries:
            path = entry.text.replace("\\", "/")
            position = labels_of(parent(path)).get(folded(stem(path) if is_image_name(path) else base_name(path)))
            if position is None or (not folders and claims.setdefault(position, parent(path)) != parent(path)):
                split.absent.append((entry.line, entry.text))
                continue
            split.named.append(position)
            if holder != self._config.path and not _NOT_FROM_WORKING_DIRECTORY.match(path):
                self.layout.plain_entries.setdefault(holder, {})[self._paths[position]] = entry
            folder, image = folders.get(parent(path)), base_name(path)
            images = self._images_in.get(parent(path) or "\0" if folder is None else folder, {})
            if (actual := images.get(folded(stem(self._paths[position])))) and image not in actual:
                image = next((each for each in actual if folded(each) == folded(image)), actual[0])
                self._misstated[holder].append((entry, image))
                self.layout.entry_names[holder, entry.line] = image
            if is_image_name(image):
                split.images.append((position, join(folder or "", image)))
        self.layout.lists.append(split)


def read_layout(tree: Tree, config: Config, paths: Sequence[str]) -> Layout:
    """Also follows Darknet's path to its names, which `layout.places` then holds under `names`."""
    reader = _LayoutReader(tree, config, paths)
    if config.names_file and (place := reader.locate(config.names_file)):
        reader.layout.places["names"] = [place]
    return reader.read()
