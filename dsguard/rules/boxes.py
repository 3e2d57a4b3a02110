"""The geometry of each box."""

from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec.structs import replace

from dsguard.core.boxes import NOMINAL_SIDE
from dsguard.core.columns import BoolArray
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.edits import Fix, SetBox
from dsguard.core.report import Severity
from dsguard.core.wording import number
from dsguard.rules.boxes_3d import PROJECTING, all_placeholders, project, projections
from dsguard.rules.context import Context, rule
from dsguard.rules.doubts import Doubts
from dsguard.rules.fixes import remove
from dsguard.rules.placeholders import has_blank_2d_box

BEYOND_LIMITS, _REGION = "a number is outside -0.01 to 1.01", "an ignore region"


def _by_case(
    context: Context,
    chosen: BoolArray,
    cases: tuple[Case[Context], ...],
    message: str,
    doubts: Callable[[Doubts, Diagnostic], Diagnostics] | None = None,
    **values: object,
) -> Diagnostics:
    """`cases` are for a trained box, for one with a number that loaders refuse, and for an ignore region."""
    is_region, is_refused = context.data.is_region, context.beyond_limits
    trained = chosen & context.kept & ~is_region
    for case, rows in zip(cases, (trained & ~is_refused, trained & is_refused, chosen & is_region), strict=False):
        found = case.annotations(rows, message, values=values)
        yield from doubts(Doubts(context), found) if doubts and found.count else [found]


def _which(in_width: BoolArray, in_height: BoolArray, row: int, both: str) -> str:
    return both if in_width[row] and in_height[row] else "width" if in_width[row] else "height"


@rule("empty-box", Severity.ERROR, "{box has|boxes have} no area", fix=remove)
def empty_box(context: Context) -> Diagnostics:
    """A box has a side of zero. In VOC that is `xmin == xmax`, because most loaders compute `xmax - xmin`.
    KITTI's 2D boxes make one finding where they are all placeholders.

    torchvision stops with "All bounding boxes should have positive height and width".

    Fix: Remove the box, which is usually a stray click, or draw it again.
    """
    flat = context.boxes.stated_width == 0, context.boxes.stated_height == 0
    cases, message = (empty_box, EMPTY_BEYOND_LIMITS, EMPTY_REGION), "{who} at {box} has no {side}"
    has_only_3d = context.boxes.empty & context.scene.judged
    has_only_3d &= has_only_3d.any() and has_blank_2d_box(context.data)
    drawn = context.boxes.empty & ~has_only_3d
    yield from _by_case(context, drawn, cases, message, side=lambda row: _which(*flat, row, "width or height"))
    yield from all_placeholders(context, ALL_PLACEHOLDERS, context.data.boxes.empty)
    if has_only_3d.any():
        is_in_view = ~np.isnan(projections(context)[:, 0])
        message = "{who} has a 3D box, and the placeholder {box} for its 2D box"
        yield empty_box.annotations(has_only_3d & is_in_view, message).mended_by(project, PROJECTING)
        why = "the object has a 3D box, which is out of view or cannot be projected"
        yield empty_box.annotations(has_only_3d & ~is_in_view, message).doubted(why)


EMPTY_BEYOND_LIMITS = empty_box.case(BEYOND_LIMITS)
EMPTY_REGION = empty_box.case(_REGION, severity=Severity.WARNING)  # most loaders drop ignore regions first
ALL_PLACEHOLDERS = empty_box.case("every 2D box is a placeholder", fix=project)


def _swap_corners(context: Context, found: Diagnostic) -> Fix:
    origin = context.data.source.box_format.origin

    def edits(row: int) -> list[SetBox]:
        x0, y0, x1, y1 = (float(side[row]) for side in context.boxes.corners)
        (x0, x1), (y0, y1) = sorted((x0 + origin, x1)), sorted((y0 + origin, y1))
        return [SetBox(row, (x0 - origin, y0 - origin, x1, y1))]

    return Fix("corners swapped", edits)


@rule("inverted-box", Severity.ERROR, "{box has|boxes have} a negative side", fix=_swap_corners)
def inverted_box(context: Context) -> Diagnostics:
    """A box has a negative side. Usually it was drawn from bottom right to top left and saved in drag order.

    torchvision stops with "All bounding boxes should have positive height and width". Others drop the box.

    Fix: Swap the corners.
    """
    negative = context.boxes.stated_width < 0, context.boxes.stated_height < 0
    message = "{who} at {box} has a negative {side}"
    boxes, values = context.boxes, {"side": lambda row: _which(*negative, row, "width and height")}
    if not boxes.inverted.any():
        return
    is_lost = np.zeros(len(boxes.known), bool)
    if context.target:
        x0, y0, x1, y1 = boxes.corners
        ordered = np.minimum(x0, x1), np.minimum(y0, y1), np.maximum(x0, x1), np.maximum(y0, y1)
        x0, y0, x1, y1 = replace(boxes, corners=ordered).clipped()
        is_lost = (x1 <= x0) | (y1 <= y0)
    for case, rows in ((inverted_box, boxes.inverted & ~is_lost), (INVERTED_TO_NOTHING, boxes.inverted & is_lost)):
        yield from _by_case(context, rows, (case, case, INVERTED_REGION), message, Doubts.inverted, **values)


INVERTED_TO_NOTHING = inverted_box.case("and empty or outside with its corners in order")

INVERTED_REGION = inverted_box.case(_REGION, severity=Severity.WARNING)


@rule("non-finite-box", Severity.ERROR, "{box holds|boxes hold} NaN or infinity", fix=remove)
def non_finite_box(context: Context) -> Diagnostics:
    """A box holds NaN or infinity, or a number too large for float32.

    The loss turns to NaN, or RoIAlign kills the process with a segmentation fault.

    Fix: Remove the box, and look for a division by zero in the script that wrote it.
    """
    faulty = context.boxes.non_finite & (context.kept | context.labelling.regions)
    has_nan = np.isnan(context.data.stated_boxes).any(axis=0) if faulty.any() else faulty
    yield non_finite_box.annotations(faulty & ~has_nan, "{who} is at {box}")
    yield NAN_BOX.annotations(faulty & has_nan, "{who} is at {box}")


NAN_BOX = non_finite_box.case("NaN")


@rule("box-outside-image", Severity.ERROR, "{box lies|boxes lie} wholly outside the image", fix=remove)
def box_outside_image(context: Context) -> Diagnostics:
    """Nothing is left of a box once it is clipped to its image.

    In torchvision every anchor of that image turns positive, with no error. Others drop the box or the image.

    Fix: Check that the box was drawn on this image, at this size.
    """
    boxes, message = context.boxes, "{who} at {box} is outside the {frame}image"
    is_before = np.zeros(len(boxes.known), bool)
    if context.target and boxes.outside.any():
        is_before = ~((boxes.corners[0] >= boxes.image_width) | (boxes.corners[1] >= boxes.image_height))
    for case, rows in ((box_outside_image, boxes.outside & ~is_before), (LEFT_OR_ABOVE, boxes.outside & is_before)):
        yield from _by_case(context, rows, (case, OUTSIDE_BEYOND_LIMITS, OUTSIDE_REGION), message, Doubts.outside)


LEFT_OR_ABOVE = box_outside_image.case("left of it or above it")

OUTSIDE_BEYOND_LIMITS = box_outside_image.case(BEYOND_LIMITS)
OUTSIDE_REGION = box_outside_image.case(_REGION, severity=Severity.WARNING)


def _clip(context: Context, found: Diagnostic) -> Fix:
    clipped = cache(context.boxes.clipped)
    return Fix("clipped", lambda row: [SetBox(row, tuple(float(side[row]) for side in clipped()))])


@rule(
    "box-crosses-border",
    Severity.WARNING,
    "{box reaches|boxes reach} past the image's border",
    fix=_clip,
    recheck_on_write=True,
)
def box_crosses_border(context: Context) -> Diagnostics:
    """Part of a box lies outside its image, by more than rounding explains: 0.05 px, or 1e-4 if normalised. Where the
    coordinates are rounded it is half a pixel, unless the target rejects such a box.

    Albumentations refuses such a box, and loaders that do not clip train on pixels that are not there.

    Fix: Clip the box to the image.
    """
    boxes = context.boxes

    def overshoot(row: int) -> str:
        amount = float(boxes.overshoot[row])
        return f"{amount / NOMINAL_SIDE:.2%}" if boxes.is_nominal[row] else f"{number(round(amount, 2))} px"

    message = "{who} at {box} is {overshoot} past the edge of the {frame}image"
    effect = context.effect(box_crosses_border)
    crossing, is_slight = boxes.crossing, (boxes.overshoot <= 0.5 + 1e-3) & ~context.beyond_limits
    if (crossing & is_slight).any() and not (effect and effect.outcome.is_error) and _is_rounded(context):
        crossing = crossing & ~is_slight
    cases = box_crosses_border, CROSSING_BEYOND_LIMITS
    return _by_case(context, crossing, cases, message, Doubts.crossing, overshoot=overshoot)


def _is_rounded(context: Context) -> bool:
    """Nearly every box is placed at a whole or half pixel, or with few decimals."""
    boxes, positions = context.boxes, np.array(context.data.stated_boxes[:2])
    is_normalised = context.data.source.box_format.normalised
    pixels = positions * (np.array([boxes.image_width, boxes.image_height]) if is_normalised else 1)
    has_few_decimals = np.abs(positions - positions.round(3 if is_normalised else 1)) < 1e-9
    is_round = (np.abs(pixels * 2 - np.round(pixels * 2)) < 0.02) | has_few_decimals
    return bool(is_round.all(axis=0)[boxes.usable].mean() >= 0.9)


CROSSING_BEYOND_LIMITS = box_crosses_border.case(BEYOND_LIMITS)


@rule("rotated-box", Severity.WARNING, "{box is|boxes are} rotated by an attribute", fixed_on_write=True)
def rotated_box(context: Context) -> Diagnostics:
    """A COCO annotation has no mask and has `rotation` among its attributes, as CVAT exports a rotated box.

    Trainers read `bbox` alone, which is the box before its rotation and may miss most of the object.

    Fix: Convert the dataset, to COCO too: that writes the upright box around the object, and its outline.
    """
    yield rotated_box.annotations(context.data.is_rotated & context.kept, "{who} at {box} is rotated by {rotation}°")


@rule(
    "degenerate-roi",
    Severity.WARNING,
    "{box is|boxes are} too thin to train on",
    thresholds={"min-side": 1},
    recheck_on_write=True,
)
def degenerate_roi(context: Context) -> Diagnostics:
    """A box is under `min-side` pixels on a side: as given, once clipped, or at the training size. It is an error if a
    side becomes zero in float32, when the image is flipped, or when it is resized.

    Loaders drop such a box in silence. One that collapses stops torchvision, but only on the step that
    happens to flip or resize it.

    Fix: Remove the box, draw it again, or train at a larger --train-size.
    """
    boxes, least = context.boxes, context.thresholds(degenerate_roi)["min-side"]
    thin = {stage: side < least for stage, side in context.shorter_sides.items()}
    thin["resized"] |= context.filtered_as_thin & ~thin["given"] & ~thin["clipped"]
    is_tiny = np.fmin(context.shorter_sides["clipped"], context.shorter_sides["resized"]) < 1
    left = boxes.usable & context.objects & (thin["clipped"] | thin["resized"] | is_tiny)

    rows = np.flatnonzero(left)
    corners = np.array([side[rows] for side in boxes.corners], np.float32)
    sizes = boxes.image_width, boxes.image_height, context.resize_factor
    width, height, factor = (side[rows].astype(np.float32) for side in sizes)
    flipped = np.array([width - corners[2], height - corners[3], width - corners[0], height - corners[1]])
    stages = {
        "in float32": corners,
        "when the image is flipped": flipped,
        "when the image is resized": corners * factor,
        "when the image is flipped and resized": flipped * factor,
    }
    for stage, (x0, y0, x1, y1) in stages.items():
        collapses = np.zeros(len(left), bool)
        collapses[rows] = left[rows] & ((x1 <= x0) | (y1 <= y0))
        case = COLLAPSES_IN_FLOAT32 if stage == "in float32" else COLLAPSES
        yield case.annotations(collapses, f"{{who}} at {{box}} collapses {stage}")
        left = left & ~collapses

    for stage, when in {"given": "", "clipped": " once clipped", "resized": " at the training size"}.items():
        values = {"side": lambda row, side=context.shorter_sides[stage]: number(float(f"{side[row]:.2g}"))}
        message, is_thin = f"{{who}} at {{box}} has a side of {{side}} px{when}", left & thin[stage]
        yield degenerate_roi.annotations(is_thin & ~context.filtered_as_thin, message, values=values)
        yield DROPPED_AS_THIN.annotations(is_thin & context.filtered_as_thin, message, values=values)
        left = left & ~is_thin


COLLAPSES = degenerate_roi.case("it collapses", severity=Severity.ERROR, fix=remove)
COLLAPSES_IN_FLOAT32 = COLLAPSES.case("it collapses in float32")
DROPPED_AS_THIN = degenerate_roi.case("under its own limit", fix=remove)
