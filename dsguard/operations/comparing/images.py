"""Which image of one dataset is which of another."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.files import folded, parent, stem
from dsguard.core.roles import fold_of, role_of, without_splits
from dsguard.core.schemas import THUMBNAIL_SIDE
from dsguard.formats.common.adapting import SEQUENCE, attributes_of, extras
from dsguard.images import similarity
from dsguard.rules.likeness import source_name

_SAME_PICTURE = 0.12
"""The worst spot that saving a picture again leaves between the thumbnails, in standard deviations."""


class Images:
    """What identifies each image of a dataset."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.names = data, data.image_names()
        self.stems = [folded(stem(name)) for name in self.names]
        self.digests: list[int | None] = data.images["digest"].to_pylist()

    @cached_property
    def splits(self) -> list[tuple[str, ...]]:
        found: list[tuple[str, ...]] = [()] * len(self.names)
        for split, rows in self.data.splits.items():
            for row in rows.tolist():
                found[row] += (split,)
        return found

    @cached_property
    def roles(self) -> list[frozenset[Hashable]]:
        """`val2017` and `valid` are one split."""
        known = {each: frozenset((role_of(name) or name, fold_of(name)) for name in each) for each in set(self.splits)}
        return [known[each] for each in self.splits]

    @cached_property
    def folders(self) -> list[str]:
        """What tells namesakes apart, as the frames of two clips: the sequence, or else the image's own folder."""
        paths = (columns.to_list(self.data.images[name]) for name in ("path", "file"))
        own = (parent(name) or parent(path or file or "") for name, path, file in zip(self.names, *paths, strict=True))
        sequences = (attributes_of(fields).get(SEQUENCE) for fields in extras(self.data.images))
        return [
            str(sequence or without_splits(folder.rpartition("/")[2]))
            for sequence, folder in zip(sequences, own, strict=True)
        ]

    @cached_property
    def sizes(self) -> list[tuple[float, float] | None]:
        sides = (self.data.images[side].to_pylist() for side in ("width", "height"))
        return [(width, height) if width and height else None for width, height in zip(*sides, strict=True)]

    def thumbnail(self, row: int) -> similarity.Thumbnails | None:
        content = self.data.images["thumbnail"][row].as_py()
        return content and np.frombuffer(content, np.uint8).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def source_stems(self) -> list[str]:
        return [folded(source_name(name) or stem(name)) for name in self.names]


def look_alike(old: Images, old_row: int, new: Images, new_row: int) -> bool:
    """One picture, saved twice."""
    one, other = old.thumbnail(old_row), new.thumbnail(new_row)
    if one is None or other is None or similarity.are_unrelated(one, other):
        return False
    return similarity.compare(one, other).worst_spot <= _SAME_PICTURE


def pair_images(old: Images, new: Images) -> tuple[Rows, Rows]:
    """By content, and then by name. Where several images fit, those that agree in most are paired first."""
    pairs: dict[int, int] = {}

    def pair_by(*fields: str, only_unique: bool = False) -> None:
        old_rows = [row for row in range(len(old.names)) if row not in pairs]
        new_rows = np.flatnonzero(~columns.chosen(list(pairs.values()), len(new.names))).tolist()
        if not (old_rows and new_rows):
            return
        old_keys, new_keys = _keys(old, old_rows, fields), _keys(new, new_rows, fields)
        waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
        for row, key in reversed(new_keys.items()):
            waiting[key].append(row)
        uses = Counter(old_keys.values())
        for row, key in old_keys.items():
            if waiting.get(key) and not (only_unique and uses[key] + len(waiting[key]) > 2):
                pairs[row] = waiting[key].pop()

    for fields in (("stems", "roles", "folders"), ("stems", "roles"), ("stems",), ("roles",), ()):
        pair_by("digests", *fields)
    pair_by("stems", only_unique=True)
    pair_by("names", "roles", "folders")
    for fields in (("folders", "roles"), ("roles",), ("folders",), ()):
        pair_by("stems", *fields, only_unique=True)
    old_rows, new_rows = np.array(sorted(pairs.items()), int).reshape(-1, 2).T
    return old_rows, new_rows


def _keys(images: Images, rows: list[int], fields: Sequence[str]) -> dict[int, Hashable]:
    if "digests" in fields and not (rows := [row for row in rows if images.digests[row] is not None]):
        return {}
    values = [map(getattr(images, name).__getitem__, rows) for name in fields]
    return dict(zip(rows, zip(*values, strict=True), strict=True))
