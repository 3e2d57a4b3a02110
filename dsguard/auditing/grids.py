"""Between boxes and an image's grid of patches."""

from collections.abc import Sequence

import numpy as np
from sklearn.decomposition import PCA

from dsguard.auditing.arrays import Array, sides, unit
from dsguard.auditing.features import Features
from dsguard.auditing.samples import Sample

_CHANNELS = 128
_PATCHES_FOR_PCA = 15_000
_WHITENING = 0.25  # halfway: the weak directions count for more, and their noise does not take over


class Grids:
    """Each image's patches as short vectors of length 1."""

    def __init__(self, features: Features, teachers: Sequence[Sample]) -> None:
        random, each = np.random.default_rng(0), _PATCHES_FOR_PCA // len(teachers)
        patches = np.vstack([random.permutation(flat(features.grid(sample)))[:each].copy() for sample in teachers])
        pca = PCA(min(_CHANNELS, *patches.shape), svd_solver="covariance_eigh").fit(patches)
        self._features, self._mean = features, pca.mean_
        self._axes = pca.components_.T / pca.explained_variance_.clip(1e-6) ** _WHITENING

    def __call__(self, sample: Sample) -> Array:
        return unit((self._features.grid(sample) - self._mean) @ self._axes)


def flat(grid: Array) -> Array:
    return grid.reshape(-1, grid.shape[2])


def patches_across(grid: Array) -> Array:
    """Along x and along y."""
    return np.array(grid.shape[1::-1])


def centres(grid: Array) -> Array:
    """Of its patches, in the order of `flat`."""
    y, x = np.indices(grid.shape[:2]).reshape(2, -1)
    found: Array = (np.column_stack([x, y]) + 0.5) / patches_across(grid)
    return found


def _overlaps(starts: Array, ends: Array, patches: int) -> Array:
    """Along one side, the share of each patch that lies in each span."""
    edges = np.arange(patches + 1)
    shares = np.minimum(ends[..., None] * patches, edges[1:]) - np.maximum(starts[..., None] * patches, edges[:-1])
    found: Array = shares.clip(0).astype(np.float32)
    return found


def mask_of(boxes: Array, grid: Array) -> Array:
    """The share of each patch that the boxes cover, in the order of `flat`."""
    down, across = (_overlaps(boxes[:, 1 - axis], boxes[:, 3 - axis], grid.shape[axis]) for axis in (0, 1))
    found: Array = (down.T @ across).clip(0, 1).ravel()
    return found


def pooled(grid: Array, boxes: Array, cuts: Sequence[float]) -> Array:
    """For each box, the mean patch of each of its cells. `cuts` are their edges, as shares of the box."""

    def weights(axis: int) -> Array:
        edges = boxes[:, 1 - axis, None] + np.multiply(cuts, sides(boxes)[:, 1 - axis, None])
        shares = _overlaps(edges[:, :-1], edges[:, 1:], grid.shape[axis])
        found: Array = shares / shares.sum(axis=2, keepdims=True).clip(1e-3)
        return found

    (rows, columns, channels), cells = grid.shape, len(cuts) - 1
    bands = (weights(0).reshape(-1, rows) @ grid.reshape(rows, -1)).reshape(len(boxes), cells, columns, channels)
    found: Array = (weights(1)[:, None] @ bands).reshape(len(boxes), cells * cells * channels)
    return found


def log_sides(boxes: Array, grid: Array) -> Array:
    """In patches."""
    found: Array = np.log((sides(boxes) * patches_across(grid)).clip(0.05))
    return found
