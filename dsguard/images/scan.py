"""Opening every image once, for its size, its EXIF rotation and any damage."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from dsguard.model import columns
from dsguard.model.dataset import Dataset
from dsguard.model.faults import Fault
from dsguard.model.files import Storage
from dsguard.model.schemas import QUARTER_TURNS
from dsguard.parallel import Runner, batches
from dsguard.storage import not_really_there, reason

JPEG_ENCODINGS = ("JPEG", "MPO")
_ORIENTATION_TAG = 0x0112
# Pillow hands some other formats, such as EPS, to outside programs.
_DECODED_HERE = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF", "TGA")
_LOST_PIXELS = re.compile(r"premature end|bad huffman|bad arithmetic|instead of RST|progression", re.IGNORECASE)
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_BATCH = 16


class ImageFacts(NamedTuple):
    """Named as the columns that they fill, but for `oddity`."""

    actual_width: int | None = None
    actual_height: int | None = None
    orientation: int | None = None
    encoding: str | None = None
    mode: str | None = None
    damage: str | None = None
    oddity: str | None = None


def scan_images(data: Dataset, runner: Runner) -> Dataset:
    rows, paths = columns.codes(data.images["path"])
    scans = runner.map(partial(_scan_batch, data.source.storage), batches(paths, _BATCH), "Opening images")
    facts = [each for scan in scans for each in scan]
    odd = [(path, each.oddity) for path, each in zip(paths, facts, strict=True) if each.oddity]
    by_row = [ImageFacts() if row == columns.NO_ROW else facts[row] for row in rows.tolist()]
    filled = {name: [each[at] for each in by_row] for at, name in enumerate(ImageFacts._fields[:-1])}
    data = replace(data, images=columns.with_columns(data.images, **filled)).with_source(has_images=True)
    return data.with_faults([Fault("nonstandard-syntax", what, path, image=path) for path, what in odd])


def _scan_batch(storage: Storage, paths: Sequence[str]) -> list[ImageFacts]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of large images and of odd metadata
        return [_scan(storage, path) for path in paths]


def open_image(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=_DECODED_HERE[:2])
    except UnidentifiedImageError:
        Image.init()  # slow, so only when an image needs a less common decoder
        return Image.open(io.BytesIO(content), formats=[name for name in _DECODED_HERE if name in Image.OPEN])


def _scan(storage: Storage, path: str) -> ImageFacts:
    try:
        content = storage.read(path)
    except OSError as error:
        return ImageFacts(damage=f"cannot be opened: {reason(error)}")
    if why := not_really_there(content) if content else "is empty":
        return ImageFacts(damage=why)
    facts = ImageFacts()
    try:
        with open_image(content) as image:
            facts = ImageFacts(*image.size, None, image.format, image.mode)
            is_jpeg = image.format in JPEG_ENCODINGS
            complaint = _jpeg_complaint(content) if is_jpeg else None
            if complaint and _has_lost_pixels(complaint, content):
                return _rotated(facts, image)._replace(damage=f"is damaged: {complaint}")
            if complaint or not is_jpeg:
                image.load()
            is_odd = complaint and _STRAY_BYTES.search(complaint)
            return _rotated(facts, image)._replace(oddity=f"has {is_odd[0]}" if is_odd else None)
    except UnidentifiedImageError:
        is_page = content.lstrip()[:1] == b"<"
        return ImageFacts(damage="is a web page, not an image" if is_page else "is not an image that Pillow reads")
    except Exception as error:  # decoders raise all sorts on damaged files
        return facts._replace(damage=f"is damaged: {error or type(error).__name__}")


def _rotated(facts: ImageFacts, image: Image.Image) -> ImageFacts:
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG, 0)
    except Exception:  # loaders pass over metadata that they cannot read
        return facts
    if image.format == "TIFF" or orientation not in range(1, 9):  # every TIFF decoder turns the pixels itself
        return facts
    if orientation in QUARTER_TURNS:
        facts = facts._replace(actual_width=facts.actual_height, actual_height=facts.actual_width)
    return facts._replace(orientation=int(orientation))


def _jpeg_complaint(content: bytes) -> str | None:
    """libjpeg's first warning. It reads every coefficient even at 1/8 scale, and sees damage that Pillow hides."""
    try:
        simplejpeg.decode_jpeg(content, "GRAY", fastdct=True, min_height=1, min_width=1, min_factor=8, strict=True)
    except ValueError as error:
        return str(error).removeprefix("Corrupt JPEG data: ").replace("Premature end", "premature end")
    return None


def _has_lost_pixels(complaint: str, content: bytes) -> bool:
    stray = _STRAY_BYTES.search(complaint)
    if stray and stray[2] == "d9":
        # Padding is harmless. Compressed data that is left over means that the decoder lost its place.
        end = content.rfind(b"\xff\xd9")
        return len(np.unique(np.frombuffer(content[max(0, end - int(stray[1])) : end], np.uint8))) > 32
    return bool(_LOST_PIXELS.search(complaint))
