"""The one representation that every format is read into and written from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dsguard.model import columns
from dsguard.model.boxes import Boxes, Convention, Quad
from dsguard.model.columns import NO_ROW, Mask, Rows
from dsguard.model.faults import Fault
from dsguard.model.files import Storage
from dsguard.model.roles import split_order
from dsguard.model.schemas import CORNERS, STATED, TableName


class Origin(NamedTuple):
    """Where a row stands in the user's files."""

    file: str | None
    line: int | None
    pointer: str | None
    image: str | None


@dataclass(frozen=True)
class Source:
    """What reading found beside the rows."""

    storage: Storage
    convention: Convention
    faults: Sequence[Fault] = ()
    remarks: Sequence[str] = ()
    """Choices that the user should know were made."""
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """Files and folders that look like labels and were not read, with the reason."""
    given_file: str | None = None
    """The label file that the user named, if they did not name a folder."""
    label_files: Mapping[str, str] = field(default_factory=dict)
    """The split of each label file that holds many images."""
    headers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What each such file holds beside its records, such as COCO's `info`."""
    class_of_id: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """Once classes have been mapped: for each such file, the row of `categories` that each of its ids became."""
    split_lists: Sequence[str] = ()
    """The list files that gave the splits."""
    companions: Mapping[str, str] = field(default_factory=dict)
    """The file that travels with a label file: KITTI's calibration."""
    unlabelled_images: Sequence[str] = ()
    has_images: bool = False
    """Image files were looked for and opened."""
    load_details: Callable[["Dataset"], "Dataset"] | None = None
    """Fills the bulky columns that the reader left in the files."""
    layout: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else a format needs to find its way back into its files."""


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Three flat Arrow tables. A row's identity is its position: source ids may repeat or dangle."""

    format: str
    images: pa.Table
    annotations: pa.Table
    categories: pa.Table
    source: Source

    @property
    def root(self) -> str:
        """The folder that the `file` and `path` columns are relative to."""
        return self.source.storage.root

    def table(self, name: TableName) -> pa.Table:
        return getattr(self, name)

    def with_source(self, **changes: Any) -> "Dataset":
        return replace(self, source=replace(self.source, **changes))

    def with_faults(self, faults: Sequence[Fault]) -> "Dataset":
        return self.with_source(faults=[*self.source.faults, *faults])

    def with_details(self) -> "Dataset":
        """With `segmentation`, `keypoints` and `extra` filled. Select first: only the rows kept are read."""
        load = self.source.load_details
        return load(self).with_source(load_details=None) if load else self

    @cached_property
    def image_rows(self) -> Rows:
        """Each annotation's row in `images`, or `NO_ROW`."""
        return columns.integers(self.annotations["image"])

    @cached_property
    def category_rows(self) -> Rows:
        return columns.integers(self.annotations["category"])

    @cached_property
    def is_region(self) -> Mask:
        return columns.flags(self.annotations["ignore_region"])

    @cached_property
    def is_crowd(self) -> Mask:
        return columns.flags(self.annotations["iscrowd"])

    @cached_property
    def _classes(self) -> tuple[Rows, list[str]]:
        return columns.codes(self.categories["name"])

    @property
    def class_names(self) -> list[str]:
        """Distinct, in the source's order. Each COCO file declares its own, so `categories` repeats them."""
        return self._classes[1]

    @cached_property
    def class_rows(self) -> Rows:
        """Each annotation's position in `class_names`, or `NO_ROW`."""
        return columns.lookup(self._classes[0], self.category_rows, NO_ROW)

    @cached_property
    def splits(self) -> dict[str, Rows]:
        """The image rows of each split, training first."""
        split_codes, names = columns.codes(self.images["split"])
        members = {split: np.empty(0, np.int64) for split in self.source.label_files.values()}
        members |= {name: np.flatnonzero(split_codes == code) for code, name in enumerate(names)}
        others = self.images["other_splits"]
        also: dict[str, list[int]] = {}
        if others.null_count < len(others):
            for row, splits in enumerate(others.to_pylist()):
                for split in splits or ():
                    also.setdefault(split, []).append(row)
        for split, rows in also.items():
            members[split] = np.union1d(members.get(split, rows), rows)
        return {name: members[name] for name in sorted(members, key=split_order)}

    @property
    def corners(self) -> Quad:
        x0, y0, x1, y1 = (columns.floats(self.annotations[name]) for name in CORNERS)
        return x0, y0, x1, y1

    @property
    def stated_boxes(self) -> Quad:
        a, b, c, d = (columns.floats(self.annotations[name]) for name in STATED)
        return a, b, c, d

    @cached_property
    def boxes(self) -> Boxes:
        """The boxes, each in its image's `width` and `height`."""
        width, height = (columns.floats(self.images[side]) for side in ("width", "height"))
        return Boxes(
            self.corners,
            *self.source.convention.sides(self.stated_boxes),
            known=columns.present(self.annotations["x0"]),
            image_width=columns.lookup(width, self.image_rows, np.nan),
            image_height=columns.lookup(height, self.image_rows, np.nan),
        )

    def select(self, images: Mask | None = None, annotations: Mask | None = None) -> "Dataset":
        """The chosen images with their chosen annotations. Annotations that have no image are left out."""
        image_rows = np.arange(len(self.images)) if images is None else np.flatnonzero(images)
        new_row = np.full(len(self.images), NO_ROW)
        new_row[image_rows] = np.arange(len(image_rows))
        owners = columns.lookup(new_row, self.image_rows, NO_ROW)
        kept = np.flatnonzero(owners != NO_ROW if annotations is None else annotations & (owners != NO_ROW))
        return replace(
            self,
            images=columns.take(self.images, image_rows),
            annotations=columns.with_columns(columns.take(self.annotations, kept), image=owners[kept]),
        )

    def owner_rows(self, name: TableName, rows: Rows) -> Rows:
        """The image that each of these rows of a table is about, or `NO_ROW`."""
        if name is TableName.ANNOTATIONS:
            return self.image_rows[rows]
        return rows if name is TableName.IMAGES else np.full(len(rows), NO_ROW)

    def origins(self, name: TableName, rows: Rows) -> list[Origin]:
        """Where these rows of a table stand in the user's files."""
        records = columns.take(self.table(name).select(["file", "line", "index"]), rows).to_pylist()
        owners = columns.take(self.images.select(["path", "index"]), self.owner_rows(name, rows)).to_pylist()
        regions = self.is_region[rows] if name is TableName.ANNOTATIONS else np.zeros(len(rows), bool)
        origins = []
        for record, owner, is_region in zip(records, owners, regions, strict=True):
            array = f"/images/{owner['index']}/ignore_regions" if is_region else f"/{name}"
            pointer = None if record["index"] is None else f"{array}/{record['index']}"
            origins.append(Origin(record["file"], record["line"], pointer, owner["path"]))
        return origins

    def __repr__(self) -> str:
        return f"<Dataset {self.format}: {len(self.images):,} images, {len(self.annotations):,} annotations>"
