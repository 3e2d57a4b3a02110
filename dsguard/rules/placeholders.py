"""Telling the boxes of a KITTI row from what tools write when they have only the 2D box, or only the 3D one."""

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Floats
from dsguard.core.dataset import Dataset
from dsguard.core.schemas import LOCATION_3D, SIZE_3D

_PLACEHOLDERS = (0, -1, -10, -1000)
_SEVERAL = 3


def states_3d_box(data: Dataset) -> BoolArray:
    """Objects with anything but placeholders for their size and location. The box need not be sound."""
    states = np.zeros(len(data.annotations), bool)
    for column in (data.annotations[name] for name in (*SIZE_3D, *LOCATION_3D)):
        if column.null_count < len(column):
            states |= columns.present(column) & ~np.isin(columns.floats(column), _PLACEHOLDERS)
    return states & ~data.is_region


def _numbers(data: Dataset, rows: BoolArray) -> tuple[Floats, Floats]:
    """The 2D and the 3D boxes of these rows, with a column for each."""
    in_space = [columns.floats(data.annotations[name])[rows] for name in (*SIZE_3D, *LOCATION_3D)]
    return np.array([side[rows] for side in data.stated_boxes]), np.array(in_space)


def _are_all_alike(boxes: Floats) -> bool:
    return boxes.shape[1] >= _SEVERAL and bool((boxes == boxes[:, :1]).all())


def repeats_one_3d_box(data: Dataset, stating: BoolArray) -> bool:
    """Objects all over the images have the same 3D box, which a script filled in."""
    in_image, in_space = _numbers(data, stating)
    return _are_all_alike(in_space) and not _are_all_alike(in_image)


def has_blank_2d_box(data: Dataset) -> BoolArray:
    """Such as `0 0 0 0` and `-1 -1 -1 -1`."""
    a, b, c, d = data.stated_boxes
    is_blank: BoolArray = np.isin(a, _PLACEHOLDERS) & (a == b) & (a == c) & (a == d)
    return is_blank


def lacking_2d_boxes(data: Dataset) -> BoolArray:
    """The objects of each split in which every 2D box is a placeholder: a blank one, or one box for all 3D boxes."""
    lacking = np.zeros(len(data.annotations), bool)
    if not data.source.format.grades_difficulty:
        return lacking
    is_blank, stating = has_blank_2d_box(data), states_3d_box(data)
    split_codes, names = columns.codes(data.images["split"])
    numbers = _numbers(data, np.ones(len(lacking), bool))
    for rows in columns.rows_by_code(columns.lookup(split_codes, data.image_rows, NO_ROW) + 1, len(names) + 1):
        own = rows[~data.is_region[rows]]
        in_image, in_space = (each[:, own] for each in numbers)
        if is_blank[own].all() or (stating[own].all() and _are_all_alike(in_image) and not _are_all_alike(in_space)):
            lacking[own] = True
    return lacking
