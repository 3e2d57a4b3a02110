"""Writing COCO: `annotations/instances_SPLIT.json` and `images/SPLIT/`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes import XYWH
from dsguard.core.columns import Rows
from dsguard.core.dataset import Dataset
from dsguard.core.masks import mask_area
from dsguard.core.options import WriteOptions
from dsguard.core.schemas import LARGEST_SAFE_ID, STATED
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.coco.records import REGIONS
from dsguard.formats.common import adapting
from dsguard.formats.common.adapting import Fields
from dsguard.formats.common.json_values import encode
from dsguard.parallel import Runner

_RECORDS_AT_ONCE = 10_000


def _adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    if options.ignore_regions == "crowd" and data.is_region.any():
        ledger.change("ignore-regions-made-crowds", data.is_region.sum())
        data = _regions_as_crowds(data)
    data = data.with_boxes(data.corners, XYWH)
    if data.categories["id"].null_count:
        data = data.with_categories(id=np.arange(1, len(data.categories) + 1))
    return adapting.name_images(data, ledger, keep_folders=True)


def _regions_as_crowds(data: Dataset) -> Dataset:
    """A crowd excuses the detections of one class only, so each region becomes a crowd of every class."""
    regions, classes = np.flatnonzero(data.is_region), len(data.categories)
    crowds = columns.with_columns(
        columns.take(data.annotations, np.repeat(regions, classes)),
        category=np.tile(np.arange(classes), len(regions)),
        iscrowd=np.ones(len(regions) * classes, bool),
        ignore_region=np.zeros(len(regions) * classes, bool),
    )
    objects = columns.take(data.annotations, np.flatnonzero(~data.is_region))
    return data.with_tables(annotations=pa.concat_tables([objects, crowds]))


def _ids(table: pa.Table, rows: Rows, noun: str, ledger: Ledger) -> Rows:
    """The source's ids if they are unique and positive, else numbers from 1."""
    own = columns.take(table.select(["id", "text_id"]), rows)
    ids = columns.integers(own["id"], null=0)
    if ((ids > 0) & (ids <= LARGEST_SAFE_ID)).all() and len(np.unique(ids)) == len(ids):
        return ids
    had_ids = columns.present(own["id"]) | columns.present(own["text_id"])
    fresh = np.arange(1, len(rows) + 1)
    ledger.change(f"renumbered-{noun}", (had_ids & (ids != fresh)).sum())
    return fresh


def _rows(table: pa.Table, rows: Rows, *names: str) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(rows), _RECORDS_AT_ONCE):
        part = columns.take(table.select(names), rows[start : start + _RECORDS_AT_ONCE])
        yield from zip(*(column.to_pylist() for column in part.columns), strict=True)


def _others(extra: str | None) -> Fields:
    return msgspec.json.decode(extra, type=dict[str, msgspec.Raw]) if extra else {}


def _whole(value: float) -> float:
    return int(value) if value.is_integer() else value


class _SplitWriter:
    def __init__(self, data: Dataset, split: str, ledger: Ledger) -> None:
        self._data, self._split, self._ledger = data, split, ledger
        self._images = data.splits[split]
        self._sources = data.source.header_files(split)
        self._image_ids = np.zeros(len(data.images), np.int64)
        self._image_ids[self._images] = _ids(data.images, self._images, "images", ledger)
        rows = data.rows_of_split(split)
        self._objects, self._regions = rows[~data.is_region[rows]], rows[data.is_region[rows]]
        self._category_ids = columns.integers(data.categories["id"])

    def write(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        header = adapting.header_of(self._data, self._split, self._ledger, self._with_new_image_ids)
        file.write(encode({"info": {}, **(header if self._sources else {"licenses": []})})[:-1])
        arrays = {"categories": self._categories(), "images": self._image_records(), "annotations": self._records()}
        for key, records in arrays.items():
            file.write(f',\n"{key}":['.encode())
            for position, record in enumerate(records):
                file.write((b",\n" if position else b"\n") + msgspec.json.encode(record))
                if key == "annotations" and position % 1000 == 999:
                    advance(1000)
            file.write(b"\n]")
        file.write(b"}\n")

    @cached_property
    def _new_image_ids(self) -> defaultdict[str | None, dict[str, int]]:
        """By the old id, within its file if there are several."""
        old, has_several = _rows(self._data.images, self._images, "file", "id", "text_id"), len(self._sources) > 1
        found = defaultdict[str | None, dict[str, int]](dict)
        for (file, whole, text), new in zip(old, self._image_ids[self._images].tolist(), strict=True):
            found[file if has_several else None][str(whole if text is None else text)] = new
        return found

    def _with_new_image_ids(self, key: str, value: Any, path: str) -> Any:
        """Lists such as TACO's `scene_annotations` name images too, and must follow a renumbering."""
        if not (isinstance(value, list) and all(isinstance(item, dict) and "image_id" in item for item in value)):
            return value
        new_ids = self._new_image_ids[path if len(self._sources) > 1 else None]
        kept = [{**item, "image_id": new_ids[name]} for item in value if (name := str(item["image_id"])) in new_ids]
        self._ledger.lose(f"file-field:{key}", len(value) - len(kept))
        return kept

    def _categories(self) -> Iterator[Fields]:
        rows = np.arange(len(self._data.categories))
        # rf-detr needs a supercategory, and takes "none" to mean that the class is a placeholder.
        supercategory = {} if self._data.source.has_class_ids else {"supercategory": "object"}
        for identity, name, extra in _rows(self._data.categories, rows, "id", "name", "extra"):
            yield {"id": identity, "name": name, **supercategory, **_others(extra)}

    def _image_records(self) -> Iterator[Fields]:
        regions: defaultdict[int, list[Fields]] = defaultdict(list)
        for image, extra, *box in _rows(self._data.annotations, self._regions, "image", "extra", *STATED):
            regions[image].append({"bbox": box, **_others(extra)})
        records = _rows(self._data.images, self._images, "file_name", "width", "height", "extra")
        for row, (name, width, height, extra) in zip(self._images.tolist(), records, strict=True):
            record = {"id": int(self._image_ids[row]), "file_name": name}
            record |= {"width": _whole(width), "height": _whole(height), **_others(extra)}
            yield record | ({REGIONS: regions[row]} if row in regions else {})

    def _records(self) -> Iterable[Fields]:
        data, rows = self._data, self._objects
        ids = _ids(data.annotations, rows, "annotations", self._ledger)
        links = zip(
            ids.tolist(),
            self._image_ids[data.image_rows[rows]].tolist(),
            self._category_ids[data.category_rows[rows]].tolist(),
            strict=True,
        )
        names = ("area", "iscrowd", "segmentation", "keypoints", "extra", *STATED)
        for (identity, image, category), values in zip(links, _rows(data.annotations, rows, *names), strict=True):
            area, iscrowd, segmentation, keypoints, extra, *box = values
            if area is None or not np.isfinite(area):
                area = (segmentation and mask_area(msgspec.json.decode(segmentation))) or round(box[2] * box[3], 10)
            record = {"id": identity, "image_id": image, "category_id": category, "bbox": box}
            record |= {"area": area, "iscrowd": int(bool(iscrowd))}
            if segmentation:
                record["segmentation"] = msgspec.Raw(segmentation)
            if keypoints:
                record["keypoints"] = msgspec.Raw(keypoints)
            yield record | _others(extra)


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    if data.source.format.needs_area_and_iscrowd:
        for key in ("area", "iscrowd"):
            ledger.change(f"filled-{key}", (~columns.present(data.annotations[key]) & ~data.is_region).sum())
    (folder / "annotations").mkdir()
    with runner.progress("Writing labels", len(data.annotations)) as advance:
        for split in data.splits:
            with (folder / "annotations" / f"instances_{split}.json").open("wb") as file:
                _SplitWriter(data, split, ledger).write(file, advance)


_WRITER = Writer(_adapt, _write, states_image_size=True, states_class_ids=True, holds_shapes=True, holds_any_field=True)
WRITER = replace(_WRITER, for_folds=replace(_WRITER, image_folder="images"))
