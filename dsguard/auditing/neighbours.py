"""How unlike the other boxes of its class a box is."""

import numpy as np

from dsguard.auditing.arrays import Array, unit
from dsguard.auditing.probes import FOLDS
from dsguard.core.columns import Rows

_NEAREST = 2


class Neighbours:
    """A probe confuses classes that look alike even where their labels are right. Such a box is still typical of its
    own class, and a wrong label is not.

    Vectors have length 1, classes count from 0, and a box's own fold is left out.
    """

    def __init__(self, vectors: Array, classes: Rows, folds: Rows) -> None:
        self._vectors, self._classes, self._folds = vectors, classes, folds
        sums = np.zeros((FOLDS, classes.max() + 1, vectors.shape[1]), np.float32)
        np.add.at(sums, (folds, classes), vectors)
        self._means = unit(sums.sum(axis=0) - sums)
        typical = self._typicality(vectors, classes, folds)
        self._usual = np.array([np.median(typical[classes == each]) for each in range(classes.max() + 1)])

    def _typicality(self, vectors: Array, classes: Rows, folds: Rows) -> Array:
        found: Array = (vectors * self._means[folds, classes]).sum(axis=1)
        return found

    def strangeness(self, vectors: Array, classes: Rows, folds: Rows) -> Array:
        """How much further than usual it is from its class's mean, plus how much nearer others are than its own."""
        likeness = np.where(folds[:, None] == self._folds, -1, vectors @ self._vectors.T)
        of_own = np.where(classes[:, None] == self._classes, likeness, -1)
        nearest, nearest_own = (np.partition(each, -_NEAREST)[:, -_NEAREST:].clip(0) for each in (likeness, of_own))
        atypical = self._usual[classes] - self._typicality(vectors, classes, folds)
        found: Array = atypical + (nearest - nearest_own).mean(axis=1)
        return found
