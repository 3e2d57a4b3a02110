"""Other ways to read a split's numbers, and whether one of them fits its images far better."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from dsguard.auditing.arrays import Array, sides
from dsguard.auditing.findings import Misfit
from dsguard.auditing.samples import LEAST_IN_A_SPLIT, Sample
from dsguard.core.boxes import CXCYWH, XYWH, XYXY, BoxFormat

MOST_IMAGES = 60  # of a split, to try them on
_LEAST_GAIN, _LEAST_RATIO = 0.1, 1.25
_LEAST_STANDARD_ERRORS = 3


class Reading(NamedTuple):
    name: str
    """It ends the sentence "The boxes fit far better when …"."""
    boxes: Callable[[Array, float], Array]
    """From the boxes as they were read, and the image's width over its height."""
    step: int = 0
    """To the image whose labels these are."""


def _moved(name: str, order: Sequence[int], mirrored: Sequence[int] = (0, 0)) -> Reading:
    return Reading(name, lambda boxes, aspect: np.abs(np.tile(mirrored, 2) - boxes[:, order]))


def _stretched(name: str, x_power: int, y_power: int, order: Sequence[int] = (0, 1, 2, 3)) -> Reading:
    return Reading(name, lambda boxes, aspect: boxes[:, order] * aspect ** np.tile([x_power, y_power], 2))


def _restated(read_as: BoxFormat, meant: BoxFormat) -> Reading:
    def boxes(corners: Array, aspect: float) -> Array:
        x0, y0, x1, y1 = corners.T
        return np.column_stack(meant.to_corners(read_as.from_corners((x0, y0, x1, y1))))

    return Reading(f"their {read_as.layout} numbers are read as {meant.layout}", boxes)


READINGS = [
    _moved("read as they are", (0, 1, 2, 3)),
    _moved("turned upside down, with y counted from the bottom", (0, 3, 2, 1), (0, 1)),
    _moved("mirrored, with x counted from the right", (2, 1, 0, 3), (1, 0)),
    _moved("turned by 180 degrees", (2, 3, 0, 1), (1, 1)),
    _moved("turned a quarter clockwise", (3, 0, 1, 2), (1, 0)),
    _moved("turned a quarter anticlockwise", (1, 2, 3, 0), (0, 1)),
    _moved("x and y are exchanged, as fractions of the image", (1, 0, 3, 2)),
    _stretched("x and y are exchanged, as pixels", -1, 1, (1, 0, 3, 2)),
    _stretched("y is taken as a fraction of the image's width", 0, 1),
    _stretched("x is taken as a fraction of the image's height", -1, 0),
    _stretched("the image's width and height are exchanged", -1, 1),
    _stretched("y is multiplied by the image's height over its width", 0, -1),
    _stretched("x is multiplied by the image's width over its height", 1, 0),
    _stretched("the image's height and width are exchanged", 1, -1),
    *(_restated(*pair) for pair in permutations((XYWH, CXCYWH, XYXY), 2)),
    Reading("each image takes the labels of the next one", lambda boxes, aspect: boxes, 1),
    Reading("each image takes the labels of the one before", lambda boxes, aspect: boxes, -1),
]


def read_each_way(split: Sequence[Sample], at: int) -> list[Array]:
    """The boxes of one of a split's images, for each of `READINGS`."""
    ways = (way.boxes(split[(at + way.step) % len(split)].unclipped, split[at].aspect).clip(0, 1) for way in READINGS)
    return [boxes[(sides(boxes) > 0).all(axis=1)] for boxes in ways]


def better_reading(fits: Array) -> int:
    """From how well each image fits under each of `READINGS`. 0, unless another is far better beyond doubt."""
    if len(fits) < LEAST_IN_A_SPLIT:
        return 0
    means = fits.mean(axis=0)
    gains = fits[:, means.argmax()] - fits[:, 0]
    least = max(_LEAST_GAIN, _LEAST_STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))
    return int(means.argmax()) if gains.mean() >= least and means.max() >= _LEAST_RATIO * means[0] else 0


def misfit(split: str, fits: Array, with_what: str) -> Misfit | None:
    if not (better := better_reading(fits)):
        return None
    now, then = fits[:, [0, better]].mean(axis=0).clip(0)
    message = (
        f"the boxes of {split} fit {with_what} far better when {READINGS[better].name}: {then:.2f} against {now:.2f}"
    )
    return Misfit(split, "boxes", message, float((fits[:, better] > fits[:, 0]).mean()))
