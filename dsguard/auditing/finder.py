"""A detector made of probes, in two stages: each patch proposes a box, and then each box is rated as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsguard.auditing.arrays import Array, best, covered, ious, sides, unit
from dsguard.auditing.classes import ClassProbe, place_vectors
from dsguard.auditing.grids import Grids, centres, flat, log_sides, mask_of, patches_across, pooled
from dsguard.auditing.probes import Kernel, Probe
from dsguard.auditing.samples import Sample
from dsguard.auditing.sights import Sight, shaken
from dsguard.core.columns import Rows

_PATCHES, _BOXES = 24_000, 12_000  # about the most that each stage is fitted on
_NEAR_A_CENTRE, _WORTH_PROPOSING = 0.15, 0.1  # heat
_MOST_VOTERS, _MOST_PROPOSALS = 400, 100
_VOTING_IOU, _SUPPRESSED_IOU = 0.55, 0.4
_SHAKES = 8
_GAMMA = 1.0
_CELLS = (-0.3, 0, 1 / 3, 2 / 3, 1, 1.3)  # the outer ones show whether the object goes on beyond the box
_CORE = (0.1, 0.9)
_CELL_CHANNELS = 24


class _Lesson(NamedTuple):
    """With a row for each patch."""

    vectors: Array
    maps: Array
    """The share of it inside a box, and its heat: 1 at a box's centre, and falling towards the edge."""
    offsets: Array
    """To that box's centre, and then its size."""
    offset_weights: Array
    weights: Array
    folds: Rows


def _lesson(sample: Sample, grid: Array, fold: int, wanted: float) -> _Lesson:
    """About `wanted` of the image's patches, and mostly those on objects."""
    places, patch, inside = centres(grid), 1 / patches_across(grid), mask_of(sample.boxes, grid)
    heat, offsets, offset_weights = np.zeros(len(places)), np.zeros((len(places), 4)), np.zeros(len(places))
    if len(sample.boxes):
        middles, sizes = (sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2, sides(sample.boxes)
        distances = (((places - middles[:, None]) / np.maximum(sizes / 4, 0.6 * patch)[:, None]) ** 2).sum(axis=2)
        heats = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2)
        heat, owner = heats.max(axis=0), heats.argmax(axis=0)
        shifts = 2 * (middles[owner] - places) / np.maximum(sizes[owner], patch)
        offsets = np.hstack([shifts, log_sides(sample.boxes, grid)[owner]])
        offset_weights = heat * (heat > _NEAR_A_CENTRE) / np.sqrt(heats.sum(axis=1))[owner]
    is_ignored = (mask_of(sample.ignored, grid) > 0.2) & (inside < 0.5)
    chances = (0.1 + heat + 0.2 * inside) * ~is_ignored
    chances = (chances * wanted / max(chances.sum(), 1e-6)).clip(0, 1)
    at = np.flatnonzero(np.random.default_rng(sample.row).random(len(places)) < chances)
    maps = np.column_stack([inside, heat])
    return _Lesson(
        flat(grid)[at], maps[at], offsets[at], offset_weights[at], chances[at] ** -0.5, np.full(len(at), fold)
    )


def _merged(boxes: Array, heat: Array) -> tuple[Array, Array]:
    """The hottest patch of each object, with the mean of the boxes that agree with its own."""
    order = np.argsort(-heat)[:_MOST_VOTERS]
    order = order[(heat[order] > _WORTH_PROPOSING) & (sides(boxes[order]) > 0).all(axis=1)]
    boxes, heat = boxes[order], heat[order]
    overlaps, is_free, leaders = ious(boxes, boxes), np.ones(len(order), bool), list[int]()
    while is_free.any() and len(leaders) < _MOST_PROPOSALS:
        leaders.append(int(is_free.argmax()))
        is_free &= overlaps[leaders[-1]] < _SUPPRESSED_IOU
    votes = (overlaps[leaders] > _VOTING_IOU) * heat**2
    return votes @ boxes / votes.sum(axis=1, keepdims=True), heat[leaders]


class _Proposer:
    def __init__(self, grids: Grids, teachers: Sequence[Sample], folds: Rows) -> None:
        lessons = (_lesson(each, grids(each), folds[each.row], _PATCHES / len(teachers)) for each in teachers)
        whole = _Lesson(*map(np.concatenate, zip(*lessons, strict=True)))
        self._kernel = kernel = Kernel(whole.vectors, _GAMMA, whole.maps[:, 1] ** 2 + 0.03)
        likeness, near = kernel.likeness(whole.vectors), whole.offset_weights > 0
        self._maps = Probe(kernel, likeness, whole.maps, whole.folds, 1, whole.weights)
        offsets, weights = whole.offsets[near], whole.offset_weights[near]
        self._offsets = Probe(kernel, likeness[near], offsets, whole.folds[near], 0.1, weights)

    def __call__(self, grid: Array, fold: int) -> tuple[Array, Array, Array]:
        """The boxes, their heat, and the grid of maps."""
        likeness, patch = self._kernel.likeness(flat(grid)), 1 / patches_across(grid)
        maps, offsets = self._maps(likeness, fold), self._offsets(likeness, fold)
        sizes = np.exp(offsets[:, 2:]) * patch
        middles = centres(grid) + offsets[:, :2] * np.maximum(sizes, patch) / 2
        boxes, heat = _merged(np.hstack([middles - sizes / 2, middles + sizes / 2]).clip(0, 1), maps[:, 1])
        return boxes, heat, maps.reshape(*grid.shape[:2], -1).astype(np.float32)


def _described(grid: Array, maps: Array, boxes: Array) -> Array:
    cells = pooled(np.dstack([grid[..., :_CELL_CHANNELS], maps / 2]), boxes, _CELLS)
    parts = 0.3 * cells, 0.7 * pooled(grid, boxes, _CORE), 0.15 * (log_sides(boxes, grid) - 1)
    return unit(np.hstack([*parts, np.full((len(boxes), 1), 0.3)], dtype=np.float32))


class Finder:
    def __init__(self, grids: Grids, teachers: Sequence[Sample], folds: Rows, classes: ClassProbe) -> None:
        """`classes` takes `place_vectors` alone, since a proposal has no crop."""
        self._grids, self._classes = grids, classes
        self._folds, self._propose = folds, _Proposer(grids, teachers, folds)
        examples = (self._examples(each, grids(each), _BOXES // len(teachers)) for each in teachers)
        vectors, closeness, example_folds = map(np.concatenate, zip(*examples, strict=True))
        self._kernel = Kernel(vectors, _GAMMA)
        self._closeness = Probe(self._kernel, self._kernel.likeness(vectors), closeness[:, None], example_folds, 0.3)

    def _examples(self, sample: Sample, grid: Array, most: int) -> tuple[Array, Array, Rows]:
        """Proposals and shaken labels, each with how close it is to a label."""
        random, fold = np.random.default_rng(sample.row), self._folds[sample.row]
        proposals, _, maps = self._propose(grid, fold)
        near = random.permutation(shaken(np.repeat(sample.boxes, _SHAKES, axis=0), 0, 0.3, random))
        anywhere = shaken(np.array([[0.4, 0.4, 0.6, 0.6]] * 2), 0.5, 1.5, random)
        boxes = np.vstack([proposals[: most // 3], anywhere, near])[:most]
        overlap = best(ious(boxes, sample.boxes))
        is_known = (covered(boxes, sample.ignored).sum(axis=1) < 0.3) | (overlap > 0.5)
        closeness = np.interp(overlap[is_known], (0.2, 0.8), (0, 1))
        return _described(grid, maps, boxes[is_known]), closeness, np.full(len(closeness), fold)

    def look(self, sample: Sample) -> Sight:
        grid, fold = self._grids(sample), self._folds[sample.row]
        proposals, heat, maps = self._propose(grid, fold)

        def support(boxes: Array) -> Array:
            if not len(boxes):
                return np.zeros((0, 3))
            closeness = self._closeness(self._kernel.likeness(_described(grid, maps, boxes)), fold)
            return np.hstack([closeness, pooled(maps, boxes, _CORE)]).clip(0, 1)

        confidences = np.sqrt(support(proposals)[:, 0] * heat.clip(0, 1))
        labels = self._classes.labels(place_vectors(grid, proposals), np.full(len(proposals), fold))
        return Sight(proposals, confidences, labels, support)
