"""The image files."""

import numpy as np

from dsguard.model import columns
from dsguard.model.columns import Mask
from dsguard.model.faults import Fault
from dsguard.model.report import Severity
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, rule


def _prefix(context: Context) -> str:
    """JSON findings give the user's own id."""
    return "{who}: " if context.data.source.label_files else ""


@rule("missing-image", Severity.ERROR, "{image is|images are} missing", needs_images=True)
def missing_image(context: Context) -> Found:
    """The image that a record or a label file is for cannot be found.

    The loader stops with FileNotFoundError when its turn comes, which can be late in the first epoch.

    Fix: Restore the image, or remove its labels.
    """
    images = context.data.images
    found, has_name = columns.present(images["path"]), columns.present(images["file_name"])
    missing = ~found & (has_name if context.data.source.label_files else True)  # no name is its own fault
    has_near_match = columns.present(images["near_match"])
    hint = None if found.any() else "No image was found. Pass --images DIR, or --labels-only to check without them."
    for named, message in (
        (has_name, "{file_name} was not found"),
        (~has_name, "no image has this file's name"),
    ):
        among, message = missing & named, _prefix(context) + message
        yield Hits.images(among & ~has_near_match, message, hint=hint, whole_file=True)
        yield Hits.images(among & has_near_match, message + "; is it {near_match}?", whole_file=True)


@rule("corrupt-image", Severity.ERROR, "{image does|images do} not decode in full", needs_images=True)
def corrupt_image(context: Context) -> Found:
    """An image cannot be opened, or some of its pixels are lost.

    The loader raises "image file is truncated" in mid-epoch, or trains on grey where the objects were.

    Fix: Copy or download the image again, or remove it with its labels.
    """
    damaged = columns.present(context.data.images["damage"])
    yield Hits.images(damaged, _prefix(context) + "{path} {damage}", whole_file=True)


@rule("size-mismatch", Severity.ERROR, "{image is|images are} not of the declared size")
def size_mismatch(context: Context) -> Found:
    """The declared size is not positive, or is not the image's size as displayed.

    detectron2 stops with "Mismatched image shape". Others scale the boxes by the wrong size, in silence.

    Fix: Correct the size. If the image was resized after it was labelled, scale its boxes too.
    """
    images = context.data.images
    width, height = context.image_sizes("declared")
    is_declared = columns.present(images["declared_width"]) & columns.present(images["declared_height"])
    impossible: Mask = is_declared & ~((width > 0) & (height > 0) & np.isfinite(width) & np.isfinite(height))
    is_measured = columns.present(images["actual_width"])
    declared = _prefix(context) + "the declared size is {declared_width}x{declared_height}"
    yield Hits.images(impossible & ~is_measured, declared)
    yield Hits.images(
        is_measured & (impossible | context.wrong_size),
        declared + ", and {path} is {actual_width}x{actual_height}",
    )


@rule("exif-rotation", Severity.WARNING, "{image is|images are} turned by EXIF", needs_images=True)
def exif_rotation(context: Context) -> Found:
    """An image's EXIF data says to rotate or mirror it for display.

    Loaders built on OpenCV apply that, and those built on Pillow do not, so for some the boxes are misplaced.

    Fix: Turn the pixels the way that they were labelled, and clear the EXIF orientation.
    """
    turned = columns.integers(context.data.images["orientation"]) > 1
    message = _prefix(context) + "{path} has the EXIF orientation {orientation}"
    before = context.declared_before_rotation
    yield Hits.images(turned & ~before, message, whole_file=True)
    yield Hits.images(before, message + ", and its declared size is that before rotation", whole_file=True)


@rule("unlabelled-image", Severity.NOTE, "{image has|images have} no labels", needs_images=True)
def unlabelled_image(context: Context) -> Found:
    """An image lies among the labelled ones, and no record names it.

    It is not trained on, not even as background, and a conversion leaves it behind.

    Fix: Label it, or list it with no objects to use it as background.
    """
    for path in context.data.source.unlabelled_images:
        yield Fault("unlabelled-image", "no record names this image", path, image=path)
