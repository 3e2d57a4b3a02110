"""Holding 3D boxes against their 2D boxes, and finding the slip that explains those that do not fit.

docs/kitti.md gives the real frames from which the tolerances were set.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes_3d import NEAREST, Boxes3d
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.rules.scene import Scene, from_lidar
from dsguard.sensors.calibration import focal_length

_SLACK, _LEAST_SLACK = 1 / 180, 2  # in focal lengths, which is 4 px in KITTI; in pixels
# Multiples of the tolerance. A box that is drawn around an object is smaller than the projection of its cuboid.
_INWARD, _LOOSE_OUTWARD = 2.5, 2.5
_MOSTLY_VISIBLE = 0.7
_SEVERAL = 3
_OTHER_CAMERAS = 8
_OUTWARD = np.array([1, 1, -1, -1])
_SIDES = np.array(["height", "width", "length"])


class _Reading(NamedTuple):
    condition: str
    boxes: Boxes3d
    cameras: Floats


class Comparison:
    """Of some annotations that can be projected and have a usable 2D box. Its arrays have a row for each of those."""

    def __init__(self, scene: Scene, rows: Rows, tolerance: float) -> None:
        data = scene.data
        self._scene, self.rows, self._tolerance = scene, rows, tolerance
        self._images, self._stated = data.image_rows[rows], np.column_stack(data.corners)[rows]
        self._boxes, self._cameras = scene.boxes[rows], scene.cameras[self._images]
        self._slack = np.fmax(_LEAST_SLACK, _SLACK * focal_length(self._cameras))[:, None]
        # An image of unknown size reaches at least as far as its boxes.
        reach = np.zeros((len(data.images), 2))
        np.fmax.at(reach, self._images, self._stated[:, 2:])
        size = np.column_stack([data.boxes.image_width, data.boxes.image_height])[rows]
        self._frame = np.where(np.isnan(size), reach[self._images], size)

    def _clipped(self, boxes: Floats) -> Floats:
        return boxes.clip(0, np.tile(self._frame, 2))

    def _error(self, boxes: Boxes3d, projected: Floats) -> Floats:
        """At each box's worst edge, as a multiple of what is allowed there. Infinite if nothing was projected."""
        visible, sides = self._clipped(projected), projected[:, 2:] - projected[:, :2]
        visible_share = (visible[:, 2:] - visible[:, :2]) / sides
        allowance = self._tolerance * np.tile(np.minimum(sides, self._frame), 2)
        is_drawn = _is_drawn_by_hand(boxes)
        outward = np.where(is_drawn | np.tile(visible_share < 1, 2), _LOOSE_OUTWARD, 1)
        inward = np.where(is_drawn, np.inf, _INWARD)
        # KITTI clips the outline and not the box around it, so a cut at the side may take the top or the bottom along.
        inward[np.tile(visible_share[:, ::-1] < _MOSTLY_VISIBLE, 2)] = np.inf
        inward[boxes.location[:, 2] - np.hypot(*boxes.size[:, 1:].T) / 2 < NEAREST] = np.inf
        beyond = (projected - self._stated) * _OUTWARD / (self._slack + outward * allowance)
        within = (self._clipped(self._stated) - visible) * _OUTWARD / (self._slack + inward * allowance)
        worst: Floats = np.fmax(beyond, within).max(axis=1)
        return np.where(np.isnan(worst), np.inf, worst)

    def _offsets(self, projected: Floats) -> Floats:
        """Along x and y, by how many slacks both edges lie to the same side. NaN for a box that the border cuts."""
        low, high = np.split((self._stated - projected) / self._slack, 2, axis=1)
        offsets = np.where(
            (low * high > 0) & ~_is_drawn_by_hand(self._boxes)[:, :2],
            np.sign(low) * np.minimum(np.abs(low), np.abs(high)),
            0,
        )
        return np.where((self._clipped(projected) == projected).all(axis=1, keepdims=True), offsets, np.nan)

    def _in_image(self, flags: BoolArray) -> Floats:
        """For each box, how many of these its image has."""
        return np.bincount(self._images, flags).astype(float)[self._images]

    @cached_property
    def _is_shifted(self) -> BoolArray:
        """Every whole box of its image is off to one side: several are, or another calibration puts them right."""
        offsets = self._offsets(self._scene.projected[self.rows])
        is_whole = ~np.isnan(offsets[:, 0])
        count = self._in_image(is_whole)
        is_one_way = np.any([self._in_image(way > 1) == count for way in (*offsets.T, *-offsets.T)], axis=0)
        is_shifted: BoolArray = is_whole & is_one_way
        if (few := is_shifted & (count < _SEVERAL)).any():
            is_shifted[few] = Comparison(self._scene, self.rows[few], self._tolerance)._fits_another_calibration()
        return is_shifted

    def _fits_another_calibration(self) -> BoolArray:
        """Closely, and with every other box of its image."""
        fits = np.zeros(len(self.rows), bool)
        for _, boxes, cameras in self._other_calibrations():
            is_close = (np.abs(self._stated - boxes.projected(cameras)) < self._slack / 2) | _is_drawn_by_hand(boxes)
            fits |= self._in_image(is_close.sum(axis=1) < 4) == 0
        return fits

    @cached_property
    def misses(self) -> BoolArray:
        return (self._error(self._boxes, self._scene.projected[self.rows]) > 1) | self._is_shifted

    def fits_with(self, boxes: Boxes3d) -> BoolArray:
        return self._error(boxes, boxes.projected(self._cameras)) <= 1

    def causes(self) -> dict[int, str]:
        """By row, the condition under which a box would fit. Of several, the one that explains most boxes."""
        names, errors = [], []
        for condition, boxes, cameras in self._readings():
            projected = boxes.projected(cameras)
            # One of so many readings often passes by chance, so it must fit well, and be a box that is in view.
            error = np.fmax(self._error(boxes, projected), np.abs(self._offsets(projected)).max(axis=1) / 2)
            gap = np.abs(self._clipped(projected) - self._clipped(self._stated))[:, 1::2].max(axis=1)
            is_close = gap < self._slack[:, 0] + self._tolerance * (self._stated[:, 3] - self._stated[:, 1])
            names.append(condition)
            errors.append(np.where(is_close, error, np.inf))
        fits = np.array(errors) < 0.5
        votes = np.where(fits, fits.sum(axis=1, keepdims=True) - np.array(errors), -1)
        explained = np.flatnonzero(fits.any(axis=0))
        return {int(self.rows[at]): names[votes[:, at].argmax()] for at in explained}

    def _readings(self) -> Iterator[_Reading]:
        yield from (_Reading(condition, boxes, self._cameras) for condition, boxes in self._other_boxes())
        yield from self._other_calibrations()
        if len(self.rows) >= _SEVERAL:
            projected = self._scene.projected[self.rows]
            factors = np.nanmedian(np.vstack([self._stated[:, 2:] / projected[:, 2:], [1, 1]]), axis=0)
            resized = self._cameras * np.append(factors, 1)[:, None]
            if (np.abs(factors - 1) > 0.1).any() and (factors > 0).all():
                condition = "the image was resized by {:.2g} x {:.2g}, and its calibration was not".format(*factors)
                yield _Reading(condition, self._boxes, resized)

    def _other_boxes(self) -> Iterator[tuple[str, Boxes3d]]:
        boxes = self._boxes
        for order in map(list, list(permutations(range(3)))[1:]):
            stated = "{}, {} and {}".format(*_SIDES[np.argsort(order)])
            condition = f"its size is read as {stated}" + (", or it is turned by a quarter" * (order == [0, 2, 1]))
            yield condition, replace(boxes, size=boxes.size[:, order])
        yield "its location is read as its centre, not the centre of its floor", _lowered(boxes)
        yield "its size is doubled", replace(boxes, size=boxes.size * 2)
        yield "rotation_y is negated", replace(boxes, rotation=-boxes.rotation)
        yaw = -boxes.rotation - np.pi / 2
        yield "rotation_y is read as the lidar's yaw", replace(boxes, rotation=yaw)
        for name, signs in {"x": [-1, 1, 1], "y": [1, -1, 1], "z": [1, 1, -1]}.items():
            yield f"{name} is negated", replace(boxes, location=boxes.location * signs)
        moved = from_lidar(boxes, self._scene.lidar_to_camera[self._images])
        for size, rotation in product((boxes.size, boxes.size[:, ::-1]), (boxes.rotation, yaw)):
            each = replace(moved, size=size, rotation=rotation)
            yield from (("it is read in the lidar's frame", read) for read in (each, _lowered(each)))

    def _other_calibrations(self) -> Iterator[_Reading]:
        """The dataset's commonest ones."""
        scene = self._scene
        known = np.flatnonzero(np.isfinite(scene.cameras[:, 0, 0]))
        _, firsts, counts = np.unique(scene.cameras[known], axis=0, return_index=True, return_counts=True)
        for image in known[firsts[np.argsort(-counts, kind="stable")[:_OTHER_CAMERAS]]]:
            is_own = (self._cameras == scene.cameras[image]).all(axis=(1, 2), keepdims=True)
            path = scene.data.images["calibration_file"][image].as_py()
            yield _Reading(f"its calibration is {path}", self._boxes, np.where(is_own, np.nan, scene.cameras[image]))


def _is_drawn_by_hand(boxes: Boxes3d) -> BoolArray:
    """For each edge. KITTI's 2D boxes are projections, but for the left and right of a person, who is much slimmer."""
    is_upright = boxes.size[:, 0] > boxes.size[:, 1:].max(axis=1)
    return np.outer(is_upright, [True, False, True, False])


def _lowered(boxes: Boxes3d) -> Boxes3d:
    return replace(boxes, location=boxes.location + boxes.size[:, :1] * [0, 0.5, 0])


def missing_their_2d_boxes(scene: Scene, among: BoolArray, tolerance: float) -> BoolArray:
    rows = np.flatnonzero(among & scene.is_projectable)
    return columns.chosen(rows[Comparison(scene, rows, tolerance).misses] if len(rows) else rows, len(among))
