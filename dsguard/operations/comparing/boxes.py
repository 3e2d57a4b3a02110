"""Which box of one dataset is which of another, within pairs of images."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE, iou
from dsguard.core.classes import DONT_CARE
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError

_LEAST_IOU, _LEAST_IOU_FOR_ANOTHER_CLASS = 0.3, 0.5
_LEAST_TOLERANCE, _LEAST_RELATIVE_TOLERANCE = 0.011, 2e-6
_FAR = 4e6  # beyond any image. Pairs of images are laid side by side, this far apart
_ORIGIN_SLIPS = (1, 1, 0, 0), (0, 0, -1, -1)  # converters subtract 1 from no corner, or from both
_MOST, _FEW = 0.5, 4
_BOXES_AT_ONCE = 1024


class Side(NamedTuple):
    """The boxes of one dataset's paired images, in the pixels of the old image."""

    rows: Rows
    pairs: Rows
    corners: Floats
    scale: Floats
    """From its own pixels, across and down."""
    classes: Rows


class Matching(NamedTuple):
    old: Side
    new: Side
    first: Rows
    second: Rows
    """With `first`, the positions in the two sides that are one box."""
    is_moved: BoolArray
    tolerances: Floats
    """For each pair of images, in pixels."""
    class_names: list[str]
    has_other_origin: bool
    """One side counts pixels from 1, and nearly all of the other's boxes were converted as if it did not."""

    @property
    def removed(self) -> Rows:
        return np.flatnonzero(~columns.chosen(self.first, len(self.old.rows)))

    @property
    def added(self) -> Rows:
        return np.flatnonzero(~columns.chosen(self.second, len(self.new.rows)))


def _sizes(data: Dataset, images: Rows, kind: str = "") -> Floats:
    return np.array([columns.floats(data.images[kind + side])[images] for side in ("width", "height")])


def rounding_step(data: Dataset) -> float:
    """Of its stated numbers, in their own unit. Round fractions are chance: nobody writes under three decimals."""
    stated = np.concatenate([side[:: max(1, len(side) // 2000)] for side in data.stated_boxes])
    stated = stated[np.isfinite(stated)]
    first = 3 if data.source.box_format.normalised else 0
    steps = (10.0**-decimals for decimals in range(first, 7))
    return next((step for step in steps if np.allclose(stated / step, np.round(stated / step), 0, 1e-3)), 0)


def _side(data: Dataset, images: Rows, scales: Floats, limits: Floats | None, class_names: list[str]) -> Side:
    pairs, rows = data.rows_of(images)
    scale = scales[:, pairs]
    corners = np.array([side[rows] * scale[at % 2] for at, side in enumerate(data.boxes.corners)])
    if limits is not None:
        corners = np.where(np.isnan(corners), np.nan, np.fmin(corners.clip(0), np.tile(limits[:, pairs], (2, 1))))
    known = {name: at for at, name in enumerate(class_names)}
    classes = columns.lookup(np.array([known[name] for name in data.class_names], int), data.class_rows[rows], NO_ROW)
    classes[data.is_region[rows]] = known[DONT_CARE]
    return Side(rows, pairs, np.nan_to_num(corners, nan=-_FAR).clip(-_FAR, _FAR), scale, classes)


@np.errstate(all="ignore")
def match_boxes(old: Dataset, new: Dataset, old_images: Rows, new_images: Rows) -> Matching:
    """Between formats, a box may have been rounded, and clipped to its image."""
    datasets, own = (old, new), [_sizes(old, old_images), _sizes(new, new_images)]
    known = np.where(np.isnan(own[0]), own[1], own[0])
    frames = np.nan_to_num(known, nan=NOMINAL_SIDE)
    is_same_size = _sizes(old, old_images, "actual_") == _sizes(new, new_images, "actual_")
    is_normalised = [data.source.box_format.normalised for data in datasets]
    scales = [
        frames / np.nan_to_num(size, nan=NOMINAL_SIDE) if normalised else np.where(is_same_size, 1, frames / size)
        for size, normalised in zip(own, is_normalised, strict=True)
    ]
    scales = [np.nan_to_num(each, nan=1) for each in scales]
    tolerances = np.maximum(_LEAST_TOLERANCE, _LEAST_RELATIVE_TOLERANCE * frames.max(axis=0, initial=0))
    is_converted = old.format != new.format
    for data, scale, normalised in zip(datasets, scales, is_normalised, strict=True):
        step = 0.99 * rounding_step(data) * (frames if normalised else scale).max(axis=0, initial=0)
        tolerances = np.maximum(tolerances, step * (is_converted | (scales[1] != 1).any(axis=0) & (not normalised)))

    names = list(dict.fromkeys([*old.class_names, *new.class_names, DONT_CARE]))
    limits = known if is_converted else None
    ours, theirs = _side(old, old_images, scales[0], limits, names), _side(new, new_images, scales[1], limits, names)
    if is_normalised[0] != is_normalised[1] and np.isnan(known[:, np.intersect1d(ours.pairs, theirs.pairs)]).any():
        raise UsageError("one side's boxes are normalised, and need their images to be compared with pixels")
    matcher = _Matcher(ours, theirs, tolerances)
    first, second = matcher.run()
    is_moved, has_other_origin = ~matcher.is_in_place(first, second), False
    direction = old.source.box_format.origin - new.source.box_format.origin if is_converted else 0
    for slip in _ORIGIN_SLIPS if direction else ():
        gaps = theirs.corners[:, second] - ours.corners[:, first] - direction * np.array(slip)[:, None]
        fits = np.abs(gaps).max(axis=0, initial=0) <= tolerances[ours.pairs[first]]
        if (fits & is_moved).sum() > _MOST * max(len(first), _FEW):
            is_moved, has_other_origin = is_moved & ~fits, True
    return Matching(ours, theirs, first, second, is_moved, tolerances, names, has_other_origin)


class _Matcher:
    """First the boxes that have kept their position in the file, then their place in the image, then an overlap."""

    def __init__(self, old: Side, new: Side, tolerances: Floats) -> None:
        self._old, self._new, self._tolerances = old, new, tolerances
        self._partners, self._is_taken = np.full(len(old.rows), NO_ROW), np.zeros(len(new.rows), bool)

    def run(self) -> tuple[Rows, Rows]:
        old, new = self._old, self._new
        first = np.arange(len(old.rows))
        second = first - np.searchsorted(old.pairs, old.pairs) + np.searchsorted(new.pairs, old.pairs)
        first, second = first[second < len(new.rows)], second[second < len(new.rows)]
        is_same = (old.pairs[first] == new.pairs[second]) & (old.classes[first] == new.classes[second])
        is_same &= self.is_in_place(first, second)
        self._partners[first[is_same]], self._is_taken[second[is_same]] = second[is_same], True
        self._assign(self._closeness, self._overlap)
        first = np.flatnonzero(self._partners != NO_ROW)
        return first, self._partners[first]

    def _gaps(self, first: Rows, second: Rows) -> Floats:
        gaps = np.zeros(len(first))
        for old, new in zip(self._old.corners, self._new.corners, strict=True):
            np.maximum(gaps, np.abs(old[first] - new[second]), out=gaps)
        return gaps

    def is_in_place(self, first: Rows, second: Rows) -> BoolArray:
        return self._gaps(first, second) <= self._tolerances[self._old.pairs[first]]

    def _closeness(self, first: Rows, second: Rows) -> Floats:
        is_same_class = self._old.classes[first] == self._new.classes[second]
        return np.where(self.is_in_place(first, second), is_same_class + 1 / (1 + self._gaps(first, second)), 0)

    def _overlap(self, first: Rows, second: Rows) -> Floats:
        """Corners are put in order, so that a box that was inverted matches its repair."""
        one, other = (
            np.concatenate([np.minimum(each[:2], each[2:]), np.maximum(each[:2], each[2:])])
            for each in (self._old.corners[:, first], self._new.corners[:, second])
        )
        overlap, is_same_class = iou(one, other), self._old.classes[first] == self._new.classes[second]
        least = np.where(is_same_class, _LEAST_IOU, _LEAST_IOU_FOR_ANOTHER_CLASS)
        return np.where(overlap >= least, overlap + 0.2 * is_same_class, 0)

    def _candidates(self, first: Rows, second: Rows) -> Iterator[tuple[Rows, Rows]]:
        """The pairs of these boxes that touch, or all but do. Each old box has the new ones from left to right."""
        import shapely

        def shapes(side: Side, rows: Rows) -> Any:
            corners, offset = side.corners[:, rows], np.outer([4 * _FAR, 0], side.pairs[rows])
            margin = np.minimum(self._tolerances[side.pairs[rows]], _FAR / 2) + 0.1  # the sums are not exact
            low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
            return shapely.box(*(low + offset - margin), *(high + offset + margin))

        second = second[np.argsort(self._new.corners[::2, second].sum(axis=0), kind="stable")]
        tree = shapely.STRtree(shapes(self._new, second))
        for some in np.split(first, range(_BOXES_AT_ONCE, len(first), _BOXES_AT_ONCE)):
            owners, found = tree.query(shapes(self._old, some))
            order = np.lexsort((found, owners))
            yield some[owners[order]], second[found[order]]

    def _assign(self, *measures: Callable[[Rows, Rows], Floats]) -> None:
        """By each measure in turn, the best scores choose first. A score of 0 is no match."""
        free, found = (np.flatnonzero(self._partners == NO_ROW), np.flatnonzero(~self._is_taken)), []
        if not all(map(len, free)):
            return
        for first, second in self._candidates(*free):
            for turn, measure in enumerate(measures):
                scores = measure(first, second)
                fits = np.flatnonzero(scores > 0)
                found.append((first[fits], second[fits], scores[fits], np.full(len(fits), turn, np.int8)))
        first, second, scores, turns = map(np.concatenate, zip(*found, strict=True))
        order, matched, taken = np.lexsort((-scores, turns)), dict[int, int](), set[int]()
        for one, other in zip(first[order].tolist(), second[order].tolist(), strict=True):
            if one not in matched and other not in taken:
                matched[one] = other
                taken.add(other)
        self._partners[list(matched)], self._is_taken[list(taken)] = list(matched.values()), True
