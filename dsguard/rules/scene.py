"""A dataset in three dimensions: its 3D boxes, and each frame's calibration and point cloud."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes_3d import NEAREST, Boxes3d, transformed
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.rules.placeholders import repeats_one_3d_box, states_3d_box
from dsguard.sensors.calibration import Calibration, read_calibration
from dsguard.sensors.point_clouds import CloudError, read_cloud
from dsguard.storage import read_each

NEAR = 30
"""Metres within which a lidar hits every object that is in plain sight."""
_MARGIN = 0.1  # metres
_GROUND = 0.15  # of a box's height. The road runs through any box that stands on it
_CAMERA_FOLDER = re.compile(r"(?:^|/)label_0?(\d)/", re.IGNORECASE)
_LEFT_COLOUR_CAMERA = 2
_UNKNOWN = np.full((3, 4), np.nan)


class Cloud(NamedTuple):
    """What was seen of a frame's point cloud."""

    is_sampled: bool
    fault: CloudError | None = None
    reflectance: float = np.nan
    """The greatest, if the values were read."""
    searched: Rows = np.empty(0, int)
    """The near boxes in which a point was sought."""
    empty: Rows = np.empty(0, int)
    cause: str | None = None
    """If all of several boxes are empty: the condition under which none is."""


class Scene(Struct, frozen=True, eq=False, dict=True):
    data: Dataset
    kept: BoolArray
    is_trained: bool
    """The task is 3D."""
    _clouds: dict[int, dict[int, Cloud]] = field(default_factory=dict)

    @cached_property
    def stating(self) -> BoolArray:
        return states_3d_box(self.data) & self.kept

    @cached_property
    def has_one_box_for_all(self) -> bool:
        return bool(self.stating.any()) and repeats_one_3d_box(self.data, self.stating)

    @cached_property
    def judged(self) -> BoolArray:
        """The annotations whose 3D fields are meant."""
        return self.stating & (not self.has_one_box_for_all)

    @cached_property
    def needs_sensors(self) -> bool:
        """A dataset that is used in 2D alone may have any calibration and point clouds, or none."""
        return bool((self.stating if self.is_trained else self.judged).any())

    @cached_property
    def boxes(self) -> Boxes3d:
        return Boxes3d.of(self.data.annotations)

    @cached_property
    def is_solid(self) -> BoolArray:
        """The 3D boxes that have a place and a volume."""
        boxes = self.boxes
        is_finite = np.isfinite(np.column_stack([boxes.size, boxes.location, boxes.rotation])).all(axis=1)
        return self.judged & is_finite & (boxes.size > 0).all(axis=1)

    @cached_property
    def calibration_rows(self) -> Rows:
        """Each image's position in `calibrations`."""
        return columns.codes(self.data.images["calibration_file"])[0]

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        """By file."""
        storage, images = self.data.source.storage, self.data.images
        if images["calibration_file"].null_count == len(images):
            return {}
        labels = dict(zip(columns.to_list(images["calibration_file"]), columns.to_list(images["file"]), strict=True))

        def read(path: str) -> Calibration:
            folder = _CAMERA_FOLDER.search(labels[path] or "")
            return read_calibration(storage, path, int(folder[1]) if folder else _LEFT_COLOUR_CAMERA)

        paths = [path for path in labels if path is not None]
        return dict(zip(paths, read_each(storage, read, paths), strict=True))

    def _by_image(self, matrices: list[Floats | None]) -> Floats:
        return np.array([_UNKNOWN if each is None else each for each in (*matrices, None)])[self.calibration_rows]

    @cached_property
    def cameras(self) -> Floats:
        """Each image's 3x4 matrix, which is NaN where it has no sound one. So is `lidar_to_camera`."""
        return self._by_image([each.camera for each in self.calibrations.values()])

    @cached_property
    def lidar_to_camera(self) -> Floats:
        return self._by_image([each.lidar_to_camera for each in self.calibrations.values()])

    @cached_property
    def is_projectable(self) -> BoolArray:
        return self.is_solid & self._have(self.cameras) if self.judged.any() else self.judged

    def _have(self, matrices: Floats) -> BoolArray:
        """The annotations whose image has one."""
        return columns.lookup(np.isfinite(matrices[:, 0, 0]), self.data.image_rows, False)

    @cached_property
    def projected(self) -> Floats:
        """The 2D box around each 3D box, not clipped, or NaN."""
        rows, around = self.is_projectable, np.full((len(self.data.annotations), 4), np.nan)
        if rows.any():
            around[rows] = self.boxes[rows].projected(self.cameras[self.data.image_rows[rows]])
        return around

    @cached_property
    def in_image(self) -> Floats:
        """The 2D box that KITTI would give each 3D box. NaN if it is out of view, or the image's size is unknown."""
        last_pixel = np.column_stack([self.data.boxes.image_width, self.data.boxes.image_height]) - 1
        clipped = self.projected.clip(0, np.tile(last_pixel, 2)).round(2)
        return np.where((clipped[:, 2:] - clipped[:, :2] >= 1).all(axis=1, keepdims=True), clipped, np.nan)

    @cached_property
    def is_behind(self) -> BoolArray:
        is_behind = self.is_solid & (self.boxes.location[:, 2] < NEAREST)
        is_behind[is_behind] = self.boxes[is_behind].corners()[..., 2].max(axis=1) < NEAREST
        return is_behind

    def clouds(self, sample: float) -> dict[int, Cloud]:
        """By image. The values are read of `sample` of them, spread evenly."""
        if not (self.needs_sensors and self.data.source.has_images):
            return {}
        images = np.flatnonzero(columns.present(self.data.images["point_cloud_file"]))
        count = int(np.nan_to_num(sample).clip(0, len(images)))
        if count not in self._clouds:
            is_sampled = columns.chosen(np.linspace(0, len(images) - 1, count).round().astype(int), len(images))
            work = list(zip(images.tolist(), is_sampled.tolist(), strict=True))
            seen = read_each(self.data.source.storage, lambda each: self._cloud(*each), work)
            self._clouds[count] = dict(zip(images.tolist(), seen, strict=True))
        return self._clouds[count]

    @cached_property
    def _is_in_plain_sight(self) -> BoolArray:
        occluded, truncated = (columns.floats(self.data.annotations[name]) for name in ("occluded", "truncated"))
        is_hidden: BoolArray = (occluded > 1) | (truncated > 0.5) | (self.boxes.distance > NEAR)
        return self.is_solid & self._have(self.lidar_to_camera) & ~is_hidden

    @np.errstate(all="ignore")
    def _cloud(self, image: int, whole: bool) -> Cloud:
        try:
            points = read_cloud(self.data.source.storage, self.data.images["point_cloud_file"][image].as_py(), whole)
        except CloudError as error:
            return Cloud(
                whole, CloudError(str(error), error.key)
            )  # without the traceback, which holds the file's content
        if points is None:
            return Cloud(whole)
        cloud, rows = Cloud(whole, reflectance=float(points[:, 3].max())), self.data.rows_by_image[image]
        if not (self.is_trained and len(rows := rows[self._is_in_plain_sight[rows]])):
            return cloud
        boxes, points, to_camera = self.boxes[rows], points[:, :3], self.lidar_to_camera[image]
        empty = rows[~boxes.hold_any(transformed(points, to_camera), _MARGIN, _GROUND)]
        others = _other_frames(boxes, points, to_camera) if len(empty) == len(rows) > 1 else ()
        cause = next((name for name, each, seen in others if each.hold_any(seen, _MARGIN, _GROUND).all()), None)
        return cloud._replace(searched=rows, empty=empty, cause=cause)


def from_lidar(boxes: Boxes3d, to_camera: Floats) -> Boxes3d:
    """With a location that was given in the lidar's frame moved into the camera's."""
    return replace(boxes, location=transformed(boxes.location[:, None], to_camera)[:, 0])


def _other_frames(boxes: Boxes3d, points: Floats, to_camera: Floats) -> Iterator[tuple[str, Boxes3d, Floats]]:
    """The usual ways to put points and boxes into different frames, each undone."""
    if (
        np.argmin([axis.std() for axis in points.T]) == 1
    ):  # a scan is flattest from the ground up, which for a camera is y
        yield "the points are in the camera's frame already", boxes, points
    yield "the locations are in the lidar's frame", from_lidar(boxes, to_camera), transformed(points, to_camera)
    yield "Tr_velo_to_cam is inverted", boxes, transformed(points, np.linalg.inv([*to_camera, [0, 0, 0, 1]])[:3])
    yield "the points' y axis is mirrored", boxes, transformed(points * [1, -1, 1], to_camera)
