"""Finding the boxes that nearly cover an earlier one, without comparing all pairs.

Two boxes with an IoU of `t` have sides within the ratio `t`, and centres within `(1 / t - 1) / 2` of a side.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from dsguard.core import columns
from dsguard.core.boxes import Boxes, Quad, iou
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.masks import keypoint_defect, mask_iou
from dsguard.core.schemas import LOCATION_3D
from dsguard.rules.repeats import mixed

_STEPS_IN_A_PIXEL, _STEPS_BETWEEN_GROUPS = 4, 2**17
_SHIFTS = 3
"""Of a grid whose cells are this many reaches wide. On each axis one shift at most parts a pair, and there are two."""
_MOST_COMPARED = 64
"""For each box in each grid. Only a pile of boxes that are nearly the same puts more in a cell."""
_METRES_APART = 0.5
_SAME_MASK = 0.7  # IoU
_SAME_POINT = 0.05  # of the box's diagonal, on average


def earlier_overlapping(corners: Quad, groups: Rows, among: BoolArray, least_iou: float) -> Rows:
    """For each box, an earlier one of its group with at least this IoU, or `NO_ROW`."""
    partners, reach = np.full(len(groups), NO_ROW), max(1 / least_iou - 1, 1e-3)
    rows = np.flatnonzero(_has_neighbour(corners[0], corners[2], groups, reach) & among)
    for axis in (1, 0, 1):  # each leaves fewer neighbours for the next
        rows = rows[_has_neighbour(corners[axis][rows], corners[axis + 2][rows], groups[rows], reach)]
    if not len(rows):
        return partners
    boxes, groups = np.array([side[rows] for side in corners]), groups[rows]
    found = np.full(len(rows), NO_ROW)
    for cells in _grids(boxes, reach):
        _compare_within_cells(mixed([groups, *cells]), boxes, groups, least_iou, found)
    partners[rows[found != NO_ROW]] = rows[found[found != NO_ROW]]
    return partners


def _sorted(keys: npt.NDArray[Any]) -> tuple[Rows, Rows]:
    """The order and the sorted keys, less their top bits. Sorting them with the rows is quicker than `argsort`."""
    bits = len(keys).bit_length()
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & (2**bits - 1), packed >> bits


def _has_neighbour(start: Floats, end: Floats, groups: Rows, reach: float) -> BoolArray:
    """Whether another centre of its group is within reach along this axis. One sort so rules out most boxes."""
    centres = ((start + end) * (_STEPS_IN_A_PIXEL / 2)).astype(np.int64)
    order, places = _sorted(centres + groups * _STEPS_BETWEEN_GROUPS)
    near = np.flatnonzero((gaps := np.diff(places)) < _STEPS_BETWEEN_GROUPS // 4)
    left, right = order[near], order[near + 1]
    widest = np.fmax(end[left] - start[left], end[right] - start[right])
    is_close = gaps[near] <= widest * (reach * _STEPS_IN_A_PIXEL / 2) + 1
    return columns.chosen(np.concatenate([left[is_close], right[is_close]]), len(groups))


def _grids(boxes: Floats, reach: float) -> Iterator[list[Floats]]:
    """In each, every box's cell: by its width and height, and by its centre in steps that suit that size."""
    step, shifts = np.log1p(reach) * _SHIFTS, np.arange(_SHIFTS) / _SHIFTS
    centres, log_sides = (boxes[:2] + boxes[2:]) / 2, np.log(boxes[2:] - boxes[:2])
    for size_shift in shifts:
        sizes = np.floor(log_sides / step + size_shift)
        largest_sides = np.exp((sizes + 1 - size_shift) * step)
        places = centres / (largest_sides * reach / 2 * _SHIFTS)
        yield from ([*sizes, *np.floor(places + shift)] for shift in shifts)


def _compare_within_cells(keys: Rows, boxes: Floats, groups: Rows, least_iou: float, found: Rows) -> None:
    """Each box that has no partner in `found` yet, with those before it in its cell."""
    order, cells = _sorted(keys >> len(keys).bit_length())
    waiting = np.flatnonzero(cells[1:] == cells[:-1]) + 1
    for back in range(1, _MOST_COMPARED + 1):
        waiting = waiting[(waiting >= back) & (found[order[waiting]] == NO_ROW)]
        if not len(waiting := waiting[cells[waiting] == cells[waiting - back]]):
            return
        later, earlier = order[waiting], order[waiting - back]
        is_partner = (iou(boxes[:, later], boxes[:, earlier]) >= least_iou - 1e-9) & (groups[later] == groups[earlier])
        found[later[is_partner]] = earlier[is_partner]


def are_one_object(data: Dataset, rows: Rows, partners: Rows) -> BoolArray:
    """For pairs of boxes that overlap: whether nothing else that the two state tells them apart."""
    table, (tracks, _) = data.annotations, columns.codes(data.annotations["track"])
    is_same: BoolArray = (tracks[rows] == tracks[partners]) | (np.minimum(tracks[rows], tracks[partners]) == NO_ROW)
    places = np.array([columns.floats(table[name]) for name in LOCATION_3D])
    is_same &= ~(np.linalg.norm(places[:, rows] - places[:, partners], axis=0) > _METRES_APART)
    has_shape = data.has_mask | data.is_rotated | (columns.integers(table["keypoint_numbers"]) > 0)
    if not len(pairs := np.flatnonzero(is_same & has_shape[rows] & has_shape[partners])):
        return is_same
    chosen = np.union1d(rows[pairs], partners[pairs])
    details = data.select(data.image_rows[chosen], chosen).with_details().with_rotations_as_polygons().annotations
    shapes = dict(zip(chosen.tolist(), details.select(["segmentation", "keypoints"]).to_pylist(), strict=True))
    for at in pairs.tolist():
        is_same[at] = _shapes_agree(data.boxes, rows[at], shapes[rows[at]], shapes[partners[at]])
    return is_same


def _shapes_agree(boxes: Boxes, row: int, one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Shapes that cannot be compared, for want of their image's size or for a defect, do not."""
    masks, points = (
        [json.loads(each[name] or "[]") for each in (one, other)] for name in ("segmentation", "keypoints")
    )
    x0, y0, x1, y1 = (side[row] for side in boxes.corners)
    if all(masks):
        width, height = np.nan_to_num([boxes.image_width[row], boxes.image_height[row]], nan=2 * max(x1, y1))
        return mask_iou(masks[0], masks[1], width, height) >= _SAME_MASK
    if not all(points) or any(map(keypoint_defect, points)) or len(points[0]) != len(points[1]):
        return False
    first, second = np.reshape(points, (2, -1, 3))
    distances = np.linalg.norm((first - second)[(first[:, 2] > 0) & (second[:, 2] > 0), :2], axis=1)
    return bool(distances.sum() <= len(distances) * _SAME_POINT * np.hypot(x1 - x0, y1 - y0))
