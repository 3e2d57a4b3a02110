"""The geometry of each box."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE, Convention
from dsguard.core.columns import BoolArray
from dsguard.core.report import Severity
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, number
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, reported, rule
from dsguard.rules.repeats import first_of_each


def _by_limits(context: Context, mask: BoolArray, message: str, **more: Any) -> Iterator[Hits]:
    yield Hits.annotations(mask & ~context.beyond_limits, message, **more)
    yield Hits.annotations(mask & context.beyond_limits, message, kind="beyond-limits", **more)


def _fatal(context: Context, mask: BoolArray, message: str, **values: object) -> Iterator[Hits]:
    """An error for a box that is trained on. Most loaders drop ignore regions first, so a warning for those."""
    regions = context.data.is_region
    yield from _by_limits(context, mask & context.kept & ~regions, message, values=values)
    yield Hits.annotations(mask & regions, message, values=values, severity=Severity.WARNING)


def _which(in_width: BoolArray, in_height: BoolArray, row: int, both: str) -> str:
    return both if in_width[row] and in_height[row] else "width" if in_width[row] else "height"


@rule("empty-box", Severity.ERROR, "{box has|boxes have} no area")
def empty_box(context: Context) -> Found:
    """A box has a side of zero. In VOC that is `xmin == xmax`, because most loaders compute `xmax - xmin`.

    torchvision stops with "All bounding boxes should have positive height and width".

    Fix: Remove the box, which is usually a stray click, or draw it again.
    """
    flat = context.boxes.stated_width == 0, context.boxes.stated_height == 0
    message = "{who} at {box} has no {side}"
    return _fatal(context, context.boxes.empty, message, side=lambda row: _which(*flat, row, "width or height"))


@rule("inverted-box", Severity.ERROR, "{box ends|boxes end} before {it starts|they start}")
def inverted_box(context: Context) -> Found:
    """A box has a negative side. Usually it was drawn from bottom right to top left and saved in drag order.

    torchvision stops with "All bounding boxes should have positive height and width". Others drop the box.

    Fix: Swap the corners.
    """
    negative = context.boxes.stated_width < 0, context.boxes.stated_height < 0
    message = "{who} at {box} has a negative {side}"
    inverted = context.boxes.inverted
    return _fatal(context, inverted, message, side=lambda row: _which(*negative, row, "width and height"))


@rule("non-finite-box", Severity.ERROR, "{box holds|boxes hold} NaN or infinity")
def non_finite_box(context: Context) -> Found:
    """A box holds NaN or infinity, or a number too large for float32.

    The loss turns to NaN, or RoIAlign kills the process with a segmentation fault.

    Fix: Remove the box, and look for a division by zero in the script that wrote it.
    """
    yield Hits.annotations(context.boxes.non_finite & context.kept, "{who} is at {box}")


@rule("box-outside-image", Severity.ERROR, "{box lies|boxes lie} wholly outside the image")
def box_outside_image(context: Context) -> Found:
    """Nothing is left of a box once it is clipped to its image.

    In torchvision every anchor of that image turns positive, with no error. Others drop the box or the image.

    Fix: Check that the box was drawn on this image, at this size.
    """
    return _fatal(context, context.boxes.outside, "{who} at {box} is outside the {frame}image")


@rule("box-crosses-border", Severity.WARNING, "{box reaches|boxes reach} past the image's border")
def box_crosses_border(context: Context) -> Found:
    """Part of a box lies outside its image, by more than rounding explains (0.05 px, or 1e-4 if normalised).

    Albumentations refuses such a box, and loaders that do not clip train on pixels that are not there.

    Fix: Clip the box to the image.
    """
    boxes = context.boxes

    def overshoot(row: int) -> str:
        amount = float(boxes.overshoot[row])
        return f"{amount / NOMINAL_SIDE:.2%}" if boxes.is_nominal[row] else f"{number(round(amount, 2))} px"

    crossing = boxes.crossing & context.kept & ~context.data.is_region
    message = "{who} at {box} is {overshoot} past the edge of the {frame}image"
    return _by_limits(context, crossing, message, values={"overshoot": overshoot})


@rule("degenerate-roi", Severity.WARNING, "{box is|boxes are} too thin to train on", thresholds={"min-side": 1})
def degenerate_roi(context: Context) -> Found:
    """A box is under `min-side` pixels on a side: as given, once clipped, or at the training size. It is an error if a
    side becomes zero in float32, when the image is flipped, or when it is resized.

    Loaders drop such a box in silence. One that collapses stops torchvision, but only on the step that
    happens to flip or resize it.

    Fix: Remove the box, draw it again, or train at a larger --train-size.
    """
    boxes, least = context.boxes, context.thresholds["degenerate-roi"]["min-side"]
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
        message = f"{{who}} at {{box}} collapses {stage}"
        kind = "collapses.float32" if stage == "in float32" else "collapses"
        yield Hits.annotations(collapses, message, severity=Severity.ERROR, kind=kind)
        left = left & ~collapses

    for stage, when in {"given": "", "clipped": " once clipped", "resized": " at the training size"}.items():
        values = {"side": lambda row, side=context.shorter_sides[stage]: number(float(f"{side[row]:.2g}"))}
        message, is_thin = f"{{who}} at {{box}} has a side of {{side}} px{when}", left & thin[stage]
        yield Hits.annotations(is_thin & ~context.filtered_as_thin, message, values=values)
        yield Hits.annotations(is_thin & context.filtered_as_thin, message, values=values, kind="dropped")
        left = left & ~is_thin


@rule("wrong-box-convention", Severity.ERROR, "{set|sets} of boxes {is|are} in the wrong convention")
def wrong_box_convention(context: Context) -> Found:
    """A file, or a folder of label files, holds corners, centres, fractions or pixels where another kind belongs. The
    evidence is its masks, its areas, or boxes that fit their images only when they are read another way.

    Every box is wrong, and most still look valid, so the model trains and learns nothing.

    Fix: Correct the script that wrote the labels.
    """
    files, _ = columns.codes(context.data.annotations["file"]) if context.misreadings else (np.empty(0, int), [])
    for rows, held, expected, evidence in context.misreadings:
        spoils, file_count = np.zeros(len(files), bool), len(np.unique(files[rows]))
        spoils[rows] = True
        where = f" in {file_count:,} files" if file_count > 1 else ""
        boxes = counted(len(rows), f"{{box{where} holds|boxes{where} hold}}")
        message = f"{boxes} {held} where {context.data.format} has {expected}, such as {{box}}: {evidence}"
        kind = "beyond-limits" if context.beyond_limits[rows].all() else ""
        yield Hits(TableName.ANNOTATIONS, rows[:1], message, spoils=spoils, kind=kind)


@rule("bad-area", Severity.WARNING, "{area does|areas do} not fit {its box|their boxes}")
def bad_area(context: Context) -> Found:
    """A COCO `area` is not positive, is larger than its box, or is under a thousandth of a box that has no mask.

    MMDetection and YOLOX drop a box whose area is not positive, and evaluation sorts boxes into small, medium and
    large by it.

    Fix: Set it to the mask's pixel count, or to width times height.
    """
    data, boxes = context.data, context.boxes
    has_area = columns.present(data.annotations["area"])
    if not has_area.any():
        return
    area, width, height = columns.floats(data.annotations["area"]), boxes.stated_width, boxes.stated_height
    judged = has_area & boxes.usable & context.kept & (context.shorter_sides["given"] >= 1)
    mask_sides = [
        columns.floats(data.annotations[f"mask_{axis}1"]) - columns.floats(data.annotations[f"mask_{axis}0"])
        for axis in "xy"
    ]
    room = (np.fmax(width, mask_sides[0]) + 2) * (
        np.fmax(height, mask_sides[1]) + 2
    )  # an ill-fitting mask has its own rule
    has_mask = columns.integers(data.annotations["mask_type"]) > 0
    cases = {
        "not-positive": judged & ~(area > 0),
        "size": judged & (area > 0) & ((area > 1.1 * room) | (~has_mask & (area * 1000 < width * height))),
    }
    file_codes, files = columns.codes(data.annotations["file"])
    totals = np.bincount(file_codes[judged], minlength=len(files))
    for kind, is_bad in cases.items():
        counts = np.bincount(file_codes[is_bad], minlength=len(files))
        is_habit = ((counts > 3) & (counts >= 0.9 * totals))[file_codes]
        message = "{who} has the area {area}, for the box {box}"
        yield Hits.annotations(is_bad & ~is_habit, message, kind=kind)
        yield Hits.annotations(
            first_of_each(file_codes, is_bad & is_habit),
            message + ", and {others} others in this file are as wrong",
            values={"others": counts[file_codes] - 1},
            spoils=is_bad & is_habit,
            kind=kind,
        )


@rule("voc-zero-based", Severity.WARNING, "{box starts|boxes start} at 0, and VOC counts from 1")
def voc_zero_based(context: Context) -> Found:
    """A VOC box has a minimum of 0, and `--voc-origin 0` has not said that this is meant.

    Loaders that subtract 1 get -1, or 65535 in an unsigned array, and the loss turns to NaN.

    Fix: `dsguard convert voc voc` writes a copy that counts from 1. If your loader subtracts nothing, pass
    --voc-origin 0.
    """
    data = context.data
    if data.format == "voc" and (data.source.is_origin_guessed or data.source.convention is Convention.XYXY_FROM_ONE):
        xmin, ymin, _, _ = data.stated_boxes
        yield Hits.annotations(((xmin == 0) | (ymin == 0)) & context.boxes.usable & context.kept, "{who} is at {box}")


reported(
    "kitti-field-out-of-range",
    Severity.WARNING,
    "{row has|rows have} a field outside KITTI's range",
    """Truncation, occlusion, an angle or a size is outside the devkit's range. Placeholders such as -1 are fine.

    Evaluation grades the object as too hard and ignores it, and 3D heads train on nonsense. Often the columns are in
    the wrong order, or the angles are in degrees.

    Fix: Correct the field, or write -1 (-10 for an angle) where it is not known.
    """,
)
