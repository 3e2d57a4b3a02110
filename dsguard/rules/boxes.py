"""The geometry of each box."""

from collections.abc import Iterator

import numpy as np

from dsguard.model.columns import Floats, Mask
from dsguard.model.report import Severity
from dsguard.model.wording import number
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, rule

_ONE_PIXEL = 1 - 1e-6  # 1.1 - 0.1 is a pixel, whatever floating point says


def _fatal(context: Context, mask: Mask, message: str, **values: object) -> Iterator[Hits]:
    """An error for a box that is trained on. Most loaders drop ignore regions first, so a warning for those."""
    regions = context.data.is_region
    yield Hits.annotations(mask & context.kept & ~regions, message, values=values)
    yield Hits.annotations(mask & regions, message, values=values, severity=Severity.WARNING)


def _which(in_width: Mask, in_height: Mask, row: int, both: str) -> str:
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
    """Part of a box lies outside its image, by more than rounding explains (0.05 px).

    Albumentations refuses such a box, and loaders that do not clip train on pixels that are not there.

    Fix: Clip the box to the image.
    """
    boxes = context.boxes
    yield Hits.annotations(
        boxes.crossing & context.kept & ~context.data.is_region,
        "{who} at {box} is {overshoot} px past the edge of the {frame}image",
        values={"overshoot": lambda row: round(float(boxes.overshoot[row]), 2)},
    )


@rule("degenerate-roi", Severity.WARNING, "{box is|boxes are} too thin to train on")
def degenerate_roi(context: Context) -> Found:
    """A box is under 1 px on a side: as given, once clipped, or at the training size. It is an error if a side
    becomes zero in float32, when the image is flipped, or when it is resized.

    Loaders drop such a box in silence. One that collapses stops torchvision, but only on the step that
    happens to flip or resize it.

    Fix: Remove the box, draw it again, or train at a larger --train-size.
    """
    boxes = context.boxes
    scale = context.options.train_size.scale(boxes.image_width, boxes.image_height)
    with np.errstate(invalid="ignore"):
        given = _shorter_side(*boxes.corners)
        clipped = _shorter_side(*boxes.clipped())
    left = boxes.usable & context.objects & ((clipped < _ONE_PIXEL) | (clipped * scale < _ONE_PIXEL))

    rows = np.flatnonzero(left)
    corners = np.array([side[rows] for side in boxes.corners], np.float32)
    width, height, factor = (side[rows].astype(np.float32) for side in (boxes.image_width, boxes.image_height, scale))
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
        yield Hits.annotations(collapses, f"{{who}} at {{box}} collapses {stage}", severity=Severity.ERROR)
        left = left & ~collapses

    for stage, side in {
        "": given,
        " once clipped": clipped,
        " at the training size": clipped * scale,
    }.items():
        is_thin = left & (side < _ONE_PIXEL)
        values = {"side": lambda row, side=side: number(float(f"{side[row]:.2g}"))}
        yield Hits.annotations(is_thin, f"{{who}} at {{box}} has a side of {{side}} px{stage}", values=values)
        left = left & ~is_thin


def _shorter_side(x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
    return np.minimum(x1 - x0, y1 - y0)
