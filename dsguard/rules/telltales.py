"""What gives a box layout away although the boxes, read as stated, stay inside their images.

Each test gives the chance that sound labels would look so. It takes boxes as fractions of their images, one in each
column, and counts those that differ, since a video repeats one object in every frame.
"""

import math
from collections.abc import Collection

import numpy as np

from dsguard.core.boxes import XYXY, BoxFormat
from dsguard.core.columns import Floats, Rows

_CELLS = 32  # along a side. Boxes in the same cells count once
_FAULTY = 0.01
_LEAST_BOXES = 11  # fewer cannot be that unlikely
_LEAST_SHARE, _LEAD = 0.1, 7
"""Sizes may follow positions a little, as with perspective. That explains a few exceptions less, and no more."""
_ON_BORDER, _NEAR_BORDER = 1.0, 9.0  # pixels
_CHANCE_ON_BORDER = 3 / 11  # of the whole pixels from -1 to 9
_FALSE_ALARM = 1e-6
END_AT_BORDER = "read that way many end exactly at their image's border, and next to none pass it"


def telltale_layout(
    stated: Floats, image_sizes: Floats, owners: Rows, own: BoxFormat, others: Collection[BoxFormat]
) -> tuple[BoxFormat, str] | None:
    """The layout that the numbers give away, and the evidence. They are in pixels, and an unknown size is NaN."""
    if stated.shape[1] < _LEAST_BOXES:
        return None
    is_sized = (image_sizes > 0).all(axis=0)
    frames = image_sizes if is_sized.all() else np.where(is_sized, image_sizes, _extents(stated, owners))
    a, b, c, d = fractions = stated / np.tile(frames, (2, 1))
    if XYXY in others and _chance_of_far_corners(fractions) < _FALSE_ALARM:
        return XYXY, "the third number is above the first, and the fourth above the second, too often for sizes"
    if is_sized.mean() <= 0.5:
        return None
    corners = {each: np.array(each.to_corners((a, b, c, d)))[:, is_sized] for each in (own, *others)}
    chances = {each: _chance_of_borders(corners[each], corners[own], image_sizes[:, is_sized]) for each in others}
    if chances and chances[layout := min(chances, key=chances.__getitem__)] < _FALSE_ALARM:
        return layout, END_AT_BORDER
    return None


def are_over_longer_side(corners: Floats, image_sizes: Floats) -> bool:
    """Whether x and y were both divided by the image's longer side, which squeezes boxes towards the top or left."""
    is_sized = (image_sizes > 0).all(axis=0)
    corners, sizes = corners[:, is_sized], image_sizes[:, is_sized]
    frames = np.tile(sizes, (2, 1))
    return is_sized.sum() >= _LEAST_BOXES and (
        _chance_of_borders(stretched(corners, sizes) / frames, corners / frames, sizes) < _FALSE_ALARM
    )


def stretched(corners: Floats, image_sizes: Floats) -> Floats:
    """The corners that were meant, if their numbers were fractions of the longer side."""
    meant: Floats = corners * np.tile(image_sizes.max(axis=0) / image_sizes, (2, 1))
    return meant


def _extents(stated: Floats, owners: Rows) -> Floats:
    """In place of each box's image size, how far that image's boxes reach: larger images have larger numbers."""
    images, positions = np.unique(owners, return_inverse=True)
    reaches = np.ones((len(images), 2))
    np.maximum.at(reaches, positions, (stated[:2] + stated[2:]).T)
    return reaches[positions].T


def _distinct(values: Floats) -> Rows:
    """The first of the boxes, one in each column, that have about the same values."""
    firsts: Rows = np.unique(np.floor(values * _CELLS), axis=1, return_index=True)[1]
    return firsts


def _chance_of_far_corners(stated: Floats) -> float:
    """That sizes would pass their positions as these do, which a far corner must.

    Large objects pass theirs too, but would with each other's sizes as well, and so give no evidence. With the sizes
    shuffled, `expected` boxes would be exceptions.
    """
    if (stated[2:] < stated[:2]).any(axis=0).mean() > _FAULTY:
        return 1
    boxes, chance = stated[:, _distinct(stated[:2])], 1.0
    for near, far in (boxes[::2], boxes[1::2]):
        too_small = np.searchsorted(np.sort(far), np.sort(near))
        expected, exceptions = too_small.mean(), int((far < near).sum())
        if expected < max(_LEAST_SHARE * len(near), _LEAD * exceptions):
            continue
        # The farthest box draws first, from all the sizes, and the nearest gets the last one.
        of_none = np.prod(1 - too_small / np.arange(1, len(near) + 1))
        chance *= math.exp(-expected / (exceptions + 1)) if exceptions else float(of_none)
    return chance


def _chance_of_borders(other: Floats, own: Floats, image_sizes: Floats) -> float:
    """That so many of the `other` corners would end on the border, as those of cut-off objects do.

    In a wrong layout nothing is special about the border, so an edge that is near it is no likelier to be on it than a
    pixel further in. An edge that is on it in the `own` layout counts against the other.
    """
    gaps, own_gaps = (np.vstack([each[:2], 1 - each[2:]]) * np.tile(image_sizes, (2, 1)) for each in (other, own))
    if ((gaps < -_ON_BORDER).any(axis=0) | (other[2:] < other[:2]).any(axis=0)).mean() > _FAULTY:
        return 1
    is_on, is_own_on = np.abs(gaps) <= _ON_BORDER, np.abs(own_gaps) <= _ON_BORDER
    supports = (is_on & ~is_own_on).any(axis=0)
    if not 0 < supports.mean() <= 0.5:  # crops with a margin of half the object would all fill their images
        return 1
    is_near = (gaps <= _NEAR_BORDER) & (np.abs(gaps - own_gaps) > _ON_BORDER)
    contradicts = ((is_near | is_own_on) & ~is_on).any(axis=0)
    on, off = (len(_distinct(other[:, each])) for each in (supports, contradicts & ~supports))
    return _chance_of(on, off, _CHANCE_ON_BORDER)


def _chance_of(hits: int, misses: int, chance: float) -> float:
    """Of so many hits or more: the binomial's tail."""
    trials = hits + misses
    logs = (
        math.lgamma(trials + 1) - math.lgamma(n + 1) - math.lgamma(trials - n + 1)
        + n * math.log(chance) + (trials - n) * math.log1p(-chance)
        for n in range(hits, trials + 1)
    )  # fmt: skip
    return sum(map(math.exp, logs))
