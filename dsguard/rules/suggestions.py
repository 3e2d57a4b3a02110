"""The repair that an audit's finding asks for, once a person has accepted it."""

import math

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import AddBox, Fix, SetBox, SetClass
from dsguard.core.report import Suggestion
from dsguard.core.schemas import MASK_EXTENT
from dsguard.core.wording import nearest, number, shortened
from dsguard.rules.context import Context
from dsguard.rules.fixes import remove
from dsguard.rules.suspicions import poor_image, suspect_box, suspect_class, suspect_missing_box, suspect_pairing

_SLACK = 1.0  # pixels past the border that rounding explains, and that are cut off
_Corners = tuple[float, float, float, float]


class NoRepairError(Exception):
    """Its text says why."""


def suggested_fix(context: Context, found: Diagnostic, row: int, suggestion: Suggestion | None) -> Fix:
    """For the finding at one row of `found`."""
    rule = found.case.rule
    if rule in (suspect_pairing, poor_image) or (rule is suspect_box and suggestion is None):
        return remove(context, found)
    if rule not in (suspect_class, suspect_box, suspect_missing_box):
        raise NoRepairError("dsguard has no repair for it")
    if suggestion is None:
        raise NoRepairError("it has no suggestion")
    if (name := suggestion.class_name) not in context.data.class_names:
        guess = nearest(name, context.data.class_names)
        raise NoRepairError(f"the dataset has no class {shortened(name)!r}" + (f": is it {guess}?" if guess else ""))
    if rule is suspect_missing_box:
        return _add(context, row, suggestion)
    return _relabel(context, row, name) if rule is suspect_class else _move(context, row, suggestion)


def corners_of(suggestion: Suggestion) -> _Corners:
    x, y, width, height = suggestion.bbox
    return x, y, x + width, y + height


def _inside(context: Context, image: int, suggestion: Suggestion) -> _Corners:
    width, height = (context.data.images[side][image].as_py() for side in ("width", "height"))
    if not (width and height) and context.data.source.box_format.normalised:
        raise NoRepairError("its box is in pixels, and the image's size is not known")
    (x0, y0, x1, y1), right, bottom = corners_of(suggestion), width or math.inf, height or math.inf
    box = f"its box [{', '.join(map(number, suggestion.bbox))}]"
    if not (x0 < x1 < math.inf and y0 < y1 < math.inf):
        raise NoRepairError(f"{box} has no area")
    if max(-x0, -y0, x1 - right, y1 - bottom) > _SLACK or min(x1, y1, right - x0, bottom - y0) <= 0:
        frame = f"{number(width)}x{number(height)} " if width and height else ""
        raise NoRepairError(f"{box} is not inside the {frame}image")
    return max(x0, 0), max(y0, 0), min(x1, right), min(y1, bottom)


def _relabel(context: Context, row: int, name: str) -> Fix:
    return Fix(f"class set to {shortened(name)}", lambda row: [SetClass(row, name)], is_safe=False)


def _move(context: Context, row: int, suggestion: Suggestion) -> Fix:
    data = context.data
    corners = _inside(context, int(data.image_rows[row]), suggestion)
    if data.has_mask[row]:
        mask = np.array([columns.floats(data.annotations[name].slice(row, 1))[0] for name in MASK_EXTENT])
        if not iou(np.array(corners), mask) > iou(np.array([side[row] for side in data.corners]), mask):
            raise NoRepairError("the box has a mask, which would stay behind")
    return Fix("moved", lambda row: [SetBox(row, corners)], is_safe=False)


def _add(context: Context, image: int, suggestion: Suggestion) -> Fix:
    corners = _inside(context, image, suggestion)
    return Fix("box added", lambda row: [AddBox(row, suggestion.class_name, corners)], is_safe=False)
