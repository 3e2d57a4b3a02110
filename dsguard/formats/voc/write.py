"""Writing VOC: `Annotations/`, `JPEGImages/` and `ImageSets/Main/SPLIT.txt`."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from dsguard.core.boxes import XYWH, BoxFormat
from dsguard.core.columns import BoolArray, Floats
from dsguard.core.dataset import Dataset
from dsguard.core.files import stem
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting, label_folders
from dsguard.formats.common.adapting import Fields
from dsguard.formats.common.text import write_text
from dsguard.formats.common.xml import add_field, fits_xml, xml_safe
from dsguard.formats.kitti.fields import ATTRIBUTES as KITTI_ATTRIBUTES
from dsguard.formats.kitti.fields import CALIBRATION
from dsguard.formats.voc.records import BOX_TAGS, FLAGS
from dsguard.parallel import Runner

# These would be well-formed XML, and no VOC reader would know them, or they would clash with VOC's own.
_NOT_CARRIED = {attribute.name for attribute in KITTI_ATTRIBUTES}.difference(FLAGS) | {
    *(CALIBRATION, "name", "bndbox", "object", "size", "filename", "#text")
}
_UNKNOWN_OCCLUSION = 3


def _holds(noun: str, name: str, value: Any) -> bool:
    return noun != "category" and name not in _NOT_CARRIED and fits_xml(name, value)


def _whole_pixels(start: Floats, end: Floats, limit: Floats, least: int) -> tuple[Floats, Floats, BoolArray]:
    """One axis of the boxes in whole pixels, at least `least` apart, and which of them had to be widened."""
    start, end = np.floor(np.maximum(start, 0) + 0.5), np.floor(end + 0.5)
    is_thin = end - start < least
    start = np.where(is_thin, np.maximum(0, np.minimum(start, np.floor(limit) - least)), start)
    return start, np.where(is_thin, start + least, end), is_thin


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    data = adapting.without_regions(data, ledger)
    adapting.count_lost_fields(data, ledger, _holds)
    ledger.lose("crowds-made-difficult", data.is_crowd.sum())
    data = adapting.rename_classes(data, xml_safe, ledger)

    left, top, right, bottom = data.corners
    least = 1 + options.voc_origin  # loaders compute xmax - xmin, which must be positive
    x0, x1, narrow = _whole_pixels(left, right, data.boxes.image_width, least)
    y0, y1, flat = _whole_pixels(top, bottom, data.boxes.image_height, least)
    clipped = (left < -0.5) | (top < -0.5)  # a minimum of 0 or less wraps round in loaders that subtract 1
    moved = np.logical_or.reduce([np.abs(a - b) > 1e-9 for a, b in zip((x0, y0, x1, y1), data.corners, strict=True)])
    ledger.lose("clipped-boxes", clipped.sum())
    ledger.lose("widened-boxes", ((narrow | flat) & ~clipped).sum())
    ledger.lose("rounded-boxes", (moved & ~(narrow | flat | clipped)).sum())
    data = data.with_boxes((x0, y0, x1, y1), BoxFormat("xyxy", origin=options.voc_origin))
    return adapting.name_images(data, ledger, across_splits=True, suffix=".jpg")


def _flag(name: str, value: Any, ledger: Ledger) -> Any:
    if type(value) not in (int, float):
        return value
    ledger.lose(f"{name}-levels-made-flags", value not in (0, 1, -1))
    return value > 0 and not (name == "occluded" and value == _UNKNOWN_OCCLUSION)


def _bndbox(box: Sequence[float]) -> dict[str, int]:
    return dict(zip(BOX_TAGS, map(round, box), strict=True))


def _part(part: Any, box_format: BoxFormat, ledger: Ledger) -> Any:
    try:
        x, y, width, height = np.array(part["bbox"], float).reshape(4, 1)
        box = np.ravel(box_format.from_corners(XYWH.to_corners((x, y, width, height))))
        bndbox = _bndbox(box.tolist())
    except (KeyError, TypeError, ValueError, OverflowError):
        return part
    ledger.lose("rounded-parts", not np.allclose(box, list(bndbox.values()), rtol=0))
    return {**{key: value for key, value in part.items() if key != "bbox"}, "bndbox": bndbox}


def _object(name: str, box: list[float], is_crowd: bool, fields: Fields, data: Dataset, ledger: Ledger) -> Fields:
    held = {key: value for key, value in adapting.attributes_of(fields).items() if _holds("annotation", key, value)}
    element = {"name": name, "pose": held.pop("pose", "Unspecified"), "truncated": False, "difficult": False}
    element |= {flag: _flag(flag, held.pop(flag), ledger) for flag in FLAGS if flag in held}
    element["difficult"] = is_crowd or element["difficult"] in (True, "1")  # loaders pass it to int()
    element["bndbox"] = _bndbox(box)
    if isinstance(held.get("parts"), list):
        held["part"] = [_part(part, data.source.box_format, ledger) for part in held.pop("parts")]
    return element | held


def _document(name: str, size: tuple[float, float], fields: Fields, objects: list[Fields]) -> str:
    held = {key: value for key, value in adapting.attributes_of(fields).items() if _holds("image", key, value)}
    sizes = {"width": round(size[0]), "height": round(size[1]), "depth": held.pop("depth", 3)}
    members = {"folder": held.pop("folder", "JPEGImages"), "filename": name, "size": sizes, "segmented": False}
    root = ET.Element("annotation")
    for member in {**members, **held, "object": objects}.items():
        add_field(root, *member)
    ET.indent(root)
    return ET.tostring(root, encoding="unicode") + "\n"


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    names, boxes = data.images["file_name"].to_pylist(), np.column_stack(data.stated_boxes).tolist()
    classes = (data.class_names[row] for row in data.class_rows.tolist())
    records = zip(classes, boxes, data.is_crowd.tolist(), adapting.extras(data.annotations), strict=True)
    objects = [_object(*record, data, ledger) for record in records]
    sizes = zip(*(side.tolist() for side in data.image_sizes()), strict=True)
    images = zip(names, sizes, adapting.extras(data.images), data.rows_by_image, strict=True)
    with runner.progress("Writing labels", len(names)) as advance:
        for name, size, fields, rows in images:
            document = _document(name, size, fields, [objects[row] for row in rows.tolist()])
            write_text(folder / "Annotations" / f"{stem(name)}.xml", document)
            advance(1)
    for split, rows in data.splits.items():
        entries = "".join(f"{stem(names[row])}\n" for row in rows.tolist())
        write_text(folder / "ImageSets" / "Main" / f"{split}.txt", entries)
    label_folders.write_class_list(folder, data.class_names)


_WRITER = Writer(_adapt, _write, "JPEGImages", states_image_size=True, needs_jpeg=True)
WRITER = replace(_WRITER, for_folds=_WRITER)
