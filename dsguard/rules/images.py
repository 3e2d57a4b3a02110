"""The image files."""

import numpy as np

from dsguard.core import columns, kernels
from dsguard.core.columns import BoolArray
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import ClearOrientation, Fix, SetImageSize
from dsguard.core.report import Severity
from dsguard.core.schemas import JPEG_ENCODINGS
from dsguard.core.wording import counted, literal
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove

_MODES = {"1": "is 1-bit", "L": "is grey", "P": "has a palette", "RGBA": "has alpha", "LA": "is grey with alpha"}
_ENCODINGS = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), JPEG_ENCODINGS),
    **dict.fromkeys(("tif", "tiff"), ("TIFF",)),
    **{name: (name.upper(),) for name in ("png", "bmp", "webp", "gif", "avif")},
}


def _prefix(context: Context) -> str:
    """JSON findings give the user's own id."""
    return "{who}: " if context.format.links_by_id else ""


def _remove_image(context: Context, found: Diagnostic) -> Fix | None:
    """When no image at all can be opened, the fault is in the command or the download, and not in the labels."""
    return remove(context, found) if columns.present(context.data.images["actual_width"]).any() else None


@rule("missing-image", Severity.ERROR, "{image is|images are} missing", needs_images=True, fix=_remove_image)
def missing_image(context: Context) -> Diagnostics:
    """The image that a record or a label file is for cannot be found.

    The loader stops with FileNotFoundError when it reaches the image, which can be late in the first epoch.

    Fix: Restore the image, or remove its labels.
    """
    images = context.data.images
    found, has_name = columns.present(images["path"]), columns.present(images["file_name"])
    missing = ~found & (has_name if context.format.states_image_paths else True)  # no name is its own fault
    is_entry = columns.flags(images["background"])  # of a list, where the line matters
    has_near_match = columns.present(images["near_match"])
    hint = (advice := context.data.inventory.images_hint) and literal(f"No image was found. {advice}")
    for named, message in ((has_name, "{file_name} was not found"), (~has_name, "no image has this file's name")):
        among, message = missing & named, _prefix(context) + message
        yield missing_image.images(among & ~has_near_match & is_entry, message, hint=hint)
        yield missing_image.images(among & ~has_near_match & ~is_entry, message, hint=hint, whole_file=True)
        yield missing_image.images(among & has_near_match, message + "; perhaps it is {near_match}", whole_file=True)


@rule(
    "corrupt-image", Severity.ERROR, "{image does|images do} not decode in full", needs_images=True, fix=_remove_image
)
def corrupt_image(context: Context) -> Diagnostics:
    """An image cannot be opened, or some of its pixels are lost.

    The loader raises "image file is truncated" in mid-epoch, or trains on grey where the objects were.

    Fix: Copy or download the image again, or remove it with its labels.
    """
    damaged = columns.present(context.data.images["damage"])
    encodings, names = columns.codes(context.data.images["encoding"])
    is_jpeg = columns.lookup(np.isin(names, JPEG_ENCODINGS), encodings, False)
    is_cut = is_jpeg & columns.flags(
        kernels.contains(context.data.images["damage"], "premature end of JPEG", ignore_case=True)
    )
    for case, rows in ((corrupt_image, ~is_jpeg), (DAMAGED_JPEG, is_jpeg & ~is_cut), (CUT_JPEG, is_cut)):
        yield case.images(damaged & rows, _prefix(context) + "{path} {damage}", whole_file=True)


DAMAGED_JPEG = corrupt_image.case("a JPEG with a sound header")
CUT_JPEG = DAMAGED_JPEG.case("a JPEG that is cut short")


@rule(
    "blank-image", Severity.WARNING, "{image with boxes is|images with boxes are} blank", needs_images=True, fix=remove
)
def blank_image(context: Context) -> Diagnostics:
    """An image has boxes, and is all one colour but for faint noise. Alpha does not count, since loaders drop it. A
    blank image with no box is background, and fine.

    The model is taught to find objects where there is nothing to see. Often a frame was dropped, or an export failed.

    Fix: Restore the picture, or remove it with its labels.
    """
    images = context.data.images
    if not (is_blank := columns.flags(images["blank"])).any():
        return
    counts = context.per_image(context.objects)

    def look(row: int) -> str:
        grey, has_alpha = images["thumbnail"][row].as_py()[0], images["mode"][row].as_py().endswith("A")
        colour = "black" if grey < 16 else "white" if grey >= 240 else "one colour"
        return f"{colour} without its alpha" if has_alpha else colour

    values = {"look": look, "boxes": lambda row: counted(int(counts[row]), "{box|boxes}")}
    message, doubt = "{name} is all {look}, and has {boxes}", "the labels may be right, and the picture can be restored"
    yield blank_image.images(is_blank & (counts > 0), message, values=values, whole_file=True, doubt=doubt)


def _measure(context: Context, found: Diagnostic) -> Fix:
    width, height = context.data.image_sizes("actual")
    return Fix("size measured", lambda row: [SetImageSize(row, int(width[row]), int(height[row]))])


@rule(
    "size-mismatch",
    Severity.ERROR,
    "{image is|images are} not of the declared size",
    fix=lambda context, found: remove(context, found) if context.data.source.has_images else None,
    identity=[identity.record, identity.numbers("declared_width", "declared_height")],
)
def size_mismatch(context: Context) -> Diagnostics:
    """The declared size is not positive, or is not the image's size as displayed.

    detectron2 stops with "Mismatched image shape". Others scale the boxes by the wrong size, in silence.

    Fix: Correct the size. If the image was resized after it was labelled, scale its boxes too.
    """
    images = context.data.images
    width, height = context.data.image_sizes("declared")
    is_declared = columns.present(images["declared_width"]) & columns.present(images["declared_height"])
    impossible: BoolArray = is_declared & ~((width > 0) & (height > 0) & np.isfinite(width) & np.isfinite(height))
    is_measured = columns.present(images["actual_width"])
    declared = _prefix(context) + "the declared size is {declared_width}x{declared_height}"
    yield size_mismatch.images(impossible & ~is_measured, declared)
    message = declared + ", and {path} is {actual_width}x{actual_height}"
    yield IMPOSSIBLE_SIZE.images(is_measured & impossible, message)
    yield size_mismatch.images(context.wrong_size & ~impossible, message)


IMPOSSIBLE_SIZE = size_mismatch.case("not positive", fix=_measure)


def _clear_orientation(context: Context, found: Diagnostic) -> Fix:
    turns = found.case is not BEFORE_ROTATION
    action = "pixels turned" if turns else "orientation cleared"
    return Fix(action, lambda row: [ClearOrientation(row, turns)], is_safe=False)


@rule(
    "exif-rotation",
    Severity.WARNING,
    "{image is|images are} rotated by EXIF",
    needs_images=True,
    fix=_clear_orientation,
)
def exif_rotation(context: Context) -> Diagnostics:
    """An image's EXIF data says to rotate or mirror it for display.

    Loaders built on OpenCV apply that, and those built on Pillow do not, so for some the boxes are misplaced.

    Fix: Rotate the pixels the way that they were labelled, and clear the EXIF orientation.
    """
    rotated = columns.integers(context.data.images["orientation"]) > 1
    message = _prefix(context) + "{path} has the EXIF orientation {orientation}"
    before = context.declared_before_rotation
    yield exif_rotation.images(rotated & ~before, message, whole_file=True)
    yield BEFORE_ROTATION.images(before, message + ", and was labelled before rotation", whole_file=True)


BEFORE_ROTATION = exif_rotation.case("labelled before rotation", fixed_on_write=True)


@rule("unusual-image-mode", Severity.NOTE, "{image is|images are} not 8-bit RGB", needs_images=True)
def unusual_image_mode(context: Context) -> Diagnostics:
    """An image is grey, has a palette or an alpha channel, or is CMYK. One with more than 8 bits is a warning.

    Loaders that do not convert, such as torchvision's `decode_image`, give the model 1 or 4 channels. Those that do
    turn 16-bit data white or black.

    Fix: Convert to RGB in the loader, and scale deep images to 8 bits yourself.
    """
    mode_codes, modes = columns.codes(context.data.images["mode"])
    is_valid = ~columns.present(context.data.images["damage"])
    for code, mode in enumerate(modes):
        is_deep = mode[0] in "IF" or mode.endswith(";16")
        what = "has more than 8 bits" if is_deep else _MODES.get(mode, f"is {mode}")
        case = HIGH_BIT_DEPTH if is_deep else ALPHA if mode.endswith("A") else unusual_image_mode
        if mode != "RGB":
            yield case.images(is_valid & (mode_codes == code), f"{{name}} {what}", whole_file=True)


HIGH_BIT_DEPTH = unusual_image_mode.case("16 bits", severity=Severity.WARNING, recheck_on_write=True)
ALPHA = unusual_image_mode.case("alpha")


@rule(
    "wrong-extension",
    Severity.WARNING,
    "{image is|images are} not what {its extension says|their extensions say}",
    needs_images=True,
    recheck_on_write=True,
)
def wrong_extension(context: Context) -> Diagnostics:
    """An image's content is of another type than its extension says.

    Decoders that go by the name, such as `decode_jpeg` and those of TensorFlow and DALI, refuse it.

    Fix: Rename the file, or encode it again.
    """
    images = context.data.images
    pairs = zip(columns.to_list(images["path"]), columns.to_list(images["encoding"]), strict=True)
    differs = [
        bool(kind) and kind not in _ENCODINGS.get(path.rpartition(".")[2].lower(), (kind,)) for path, kind in pairs
    ]
    yield wrong_extension.images(np.array(differs, bool), "{name} is a {encoding} file", whole_file=True)


@rule(
    "extreme-image-size",
    Severity.WARNING,
    "{image is|images are} too small, thin or large to train on",
    thresholds={"min-side": 32, "max-aspect-ratio": 20, "max-megapixels": 89},
)
def extreme_image_size(context: Context) -> Diagnostics:
    """An image has a side under `min-side`, one side over `max-aspect-ratio` times the other, or over `max-megapixels`.

    Trainers drop small images, thin ones shrink to nothing in the backbone, and Pillow refuses huge ones.

    Fix: Take the image out, or tile it.
    """
    limits, images = context.thresholds(extreme_image_size), context.data.images
    width, height = (np.where(context.wrong_size, np.nan, columns.floats(images[side])) for side in ("width", "height"))
    short, long = np.minimum(width, height), np.maximum(width, height)
    is_dropped = short < (context.target.min_image_side if context.target else 0)
    is_extreme = (short < limits["min-side"]) | (long > short * limits["max-aspect-ratio"])
    is_extreme |= short * long > limits["max-megapixels"] * 1e6
    yield extreme_image_size.images(is_extreme & ~is_dropped, "{name} is {width}x{height}", whole_file=True)
    yield DROPPED_AS_SMALL.images(is_dropped, "{name} is {width}x{height}", whole_file=True)


DROPPED_AS_SMALL = extreme_image_size.case("under its own limit")


@rule("unlabelled-image", Severity.NOTE, "{image has|images have} no labels", needs_images=True)
def unlabelled_image(context: Context) -> Diagnostics:
    """An image lies among the labelled ones, and no record names it.

    It is not trained on, not even as background, and a conversion leaves it behind.

    Fix: Label it, or list it with no objects to use it as background.
    """
    for path in context.data.inventory.unlabelled_images:
        copy = f", which is a copy of {original}" if (original := context.data.inventory.originals.get(path)) else ""
        yield unlabelled_image.in_file(f"no record names this image{copy}", path, image=path)
