"""Arithmetic on boxes that have a row each, with their corners as fractions of the image."""

from typing import Any

import numpy as np
import numpy.typing as npt

from dsguard.core.boxes import iou

Array = npt.NDArray[Any]


def sides(boxes: Array) -> Array:
    found: Array = boxes[..., 2:] - boxes[..., :2]
    return found


def areas(boxes: Array) -> Array:
    found: Array = sides(boxes).prod(axis=-1)
    return found


def ious(ones: Array, others: Array) -> Array:
    """With a row for each of `ones`, as in `covered`."""
    return np.nan_to_num(iou(ones.T[:, :, None], others.T[:, None, :]))


def covered(ones: Array, others: Array) -> Array:
    """The share of each of `ones` that lies inside each of `others`."""
    low, high = np.maximum(ones[:, None, :2], others[:, :2]), np.minimum(ones[:, None, 2:], others[:, 2:])
    shares: Array = (high - low).clip(0).prod(axis=2) / areas(ones).clip(1e-12)[:, None]
    return shares


def unit(vectors: Array) -> Array:
    found: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
    return found


def best(matrix: Array) -> Array:
    """The largest of each row, or 0 where there are no columns."""
    found: Array = matrix.max(axis=1, initial=0)
    return found
