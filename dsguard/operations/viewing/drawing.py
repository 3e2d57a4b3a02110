"""One image's pixels, and those with its labels drawn."""

import colorsys
import warnings

import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.masks import keypoint_defect, mask_pixels
from dsguard.core.wording import printable, shortened
from dsguard.images.decoding import EXIF_TRANSPOSES, eight_bit, open_image
from dsguard.rules.context import labelled_before_rotation

_GREY = 150, 150, 150
_GOLDEN_ANGLE = 0.381966  # of a turn, so that neighbouring classes differ most
_MASK_OPACITY = 100


def picture_of(data: Dataset, row: int, content: bytes | None = None) -> Image.Image:
    """In RGB, and turned by its EXIF tag unless it was labelled as it is stored."""
    own = data.images.slice(row, 1)
    path, damage = own["path"][0].as_py(), own["damage"][0].as_py()
    if path is None or damage:
        why = damage or ("was not found" if data.source.has_images else "was not opened, since only labels were loaded")
        raise UsageError(f"the image in row {row}, {path or own['file_name'][0].as_py()}, {why}")
    with warnings.catch_warnings(action="ignore"), open_image(content or data.source.storage.read(path)) as image:
        picture = eight_bit(image).convert("RGB")
    turn = EXIF_TRANSPOSES.get(own["orientation"][0].as_py())  # `exif_transpose` raises on metadata that is damaged
    return (
        picture
        if turn is None or labelled_before_rotation(data.with_tables(images=own))[0]
        else picture.transpose(turn)
    )


def hue_of(label: int) -> float:
    """A class's, from 0 to 1."""
    return label * _GOLDEN_ANGLE % 1


def _colour(label: int) -> tuple[int, int, int]:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue_of(label), 0.65, 1))
    return _GREY if label == columns.NO_ROW else (red, green, blue)


def drawn(data: Dataset, row: int) -> Image.Image:
    image, own = picture_of(data, row), data.select([row]).with_details()
    pen, stroke = ImageDraw.Draw(image), max(1, round(max(image.size) / 500))
    font = ImageFont.load_default(max(10, 7 * stroke))
    corners = np.column_stack(own.boxes.corners).clip(-max(image.size), 2 * max(image.size))
    records = own.annotations.select(["segmentation", "keypoints"]).to_pylist()
    for record, label in zip(records, own.class_rows.tolist(), strict=True):
        mask, keypoints = (msgspec.json.decode(text) if text else None for text in record.values())
        if (pixels := mask_pixels(mask, *image.size)) is not None:
            image.paste(_colour(label), mask=Image.fromarray(pixels * np.uint8(_MASK_OPACITY)))
        for x, y, visibility in np.reshape(keypoints, (-1, 3)) if keypoints and not keypoint_defect(keypoints) else ():
            if visibility and 0 <= x <= image.width and 0 <= y <= image.height:
                pen.ellipse((x - 2 * stroke, y - 2 * stroke, x + 2 * stroke, y + 2 * stroke), _colour(label), "black")
    for at in np.flatnonzero(np.isfinite(corners).all(axis=1)).tolist():
        (x0, x1), (y0, y1), label = sorted(corners[at, ::2]), sorted(corners[at, 1::2]), int(own.class_rows[at])
        name = (
            "ignore"
            if own.is_region[at]
            else "no class"
            if label < 0
            else printable(shortened(own.class_names[label], 30))
        )
        pen.rectangle((x0, y0, x1, y1), outline=_colour(label), width=stroke)
        text = name + " (crowd)" * bool(own.is_crowd[at])
        place = max(x0, 0), max(y0 - pen.textbbox((0, 0), text, font)[3], 0)
        pen.rectangle(pen.textbbox(place, text, font), _colour(label))
        pen.text(place, text, "black", font)
    return image
