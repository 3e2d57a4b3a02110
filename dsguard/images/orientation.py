"""Rewriting an image so that it has no EXIF orientation, and every loader sees the same pixels."""

import io
import struct
from typing import Any

from PIL import ExifTags, ImageOps

from dsguard.core.schemas import JPEG_ENCODINGS
from dsguard.images.decoding import open_image

JPEG_OPTIONS: dict[str, Any] = {"quality": 95, "subsampling": 0}
_TAG, _SHORT = ExifTags.Base.Orientation, 3


def without_orientation(content: bytes, *, turn_pixels: bool) -> bytes:
    """With `turn_pixels` it is shown as before, and without as it is stored. Only turning a JPEG costs any quality."""
    with open_image(content) as image:
        exif, encoding = image.getexif(), "JPEG" if image.format in JPEG_ENCODINGS else image.format
        if encoding == "JPEG" and not turn_pixels:
            for order in "<>":
                old, new = (struct.pack(f"{order}HHIH", _TAG, _SHORT, 1, value) for value in (exif[_TAG], 1))
                if old in (block := image.info.get("exif", b"")) and block in content:
                    return content.replace(block, block.replace(old, new), 1)
        orientation = exif.get(_TAG, 1)
        image.load()  # which turns a TIFF
        if encoding == "TIFF" and not turn_pixels:
            image.getexif()[_TAG] = {6: 8, 8: 6}.get(orientation, orientation)
        pixels = ImageOps.exif_transpose(image) if turn_pixels or encoding == "TIFF" else image
        options = {"icc_profile": image.info.get("icc_profile"), "lossless": True, "xmp": b""}
        if encoding != "TIFF":
            exif[_TAG] = 1
            options |= {"exif": exif, **(JPEG_OPTIONS if encoding == "JPEG" else {})}
        pixels.save(written := io.BytesIO(), encoding, **options)
    return written.getvalue()
