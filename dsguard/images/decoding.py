"""What an image file's bytes show: its size, its EXIF rotation, any damage, a hash and a thumbnail."""

import io
import re
import struct
import warnings
from contextlib import suppress
from functools import lru_cache, partial
from typing import cast

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from dsguard.core import limits
from dsguard.core.schemas import JPEG_ENCODINGS, QUARTER_TURNS, THUMBNAIL_SIDE
from dsguard.images.facts import ImageFacts, digest_of
from dsguard.parallel import CrashError, isolated

# Pillow hands some other formats, such as EPS, to outside programs.
_ALLOWED_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF", "TGA")
_CORRUPTION = re.compile(r"premature end|bad huffman|bad arithmetic|instead of RST|progression", re.IGNORECASE)
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
EXIF_TRANSPOSES = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
_SHORT_HEADER, _SCAN_HEADER = 2048, 14  # bytes
_PNG_DEPTH = 24  # the byte that holds it
_FLAT_RANGE, _FLAT_DEVIATION, _MOST_NOISE = 4, 0.6, 16  # grey levels
_NOISE_SIDE = 4  # pixels that are averaged


def decode_isolated(contents: list[bytes | ImageFacts]) -> list[ImageFacts]:
    """Decoders are C, and a hostile file can crash or hang one. Then each image is tried alone."""
    Image.preinit()  # here, so that each isolated process need not
    try:
        return isolated(partial(_decode_all, contents), limits.DECODING_SECONDS)
    except CrashError as crash:
        if len(contents) == 1:
            return [ImageFacts(damage=f"makes its decoder {crash}")]
        return [facts for content in contents for facts in decode_isolated([content])]


def _decode_all(contents: list[bytes | ImageFacts]) -> list[ImageFacts]:
    # `_decode` has limits of its own, and a training script may have told Pillow to hide damage.
    settings = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of odd metadata
            return [_decode(content) if isinstance(content, bytes) else content for content in contents]
    finally:
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = settings


def open_image(content: bytes) -> Image.Image:
    """Not through `Image.open`: Ultralytics replaces that with one that installs packages when a file is bad."""
    Image.preinit()
    for name in _ALLOWED_FORMATS:
        if name not in Image.OPEN:
            Image.init()  # slow, so only when an image needs a less common decoder
        factory, accepts = Image.OPEN.get(name, (None, None))
        accepted = accepts(content[:16]) if accepts else True
        if factory and accepted and not isinstance(accepted, str):
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # how a decoder says "not mine"
                return factory(io.BytesIO(content), "")
    raise UnidentifiedImageError


def _decode(content: bytes) -> ImageFacts:
    facts = ImageFacts()
    try:
        facts = _plain_jpeg_header(content) or facts
        if facts.encoding and (grey := _decode_jpeg(content)[0]):
            return _with_pixels(facts, grey, content)
        with open_image(content) as image:
            facts = ImageFacts(*image.size, None, image.format, _mode(image, content))
            if image.width * image.height > limits.IMAGE_PIXELS:
                return facts._replace(damage=f"is {image.width}x{image.height}, over {limits.IMAGE_PIXELS:,} pixels")
            if image.width * image.height > limits.DECODED_PIXELS:
                return facts._replace(oddity="has more pixels than Pillow decodes, so only its header was checked")
            grey, warning = _decode_jpeg(content) if image.format in JPEG_ENCODINGS else (None, None)
            if warning and _is_corrupt(warning, content):
                return _with_orientation(facts, image)._replace(damage=f"is damaged: {warning}")
            grey, stray = grey or eight_bit(image).convert("L"), _STRAY_BYTES.search(warning or "")
            return _with_pixels(_with_orientation(facts, image), grey, content)._replace(
                oddity=stray and f"has {stray[0]}"
            )
    except UnidentifiedImageError:
        is_page = content.lstrip()[:1] == b"<"
        return ImageFacts(damage="is a web page, not an image" if is_page else "is not an image that Pillow reads")
    except MemoryError:  # the machine's fault, since the limits above hold
        raise
    except Exception as error:  # decoders raise all sorts on damaged files
        return facts._replace(damage=f"is damaged: {str(error) or type(error).__name__}")


def _plain_jpeg_header(content: bytes) -> ImageFacts | None:
    """Images that one program wrote share a few short headers, and Pillow is slow to read one."""
    start_of_scan = content.find(b"\xff\xda", 0, _SHORT_HEADER) if content.startswith(b"\xff\xd8") else -1
    return _header_facts(content[: start_of_scan + _SCAN_HEADER]) if start_of_scan > 0 else None


@lru_cache(maxsize=64)
def _header_facts(header: bytes) -> ImageFacts | None:
    with suppress(Exception), open_image(header) as image:  # whatever is wrong shows again in the whole file
        if image.format == "JPEG" and image.width * image.height <= limits.DECODED_PIXELS:
            return _with_orientation(ImageFacts(*image.size, None, image.format, image.mode), image)
    return None


def _with_pixels(facts: ImageFacts, grey: Image.Image, content: bytes) -> ImageFacts:
    """`grey` has no EXIF rotation applied, and may be at some eighths of the image's size."""
    width, height = facts.actual_width or 1, facts.actual_height or 1
    width, height = (height, width) if facts.orientation in QUARTER_TURNS else (width, height)
    scale = round(8 * max(grey.size) / max(width, height)) / 8
    whole = 0, 0, min(grey.width, width * scale), min(grey.height, height * scale)  # the last pixel may be partial
    thumbnail = grey.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, whole, reducing_gap=3)
    if facts.orientation in EXIF_TRANSPOSES:
        thumbnail = thumbnail.transpose(EXIF_TRANSPOSES[facts.orientation])
    is_blank = _is_flat(thumbnail, grey) and _is_blank(content, facts.mode or "")
    return facts._replace(digest=digest_of(content), thumbnail=thumbnail.tobytes(), blank=is_blank)


def _is_flat(thumbnail: Image.Image, grey: Image.Image) -> bool:
    """It rules out nearly every picture, with what has been decoded already."""

    def span(image: Image.Image) -> int:
        darkest, brightest = cast(tuple[int, int], image.getextrema())
        return brightest - darkest

    is_even = span(thumbnail) <= _FLAT_RANGE and float(np.std(np.asarray(thumbnail))) <= _FLAT_DEVIATION
    return is_even and span(grey) <= _MOST_NOISE * _NOISE_SIDE


def _is_blank(content: bytes, mode: str) -> bool:
    """A thumbnail loses small objects and colours. Noise reaches a few standard deviations, and an object far more."""
    with open_image(content) as image:
        if mode[0] in "IF" or mode.endswith(";16"):  # a thermal picture may use a hundredth of the range
            pixels = np.asarray(image)
            return bool((pixels == pixels[0, 0]).all())
        width = image.width
        image.draft(None, (width // _NOISE_SIDE or 1, image.height // _NOISE_SIDE or 1))  # JPEG averages as it decodes
        small = eight_bit(image).reduce(max(_NOISE_SIDE * image.width // width, 1))
    return all(np.ptp(band) <= min(2 + 12 * band.std(), _MOST_NOISE) for band in map(np.asarray, small.split()))


def _with_orientation(facts: ImageFacts, image: Image.Image) -> ImageFacts:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 0)
    except Exception:  # loaders pass over metadata that they cannot read
        return facts
    if image.format == "TIFF" or orientation not in range(1, 9):  # every TIFF decoder rotates the pixels itself
        return facts
    if orientation in QUARTER_TURNS:
        facts = facts._replace(actual_width=facts.actual_height, actual_height=facts.actual_width)
    return facts._replace(orientation=int(orientation))


def _mode(image: Image.Image, content: bytes) -> str:
    """Pillow calls a PNG with 16 bits of each colour RGB, and other decoders do not."""
    is_deep = image.format == "PNG" and content[_PNG_DEPTH] == 16 and image.mode[0] != "I"
    return f"{image.mode};16" if is_deep else image.mode


def eight_bit(image: Image.Image) -> Image.Image:
    """Decoded in full, as grey or RGB."""
    if image.mode[0] not in "IF":
        return image.convert("L" if image.mode == "L" else "RGB")
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    pixels = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
    return Image.fromarray((pixels * (255 / max(pixels.max(), 1e-9))).round().astype(np.uint8))


def _decode_jpeg(content: bytes) -> tuple[Image.Image | None, str | None]:
    """A small grey picture, or libjpeg's first warning.

    It reads every coefficient even at 1/8 scale, and sees damage that Pillow hides.
    """
    try:
        side = THUMBNAIL_SIDE * 5 // 4
        pixels = simplejpeg.decode_jpeg(content, "GRAY", fastdct=True, min_height=side, min_width=side, strict=True)
    except ValueError as error:
        return None, str(error).removeprefix("Corrupt JPEG data: ").replace("Premature end", "premature end")
    return Image.frombuffer("L", pixels.shape[1::-1], pixels, "raw", "L", 0, 1), None


def _is_corrupt(warning: str, content: bytes) -> bool:
    stray = _STRAY_BYTES.search(warning)
    if stray and stray[2] == "d9":
        # Padding is harmless. Compressed data that is left over means that the decoder lost its place.
        end = content.rfind(b"\xff\xd9")
        return len(np.unique(np.frombuffer(content[max(0, end - int(stray[1])) : end], np.uint8))) > 32
    return bool(_CORRUPTION.search(warning))
