"""Apple's Create ML: a JSON list of images, whose boxes have a centre and a size in pixels."""

import re
from typing import Any

import numpy as np

from dsguard.core import schemas
from dsguard.core.boxes import CXCYWH, BoxFormat
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.formats.base import Format, FormatMatch, Holds, Tree
from dsguard.formats.common import box_layouts, collector, json_labels
from dsguard.formats.common.collector import MALFORMED, Collector, Shape
from dsguard.formats.common.json_labels import key_in, list_in, text_in
from dsguard.formats.common.text import UnreadableError

# Apple's documentation has `imagefilename` and `annotation`. Roboflow and labelImg write `image` and `annotations`.
_IMAGE_KEYS, _OBJECT_KEYS = ("image", "imagefilename", "imageFilename", "path"), ("annotations", "annotation")
_IMAGE = re.compile(rf'"({"|".join(_IMAGE_KEYS)})"\s*:')
_BOX, _NO_BOX = re.compile(r'"coordinates"\s*:\s*\{'), re.compile(r'"annotations?"\s*:\s*\[\s*\]')
_TASK = re.compile(r'"data"\s*:\s*\{')  # Label Studio's


def detect(tree: Tree) -> FormatMatch:
    def is_own(head: str) -> bool:
        is_list_of_images = not head.startswith("{") and _IMAGE.search(head)
        return bool(is_list_of_images and (_BOX.search(head) or (_NO_BOX.search(head) and not _TASK.search(head))))

    return json_labels.find(tree, is_own)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    gathered = Collector(tree)
    for path, split, document in json_labels.documents(gathered, found):
        if not isinstance(document, list):
            gathered.faults.append(UnreadableError("is not a list of images").fault(path))
            continue
        for position, record in enumerate(document):
            place = SourceLocation(path, None, f"/{position}")
            try:
                _read_image(gathered, place, record, split)
            except MALFORMED as error:
                gathered.reject(place, "image", error, record)
    return _as_the_numbers_show(gathered.dataset())


def _read_image(gathered: Collector, place: SourceLocation, record: Any, split: str | None) -> None:
    name, key = text_in(record, *_IMAGE_KEYS), key_in(record, *_OBJECT_KEYS)
    objects = list_in(record, key)
    gathered.add_image(place, name, (None, None), split)
    gathered.describe_image({field: record[field] for field in record if field not in (key, *_IMAGE_KEYS)})
    for position, each in enumerate(objects):
        inner = place._replace(pointer=f"{place.pointer}/{key}/{position}")
        try:
            box = each[key_in(each, "coordinates")]
            numbers = [collector.number(box[key_in(box, side)]) for side in ("x", "y", "width", "height")]
            attributes = {field: each[field] for field in each if field not in ("label", "coordinates")}
            label = each.get("label")
            gathered.add_object(inner, str(label) if type(label) is int else label, Shape(numbers), attributes)
        except MALFORMED as error:
            gathered.reject(inner, "annotation", error, each)


def _as_the_numbers_show(data: Dataset) -> Dataset:
    """A training script may set other units or another anchor, and the file does not say so."""
    x, y, width, height = numbers = np.array(data.stated_boxes)
    if box_layouts.are_fractions(numbers):
        data = data.with_annotations(**dict.fromkeys(schemas.CORNERS, [None] * len(x)))
        data = data.with_source(box_format=BoxFormat("cxcywh", normalised=True))
        data = data.with_remarks(box_layouts.READ_AS_FRACTIONS)
    if 4 * (early := int(((x < 0.4 * width) | (y < 0.4 * height)).sum())) > len(x):
        return data.with_remarks(
            f"x and y are read as the centre, as Create ML does by default, and {early:,} of {len(x):,} boxes then "
            "start well outside the image: they may be the top left corner"
        )
    return data


CREATE_ML = Format(
    "createml", CXCYWH, detect=detect, read=read, stated_images=json_labels.stated_images, holds=Holds.ATTRIBUTES
)
