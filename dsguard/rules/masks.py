"""Polygons, RLE masks and keypoints."""

import numpy as np

from dsguard.model import columns
from dsguard.model.columns import Mask
from dsguard.model.report import Severity
from dsguard.model.schemas import MaskType
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, rule


def _masks(context: Context, kind: MaskType) -> tuple[Mask, Mask]:
    """The kept annotations with this kind of mask, and those among them whose mask has a defect of its own."""
    annotations = context.data.annotations
    has_mask = context.kept & (columns.integers(annotations["mask_type"]) == kind)
    return has_mask, has_mask & columns.present(annotations["mask_defect"])


@rule("bad-polygon", Severity.ERROR, "{annotation has|annotations have} a polygon that is not one")
def bad_polygon(context: Context) -> Found:
    """A polygon has under 3 points or an odd count of numbers, is not nested in a list, or is not finite.

    pycocotools raises "Argument 'bb' has incorrect type" or draws the wrong mask, and detectron2 drops the
    object even when it trains on boxes alone.

    Fix: Remove the polygon or draw it again. An annotation with no mask has `"segmentation": []`.
    """
    yield Hits.annotations(_masks(context, MaskType.POLYGON)[1], "{who}: {mask_defect}")


@rule("bad-rle", Severity.ERROR, "RLE {mask does|masks do} not fit")
def bad_rle(context: Context) -> Found:
    """An RLE mask's size is not its image's, or its runs do not add up to that size.

    Runs that are too short give a mask of garbage, and runs that are too long hang COCO evaluation.

    Fix: Encode the mask again at the image's size, which an RLE gives as [height, width].
    """
    has_mask, has_defect = _masks(context, MaskType.RLE)
    yield Hits.annotations(has_defect, "{who}: {mask_defect}")
    width, height = (columns.floats(context.data.annotations[f"mask_{side}"]) for side in ("width", "height"))
    differs = (np.abs(width - context.boxes.image_width) > 0) | (np.abs(height - context.boxes.image_height) > 0)
    message = "{who} has a {mask_width}x{mask_height} mask in a {frame}image"
    yield Hits.annotations(has_mask & ~has_defect & differs, message)


@rule("bad-keypoints", Severity.ERROR, "{annotation has|annotations have} keypoints that do not fit")
def bad_keypoints(context: Context) -> Found:
    """An annotation has the wrong number of keypoints for its class, or a visibility that is not 0, 1 or 2.

    Keypoints cannot be stacked into a batch, or evaluation fails with "operands could not be broadcast".

    Fix: Give an x, a y and a visibility for each of the class's keypoints, and 0, 0, 0 for one not labelled.
    """
    data = context.data
    has_defect = context.kept & columns.present(data.annotations["keypoint_defect"])
    yield Hits.annotations(has_defect, "{who}: {keypoint_defect}")
    given = columns.floats(data.annotations["keypoint_numbers"]) / 3
    wanted = columns.lookup(columns.floats(data.categories["keypoint_count"]), data.category_rows, np.nan)
    yield Hits.annotations(
        context.kept & ~has_defect & (np.abs(given - wanted) > 0),
        "{who} has {given} keypoints, and its class has {wanted}",
        values={"given": given, "wanted": wanted},
    )
