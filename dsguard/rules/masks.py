"""Polygons, RLE masks and keypoints."""

from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.columns import BoolArray, Rows
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.report import Severity
from dsguard.core.schemas import MASK_EXTENT, MaskType, TableName
from dsguard.core.task import Task
from dsguard.core.wording import number
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.repeats import first_of_each

_NEAR_PIXELS = 3
_MIXED = "{who} has {has} mask, and {masks} of the {all} objects have one"


def _masks(context: Context, kind: MaskType) -> tuple[BoolArray, BoolArray]:
    """The kept annotations with this kind of mask, and those among them whose mask has a defect of its own."""
    annotations = context.data.annotations
    has_mask = context.kept & (columns.integers(annotations["mask_type"]) == kind)
    return has_mask, has_mask & columns.present(annotations["mask_defect"])


def _wrong_rle_size(context: Context) -> BoolArray:
    annotations, boxes = context.data.annotations, context.boxes
    rows = np.flatnonzero(columns.present(annotations["mask_width"]))
    stated = columns.take(annotations.select(["mask_width", "mask_height"]), rows).columns
    gaps = np.abs(np.array([*map(columns.floats, stated)]) - [boxes.image_width[rows], boxes.image_height[rows]])
    return columns.chosen(rows[(gaps > 0).any(axis=0)], len(annotations))


@rule("bad-polygon", Severity.ERROR, "{annotation has|annotations have} an invalid polygon", fix=remove)
def bad_polygon(context: Context) -> Diagnostics:
    """A polygon has under 3 points or an odd count of numbers, is not nested in a list, or is not finite.

    pycocotools raises "Argument 'bb' has incorrect type" or draws the wrong mask, and detectron2 drops the
    object even when it trains on boxes alone.

    Fix: Remove the polygon or draw it again. An annotation with no mask has `"segmentation": []`.
    """
    faulty = _masks(context, MaskType.POLYGON)[1]
    for case, rows in _by_rings(context, faulty).items() if context.target else [(bad_polygon, faulty)]:
        yield case.annotations(rows, "{who}: {mask_defect}")


FLAT_POLYGON = bad_polygon.case("not a list of rings")
NO_VALID_RING = bad_polygon.case("every ring is too short or odd")
TEXT_MASK = NO_VALID_RING.case("text")
SOME_BAD_RINGS = bad_polygon.case("one ring among valid ones")


def _by_rings(context: Context, faulty: BoolArray) -> dict[Case[Context], BoolArray]:
    """Loaders look only at the length of each ring."""
    cases = {case: np.zeros(len(faulty), bool) for case in (FLAT_POLYGON, NO_VALID_RING, TEXT_MASK, SOME_BAD_RINGS)}
    for row, rings in context.details(faulty, "segmentation").items():
        if isinstance(rings, str):
            cases[TEXT_MASK][row] = True
        elif not (isinstance(rings, list) and all(isinstance(ring, list | str | dict) for ring in rings)):
            cases[FLAT_POLYGON][row] = True
        elif not all(valid := [len(ring) >= 6 and len(ring) % 2 == 0 for ring in rings]):
            cases[SOME_BAD_RINGS if any(valid) else NO_VALID_RING][row] = True
    return {bad_polygon: faulty & ~np.logical_or.reduce(list(cases.values())), **cases}


@rule("bad-rle", Severity.ERROR, "RLE {mask is|masks are} invalid", fix=remove)
def bad_rle(context: Context) -> Diagnostics:
    """An RLE mask's size is not its image's, or its runs do not add up to that size.

    Runs that are too short give a mask of garbage, and runs that are too long hang COCO evaluation.

    Fix: Encode the mask again at the image's size, which an RLE gives as [height, width].
    """
    has_mask, has_defect = _masks(context, MaskType.RLE)
    has_size = columns.present(context.data.annotations["mask_width"])
    yield bad_rle.annotations(has_defect & has_size, "{who}: {mask_defect}")
    yield RLE_WITHOUT_SIZE.annotations(has_defect & ~has_size, "{who}: {mask_defect}")
    message = "{who} has a {mask_width}x{mask_height} mask in a {frame}image"
    yield RLE_OF_OTHER_SIZE.annotations(has_mask & ~has_defect & _wrong_rle_size(context), message)


RLE_WITHOUT_SIZE = bad_rle.case("no size")
RLE_OF_OTHER_SIZE = bad_rle.case("not the image's size")


@rule("bad-keypoints", Severity.ERROR, "{annotation has|annotations have} invalid keypoints", fix=remove)
def bad_keypoints(context: Context) -> Diagnostics:
    """An annotation has the wrong number of keypoints for its class, or a visibility that is not 0, 1 or 2. With
    `--task keypoints`, a labelled keypoint more than a pixel outside its image is a warning.

    Keypoints cannot be stacked into a batch, or evaluation fails with "operands could not be broadcast".

    Fix: Give an x, a y and a visibility for each of the class's keypoints, and 0, 0, 0 for one not labelled.
    """
    data = context.data
    has_defect = context.kept & columns.present(data.annotations["keypoint_defect"])
    yield bad_keypoints.annotations(has_defect, "{who}: {keypoint_defect}")
    given = columns.floats(data.annotations["keypoint_numbers"]) / 3
    wanted = columns.lookup(columns.floats(data.categories["keypoint_count"]), data.category_rows, np.nan)
    yield WRONG_KEYPOINT_COUNT.annotations(
        context.kept & ~has_defect & (np.abs(given - wanted) > 0),
        "{who} has {given} keypoints, and its class has {wanted}",
        values={"given": given, "wanted": wanted},
    )
    if context.task is Task.KEYPOINTS and not data.source.box_format.normalised:
        yield _outside_image(context, context.objects & ~has_defect & (given > 0))


def _outside_image(context: Context, judged: BoolArray) -> Diagnostic:
    boxes, strays = context.boxes, dict[int, str]()
    for row, numbers in context.details(judged, "keypoints").items():
        width, height = float(boxes.image_width[row]), float(boxes.image_height[row])
        for at, (x, y, visibility) in enumerate(zip(*[iter(numbers)] * 3, strict=True), 1):
            if visibility and (min(x, y) < -1 or x > width + 1 or y > height + 1):
                strays.setdefault(row, f"keypoint {at} at ({number(x)}, {number(y)})")
    message, rows = "{who} has {stray}, outside the {frame}image", np.array(list(strays), int)
    hint = "Give a keypoint outside the image as 0, 0, 0. If the image was resized, scale its keypoints too."
    return KEYPOINT_OUTSIDE.in_rows(TableName.ANNOTATIONS, rows, message, values={"stray": strays.get}, hint=hint)


WRONG_KEYPOINT_COUNT = bad_keypoints.case("not as many as its class has")
KEYPOINT_OUTSIDE = bad_keypoints.case("outside the image", severity=Severity.WARNING, fix=None)


@rule(
    "mask-box-mismatch",
    Severity.WARNING,
    "{box is|boxes are} far from {its mask|their masks}",
    thresholds={"min-overlap": 0.5},
    recheck_on_write=True,
)
def mask_box_mismatch(context: Context) -> Diagnostics:
    """The IoU of a box and the box around its mask is under `min-overlap`, and a side differs by over 3 px.

    The mask head trains on a crop that misses the object, and trainers that take the box from the mask learn another.

    Fix: Compute the box from the mask, or scale the mask as the image was scaled.
    """
    annotations, boxes = context.data.annotations, context.boxes
    judged = columns.present(annotations[MASK_EXTENT[0]]) & boxes.usable & context.kept
    if not judged.any():
        return
    sides, differs = [columns.floats(annotations[name]) for name in MASK_EXTENT], np.zeros(len(judged), bool)
    for of_mask, of_box in zip(sides, boxes.corners, strict=True):
        differs |= np.abs(of_mask - of_box) > _NEAR_PIXELS  # clipping can only bring the two nearer
    rows = np.flatnonzero(judged & differs & ~_wrong_rle_size(context))
    limits = np.array([boxes.image_width[rows], boxes.image_height[rows]] * 2)
    extent, box = (np.fmin(np.array([side[rows] for side in each]).clip(0), limits) for each in (sides, boxes.corners))
    is_far = np.zeros(len(annotations), bool)
    is_apart = ~(iou(box, extent) >= context.thresholds(mask_box_mismatch)["min-overlap"])
    is_far[rows] = is_apart & (np.abs(box - extent).max(axis=0, initial=0) > _NEAR_PIXELS)
    yield mask_box_mismatch.annotations(
        is_far, "{who} is at {box}, and its mask spans ({mask_x0}, {mask_y0})-({mask_x1}, {mask_y1})"
    )


def _compared_in(context: Context, found: Diagnostic) -> list[str]:
    """Where a file has one shape, the files are compared over the whole dataset."""
    return [""] * len(found.rows) if context.format.has_one_shape_per_file else identity.file(context, found)


@rule(
    "mixed-shapes",
    Severity.WARNING,
    "{set|sets} of labels {has|have} masks for only some objects",
    identity=[_compared_in],
    recheck_on_write=True,
)
def mixed_shapes(context: Context) -> Diagnostics:
    """Only some objects of a split have masks. Within one YOLO file, boxes among polygons are an error.

    Mask trainers stop at the first object without one. Ultralytics drops an image that mixes the two, and older
    releases read its boxes as two points.

    Fix: Give every object a mask, or none.
    """
    data, has_mask = context.data, context.data.has_mask
    judged = context.objects & (context.boxes.usable | has_mask)
    if not ((has_mask & judged).any() and (~has_mask & judged).any()):
        return
    files, _ = columns.codes(data.annotations["file"])
    if context.format.has_one_shape_per_file:
        minority, is_mixed, values = _minorities(files, has_mask, judged)
        yield MIXED_IN_FILE.annotations(minority, _MIXED + " in this file", values=values)
        judged, files = judged & ~is_mixed, np.zeros_like(files)
    if context.task not in (Task.SEGMENT, Task.OBB):  # for those it is a task-mismatch
        minority, _, values = _minorities(files, has_mask, judged)
        yield mixed_shapes.annotations(minority, _MIXED, values=values)


MIXED_IN_FILE = mixed_shapes.case(
    "within one file", severity=Severity.ERROR, identity=[identity.file], fixed_on_write=True
)


def _minorities(groups: Rows, has_mask: BoolArray, judged: BoolArray) -> tuple[BoolArray, BoolArray, dict[str, Any]]:
    """The first row of the rarer kind in each group that has both, which rows are in such groups, and the words."""
    masks, boxes = (
        np.bincount(groups[judged & kind], minlength=groups.max() + 1)[groups] for kind in (has_mask, ~has_mask)
    )
    is_mixed = (masks > 0) & (boxes > 0)
    first = first_of_each(groups, judged & is_mixed & (has_mask == (masks <= boxes)))
    return first, is_mixed, {"has": lambda row: "a" if has_mask[row] else "no", "masks": masks, "all": masks + boxes}
