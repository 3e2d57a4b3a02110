"""Small copies of a dataset's images, and of parts of them, to embed in the page."""

import base64
import io
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from PIL import Image, ImageOps, features

from dsguard.core.dataset import Dataset
from dsguard.core.files import Storage
from dsguard.images.decoding import eight_bit, open_image
from dsguard.output.html.geometry import Rect
from dsguard.parallel import Runner

LINKED_FROM_OUTSIDE = "The image is a link that leads out of the dataset. It is shown if --images names its folder"
_WHOLE_PIXELS = 560 * 420
_CROP_PIXELS = 256 * 256
_LONGEST_SIDE = 1200
_QUALITY = 70


class Cut(NamedTuple):
    """A part of an image as it is displayed, in whole pixels."""

    path: str
    part: Rect
    whole: Rect
    is_rotated: bool
    """By EXIF."""
    longest_side: int = _LONGEST_SIDE
    """Of its picture."""

    @property
    def scale(self) -> float:
        pixels = _WHOLE_PIXELS if self.part == self.whole else _CROP_PIXELS
        return min(1, math.sqrt(pixels / (self.part.width * self.part.height)), self.longest_side / self.part.long_side)


def why_not_shown(data: Dataset, row: int) -> str | None:
    """Only what the scan decoded in full is decoded again, and as in a conversion, no link brings in a private file."""
    path, damage, digest = (data.images[name][row].as_py() for name in ("path", "damage", "digest"))
    if not data.source.has_images:
        return "Labels only: the image was not opened"
    if path is None:
        return "The image was not found"
    if damage is not None or digest is None:
        return "The image does not decode in full" if damage else "The image is too large to decode"
    return LINKED_FROM_OUTSIDE if data.links_outside([path]) else None


def by_image(cuts: Iterable[Cut]) -> list[list[Cut]]:
    """The tasks for `embed`, in the order in which their images come."""
    by_path: defaultdict[str, dict[Cut, None]] = defaultdict(dict)
    for cut in cuts:
        by_path[cut.path][cut] = None
    return list(map(list, by_path.values()))


def embed_all(storage: Storage, cuts: Iterable[Cut], runner: Runner) -> dict[Cut, str]:
    results = runner.map(partial(embed, storage), by_image(cuts), "Drawing pictures")
    return {cut: url for each in results for cut, url in each.items()}


def embed(storage: Storage, cuts: Sequence[Cut]) -> dict[Cut, str]:
    """A `data:` URL for each cut of one image, or none if the file is no longer what the scan found."""
    try:
        with warnings.catch_warnings(action="ignore"), open_image(storage.read(cuts[0].path)) as image:
            finest = max(cut.scale for cut in cuts)
            image.draft(None, (math.ceil(image.width * finest), math.ceil(image.height * finest)))
            if cuts[0].is_rotated:
                ImageOps.exif_transpose(image, in_place=True)
            pixels = eight_bit(image)
            return {cut: _data_url(_cut_out(pixels, cut)) for cut in cuts}
    except Exception:  # decoders raise all sorts
        return {}


def _cut_out(image: Image.Image, cut: Cut) -> Image.Image:
    """`image` may be smaller than `cut.whole`, since JPEG decodes at a fraction of its size."""
    part, whole = cut.part, cut.whole
    x0, x1 = (x / whole.width * image.width for x in (part.x0, part.x1))
    y0, y1 = (y / whole.height * image.height for y in (part.y0, part.y1))
    width, height = (max(1, round(side * cut.scale)) for side in (part.width, part.height))
    return image.resize((width, height), Image.Resampling.BICUBIC, (x0, y0, x1, y1), reducing_gap=3)


def _data_url(image: Image.Image) -> str:
    kind, content = "webp" if features.check_module("webp") else "jpeg", io.BytesIO()
    image.info.clear()  # a camera's position must not travel with the page
    image.save(content, kind, quality=_QUALITY, method=2)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
