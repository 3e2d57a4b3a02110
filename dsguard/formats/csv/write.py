"""Writing TensorFlow's table as Roboflow lays it out: `SPLIT/_annotations.csv` beside the images, and `classes.csv`."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dsguard.core.boxes import XYXY
from dsguard.core.dataset import Dataset
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting
from dsguard.formats.common.box_sheets import flag_of, value_of
from dsguard.formats.common.sheets import as_text_cell, key_of, text_of
from dsguard.formats.csv.header import is_free
from dsguard.formats.csv.read import TABLE
from dsguard.parallel import Runner

_COLUMNS = ("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")
_BACKGROUNDS = "_backgrounds.csv"
"""Images with no boxes have a table of their own, because TensorFlow's scripts stop at a row with no class."""
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f]")
_MOST_ATTRIBUTES = 100


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return as_text_cell(value)
    return "" if value is None else str(int(value) if value == value // 1 and abs(value) < 1e15 else value)


def _holds(noun: str, name: str, value: Any) -> bool:
    """What comes back as it was."""
    if not (noun == "annotation" and isinstance(value, str | int | float) and is_free(name)):
        return False
    read = flag_of if name == "difficult" else value_of
    return not _CONTROL.search(name + (cell := _cell(value))) and read(text_of(cell)) == value


def _attribute_names(data: Dataset) -> list[str]:
    names: dict[str, str] = {}
    for fields in adapting.extras(data.annotations.select(["extra"]).drop_null()):
        for name, value in adapting.attributes_of(fields).items():
            if name not in names and _holds("annotation", name, value):
                names[name] = key_of(name)
    return list({key: name for name, key in names.items()}.values())[:_MOST_ATTRIBUTES]


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    data = adapting.without_regions(data, ledger)
    names = _attribute_names(data)
    adapting.count_lost_fields(data, ledger, lambda noun, name, value: name in names and _holds(noun, name, value))
    data = adapting.rename_classes(data, lambda name: _CONTROL.sub("_", name), ledger)
    return adapting.name_images(data.with_boxes(data.corners, XYXY), ledger, keep_folders=True)


def _write_table(path: Path, rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerows([map(_cell, header)] if header else [])
        table.writerows(map(_cell, row) for row in rows)


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    images = list(zip(*(data.images[name].to_pylist() for name in ("file_name", "width", "height")), strict=True))
    names, has_crowds = _attribute_names(data), bool(data.is_crowd.any())
    boxes = np.column_stack(data.stated_boxes)
    attributes = list(map(adapting.attributes_of, adapting.extras(data.annotations))) if names else []

    def row_of(row: int) -> list[Any]:
        cells = [*images[data.image_rows[row]], data.class_names[data.class_rows[row]], *boxes[row].tolist()]
        own = attributes[row] if names else {}
        held = [own[name] if _holds("annotation", name, own.get(name)) else None for name in names]
        return cells + [int(data.is_crowd[row])] * has_crowds + held

    header = [*_COLUMNS, *["iscrowd"] * has_crowds, *names]
    with runner.progress("Writing labels", len(data.images)) as advance:
        for split, own in data.splits.items():
            rows = (row_of(row) for image in own.tolist() for row in data.rows_by_image[image].tolist())
            _write_table(folder / split / TABLE, rows, header)
            if empty := [(*images[image], *[None] * 5) for image in own.tolist() if not len(data.rows_by_image[image])]:
                _write_table(folder / split / _BACKGROUNDS, empty, _COLUMNS)
            advance(len(own))
    _write_table(folder / "classes.csv", ((name, number) for number, name in enumerate(data.class_names)))


WRITER = Writer(_adapt, _write, "{split}", states_image_size=True)
