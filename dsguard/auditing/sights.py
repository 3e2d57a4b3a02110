"""What is seen in an image, by the probes or by the user's detector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsguard.auditing.arrays import Array, sides
from dsguard.core.columns import Rows


class Sight(NamedTuple):
    boxes: Array
    confidences: Array
    labels: Rows
    support: Callable[[Array], Array]
    """For any boxes, a row of numbers from 0 to 1. The first says how far each is a close box around an object."""


def shaken(boxes: Array, least: float, most: float, random: np.random.Generator) -> Array:
    """With their edges moved at random, by between these shares of their sides."""
    moves = random.normal(size=boxes.shape) * random.uniform(least, most, (len(boxes), 1)) * np.tile(sides(boxes), 2)
    moved = (boxes + moves).clip(0, 1)
    return np.hstack([np.minimum(moved[:, :2], moved[:, 2:]), np.maximum(moved[:, :2], moved[:, 2:])])
