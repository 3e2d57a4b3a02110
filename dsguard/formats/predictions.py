"""A detector's output: a file of COCO results, or a folder of YOLO rows that end in a confidence."""

import os
from typing import NamedTuple

import msgspec
import numpy as np

from dsguard.core.boxes import CXCYWH, XYWH
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.errors import UsageError
from dsguard.core.files import base_name
from dsguard.core.options import PathLike
from dsguard.core.wording import shortened
from dsguard.formats.common.text import UnreadableError, read_text
from dsguard.formats.common.text_rows import TextRows, read_rows
from dsguard.storage import LocalStorage

_BOX_FIELDS = 6
_CLASS_LISTS = ("classes.txt", "labels.txt")


class ImageName(NamedTuple):
    id: int | str | None
    path: str | None


class Predictions(NamedTuple):
    names: list[ImageName]
    images: Rows
    """For each prediction, as the next three are: its position in `names`."""
    classes: Rows
    corners: Floats
    confidences: Floats
    is_normalised: bool


class _Result(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    score: float
    bbox: tuple[float, float, float, float] | None = None
    poly: tuple[float, float, float, float, float, float, float, float] | None = None
    """What Ultralytics writes for a rotated box, in place of `bbox`."""
    file_name: str | None = None

    def __post_init__(self) -> None:
        if self.bbox is None:
            if self.poly is None:
                raise ValueError("Object missing required field `bbox`")
            x, y = self.poly[::2], self.poly[1::2]
            self.bbox = min(x), min(y), max(x) - min(x), max(y) - min(y)


class _Results(msgspec.Struct):
    annotations: list[_Result]


def read_predictions(path: PathLike, keypoints: Rows) -> Predictions:
    """`keypoints` are how many the dataset's objects have, which tells a row with keypoints from an outline."""
    try:
        found = _read_folder(path, keypoints) if os.path.isdir(path) else _read_results(path)
        if not len(found.images):
            raise UnreadableError("has no predictions")
        if not np.isfinite(found.corners).all():
            raise UnreadableError("has a box that is not four finite numbers")
        if len(odd := found.confidences[~((found.confidences >= 0) & (found.confidences <= 1))]):
            raise UnreadableError(f"has the confidence {odd[0]:g}, and they must be from 0 to 1")
    except UnreadableError as error:
        raise UsageError(f"--predictions {os.fspath(path)} {error}") from error
    return found


def _read_results(path: PathLike) -> Predictions:
    folder, name = os.path.split(os.path.abspath(path))
    try:
        text = read_text(LocalStorage(folder), name)
        document = msgspec.json.decode(text, type=list[_Result] | _Results, strict=False)
        results = document.annotations if isinstance(document, _Results) else document
        classes = np.array([each.category_id for each in results], np.int64)
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        raise UnreadableError(
            f"is not COCO results, a list of image_id, category_id, bbox and score: {error}"
        ) from error
    names: dict[ImageName, int] = {}
    images = np.array([names.setdefault(ImageName(each.image_id, each.file_name), len(names)) for each in results], int)
    x, y, width, height = np.array([each.bbox for each in results], float).reshape(-1, 4).T
    corners = np.column_stack(XYWH.to_corners((x, y, width, height)))
    return Predictions(list(names), images, classes, corners, np.array([each.score for each in results]), False)


def _read_folder(path: PathLike, keypoints: Rows) -> Predictions:
    storage = LocalStorage(path)
    files = [each for paths in storage.walk().paths(".txt").values() for each in paths]
    rows = read_rows(storage, [each for each in files if base_name(each).lower() not in _CLASS_LISTS])
    if rows.unreadable.any():
        raise UnreadableError(f"has a file that cannot be read: {rows.paths[int(rows.unreadable.argmax())]}")
    owners = np.repeat(np.arange(len(rows.count)), rows.count)
    numbers, is_text = rows.numbers(np.arange(len(owners)), owners)
    pose_fields = _BOX_FIELDS + np.outer(keypoints, (2, 3))
    is_pose = np.isin(rows.count, pose_fields)
    is_outline = (rows.count > _BOX_FIELDS) & ~is_pose
    is_short = (rows.count < _BOX_FIELDS) | (is_outline & np.isin(rows.count + 1, pose_fields))
    classes = numbers[rows.start]
    _refuse(rows, np.bincount(owners, is_text, len(classes)) > 0, "is not all numbers")
    _refuse(rows, is_short, "has no confidence, which Ultralytics writes with save_conf=True")
    _refuse(
        rows,
        is_outline & (rows.count % 2 == 1),
        "is not a class, a box or an outline, and a confidence from save_conf=True",
    )
    _refuse(rows, ~(np.abs(classes) < 2**31) | (classes != np.round(classes)), "does not start with a class number")
    x, y, width, height = (numbers[rows.start + field] for field in range(1, 5))
    corners, ends = np.column_stack(CXCYWH.to_corners((x, y, width, height))), rows.start + rows.count - 1
    for row in np.flatnonzero(is_outline):
        points = numbers[rows.start[row] + 1 : ends[row]].reshape(-1, 2)
        corners[row] = *points.min(axis=0), *points.max(axis=0)
    centres = (corners[:, :2] + corners[:, 2:]) / 2  # a rotated box's corners may lie far outside
    _refuse(rows, np.abs(centres - 0.5).max(axis=1) > 1.5, "is not in fractions of the image")
    names = [ImageName(None, each) for each in rows.paths]
    return Predictions(names, rows.file, classes.astype(np.int64), corners, numbers[ends], True)


def _refuse(rows: TextRows, is_wrong: BoolArray, why: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        place = f"{rows.paths[rows.file[row]]}:{rows.line[row]}"
        raise UnreadableError(f"has a row that {why}: {shortened(rows.text[row].as_py())!r} at {place}")
