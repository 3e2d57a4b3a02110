"""Writing DOTA: `SPLIT/labelTxt/`, `SPLIT/images/` and `classes.txt`."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dsguard.core import outlines
from dsguard.core.boxes import XYXY
from dsguard.core.columns import Floats
from dsguard.core.dataset import Dataset
from dsguard.core.files import stem
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting, label_folders
from dsguard.formats.common.adapting import Fields
from dsguard.formats.common.text import parse_number, write_text
from dsguard.formats.dota.read import DIFFICULT, HEADER_KEYS, LABEL_FOLDER, LEVEL
from dsguard.parallel import Runner

_SEPARATORS = re.compile(r'[\s\x00-\x1f,;|"]+')
_SAME_PIXELS = 0.1  # a box and its outline, each rounded


def _holds(noun: str, name: str, value: Any) -> bool:
    if noun == "image":
        return name in HEADER_KEYS and isinstance(value, str) and value.isprintable()
    is_level = name == LEVEL and type(value) is int and 0 <= value < 100
    is_flag = name == DIFFICULT and value in (0, 1, "0", "1", "false", "true")
    return noun == "annotation" and (is_level or is_flag or name == "rotation")  # the corners show the rotation


def _respelled(name: str) -> str:
    """With a number for its class, a row would pass for a YOLO polygon."""
    word = _SEPARATORS.sub("-", name.strip())
    return word if parse_number(word) is None else f"class-{word}"


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    data = adapting.without_regions(data, ledger)
    adapting.count_lost_fields(data, ledger, _holds, keeps="masks")
    ledger.lose("crowds-made-difficult", data.is_crowd.sum())
    data = adapting.rename_classes(data, _respelled, ledger)

    masks = zip(data.annotations["segmentation"].to_pylist(), np.column_stack(data.corners), strict=True)
    corners = np.array([_corners(mask, box, ledger) for mask, box in masks]).reshape(-1, 4, 2)
    (x0, y0), (x1, y1) = corners.min(axis=1).T, corners.max(axis=1).T
    data = data.with_annotations(segmentation=[msgspec.json.encode([each]) for each in corners.reshape(-1, 8).tolist()])
    data = data.with_boxes((x0, y0, x1, y1), XYXY)
    return adapting.name_images(data, ledger, reserved=label_folders.is_reserved_name)


def _corners(mask: str | None, box: Floats, ledger: Ledger) -> Floats:
    """Four points stay as they are, in their order. An upright box goes clockwise from its top left."""
    rings = outlines.rings_of(msgspec.json.decode(mask) if mask else None)
    if not (rings and np.ptp(points := np.concatenate(rings), axis=0).all()):
        ledger.lose("masks", bool(rings))
        return np.round(outlines.ring_of_box(box), 10)
    if len(points) != 4:
        ledger.lose("masks-made-rectangles")
        return np.round(outlines.smallest_rectangle(points), 2)
    ledger.lose("boxes-replaced-by-outlines", np.abs(box - outlines.box_around(points)).max() > _SAME_PIXELS)
    return points


def _row(name: str, mask: str, is_crowd: bool, fields: Fields) -> str:
    held = {key: value for key, value in adapting.attributes_of(fields).items() if _holds("annotation", key, value)}
    level = held.get(LEVEL) or int(is_crowd or held.get(DIFFICULT) in (1, "1", "true"))
    numbers = (np.format_float_positional(value + 0.0, trim="-") for value in msgspec.json.decode(mask)[0])
    return f"{' '.join(numbers)} {name} {level}\n"


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    names, masks = np.array(data.class_names, object)[data.class_rows], data.annotations["segmentation"].to_pylist()
    lines = list(map(_row, names, masks, data.is_crowd.tolist(), adapting.extras(data.annotations)))
    headers = [
        [f"{key}:{value}\n" for key, value in adapting.attributes_of(fields).items() if _holds("image", key, value)]
        for fields in adapting.extras(data.images)
    ]
    file_names = [f"{stem(name)}.txt" for name in data.images["file_name"].to_pylist()]
    with runner.progress("Writing labels", sum(map(len, data.splits.values()))) as advance:
        for split, images in data.splits.items():
            for image in images.tolist():
                rows = (lines[row] for row in data.rows_by_image[image].tolist())
                write_text(folder / split / LABEL_FOLDER / file_names[image], "".join([*headers[image], *rows]))
                advance(1)
    label_folders.write_class_list(folder, data.class_names)


WRITER = Writer(_adapt, _write, "{split}/images", shapes=("box", "obb"), holds_shapes=True)
