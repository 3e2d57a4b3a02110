"""The account of every file: each one that could hold labels is read, reported, or passed over with a reason."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.files import IMAGE_SUFFIXES, folded, parent, stem
from dsguard.core.folders import LABEL_FOLDER, Territory
from dsguard.core.report import NO_LABELS
from dsguard.core.roles import Role, folder_role, role_of
from dsguard.core.wording import counted, listed, reason
from dsguard.formats.base import PassedOver, Tree, format_of
from dsguard.formats.common import foreign
from dsguard.formats.common.text import UnreadableError, sniff
from dsguard.images.index import is_label_image
from dsguard.rules.paths import unread_labels
from dsguard.storage import read_each, why_placeholder

_HEAD_BYTES = 1 << 14
WRITTEN_BY_DSGUARD = PassedOver("written by dsguard", holds_labels=False)


class _Entry(NamedTuple):
    path: str
    why: PassedOver
    is_missed: bool = False
    """It lies among the dataset's labels, and may label an image that they do not."""


class _Judge:
    def __init__(self, data: Dataset, tree: Tree, territory: Territory, known: Mapping[str, PassedOver]) -> None:
        self._data, self._tree, self._territory, self._known = data, tree, territory, known

    @cached_property
    def _images(self) -> set[str]:
        return {folded(stem(path)) for path in self._tree.listing.files(*IMAGE_SUFFIXES)}

    @cached_property
    def _labelled(self) -> set[str]:
        names = zip(self._data.image_names(), columns.flags(self._data.images["background"]), strict=True)
        return {folded(stem(name)) for name, is_background in names if not is_background}

    @cached_property
    def _suffixes(self) -> tuple[str, ...]:
        return tuple({"." + file.rpartition(".")[2].lower() for file in columns.codes(self._data.images["file"])[1]})

    def __call__(self, path: str) -> _Entry:
        known = self._known.get(path) or self._known.get(parent(path))
        if known and known.has_yielded:
            return self._judged(path, self._known.get(parent(path)))._replace(why=known)
        return self._judged(path, known)

    def _judged(self, path: str, known: PassedOver | None) -> _Entry:
        name = folded(stem(path))
        if known and not known.holds_labels:
            return _Entry(path, known)
        try:
            head = self._tree.storage.read(path, 0, _HEAD_BYTES)
            problem = why_placeholder(head)
        except OSError as error:
            head, problem = b"", f"cannot be opened: {reason(error)}"
        kind = known.reason if known else foreign.kind_of_labels(path, head, name in self._images)
        if kind is None:
            is_named_so = path.lower().endswith(self._suffixes) and name in self._images and name not in self._labelled
            if not (is_named_so or (problem and LABEL_FOLDER.search(path))):
                return _Entry(path, PassedOver(problem or NO_LABELS, holds_labels=False))
            kind = problem or ("named after an image, and not in the dataset's format" if head.strip() else "empty")
        return _Entry(path, PassedOver(kind), path in self._territory and self._labels_other_images(path, head))

    def _labels_other_images(self, path: str, head: bytes) -> bool:
        """A CSV or an `all.json` that was made from the dataset's labels is no news."""
        if self._is_second_file_of_a_frame(path):
            return False
        names = [folded(name.strip()) for name in foreign.IMAGE_NAME.findall(sniff(head))]
        known = [name in self._labelled or name.rpartition(" ")[2] in self._labelled for name in names]
        return not known or sum(known) < len(known) * 0.5 or self._states_others(path)

    def _is_second_file_of_a_frame(self, path: str) -> bool:
        """Frames of another split or sequence often have the same names, and lie beside images of their own."""
        name = folded(stem(path))
        return name in self._labelled and self._spare_images[name] <= 0 and folder_role(parent(path)) in self._roles

    @cached_property
    def _roles(self) -> set[Role | None]:
        return {None, *map(role_of, self._data.splits)}

    @cached_property
    def _spare_images(self) -> Counter[str]:
        """By name, how many more image files than records there are."""
        paths = self._tree.listing.files(*IMAGE_SUFFIXES)
        counts = Counter(folded(stem(path)) for path in paths if not is_label_image(path))
        counts.subtract(folded(stem(name)) for name in self._data.image_names())
        return counts

    def _states_others(self, path: str) -> bool:
        own = None if path in self._known and self._known[path].has_yielded else format_of(self._data)
        with suppress(UnreadableError):
            names = own.stated_images(self._tree.storage, path) if own and own.stated_images else ()
            return any(folded(stem(name.replace("\\", "/"))) not in self._labelled for name in names)
        return False


def with_account(data: Dataset, tree: Tree, label_files: Collection[str], known: Mapping[str, PassedOver]) -> Dataset:
    """`known` are the files and folders that a format or the choice among formats has passed over."""
    used = {*label_files, *tree.used, *data.inventory.split_lists, *columns.codes(data.images["calibration_file"])[1]}
    data = data.with_inventory(used=used)
    if tree.only_file:
        return data
    territory, reported = Territory(label_files or [""]), {found.file for found in data.source.diagnostics}
    by_folder = tree.listing.paths(*foreign.SUFFIXES)
    unread = [path for paths in by_folder.values() for path in paths if path not in used and path not in reported]
    groups: defaultdict[tuple[str, PassedOver], list[_Entry]] = defaultdict(list)
    for entry in read_each(tree.storage, _Judge(data, tree, territory, known), unread):
        groups[parent(entry.path), entry.why].append(entry)

    passed_over = {place: why.reason for place, why in known.items() if why == WRITTEN_BY_DSGUARD}
    faults = []
    for (folder, why), entries in groups.items():
        if folder and len(entries) == len(by_folder[folder]) > 1:
            count = "" if why.reason == NO_LABELS else f"{len(entries):,} files: "
            passed_over[folder] = count + why.reason
        else:
            passed_over |= {entry.path: why.reason for entry in entries}
        if missed := [entry.path for entry in entries if entry.is_missed]:
            more = f", nor {counted(len(missed) - 1, 'more {file|files} in its folder')}" if missed[1:] else ""
            faults.append(unread_labels.in_file(f"it is not read{more}: {why.reason}", missed[0]))
    lost = sum(len(entries) for (_, why), entries in groups.items() if why.holds_labels)
    data = data.with_inventory(
        passed_over=dict(sorted(passed_over.items())), unread_label_files=data.inventory.unread_label_files + lost
    )
    return data.with_diagnostics(faults).with_remarks(*_joined_datasets(territory))


def _joined_datasets(territory: Territory) -> Iterator[str]:
    if len(tops := territory.datasets) > 1:
        folders = listed([top or "." for top in tops], 4)
        yield f"the labels of {len(tops):,} folders are read as one dataset: {folders}. Give one to read it alone"
