"""The repair that an audit's finding asks for, once a person has accepted it."""

import math

import numpy as np
from msgspec import UnsetType

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import AddBox, Edit, Fix, SetBox, SetClass
from dsguard.core.report import Suggestion
from dsguard.core.schemas import MASK_EXTENT
from dsguard.core.task import Task
from dsguard.core.wording import nearest, number, shortened
from dsguard.rules.context import Context
from dsguard.rules.fixes import remove
from dsguard.rules.suspicions import poor_image, suspect_box, suspect_class, suspect_missing_box, suspect_pairing

SAME_OBJECT = 0.3
"""The IoU from which the suggestions of two audits are taken for one object."""
_SLACK = 1.0  # pixels past the border that rounding explains, and that are cut off
_Corners = tuple[float, ...]
_Suggested = Suggestion | UnsetType | None


class NoRepairError(Exception):
    """Its text says why."""


def suggested_fix(context: Context, found: Diagnostic, row: int, suggestion: _Suggested) -> Fix:
    """For the finding at one row of `found`."""
    rule = found.case.rule
    if rule in (suspect_pairing, poor_image) or (rule is suspect_box and suggestion is None):
        return remove(context, found)
    if rule not in (suspect_class, suspect_box, suspect_missing_box):
        raise NoRepairError("dsguard has no repair for it")
    if not isinstance(suggestion, Suggestion):
        raise NoRepairError("it has no suggestion")
    if (name := suggestion.class_name) not in context.data.class_names:
        guess = nearest(name, context.data.class_names)
        raise NoRepairError(f"the dataset has no class {shortened(name)!r}" + (f" (is it {guess}?)" if guess else ""))
    if rule is suspect_missing_box:
        return _add(context, row, suggestion)
    if rule is suspect_box:
        return _move(context, row, suggestion)
    if not (edits := _relabelling(context, row, name)):
        raise NoRepairError(f"its class is {shortened(name)} already")
    return Fix(f"class set to {shortened(name)}", lambda row: edits, is_safe=False)


def overlap(one: _Suggested, other: _Suggested) -> float:
    """Their IoU. Two findings with no suggestion cannot be told apart."""
    if not (isinstance(one, Suggestion) and isinstance(other, Suggestion)):
        return float(not one and not other)
    return float(np.nan_to_num(iou(np.array(_corners(one)), np.array(_corners(other)))))


def _corners(suggestion: Suggestion) -> _Corners:
    x, y, width, height = suggestion.bbox
    return x, y, x + width, y + height


def _inside(context: Context, image: int, suggestion: Suggestion) -> _Corners:
    width, height = (context.data.images[side][image].as_py() for side in ("width", "height"))
    if not (width and height) and context.data.source.box_format.normalised:
        raise NoRepairError("its box is in pixels, and the image's size is not known")
    (x0, y0, x1, y1), right, bottom = _corners(suggestion), width or math.inf, height or math.inf
    box = f"its box [{', '.join(map(number, suggestion.bbox))}]"
    if not max(-x0, -y0, x1 - right, y1 - bottom) <= _SLACK or math.inf in (x1, y1):
        frame = f"{number(width)}x{number(height)} " if width and height else ""
        raise NoRepairError(f"{box} is not inside the {frame}image")
    origin = context.format.boxes.origin  # pixels that are counted are whole, and loaders pass them to int()
    sides = max(x0, 0), max(y0, 0), min(x1, right), min(y1, bottom)
    x0, y0, x1, y1 = (float(round(side, 0 if origin else 4)) for side in sides)
    if min(x1 - x0, y1 - y0) <= origin:
        raise NoRepairError(f"{box} has no area")
    return x0, y0, x1, y1


def _relabelling(context: Context, row: int, name: str) -> list[Edit]:
    data = context.data
    if data.is_region[row]:
        raise NoRepairError("it is an ignore region")
    if data.class_rows[row] == data.class_names.index(name):
        return []
    if numbers := data.annotations["keypoint_numbers"][row].as_py():
        declared = data.categories["keypoint_count"][data.categories["name"].to_pylist().index(name)].as_py()
        if declared and 3 * declared != numbers:
            raise NoRepairError(f"it has {numbers // 3} keypoints, and {shortened(name)} has {declared}")
    return [SetClass(row, name)]


def _move(context: Context, row: int, suggestion: Suggestion) -> Fix:
    """A mask says where the object is, so its box may only move towards it."""
    data, record = context.data, context.data.annotations.slice(row, 1)
    corners = _inside(context, int(data.image_rows[row]), suggestion)
    if data.is_rotated[row] and record["rotation"][0].as_py():
        raise NoRepairError("the box is rotated, and the suggestion is upright")
    if data.has_mask[row]:
        mask = np.array([columns.floats(record[name])[0] for name in MASK_EXTENT])
        now = np.array([side[row] for side in data.boxes.corners])
        if context.format.has_one_shape_per_file or not iou(np.array(corners), mask) > iou(now, mask):
            raise NoRepairError("the box has a mask or an outline, which would stay behind")
    relabelling = _relabelling(context, row, suggestion.class_name)
    action = f"moved, and class set to {shortened(suggestion.class_name)}" if relabelling else "moved"
    for column, part in (("keypoint_numbers", "keypoints"), ("height_3d", "3D box")):
        action += f", without its {part}" if (record[column][0].as_py() or 0) > 0 else ""
    return Fix(action, lambda row: [SetBox(row, corners), *relabelling], is_safe=False)


def _add(context: Context, image: int, suggestion: Suggestion) -> Fix:
    data, corners = context.data, _inside(context, image, suggestion)
    if context.task in (Task.SEGMENT, Task.OBB, Task.BOXES_3D):
        raise NoRepairError(f"the task is {context.task}, and the suggestion is only an upright 2D box")
    if context.format.has_one_shape_per_file and data.has_mask.any():
        own = data.has_mask[data.rows_by_image[image]]
        if own.any() if len(own) else data.has_mask.mean() > 0.5:
            raise NoRepairError("the rows are outlines, and loaders misread a box among them")
    return Fix("box added", lambda row: [AddBox(row, suggestion.class_name, corners)], is_safe=False)
