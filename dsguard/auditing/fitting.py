"""How well a split's boxes fit its pictures under each reading, by a linear probe that is fitted for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from dsguard.auditing.arrays import Array, unit
from dsguard.auditing.grids import Grids, flat, mask_of
from dsguard.auditing.readings import MOST_IMAGES, READINGS, better_reading, read_each_way
from dsguard.auditing.samples import Sample, spread
from dsguard.core.columns import Rows

_PATCHES = 300  # of each image, to fit on
_STRANGERS = 4
_FITS = 5


class Fits(NamedTuple):
    by_image: Array
    """With a column for each reading."""
    patches: Array
    masks: Array
    """Under the reading that fits. With the patches, they help the probe of a smaller split."""


def fits_of(split: Sequence[Sample], grids: Grids, folds: Rows, helper: Fits | None) -> Fits:
    """An image's fit is how much better the probe's map goes with its own boxes than with those of other images.

    The second part takes out what position alone tells, such as that cars are near the horizon.
    """
    chosen = spread([at for at, sample in enumerate(split) if len(sample.boxes)], MOST_IMAGES)
    views, ways = [grids(split[at]) for at in chosen], [read_each_way(split, at) for at in chosen]
    own_folds, random = folds[[split[at].row for at in chosen]] % _FITS, np.random.default_rng(0)

    def masks(labels_of: int, image: int) -> Array:
        return np.column_stack([mask_of(boxes, views[image]) for boxes in ways[labels_of]])

    own = [masks(at, at) for at in range(len(chosen))]
    picks = [random.permutation(len(each))[:_PATCHES] for each in own]
    patches = np.vstack([flat(view)[pick] for view, pick in zip(views, picks, strict=True)])
    targets = np.vstack([each[pick] for each, pick in zip(own, picks, strict=True)])
    patch_folds, fits = np.repeat(own_folds, list(map(len, picks))), []
    for fold in np.unique(own_folds) if helper or len(set(own_folds)) > 1 else ():
        known, answers = patches[patch_folds != fold], targets[patch_folds != fold]
        if helper:
            known = np.vstack([known, helper.patches])
            answers = np.vstack([answers, np.repeat(helper.masks[:, None], len(READINGS), axis=1)])
        probe = Ridge().fit(known, answers)
        for at in np.flatnonzero(own_folds == fold).tolist():
            seen = _centred(probe.predict(flat(views[at])))
            others = random.permutation(np.delete(np.arange(len(chosen)), at))[:_STRANGERS]
            by_chance = np.mean([_centred(masks(other, at)) for other in others.tolist()], axis=0)
            fits.append((seen * (_centred(own[at]) - by_chance)).sum(axis=1))
    by_image = np.reshape(fits, (-1, len(READINGS)))
    return Fits(by_image, patches, targets[:, better_reading(by_image)])


def _centred(maps: Array) -> Array:
    """A row for each column, such that the product of two is their correlation."""
    return unit((maps - maps.mean(axis=0)).T)
