"""Pairing each image record with a file.

The records of one COCO file, or the label files of one folder, form a group. A group's images are expected in
one folder, its home: where most of them are. Only then are the others sought elsewhere, so that `val/000001.png`
never stands in for a missing `train/000001.png`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import base_name, folded, is_image_name, join, parent, stem
from dsguard.core.roles import DEFAULT_SPLIT, Role, folder_role, is_train_and_val, role_of, without_splits
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted
from dsguard.images.index import ImageIndex, is_label_image
from dsguard.rules.paths import NO_LABEL_FILES, broken_path, missing_label_file
from dsguard.rules.records import empty_dataset, unreadable_file

_VOTERS = 64
_NUMBERED = re.compile(r"(\D*)(\d+)")
_IMAGE_FOLDER = re.compile(r"image|img|jpe?g|photo|picture|frame|rgb|data", re.IGNORECASE)


class _Home(NamedTuple):
    folder: str
    kept_parts: int = 0
    """How much of a stated path leads on from the folder; 0 for all of it."""


class _Group(Struct):
    place: str
    """The label folder, or for a file of many images its folder and then its split."""
    rows: list[int] = field(default_factory=list)
    home: str | None = None
    homes: dict[_Home, list[str]] = field(default_factory=dict)
    """The possible homes, with the files that voted for each."""

    def closeness(self, folder: str) -> tuple[int, int]:
        """How well an image folder's split and path agree with the labels'."""
        role, other_role = folder_role(self.place), folder_role(folder)
        agreement = 0 if None in (role, other_role) else 1 if role == other_role else -1
        own, other = _names(self.place), _names(folder)
        prefix = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(own, other, strict=False))))
        return agreement, prefix + len(set(own[prefix:]).intersection(other[prefix:]))


def _names(folder: str) -> list[str]:
    return folded(folder).replace("label", "image").split("/")


def _parts(name: str) -> list[str]:
    return posixpath.normpath(name.replace("\\", "/")).split("/")


def _shared_ending(parts: Sequence[str], path: str) -> int:
    pairs = zip(reversed(parts), reversed(path.split("/")), strict=False)
    return len(list(takewhile(lambda pair: folded(pair[0]) == folded(pair[1]), pairs)))


@lru_cache(maxsize=4096)
def _numbered_parts(folder: str) -> frozenset[tuple[str, str]]:
    parts = (_NUMBERED.fullmatch(part) for part in folded(folder).split("/") if not role_of(part))
    return frozenset((part[1], part[2].lstrip("0")) for part in parts if part and part[1] not in ("image_", "label_"))


def _differ_by_number(one: str, other: str) -> bool:
    """`seq1/labels` and `seq0/images` hold different frames under the same names."""
    ours, theirs = _numbered_parts(one), _numbered_parts(other)
    return any(name == their_name for name, _ in ours - theirs for their_name, _ in theirs - ours)


class _Locator:
    def __init__(self, data: Dataset, index: ImageIndex) -> None:
        by_stated_name = data.source.format.states_image_paths
        self._index, self._by_stated_name = index, by_stated_name
        self._root = data.root.replace("\\", "/")
        self._files: list[str] = columns.to_list(data.images["file"])
        self._stated: list[str | None] = data.images["file_name"].to_pylist()
        self._listed: list[str | None] = data.images["listed_path"].to_pylist()
        self._listed_paths = set(self._listed)
        self.paths: list[str | None] = [None] * len(self._files)
        self.near_matches, self.ambiguous_paths, self.correct_names = (self.paths.copy() for _ in range(3))
        self._data = data
        self._claims: dict[str, _Group] = {}
        self._contested: set[str] = set()
        self._misstated: defaultdict[str, list[int]] = defaultdict(list)
        self._groups: dict[str, _Group] = {}
        self._group_of: dict[int, _Group] = {}
        for row, (file, split) in enumerate(zip(self._files, columns.to_list(data.images["split"]), strict=True)):
            if by_stated_name and self._stated[row] is None:
                continue
            key = f"{file}#{split}" if by_stated_name else parent(file)
            if key not in self._groups:
                # A file whose name gives no role, or both, may hold the images of several splits' folders.
                has_role = (split != DEFAULT_SPLIT or role_of(file)) and not is_train_and_val(split or "")
                self._groups[key] = _Group(join(parent(file), split if by_stated_name and has_role else ""))
            self._groups[key].rows.append(row)
            self._group_of[row] = self._groups[key]

    def run(self) -> None:
        for group in self._groups.values():
            group.rows = [row for row in group.rows if not self._settle_by_list(group, row)]
        groups = [group for group in self._groups.values() if group.rows]
        for group in groups:
            group.homes = self._vote(group.rows[:: len(group.rows) // _VOTERS + 1]) or self._vote(group.rows)
        closest = [max((g.closeness(parent(v[0])) for v in g.homes.values()), default=(0, 0)) for g in groups]
        for _, group in sorted(zip(closest, groups, strict=True), key=lambda pair: pair[0], reverse=True):
            if home := self._choose_home(group):
                group.home = home.folder
                self._claim_at_home(group, home)
        for group in groups:
            self._claim_elsewhere(group)

    def _settle_by_list(self, group: _Group, row: int) -> bool:
        """A list says which image is meant. If that one is not in its folder, it is missing."""
        if not (listed := self._listed[row]) or not (listed in self._index.paths or parent(listed)):
            return False
        if listed in self._index.paths:
            self._claim(group, row, listed)
            return True
        if parent(listed) not in self._index.folders or self._index.in_folder(parent(listed), stem(listed)):
            return False
        self.near_matches[row] = next(iter(self._candidates(row)), None)
        return True

    def _candidates(self, row: int) -> list[str]:
        """The files that have this record's name, in any folder."""
        stated, near = self._stated[row], self._place_of(row)
        if self._by_stated_name:
            return self._index.with_name(_parts(stated or "")[-1], near)
        label_folder = parent(self._files[row])
        found = self._index.with_stem(stem(self._files[row]), near)
        found = [path for path in found if parent(path) == label_folder or not is_label_image(path)]
        if not found:  # some tools add their suffix to the image's whole name: `a.jpg.xml`
            found = self._index.with_name(stem(self._files[row]), near)
        return found or (self._index.with_name(_parts(stated)[-1], near) if stated else [])

    def _place_of(self, row: int) -> str:
        """All the folders that say where its image may be."""
        stated = parent((self._listed[row] or self._stated[row] or "").replace("\\", "/"))
        return join(self._group_of[row].place, stated)

    def _is_other_sequence(self, row: int, path: str) -> bool:
        own = "/".join(_parts(self._stated[row] or "")) if self._by_stated_name else self._files[row]
        return _differ_by_number(parent(own), parent(path))

    def _vote(self, rows: list[int]) -> dict[_Home, list[str]]:
        homes: defaultdict[_Home, list[str]] = defaultdict(list)
        for row in rows:
            candidates = [path for path in self._candidates(row) if not self._is_other_sequence(row, path)]
            parts = _parts(self._stated[row] or "") if self._by_stated_name else [""]
            shared = [max(1, _shared_ending(parts, path)) if len(parts) > 1 else 1 for path in candidates]
            longest = max(shared, default=0)
            for path, count in zip(candidates, shared, strict=True):
                if count == longest:
                    folder = "/".join(path.split("/")[:-count])
                    homes[_Home(folder, 0 if count == len(parts) else count)].append(path)
        return homes

    def _choose_home(self, group: _Group) -> _Home | None:
        homes = {home: voters for home, voters in group.homes.items() if not self._is_taken(group, voters)}
        most, steps = max(map(len, homes.values()), default=0), set(pairwise(_names(group.place)))

        def merit(home: _Home) -> tuple[object, ...]:
            voters = homes[home]
            folder = parent(voters[0])
            is_hinted = bool(_IMAGE_FOLDER.search(base_name(folder)))
            has_many_votes = len(voters) * 2 >= most
            is_picture, closeness = not is_label_image(voters[0]), group.closeness(folder)
            in_order = len(steps.intersection(pairwise(_names(folder))))  # `3/1` has the names of `1/3` too
            return has_many_votes, is_picture, closeness, is_hinted, len(voters), in_order, -len(folder)

        return max(homes, key=merit, default=None)

    def _is_taken(self, group: _Group, voters: list[str]) -> bool:
        """Whether these files belong to labels that are closer to them, and only share names with ours."""
        folder = parent(voters[0])
        owners = [self._claims[path] for path in voters if path in self._claims]
        if len(owners) * 2 <= len(voters):
            return False
        # A clip whose reader found none of its frames has only their numbers in common with one whose reader did.
        if self._by_stated_name and self._listed[group.rows[0]] and voters[0] in self._listed_paths:
            return True
        if owners[0].closeness(folder) <= group.closeness(folder):
            return False
        # A `test.json` may well list the validation images again, unless it has a folder of its own.
        if self._by_stated_name and group.closeness(folder)[0] > 0:
            return False
        return not self._by_stated_name or folder_role(group.place) in self._roles_with_images

    @cached_property
    def _roles_with_images(self) -> set[Role]:
        return set(filter(None, map(folder_role, self._index.folders)))

    def _claim(self, group: _Group, row: int, path: str) -> None:
        self.paths[row] = path
        self._claims.setdefault(path, group)

    def _claim_at_home(self, group: _Group, home: _Home) -> None:
        guessed: defaultdict[str, list[int]] = defaultdict(list)
        for row in group.rows:
            if not self._by_stated_name:
                if here := self._at_home_by_stem(row, home.folder):
                    self._claim(group, row, self._one_of(row, here))
            elif (exact := join(home.folder, self._stated[row] or "")) in self._index.paths:
                self._claim(group, row, exact)
            else:
                parts = _parts(self._stated[row] or "")[-home.kept_parts :]
                wanted = folded(join(home.folder, "/".join(parts)))
                if path := self._by_folded_path.get(wanted):
                    guessed[path].append(row)
        for path, rows in guessed.items():
            # `a/1.jpg` and `b/1.jpg` cannot both be the one `1.jpg`, and nothing says which is.
            is_clear = self._claims.get(path) is not group and len({self._stated[row] for row in rows}) == 1
            for row in rows:
                if is_clear:
                    self._claim(group, row, path)
                    self._note_if_misstated(row, home.folder)
                else:
                    self._contested.add(path)

    @cached_property
    def _by_folded_path(self) -> dict[str, str]:
        return {folded(path): path for paths in reversed(self._index.folders.values()) for path in reversed(paths)}

    def _at_home_by_stem(self, row: int, folder: str) -> list[str]:
        name = stem(self._files[row])
        if here := self._index.in_folder(folder, name):
            return [path for path in here if stem(path) == name] or here
        return [path for path in self._candidates(row) if parent(path) == folder]

    def _one_of(self, row: int, paths: list[str]) -> str:
        named = [path for path in paths if base_name(path) == base_name(self._listed[row] or self._stated[row] or "")]
        if len(paths) > 1 and not named:
            self.ambiguous_paths[row] = " or ".join(paths)
        return (named or paths)[0]

    def _claim_elsewhere(self, group: _Group) -> None:
        found = {folded(stem(path)): parent(path) for row in group.rows if (path := self.paths[row])}

        @cache
        def is_fair(folder: str) -> bool:
            """Not another split's folder, nor one that holds the frames found at home over again."""
            others = (found.get(folded(stem(path)), folder) for path in self._index.folders[folder])
            return group.closeness(folder)[0] >= 0 and all(other == folder for other in others)

        def has_stated_folder(row: int, path: str) -> bool:
            return _shared_ending(_parts(self._stated[row] or ""), path) > 1

        keeps_folders = self._by_stated_name and any(
            has_stated_folder(row, self.paths[row] or "") for row in group.rows
        )
        for row in group.rows:
            if self.paths[row] is not None:
                continue
            candidates = [path for path in self._candidates(row) if path not in self._claims]
            fair = [path for path in candidates if is_fair(parent(path)) and not is_label_image(path)]
            fair = [path for path in fair if not self._is_other_sequence(row, path)]
            if keeps_folders and len(_parts(self._stated[row] or "")) > 1:
                fair = [path for path in fair if has_stated_folder(row, path)]
            if len(fair) == 1 and fair[0] not in self._contested:
                self._claim(group, row, fair[0])
                self._note_if_misstated(row, group.home)
            else:
                alike = self._index.with_stem(
                    stem(_parts(self._stated[row] or self._files[row])[-1]), self._place_of(row)
                )
                free = (path for path in candidates + alike if path not in self._claims and not is_label_image(path))
                self.near_matches[row] = next(free, None)

    def _note_if_misstated(self, row: int, home: str | None) -> None:
        """A stated path is right if it leads to the file from the images' home, the labels or the root."""
        stated, path = self._stated[row], self.paths[row] or ""
        if self._by_stated_name and stated:
            starts = [parent(self._files[row]), "", *([] if home is None else [home])]
            places = {posixpath.normpath(posixpath.join(self._root, start, stated)) for start in starts}
            if posixpath.normpath(posixpath.join(self._root, path)) not in places:
                self._misstated[self._files[row]].append(row)
                self.correct_names[row] = posixpath.relpath(path, (starts[0] if home is None else home) or ".")

    def broken_paths(self) -> Iterator[Diagnostic]:
        for file, rows in self._misstated.items():
            row = min(rows)
            message = f"{self._stated[row]} was found at {self.paths[row]}"
            if len(rows) > 1:
                message += f", and {counted(len(rows) - 1, 'more {path is|paths are} wrong')}"
            [origin] = self._data.locations(TableName.IMAGES, np.array([row]))
            yield broken_path.in_file(message, file, origin.line, origin.pointer, self.paths[row])

    def unlabelled_splits(self, data: Dataset) -> Iterator[Diagnostic]:
        """A folder of training or validation images, like the paired ones, for which there is no label at all."""
        roles = set(map(role_of, data.splits))
        shapes = {without_splits(parent(path)) for path in self._claims}
        for folder, paths in self._index.folders.items() if not self._by_stated_name else ():
            role = folder_role(folder)
            if role in (Role.TRAIN, Role.VALIDATION) and role not in roles and without_splits(folder) in shapes:
                message = f"{counted(len(paths), '{image|images}')}, and not one label file"
                yield (empty_dataset if role is Role.TRAIN else NO_LABEL_FILES).in_file(message, folder)

    def unlabelled(self, data: Dataset) -> list[str]:
        """Images that lie among the labelled ones. Those of another split's unread labels do not count."""
        if self._by_stated_name and any(fault.case.rule is unreadable_file for fault in data.source.diagnostics):
            return []
        explained = {stem(fault.key or "") for fault in data.source.diagnostics if fault.case is missing_label_file}
        explained |= {stem(path) for path in self.near_matches if path}
        explained |= {stem(path or "") for path, rivals in zip(self.paths, self.ambiguous_paths, strict=True) if rivals}
        return [
            path
            for folder in sorted(set(map(parent, self._claims)))
            for path in self._index.folders[folder]
            if path not in self._claims and is_image_name(path) and stem(path) not in explained
        ]


def locate_images(data: Dataset, index: ImageIndex, whole_dataset: bool) -> Dataset:
    """Fill `path`, or `near_match` where there is no file. `whole_dataset`: no labels were left unread."""
    locator = _Locator(data, index)
    locator.run()
    data = data.with_images(
        path=locator.paths, near_match=locator.near_matches, ambiguous_paths=locator.ambiguous_paths
    )
    data = data.with_images(correct_name=locator.correct_names).with_diagnostics(locator.broken_paths())
    if whole_dataset:
        data = data.with_inventory(unlabelled_images=locator.unlabelled(data))
        data = data.with_diagnostics(locator.unlabelled_splits(data))
    return data
