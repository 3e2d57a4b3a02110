"""Writing KITTI: `SPLIT/label_2/`, `SPLIT/image_2/`, and `SPLIT/calib/` where there is calibration."""

from pathlib import Path
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import XYXY
from dsguard.core.classes import DONT_CARE
from dsguard.core.dataset import Dataset
from dsguard.core.files import stem
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting, label_folders
from dsguard.formats.common.adapting import Fields
from dsguard.formats.common.text import parse_number, write_text
from dsguard.formats.kitti.fields import ATTRIBUTES, BOX, CALIBRATION, Attribute
from dsguard.parallel import Runner

_WRITTEN = {attribute.name: attribute for attribute in ATTRIBUTES if attribute.name != "score"}


def _numbers(attribute: Attribute, value: Any) -> list[float] | None:
    """An attribute's value as KITTI's columns, or None if it does not fit them."""
    items = value if isinstance(value, list) else [value]
    parsed = [parse_number(item) if isinstance(item, str) else item for item in items]
    numbers = [float(item) for item in parsed if isinstance(item, int | float) and not abs(item) > 1e308]
    if not len(numbers) == len(items) == len(attribute.stored_in):
        return None
    return None if attribute.name == "occluded" and not numbers[0].is_integer() else numbers


def _holds(noun: str, name: str, value: Any) -> bool:
    if noun == "image":
        return name == CALIBRATION and isinstance(value, str)
    return noun == "annotation" and name in _WRITTEN and _numbers(_WRITTEN[name], value) is not None


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    adapting.count_lost_fields(data, ledger, _holds)
    data = adapting.rename_classes(data, lambda name: "_".join(name.replace("\0", " ").split()).rstrip(":"), ledger)
    # A crowd is a region whose detections are not counted, which is what DontCare means.
    ledger.lose("crowds-made-ignore-regions", data.is_crowd.sum())
    is_named_so = np.array([name.lower() == DONT_CARE.lower() for name in data.class_names], bool)
    by_name = columns.lookup(is_named_so, data.class_rows, False)
    ledger.change("dontcare-boxes-made-ignore-regions", by_name.sum())
    data = adapting.as_regions(data, data.is_crowd | by_name)
    data = data.with_boxes(data.corners, XYXY)
    return adapting.name_images(data, ledger, reserved=label_folders.is_reserved_name)


def decimal(value: float) -> str:
    """Two decimals, as the devkit writes, unless that would lose something."""
    text = f"{value:.2f}"
    return text if float(text) == value else repr(value)


def label_row(name: str, box: list[float], fields: Fields, ledger: Ledger) -> str:
    attributes = adapting.attributes_of(fields)
    ledger.change("truncated-flags-made-fractions", attributes.get("truncated") is True)
    texts = [""] * 14
    texts[BOX] = map(decimal, box)
    for attribute in _WRITTEN.values():
        numbers = _numbers(attribute, attributes.get(attribute.name))
        if numbers is None:
            unknown = attribute.placeholder or (-1 if name == DONT_CARE else 0)
            numbers = [unknown] * len(attribute.stored_in)
        is_whole = attribute.name == "occluded" or set(numbers) == {attribute.placeholder or -1}
        texts[attribute.columns] = (str(int(value)) if is_whole else decimal(value) for value in numbers)
    return f"{name} {' '.join(texts)}\n"


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    names = [*data.class_names, DONT_CARE]
    boxes = np.column_stack(data.stated_boxes).tolist()
    records = zip(data.class_rows.tolist(), boxes, adapting.extras(data.annotations), strict=True)
    lines = [label_row(names[class_row], box, fields, ledger) for class_row, box, fields in records]
    by_image, stems = data.rows_by_image, list(map(stem, data.images["file_name"].to_pylist()))
    calibrations = [adapting.attributes_of(fields).get(CALIBRATION) for fields in adapting.extras(data.images)]
    with runner.progress("Writing labels", sum(map(len, data.splits.values()))) as advance:
        for split, images in data.splits.items():
            (folder / split / "label_2").mkdir(parents=True)
            for image in images.tolist():
                # OpenPCDet takes the first rows as the objects, so DontCare goes last.
                rows = sorted(by_image[image].tolist(), key=lambda row: data.is_region[row])
                file_name = f"{stems[image]}.txt"
                write_text(folder / split / "label_2" / file_name, "".join(lines[at] for at in rows))
                if isinstance(calibration := calibrations[image], str):
                    write_text(folder / split / CALIBRATION / file_name, calibration)
                advance(1)
    label_folders.write_class_list(folder, [name for name in data.class_names if name.lower() != DONT_CARE.lower()])


def _write_folds(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    _write(data.with_splits({"training": range(len(data.images))}), folder, options, ledger, runner)
    names = data.images["file_name"].to_pylist()
    for split, rows in data.splits.items():
        write_text(folder / "ImageSets" / f"{split}.txt", "".join(f"{stem(names[row])}\n" for row in rows.tolist()))


_FOR_FOLDS = Writer(_adapt, _write_folds, "training/image_2", frame_folder="training/{folder}")
WRITER = Writer(_adapt, _write, "{split}/image_2", frame_folder="{split}/{folder}", for_folds=_FOR_FOLDS)
