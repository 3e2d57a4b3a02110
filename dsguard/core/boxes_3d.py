"""Boxes in the camera's frame, in metres: x points right, y down and z ahead."""

from typing import Self

import numpy as np
import pyarrow as pa
from msgspec import Struct

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.schemas import LOCATION_3D, SIZE_3D

NEAREST = 0.1
"""The devkit draws nothing that is closer to the camera."""

# Each corner's offset from the centre of the floor, in heights, widths and lengths: the floor's four, then the roof's.
_UP = np.array([0, 0, 0, 0, 1, 1, 1, 1])
_ACROSS = np.array([1, -1, -1, 1] * 2) / 2
_ALONG = np.array([1, 1, -1, -1] * 2) / 2
_EDGES = np.array([(0, 1), (1, 2), (2, 3), (3, 0), (4, 5), (5, 6), (6, 7), (7, 4), (0, 4), (1, 5), (2, 6), (3, 7)])


class Boxes3d(Struct, frozen=True, eq=False):
    """Each array has a row for each box, and NaN for what is not known."""

    size: Floats
    """Height, width and length."""
    location: Floats
    """Of the centre of the floor."""
    rotation: Floats
    """About the y axis. At 0 the length lies along x."""

    @classmethod
    def of(cls, annotations: pa.Table) -> Self:
        size, location = (
            np.column_stack([columns.floats(annotations[name]) for name in names]) for names in (SIZE_3D, LOCATION_3D)
        )
        return cls(size, location, columns.floats(annotations["rotation_y"]))

    def __getitem__(self, rows: Rows | BoolArray) -> "Boxes3d":
        return Boxes3d(self.size[rows], self.location[rows], self.rotation[rows])

    @property
    def distance(self) -> Floats:
        metres: Floats = np.linalg.norm(self.location, axis=1)
        return metres

    @property
    def observation_angle(self) -> Floats:
        """What `alpha` should be: the rotation, less the angle at which the camera sees the box."""
        return wrapped(self.rotation - np.arctan2(self.location[:, 0], self.location[:, 2]))

    def corners(self) -> Floats:
        """Eight points for each box."""
        (height, width, length), (x, y, z) = self.size.T[..., None], self.location.T[..., None]
        cos, sin = np.cos(self.rotation)[:, None], np.sin(self.rotation)[:, None]
        along, across = length * _ALONG, width * _ACROSS
        return np.stack([x + cos * along + sin * across, y - height * _UP, z - sin * along + cos * across], axis=-1)

    @np.errstate(all="ignore")
    def edges(self, cameras: Floats) -> Floats:
        """The two ends of each box's twelve edges, in pixels, through its own 3x4 matrix in `cameras`.

        What is behind the camera is cut off, and an edge of which nothing is left is NaN.
        """
        ends = transformed(self.corners(), cameras)[:, _EDGES]
        others = ends[:, :, ::-1]
        depth, other_depth = ends[..., 2:], others[..., 2:]
        ends = np.where(depth < NEAREST, ends + (others - ends) * (NEAREST - depth) / (other_depth - depth), ends)
        return np.where(np.maximum(depth, other_depth) < NEAREST, np.nan, ends[..., :2] / ends[..., 2:])

    @np.errstate(all="ignore")
    def projected(self, cameras: Floats) -> Floats:
        """The 2D box around each, as its four corners. It is not clipped to the image."""
        seen = transformed(self.corners(), cameras)
        around, is_cut = _around(seen[..., :2] / seen[..., 2:]), np.flatnonzero((seen[..., 2] < NEAREST).any(axis=1))
        around[is_cut] = _around(self[is_cut].edges(cameras[is_cut]).reshape(-1, 2 * len(_EDGES), 2))
        return around

    def hold_any(self, points: Floats, margin: float, clearance: float) -> BoolArray:
        """Whether each box holds a point, give or take `margin` metres, above the lowest `clearance` of its height."""
        holds = np.zeros(len(self.size), bool)
        x, z = points[:, 0].astype(np.float32), points[:, 2].astype(np.float32)
        for row, (height, width, length) in enumerate(self.size):
            location, cos, sin = self.location[row], np.cos(self.rotation[row]), np.sin(self.rotation[row])
            reach = float(np.hypot(width, length) / 2 + 2 * margin)
            is_near = (np.abs(x - float(location[0])) <= reach) & (np.abs(z - float(location[2])) <= reach)
            right, down, ahead = (points[np.flatnonzero(is_near)] - location).T
            is_inside = (-down >= clearance * height) & (-down <= height + margin)
            is_inside &= np.abs(cos * right - sin * ahead) <= length / 2 + margin
            holds[row] = (is_inside & (np.abs(sin * right + cos * ahead) <= width / 2 + margin)).any()
        return holds


def transformed(points: Floats, matrices: Floats) -> Floats:
    """Points through a 3x4 matrix, or several sets of points through one matrix each."""
    # Not `@`: on a whole cloud, BLAS starts threads that cost more than three columns do.
    x, y, z = np.moveaxis(points, -1, 0)
    rows = np.moveaxis(matrices, (-2, -1), (0, 1))[..., None]
    return np.stack([x * a + y * b + z * c + shift for a, b, c, shift in rows], axis=-1)


def wrapped(angles: Floats) -> Floats:
    """From -π to π."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def _around(pixels: Floats) -> Floats:
    return np.concatenate([np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)], axis=1)
