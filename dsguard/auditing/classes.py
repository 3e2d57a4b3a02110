"""Which class each box looks like."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from dsguard.auditing.arrays import Array, unit
from dsguard.auditing.findings import Suspicion
from dsguard.auditing.grids import log_sides, pooled
from dsguard.auditing.neighbours import Neighbours
from dsguard.auditing.probes import FOLDS, Kernel, Probe
from dsguard.core.columns import BoolArray, Rows
from dsguard.rules.suspicions import suspect_class

LEAST_BOXES = 4
_MOST_BOXES = 12_000  # that a probe is fitted on
_AT_ONCE = 4096
_GAMMA, _PENALTY = 0.7, 0.05
_SHAPE_WEIGHT = 0.35
_TELLING_LEAD = 1.15  # it scores one half
_DOUBTED = 0.6  # a label that another class leads by this much is left out of the next fit
_REFITS = 2


def place_vectors(grid: Array, boxes: Array) -> Array:
    """What the image's own grid says of each box, and then the box's area and aspect. They need no crop."""
    return np.hstack([pooled(grid, boxes, (0, 1)), log_sides(boxes, grid) @ [[1, 1], [1, -1]]], dtype=np.float32)


def balanced(labels: Rows, among: BoolArray) -> Rows:
    """As many as a probe is fitted on. The common classes make room for the rare."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(among))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    rank_in_class = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(rank_in_class, kind="stable")[:_MOST_BOXES]])


class ClassProbe:
    """Its vectors end in `place_vectors`, and `cuts` divide them into parts that get the same weight."""

    def __init__(self, vectors: Array, cuts: Sequence[int], labels: Rows, folds: Rows, refits: int = _REFITS) -> None:
        self._cuts, self._mean = cuts, vectors.mean(axis=0, dtype=np.float32)
        self._spread = vectors[:, -2:].std(axis=0, dtype=np.float32).clip(0.1) / _SHAPE_WEIGHT
        self.classes, own = np.unique(labels, return_inverse=True)
        self._kernel = Kernel(scaled := self._scaled(vectors), _GAMMA)
        likeness, is_own = self._kernel.likeness(scaled), own[:, None] == np.arange(len(self.classes))
        self._neighbours, is_trusted = Neighbours(scaled, own, folds), np.ones(len(labels), bool)
        for _ in range(refits + 1):
            lesson = likeness[is_trusted], is_own[is_trusted], folds[is_trusted]
            self._probe = Probe(self._kernel, *lesson, _PENALTY, fits=FOLDS)
            scores = self._probe.held_out(likeness, folds)
            is_trusted = scores.max(axis=1) - scores[is_own] < _DOUBTED
        self.usual = np.array([np.quantile(scores[own == at, at], 0.7) for at in range(len(self.classes))]).clip(
            0.15, 1
        )
        """What each class's own boxes score."""
        self.recall = np.bincount(own, scores.argmax(axis=1) == own) / np.bincount(own)

    def _scaled(self, vectors: Array) -> Array:
        *looks, shape = np.split(vectors - self._mean, [*self._cuts, -2], axis=1)
        return unit(np.hstack([*map(unit, looks), shape / self._spread]))

    def scores(self, vectors: Array, folds: Rows) -> Array:
        """With a column for each of `classes`."""
        return self._probe.held_out(self._kernel.likeness(self._scaled(vectors)), folds)

    def strangeness(self, vectors: Array, labels: Rows, folds: Rows) -> Array:
        return self._neighbours.strangeness(self._scaled(vectors), np.searchsorted(self.classes, labels), folds)

    def labels(self, vectors: Array, folds: Rows) -> Rows:
        starts = range(0, len(vectors), _AT_ONCE)
        parts = (self.scores(vectors[at : at + _AT_ONCE], folds[at : at + _AT_ONCE]).argmax(axis=1) for at in starts)
        found: Rows = self.classes[np.concatenate([np.empty(0, int), *parts])]
        return found


def judgeable(labels: Rows, folds: Rows, classes: int) -> BoolArray:
    """By label. A class that lies in one fold is unknown to the probe that judges it."""
    counts = np.bincount(labels * FOLDS + folds, minlength=classes * FOLDS).reshape(classes, FOLDS)
    found: BoolArray = (counts.sum(axis=1) >= LEAST_BOXES) & ((counts > 0).sum(axis=1) > 1)
    return found


def suspicions(probe: ClassProbe, rows: Rows, vectors: Array, labels: Rows, folds: Rows) -> Iterator[Suspicion]:
    """For boxes of the probe's classes."""
    scores, own = probe.scores(vectors, folds), (np.arange(len(rows)), np.searchsorted(probe.classes, labels))
    own_scores, usual = scores[own], probe.usual[own[1]]
    scores[own] = -np.inf
    # A class that the probe seldom recognises gives little cause for doubt when it is missed again.
    lead = scores.max(axis=1) - own_scores / usual + 0.3 * usual + probe.strangeness(vectors, labels, folds)
    chances = expit(3.5 * (lead - _TELLING_LEAD))
    for row, chance, other in zip(rows, chances, probe.classes[scores.argmax(axis=1)], strict=True):
        yield Suspicion(suspect_class, row, chance, other)
