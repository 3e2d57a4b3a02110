"""Small models on frozen features. None is ever asked about an image that it was fitted on, or about a copy of one."""

from collections.abc import Sequence

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from dsguard.auditing.arrays import Array
from dsguard.auditing.samples import Sample
from dsguard.core.columns import Rows
from dsguard.operations.splitting.grouping import Groups
from dsguard.rules.context import Context
from dsguard.rules.splits import near_duplicate_leak

FOLDS, LEAST_IMAGES = 10, 5
_LANDMARKS = 768


def folds_of(context: Context, samples: Sequence[Sample]) -> Rows | None:
    """For each row of the images. None if there are too few different ones."""
    rows, groups = [each.row for each in samples], Groups(context.data, context.thresholds(near_duplicate_leak))
    copies = groups.numbers()[rows]
    groups.join_relatives()
    relatives, folds = groups.numbers()[rows], np.zeros(len(context.data.images), int)
    if len(np.unique(copies)) < LEAST_IMAGES:
        return None
    if len(np.unique(relatives)) < LEAST_IMAGES:  # one video, say: each fold is then a stretch of it
        folds[rows] = copies * FOLDS // (copies.max() + 1)
        return folds if len(np.unique(folds[rows])) > 1 else None
    has_boxes = np.isin(relatives, relatives[[len(each.boxes) > 0 for each in samples]])
    # Groups are dealt out in turn, so where every tenth image is labelled, those would all land in one fold.
    for among in (has_boxes, ~has_boxes) if has_boxes.mean() < 0.5 else (np.ones(len(rows), bool),):
        own, groups_of = np.compress(among, rows), relatives[among]
        if (count := len(np.unique(groups_of))) > 1:
            for fold, (_, members) in enumerate(GroupKFold(min(count, FOLDS)).split(own, groups=groups_of)):
                folds[own[members]] = fold
    return folds


class Kernel:
    """Vectors as their likeness to some landmarks, on which a linear model can draw curves."""

    def __init__(self, vectors: Array, gamma: float, chances: Array | None = None) -> None:
        chances = None if chances is None else chances / chances.sum()
        chosen = np.random.default_rng(0).choice(len(vectors), min(len(vectors), _LANDMARKS), False, chances)
        self._nystroem = Nystroem(gamma=gamma, n_components=len(chosen), random_state=0).fit(vectors[chosen])
        self.whitening: Array = self._nystroem.normalization_.T

    def likeness(self, vectors: Array) -> Array:
        """The RBF kernel. Between vectors of length 1 that is one product, in a tenth of `rbf_kernel`'s time."""
        found: Array = np.exp(2 * self._nystroem.gamma * (vectors @ self._nystroem.components_.T - 1))
        return found


class Probe:
    """A ridge regression for each fold, fitted on the others. It takes `Kernel.likeness`."""

    def __init__(
        self,
        kernel: Kernel,
        likeness: Array,
        targets: Array,
        folds: Rows,
        penalty: float,
        weights: Array | None = None,
        fits: int = FOLDS // 2,
    ) -> None:
        """With fewer `fits` than folds, several folds share one."""
        whitened, targets = likeness @ kernel.whitening, targets.astype(np.float32)
        self._lines: list[tuple[Array, Array]] = []
        for fold in range(fits):
            slopes, intercepts = np.zeros((targets.shape[1], likeness.shape[1]), np.float32), np.zeros(targets.shape[1])
            if (others := folds % fits != fold).any():
                ridge = Ridge(penalty, copy_X=False)
                ridge.fit(whitened[others], targets[others], None if weights is None else weights[others])
                slopes, intercepts = ridge.coef_.reshape(slopes.shape), ridge.intercept_
            self._lines.append((kernel.whitening @ slopes.T, intercepts))

    def __call__(self, likeness: Array, fold: int) -> Array:
        slopes, intercepts = self._lines[fold % len(self._lines)]
        found: Array = likeness @ slopes + intercepts
        return found

    def held_out(self, likeness: Array, folds: Rows) -> Array:
        found = np.zeros((len(likeness), self._lines[0][0].shape[1]), np.float32)
        for fold in np.unique(folds):
            found[folds == fold] = self(likeness[folds == fold], fold)
        return found
