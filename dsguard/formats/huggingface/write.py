"""Writing an image folder: `SPLIT/metadata.jsonl` beside the images, and a card that names the classes."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import yaml

from dsguard.core import columns
from dsguard.core.boxes import XYWH
from dsguard.core.dataset import Dataset
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common import adapting
from dsguard.formats.common.text import write_text
from dsguard.formats.huggingface.features import CARD
from dsguard.parallel import Runner

_OBJECTS = {"bbox": pa.list_(pa.float64()), "category": pa.int64(), "area": pa.float64(), "iscrowd": pa.int64()}
_IMAGE = {"image_id": pa.int64(), "width": pa.int64(), "height": pa.int64()}
_SCHEMA = pa.schema(
    {"file_name": pa.string(), **_IMAGE, "objects": pa.struct({k: pa.list_(v) for k, v in _OBJECTS.items()})}
)
_PROSE = "Each `bbox` is x, y, width and height in pixels, from the image's top left corner.\n"


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    data = adapting.without_regions(data, ledger)
    adapting.count_lost_fields(data, ledger, lambda noun, name, value: False)
    return adapting.name_images(data.with_boxes(data.corners, XYWH), ledger, keep_folders=True)


def _object_columns(data: Dataset) -> dict[str, Any]:
    boxes, stated_areas = np.column_stack(data.stated_boxes), columns.floats(data.annotations["area"])
    # A mask's area goes with its mask.
    areas = np.where((stated_areas > 0) & ~data.has_mask, stated_areas, np.round(boxes[:, 2] * boxes[:, 3], 10))
    return dict(zip(_OBJECTS, (boxes, data.class_rows, areas, data.is_crowd.astype(int)), strict=True))


def _records(data: Dataset, lists: dict[str, Any], images: columns.Rows) -> Iterator[dict[str, Any]]:
    own = columns.take(data.images.select(["file_name", "width", "height"]), images).to_pylist()
    for number, (row, image) in enumerate(zip(images.tolist(), own, strict=True), 1):
        sides = {side: image[side] and round(image[side]) for side in ("width", "height")}
        objects = {name: values[data.rows_by_image[row]].tolist() for name, values in lists.items()}
        yield {"file_name": image["file_name"], "image_id": number, **sides, "objects": objects}


def _card(data: Dataset, splits: list[str]) -> str:
    """`load_dataset` takes an image folder's features from its config, and not from `dataset_info`."""
    names = {"class_label": {"names": {str(number): name for number, name in enumerate(data.class_names)}}}
    items = {"bbox": {"sequence": "float64"}, "category": names, "area": "float64", "iscrowd": "int64"}
    objects = {"name": "objects", "struct": [{"name": name, "sequence": item} for name, item in items.items()]}
    features = [{"name": "image", "dtype": "image"}, *({"name": name, "dtype": "int64"} for name in _IMAGE), objects]
    files = [{"split": re.sub(r"\W", "_", split), "path": f"{glob.escape(split)}/**"} for split in splits]
    config = {"config_name": "default", "data_files": files, "features": features}
    front = {"task_categories": ["object-detection"], "configs": [config]}
    return f"---\n{yaml.safe_dump(front, sort_keys=False, width=1 << 30)}---\n\n{_PROSE}"


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    splits = {split: rows for split, rows in data.splits.items() if len(rows)}
    bare, lists = [split for split in splits if not len(data.rows_of_split(split))], _object_columns(data)
    if bare:
        why = f"{bare[0]} has no boxes, so `datasets` could not tell the types of its columns from JSON"
        ledger.remarks.append(f"the labels are in metadata.parquet: {why}")
    with runner.progress("Writing labels", len(data.images)) as advance:
        for split, rows in splits.items():
            (folder / split).mkdir()
            records = _records(data, lists, rows)
            if bare:
                import pyarrow.parquet as pq

                pq.write_table(pa.Table.from_pylist(list(records), _SCHEMA), folder / split / "metadata.parquet")
            else:
                with (folder / split / "metadata.jsonl").open("wb") as file:
                    file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
            advance(len(rows))
    write_text(folder / CARD, _card(data, list(splits)))


WRITER = Writer(_adapt, _write, "{split}")
