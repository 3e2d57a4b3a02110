"""Which images `{data}` holds: the riskiest, and enough others that its batches are like the real ones."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Rows
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.selection import riskiest, shuffled

# With the real count's remainder by 16, the last batch is right for a batch of 1, 2, 4, 8 or 16.
_USUAL_BATCHES = 16
_FEWEST_OTHER_IMAGES = 4
_MOST_IMAGES_FOR_CLASSES = 24
_IMAGES_WITH_THE_HIGHEST_LABEL = 3
_MOST_SPLITS_SEARCHED = 3
_MOST_SPLITS_JOINED = 5


@dataclass(frozen=True, eq=False)
class Group:
    """Images that one loader may hold: one split or several, with or without the unlabelled."""

    members: Rows
    """In their order. There may be a group for each clip, so they are not a boolean for every image."""
    is_training: bool

    @property
    def size(self) -> int:
        return len(self.members)

    def holds(self, rows: Collection[int]) -> bool:
        return bool(np.isin(list(rows), self.members).all())


@dataclass(frozen=True, eq=False)
class SmallCopy:
    eligible: EligibleRows
    seed: int
    risky: frozenset[int]
    """Those that must be trained on."""
    rows: frozenset[int]

    @classmethod
    def first(cls, eligible: EligibleRows, options: SmokeOptions) -> Self:
        risky = frozenset(_risky_training_images(eligible, options.seed))
        copy = cls(eligible, options.seed, risky, risky | set(riskiest(eligible)))
        unit = math.lcm(_USUAL_BATCHES, options.ranks * options.batch_size)
        splits = copy.splits
        copy = copy.with_counts({each: _USUAL_BATCHES if each.is_training else _FEWEST_OTHER_IMAGES for each in splits})
        counts, is_fitted = {}, np.zeros_like(eligible.images)
        for group in sorted(splits, key=lambda group: group.size):
            if group.is_training and not is_fitted[group.members].any():  # or it would undo an earlier fit
                counts[group], is_fitted[group.members] = copy.fitting_count(group, unit), True
        return copy.with_counts(counts)

    @property
    def splits(self) -> list[Group]:
        """As the target's loader would hold them."""
        eligible, groups = self.eligible, []
        for name, rows in eligible.data.splits.items():
            is_training = eligible.inspection.context.trains_on(name)
            groups.append(Group(rows[(eligible.training if is_training else eligible.images)[rows]], is_training))
        return groups

    @property
    def training(self) -> Group:
        return Group(np.flatnonzero(self.eligible.training), is_training=True)

    @cached_property
    def _is_held(self) -> BoolArray:
        return columns.chosen(list(self.rows), len(self.eligible.images))

    def count(self, group: Group) -> int:
        return int(self._is_held[group.members].sum())

    def fitting_count(self, group: Group, unit: int, at_least: int = 0) -> int:
        """The next count with a full batch of `unit` images, and the last batch of the real epoch."""
        count = max(self.count(group), unit, at_least)
        return min(count + (group.size - count) % unit, group.size)

    def with_count(self, group: Group, count: int) -> Self:
        return self.with_counts({group: count})

    def with_counts(self, counts: Mapping[Group, int]) -> Self:
        """With images added to each group in turn, until it has its count or all that it can have."""
        is_held = self._is_held.copy()
        for group, count in counts.items():
            spare = group.members[~is_held[group.members]]
            missing, labelled = max(0, count - group.size + len(spare)), self.eligible.box_counts[spare] > 0
            added = [row for among in (labelled, ~labelled) for row in shuffled(spare[among], self.seed, missing)]
            is_held[added[:missing]] = True
        return replace(self, rows=frozenset(np.flatnonzero(is_held).tolist()))

    @property
    def whole(self) -> Group:
        return Group(np.flatnonzero(self.eligible.images), is_training=True)

    def _unions(self) -> Iterator[Group]:
        """Each split with its unlabelled images, and what a loader may join, as `trainval` does."""
        images, context = self.eligible.images, self.eligible.inspection.context
        splits = {name: rows[images[rows]] for name, rows in self.eligible.data.splits.items()}
        for count in (1, 2) if len(splits) <= _MOST_SPLITS_JOINED else (1,):
            for names in itertools.combinations(splits, count):
                members = np.unique(np.concatenate([splits[name] for name in names]))
                yield Group(members, is_training=any(map(context.trains_on, names)))
        yield Group(np.flatnonzero(images & context.training_images), is_training=True)
        yield self.whole

    def group_of(self, samples: int | None, is_training: bool, seen: Set[int] = frozenset()) -> Group | None:
        """The images of a loader with this many samples, which is known to hold those `seen`."""
        unions, has_boxes = list(self._unions()), self.eligible.box_counts > 0
        labelled = [replace(group, members=group.members[has_boxes[group.members]]) for group in unions]
        groups = sorted([*self.splits, *unions, *labelled], key=lambda group: group.is_training != is_training)
        return next((g for g in groups if self.count(g) == samples and g.holds(seen)), None)


def _risky_training_images(eligible: EligibleRows, seed: int) -> Iterator[int]:
    """For each split too, since a loader on `train` never sees the image that stands for `trainval`."""
    names = eligible.inspection.context.training_splits
    splits = [eligible.data.splits[name] for name in names] if len(names) <= _MOST_SPLITS_SEARCHED else []
    for among in [eligible.training & columns.chosen(rows, len(eligible.images)) for rows in splits] or [
        eligible.training
    ]:
        chosen = riskiest(eligible, among) + shuffled(np.flatnonzero(eligible.backgrounds & among), seed, 1)
        yield from chosen
        yield from _for_other_classes(eligible, among, chosen)
        yield from _with_the_highest_label(eligible, among)


def _with_the_highest_label(eligible: EligibleRows, among: BoolArray) -> list[int]:
    """Its largest boxes, which a random crop or a small resize is least likely to remove."""
    rows = np.flatnonzero(eligible.boxes & eligible.inspection.context.of_images(among))
    rows = rows[eligible.labels[rows] == eligible.labels[rows].max(initial=0)]
    x0, y0, x1, y1 = (side[rows] for side in eligible.corners)
    with np.errstate(all="ignore"):
        largest = rows[np.argsort(-np.minimum(x1 - x0, y1 - y0))]
    return list(dict.fromkeys(eligible.data.image_rows[largest].tolist()))[:_IMAGES_WITH_THE_HIGHEST_LABEL]


def _for_other_classes(eligible: EligibleRows, among: BoolArray, chosen: list[int]) -> Iterator[int]:
    """Any class may have the highest label in the user's own list. That with the highest id first, then the rare."""
    data = eligible.data
    rows = np.flatnonzero(eligible.boxes & eligible.inspection.context.of_images(among))
    labels, owners = eligible.labels[rows], data.image_rows[rows]
    ids = columns.lookup(columns.integers(data.categories["id"]), data.category_rows[rows], 0)
    distinct, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
    covered, added = set(labels[np.isin(owners, chosen)].tolist()), 0
    for at in np.lexsort((counts, ids[firsts] != ids.max(initial=0))):
        if distinct[at] not in covered and added < _MOST_IMAGES_FOR_CLASSES:
            covered.update(labels[owners == owners[firsts[at]]].tolist())
            added += 1
            yield int(owners[firsts[at]])
