"""Giving each label file its split, from list files or else from folder names."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field

from dsguard.core import roles
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import (
    IMAGE_SUFFIXES,
    and_above,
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
from dsguard.formats.base import Tree
from dsguard.formats.common.text import UnreadableError, read_lines, write_text
from dsguard.rules.paths import missing_label_file, unlisted_file

_FILE_SUFFIXES = (*IMAGE_SUFFIXES, ".txt", ".xml")
_CLASS_PRESENCE = re.compile(r".*\S\s+(-1|0|1)")
_KIND_OF_FOLDER = re.compile(r"^\.+$|image|img|jpe?g|png|label|annot|xml|txt")
_IMAGE_SETS = re.compile(r"(?:(.*)/)?imagesets(/main)?", re.IGNORECASE)


class Splits(Struct, eq=False):
    of_file: list[list[str]]
    lists: list[str] = field(default_factory=list)
    faults: list[Diagnostic] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    files: list[tuple[str, str]] = field(default_factory=list)
    without_labels: list[tuple[str, str, int, str]] = field(default_factory=list)
    """The split, list, line and text of each entry that has no label file."""
    images: dict[int, str | None] = field(default_factory=dict)
    """By label file, the image that the lists name. None if they name several."""

    def added_to(self, data: Dataset) -> Dataset:
        data = data.with_images(split=[names[0] for names in self.of_file]).with_diagnostics(self.faults)
        if max(map(len, self.of_file), default=1) > 1:
            data = data.with_images(other_splits=[names[1:] for names in self.of_file])
        if self.images:
            data = data.with_images(listed_path=[self.images.get(position) for position in range(len(self.of_file))])
        return data.with_source(split_files=self.files).with_inventory(split_lists=self.lists)


class SplitList(Struct):
    name: str
    path: str
    named: list[int]
    """Positions among the label files."""
    absent: list[tuple[int, str]]
    """The line and text of each entry that has no label file."""
    images: list[tuple[int, str]] = field(default_factory=list)
    """The label file and the path of each entry that names an image."""

    @property
    def role(self) -> roles.Role | None:
        return roles.role_of(self.name)


def _last_folder(path: str) -> str:
    """Unless it only says what kind of file it holds, or which split."""
    name = folded(base_name(parent(path.replace("\\", "/")))) if "/" in path or "\\" in path else ""
    return "" if _KIND_OF_FOLDER.search(name) or roles.role_of(name) else name


class _Frames:
    """Finds the label file that an entry of a list means."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._keeps_folders: dict[str, bool] = {}

    @cached_property
    def _by_stem(self) -> Namesakes:
        return Namesakes(self.paths, lambda path: folded(stem(path)))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {path: position for position, path in reversed(list(enumerate(self.paths)))}

    @cached_property
    def _holding_labels(self) -> Collection[str]:
        return by_folder_above(set(map(parent, self.paths)))

    def find_all(self, entries: Sequence[str], list_path: str, role: roles.Role | None) -> list[int | None]:
        """Where some entries' folders are the labels' own, a namesake does not stand in for one in another folder."""
        scope = self.scope(list_path)
        found = [self.find(entry, scope, role) if entry else None for entry in entries]
        stated = [_last_folder(entry) for entry in entries]
        if not any(stated):
            return found
        agree = [
            at is not None and name == _last_folder(self.paths[at]) for name, at in zip(stated, found, strict=True)
        ]
        self._keeps_folders[scope] = self._keeps_folders.get(scope) or any(map(all, zip(agree, stated, strict=True)))
        if not self._keeps_folders[scope]:
            return found
        return [at if is_same or not name else None for at, is_same, name in zip(found, agree, stated, strict=True)]

    def scope(self, list_path: str) -> str:
        """The nearest folder around a list that holds label files, so that VOC2007's lists leave VOC2012 be."""
        return next(filter(self._holding_labels.__contains__, and_above(parent(list_path))), "")

    def find(self, entry: str, scope: str, role: roles.Role | None) -> int | None:
        """An entry is a bare id or a path, alone or followed by other columns."""
        only = self._by_stem.all(folded(entry))
        if len(only) == 1 and "\\" not in entry and is_within(only[0], scope):  # the usual bare id
            return self._positions[only[0]]
        for text in dict.fromkeys((entry, entry.split()[0])):
            folder, _, name = text.replace("\\", "/").rpartition("/")
            for key in (name, stem(name)) if name.lower().endswith(_FILE_SUFFIXES) else (name,):
                near = self._by_stem.near(folded(key), join(join(scope, role or ""), folder))
                if matches := [path for path in near if is_within(path, scope)]:
                    return self._positions[_closest(matches, folder, role)]
        return None


def _closest(paths: list[str], folder: str, role: roles.Role | None) -> str:
    parts = set(folder.split("/") if folder else ())

    def closeness(path: str) -> tuple[int, bool]:
        return len(parts.intersection(parent(path).split("/"))), roles.folder_role(parent(path)) == role

    return max(paths, key=closeness) if paths[1:] else paths[0]


def assign_splits(tree: Tree, paths: Sequence[str], configured: Sequence[SplitList] = ()) -> Splits:
    """`configured` are the splits that a config file gives. Lists for the other roles are sought by name."""
    splits = Splits([[] for _ in paths])
    lists = list(configured)
    if configured:
        for each in _unnamed_lists(tree, paths, configured):
            lists.append(each)
            splits.lists.append(each.path)
            splits.remarks.append(f"{each.path} is read as the split {each.name}, though the config does not name it")
    elif not tree.only_file:
        found = _read_lists(tree, _Frames(paths), splits.faults)
        splits.lists = [each.path for each in found]
        of_testing = list(_naming_other_frames(found, paths, tree))
        skipped = set(map(id, of_testing))
        lists = [each for each in found if id(each) not in skipped]
        splits.remarks += [f"{each.path} is taken to name the frames of testing/" for each in of_testing]
    unreadable_lists = any(fault.case.loses_records for fault in splits.faults)
    by_list_folder = defaultdict(list)
    for each in lists:
        by_list_folder[parent(each.path)].append(each)
    for each in sorted(lists, key=lambda each: (roles.is_train_and_val(each.name), roles.split_order(each.name))):
        is_written = bool(tree.manifest and each.name in tree.manifest.splits)
        _apply_list(each, by_list_folder[parent(each.path)], splits, is_written)

    folders = list(map(parent, paths))
    listed_folders = {folders[position] for each in lists for position in each.named}
    by_folder = _splits_of_folders(tree, set(folders))
    has_training = any(each.role is roles.Role.TRAIN and each.named for each in lists)
    has_splits = bool(listed_folders) or any(by_folder.values())
    stated = {each.name for each in configured if each.named}
    for path, folder, names in zip(paths, folders, splits.of_file, strict=True):
        if names:
            continue
        split = by_folder[folder]
        if split in stated:  # the config has said what is in that split
            split = None
        # Beside a list of validation frames alone, the rest of `training/` is still the training split.
        if split and (folder not in listed_folders or (not has_training and roles.role_of(split) is roles.Role.TRAIN)):
            names.append(split)
        elif has_splits:
            names.append(roles.UNLISTED_SPLIT)
            if not unreadable_lists:
                splits.faults.append(unlisted_file.in_file("no split names this file", path))
        else:
            names.append(roles.DEFAULT_SPLIT)
    return splits


def _unnamed_lists(tree: Tree, paths: Sequence[str], configured: Sequence[SplitList]) -> list[SplitList]:
    """Those of a role that the config lacks. One that only repeats a configured evaluation split adds nothing."""
    known, taken = {each.role for each in configured}, {each.path for each in configured}
    scored = {position for each in configured if each.role is not roles.Role.TRAIN for position in each.named}
    found = _read_lists(
        tree, _Frames(paths), [], lambda path: path not in taken and roles.role_of(stem(path)) not in known
    )
    return [each for each in found if not scored.issuperset(each.named)]


def _splits_of_folders(tree: Tree, folders: set[str]) -> dict[str, str | None]:
    """`train` is also a class. A folder is a split if it stands beside another, or not among many other names."""
    children: defaultdict[str, set[str]] = defaultdict(set)
    for parts in (folder.split("/") for folder in folders):
        for depth, name in enumerate(parts):
            children["/".join(parts[:depth])].add(name)

    roles_in = {folder: Counter(map(roles.role_of, names)) for folder, names in children.items()}

    def split_of(folder: str) -> str | None:
        parts = folder.split("/")
        if tree.manifest and (written := [part for part in parts if part in tree.manifest.splits]):
            return written[0]
        levels = [(name, roles_in["/".join(parts[:depth])]) for depth, name in enumerate(parts) if roles.role_of(name)]
        certain = [name for name, beside in levels if len(set(beside) - {None}) > 1]
        possible = [name for name, beside in levels if beside[None] < 2]
        return (
            roles.role_word(certain[0]) if certain else roles.role_word(possible[-1]) if possible else tree.root_split
        )

    return {folder: split_of(folder) for folder in folders}


def _apply_list(each: SplitList, siblings: list[SplitList], splits: Splits, is_written: bool) -> None:
    name, named = each.name, each.named
    if roles.is_train_and_val(name) and not is_written:
        if any(other.role is roles.Role.TRAIN and not roles.is_train_and_val(other.name) for other in siblings):
            return
        in_validation = {at for other in siblings if other.role is roles.Role.VALIDATION for at in other.named}
        name, named = roles.DEFAULT_SPLIT, [position for position in named if position not in in_validation]
        splits.remarks.append(f"{each.path} is read as the split train, which has no list of its own")
    for position in named:
        if name not in splits.of_file[position]:
            splits.of_file[position].append(name)
    for position, image in each.images:
        if splits.images.setdefault(position, image) != image:
            is_same_name = base_name(splits.images[position] or "") == base_name(image)
            splits.images[position] = splits.images[position] if is_same_name else None
    splits.files.append((name, each.path))
    splits.without_labels += [(name, each.path, line, entry) for line, entry in each.absent]


def missing_label_files(splits: Splits) -> list[Diagnostic]:
    """For the formats in which a frame needs a label file. A test split may have none at all."""
    labelled = {name for names in splits.of_file for name in names}
    return [
        missing_label_file.in_file(f"{entry} has no label file", path, line, key=entry)
        for split, path, line, entry in splits.without_labels
        if split in labelled or roles.role_of(split) is not roles.Role.TEST
    ]


def _naming_other_frames(lists: list[SplitList], paths: Sequence[str], tree: Tree) -> Iterator[SplitList]:
    """KITTI's `test.txt` counts the frames of `testing/` from 000000 again, as `training/` does."""
    if not (tests := [each for each in lists if each.role is roles.Role.TEST]):
        return
    is_kittis = tree.format is not None and tree.format.numbers_test_frames_again
    trained = {position for each in lists if each.role is not roles.Role.TEST for position in each.named}
    has_own_frames = any(roles.folder_role(folder) is roles.Role.TEST for folder in tree.listing.folders)
    for each in tests:
        folders = (join(tree.root_name, parent(paths[at])) for at in each.named)
        in_training = all(roles.folder_role(folder) is roles.Role.TRAIN for folder in folders)
        is_numbered = is_kittis and all(stem(paths[at]).isdecimal() for at in each.named)
        is_repeated = len(trained.intersection(each.named)) > len(each.named) * (0.5 if has_own_frames else 0.9)
        yield from [each] if (in_training or is_numbered) and is_repeated else ()


def _read_lists(
    tree: Tree, frames: _Frames, faults: list[Diagnostic], is_wanted: Callable[[str], bool] = bool
) -> list[SplitList]:
    lists = []
    configured = [(each.labels, each.split) for each in tree.options.sources or ()]
    for path, name in configured or [(path, stem(path)) for path in filter(is_wanted, _list_files(tree, frames.paths))]:
        odd: list[Diagnostic] = []
        try:
            lines = read_lines(tree.storage, path, odd)
        except UnreadableError as error:
            faults.append(error.fault(path))
            continue
        entries = [(line, text.strip()) for line, text in enumerate(lines, 1) if text.strip() and text[:2] != "# "]
        is_plain_name = roles.role_word(name) == name or _is_written_split(tree, path)
        if not is_plain_name and all(_CLASS_PRESENCE.fullmatch(entry) for _, entry in entries):
            continue  # VOC's list of the frames that hold one class
        found = frames.find_all([entry for _, entry in entries], path, roles.role_of(name))
        named = [position for position in found if position is not None]
        if named or is_plain_name:  # `train_log.txt` is no list
            absent = [entry for entry, position in zip(entries, found, strict=True) if position is None]
            faults += odd
            pairs = (
                (at, entry.replace("\\", "/")) for (_, entry), at in zip(entries, found, strict=True) if at is not None
            )
            images = [(at, _from_list(path, entry)) for at, entry in pairs if is_image_name(entry)]
            lists.append(SplitList(name, path, named, absent, images))
    return lists


def _from_list(list_path: str, entry: str) -> str:
    return posixpath.normpath(join(parent(list_path), entry)) if entry.startswith("./") else entry


def _is_written_split(tree: Tree, path: str) -> bool:
    in_image_sets = _IMAGE_SETS.fullmatch(parent(path))
    return bool(tree.manifest and in_image_sets and stem(path) in tree.manifest.splits)


def _list_files(tree: Tree, label_paths: Sequence[str]) -> Iterator[str]:
    """Text files with a split's name: those of `ImageSets/Main` if there are any, else those anywhere."""
    by_folder, label_files = {}, set(label_paths)
    for folder, paths in tree.listing.paths(".txt").items():
        others = (path for path in paths if path not in label_files)
        lists = [path for path in others if roles.role_word(stem(path)) or _is_written_split(tree, path)]
        # Many such names in one folder are frames (`calib/train_0001.txt`), unless they are VOC's class lists.
        if lists and (len(lists) <= 12 or _IMAGE_SETS.fullmatch(folder)):
            by_folder[folder] = lists
    official = [folder for folder in by_folder if _IMAGE_SETS.fullmatch(folder)]
    for folder in official or by_folder:
        yield from by_folder[folder]


def _entry_rows(data: Dataset) -> Callable[[str, roles.Role | None], list[tuple[str, int | None]]]:
    """A function that gives each line of a list, with the image row that it names."""
    names = zip(*(data.images[name].to_pylist() for name in ("background", "path", "file_name", "file")), strict=True)
    files, unfound = [], dict[str, int]()
    for row, (is_background, path, name, file) in enumerate(names):
        files.append((path or "") if is_background else file)
        unfound |= {name: row} if is_background and not path else {}
    frames = _Frames(files)

    def rows(path: str, role: roles.Role | None) -> list[tuple[str, int | None]]:
        lines = read_lines(data.source.storage, path)
        found = frames.find_all([text.strip() for text in lines], path, role)
        return [(text, unfound.get(text.strip(), row)) for text, row in zip(lines, found, strict=True)]

    return rows


def entries_of(data: Dataset) -> Iterator[tuple[str, str, int, int]]:
    """The split, list, line and image row of each entry, those of `trainval` and of VOC's class lists included."""
    splits = {path: split for split, path in data.source.split_files if path.lower().endswith(".txt")}
    beside = data.inventory.listing.paths(".txt")
    others = [p for folder in set(map(parent, splits)) if _IMAGE_SETS.fullmatch(folder) for p in beside.get(folder, ())]
    rows_of = _entry_rows(data)
    for path in dict.fromkeys([*splits, *others]):
        role = roles.role_of(splits.get(path, stem(path)))
        if path in splits or role is not roles.Role.TEST or not data.source.format.numbers_test_frames_again:
            split = splits.get(path, roles.role_word(stem(path)) or "")
            with suppress(UnreadableError):
                rows = enumerate(rows_of(path, role), 1)
                yield from ((split, path, line, row) for line, (_, row) in rows if row is not None)


def copy_split_lists(data: Dataset, root: Path) -> None:
    """Write the dataset's list files again, with only the frames that it still has."""
    rows_of = _entry_rows(data)
    for path in data.inventory.split_lists:
        rows = rows_of(path, roles.role_of(stem(path)))
        write_text(root / path, "".join(f"{line}\n" for line, row in rows if row is not None))
