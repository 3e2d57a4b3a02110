"""LabelMe: one JSON file for each image, which may hold the image itself."""

import base64
import binascii
import errno
import math
import re
from itertools import compress
from typing import Any

import numpy as np

from dsguard.core import limits
from dsguard.core.boxes import XYXY
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.core.files import base_name, inside
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, Tree
from dsguard.formats.common import collector
from dsguard.formats.common.collector import MALFORMED, Collector, Shape
from dsguard.formats.common.embedded import EmbeddedImages
from dsguard.formats.common.split_lists import assign_splits, missing_label_files
from dsguard.formats.common.text import UnreadableError, parse_json, read_all, read_json, sniff, text_of_file
from dsguard.images.index import ImageIndex
from dsguard.storage import read_each

_KEYS = re.compile(r'"shapes"\s*:\s*\[|"imagePath"\s*:|"imageData"\s*:')
_HEAD_BYTES = 4096
_GEOMETRY = ("label", "points", "shape_type", "mask")


def detect(tree: Tree) -> FormatMatch:
    files: list[str] = []
    for paths in tree.candidates(".json").values():
        heads = list(read_each(tree.storage, lambda path: sniff(tree.head(path, _HEAD_BYTES) or b"").lstrip(), paths))
        if any(map(_KEYS.search, heads)):
            # Other JSON may lie beside them. What is empty or is not JSON at all is one of them, damaged.
            files += compress(paths, (_KEYS.search(head) or head[:1] not in ("{", "[") for head in heads))
    return FormatMatch(Evidence.EXPORT if files else Evidence.NONE, dict.fromkeys(files))


def read(tree: Tree, found: FormatMatch) -> Dataset:
    gathered, embedded = Collector(tree), set()
    with tree.runner.progress("Reading labels", len(found.files)) as advance:
        for path, content in zip(found.files, read_all(tree.storage, found.files), strict=True):
            try:
                document = parse_json(text_of_file(content, path, gathered.faults, tree.storage.encoding))
                _read_file(gathered, path, document)
                embedded |= {path} if document.get("imageData") else set()
            except UnreadableError as error:
                gathered.add_unreadable(error.fault(path))
            advance(1)
    splits = assign_splits(tree, list(found.files))
    return splits.added_to(gathered.dataset(layout=embedded)).with_diagnostics(missing_label_files(splits))


def _read_file(gathered: Collector, path: str, document: Any) -> None:
    try:
        shapes, name = list(document["shapes"]), document.get("imagePath")
        size = document.get("imageWidth"), document.get("imageHeight")
        name = name if isinstance(name, str) else None
        gathered.add_image(SourceLocation(path), name, size, None, flags=document.get("flags"))
    except MALFORMED as error:
        raise UnreadableError("is not LabelMe's: it needs a list of shapes, and numbers for its size") from error
    for position, record in enumerate(shapes):
        place = SourceLocation(path, None, f"/shapes/{position}")
        try:
            kind = str(record.get("shape_type") or "polygon").strip().lower()
            if shape := _shape(kind, record, size):
                attributes = {key: value for key, value in record.items() if key not in _GEOMETRY}
                gathered.add_object(place, record.get("label"), shape, attributes, record.get("group_id"))
            else:
                gathered.unread[f"{kind}-shapes"] += 1
        except (*MALFORMED, OSError) as error:
            gathered.reject(place, "shape", error, record)


def _shape(kind: str, record: dict[str, Any], size: tuple[Any, Any]) -> Shape | None:
    points = [[collector.number(x), collector.number(y)] for x, y in record["points"]]
    match kind:
        case "rectangle":
            return collector.rectangle(points)
        case "polygon" | "rotation" | "oriented_rectangle":
            return collector.polygon(points)
        case "circle":
            (x, y), edge = points
            return collector.ellipse(x, y, math.dist((x, y), edge), math.dist((x, y), edge))
        case "mask":
            from dsguard.images.decoding import open_image

            picture = open_image(base64.b64decode(record["mask"]))
            if picture.width * picture.height > limits.DECODED_PIXELS:
                raise ValueError(f"its mask is {picture.width}x{picture.height}")
            patch = np.asarray(picture.convert("L"))
            return collector.mask(patch, int(points[0][0]), int(points[0][1]), int(size[0]), int(size[1]))
    return None


class _WithEmbeddedImages(EmbeddedImages, frozen=True):
    def extract(self, holder: str, path: str) -> bytes:
        try:
            return base64.b64decode(read_json(self.base, holder)["imageData"])
        except (UnreadableError, binascii.Error, *MALFORMED) as error:
            raise OSError(errno.EINVAL, "imageData is not base64") from error


def use_embedded_images(data: Dataset, index: ImageIndex | None) -> Dataset:
    files, names, paths = (data.images[name].to_pylist() for name in ("file", "file_name", "path"))
    embedded = data.source.layout_as(set)
    holders = frozenset(file for file, path in zip(files, paths, strict=True) if path is None and file in embedded)
    if index is None or not holders:
        return data
    for row, file in enumerate(files):
        if file in holders:
            paths[row] = f"{file}/{base_name(inside((names[row] or '').replace(chr(92), '/'))) or 'image.jpg'}"
    return data.with_images(path=paths).with_source(storage=_WithEmbeddedImages(data.source.storage, holders=holders))


LABELME = Format(
    "labelme",
    XYXY,
    detect=detect,
    read=read,
    yields=False,
    holds=Holds.MASKS | Holds.ROTATION | Holds.ATTRIBUTES,
    add_images=use_embedded_images,
    image_name_field="imagePath",
    follows_image_name=True,
)
