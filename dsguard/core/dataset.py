"""The one representation that every format is read into and written from."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE, NORMALISED_TOLERANCE, Boxes, Convention, Quad, to_pixels
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.faults import Fault
from dsguard.core.files import Listing, Storage
from dsguard.core.roles import split_order
from dsguard.core.schemas import CORNERS, STATED, TableName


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
    unread: Mapping[str, int] = field(default_factory=dict)
    """Sound records that are no objects with an area, such as lines and tags, by kind."""
    listing: Listing = field(default_factory=Listing)
    pairs_by_name: bool = False
    """Records state their image's path. Otherwise each image has a label file of the same name."""
    corrected_names: Mapping[int, str] = field(default_factory=dict)
    """By image row, what a wrongly stated path should say."""
    origin_format: str | None = None
    """What a Parquet dataset was converted from."""
    given_file: str | None = None
    """The label or config file that the user named, if they did not name a folder."""
    label_files: Mapping[str, str] = field(default_factory=dict)
    """The split of each COCO file."""
    headers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What each such file holds beside its records, such as COCO's `info`."""
    split_lists: Sequence[str] = ()
    """The list files that gave the splits."""
    split_files: Sequence[tuple[str, str]] = ()
    """Each split that a list or a config gives, with that file."""
    companions: Mapping[str, str] = field(default_factory=dict)
    """The file that travels with a label file: KITTI's calibration."""
    unlabelled_images: Sequence[str] = ()
    is_origin_guessed: bool = False
    """VOC was read as 0-based, and nobody said to."""
    has_unnamed_classes: bool = False
    """Nothing names the classes, so they are called by their numbers."""
    has_images: bool = False
    """Image files were looked for and opened."""
    load_details: Callable[["Dataset"], "Dataset"] | None = None
    """Fills the bulky columns that the reader left in the files."""
    load_extras: Callable[["Dataset"], "Dataset"] | None = None
    """Fills `extra` alone, in a format where that is quicker."""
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

    def links_outside(self, paths: Iterable[str], trusted: Iterable[str | os.PathLike[str]] = ()) -> dict[str, str]:
        """The paths that lead out of the dataset and of the `trusted` folders, each with where it leads."""
        allowed = [os.path.realpath(folder) for folder in (self.root, *trusted)]
        reals = ((path, self.source.storage.real_path(path)) for path in paths)
        return {path: real for path, real in reals if real and not any(map(Path(real).is_relative_to, allowed))}

    def with_details(self, shapes: bool = True) -> "Dataset":
        """With `extra` filled, and with `shapes` also `segmentation` and `keypoints`. Select first, to read less."""
        load = (not shapes and self.source.load_extras) or self.source.load_details
        return load(self).with_source(load_details=None, load_extras=None) if load else self

    @cached_property
    def image_rows(self) -> Rows:
        """Each annotation's row in `images`, or `NO_ROW`."""
        return columns.integers(self.annotations["image"])

    @cached_property
    def category_rows(self) -> Rows:
        return columns.integers(self.annotations["category"])

    @cached_property
    def rows_by_image(self) -> list[Rows]:
        """Each image's annotation rows, in their order."""
        order = np.argsort(self.image_rows, kind="stable")
        ends = np.searchsorted(self.image_rows[order], np.arange(len(self.images) + 1))
        return [order[start:end] for start, end in pairwise(ends.tolist())]

    @property
    def has_category_ids(self) -> bool:
        """The categories have ids of their own, and are not just numbered by their position."""
        return "coco" in (self.format, self.source.origin_format) and not self.categories["id"].null_count

    @cached_property
    def is_region(self) -> BoolArray:
        return columns.flags(self.annotations["ignore_region"])

    @cached_property
    def is_crowd(self) -> BoolArray:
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
        convention, (width, height) = self.source.convention, self._frames()
        sides, known = convention.sides(self.stated_boxes), columns.present(self.annotations[STATED[0]])
        if convention is not Convention.NORMALISED:
            return Boxes(self.corners, *sides, known, width, height, np.zeros(len(known), bool))
        is_nominal = np.isnan(width)
        width, height = (np.where(is_nominal, NOMINAL_SIDE, side) for side in (width, height))
        return Boxes(self._scaled(width, height), *sides, known, width, height, is_nominal, NORMALISED_TOLERANCE)

    def _frames(self) -> tuple[Floats, Floats]:
        width, height = (columns.floats(self.images[side]) for side in ("width", "height"))
        return columns.lookup(width, self.image_rows, np.nan), columns.lookup(height, self.image_rows, np.nan)

    def _scaled(self, width: Floats, height: Floats) -> Quad:
        x0, y0, x1, y1 = self.source.convention.to_corners(self.stated_boxes)
        return to_pixels(x0, width), to_pixels(y0, height), to_pixels(x1, width), to_pixels(y1, height)

    def with_image_sizes(self, width: Floats, height: Floats) -> "Dataset":
        """With the frame of each image's boxes, NaN where unknown. Normalised boxes get their corners from it."""
        sizes = {"width": columns.nullable(width), "height": columns.nullable(height)}
        data = replace(self, images=columns.with_columns(self.images, **sizes))
        if self.source.convention is not Convention.NORMALISED or np.isnan(width).all():
            return data
        frames = data._frames()
        unknown = np.isnan(frames[0]) | ~columns.present(self.annotations[STATED[0]])
        corners = (columns.nullable(side, unknown) for side in data._scaled(*frames))
        return replace(
            data, annotations=columns.with_columns(self.annotations, **dict(zip(CORNERS, corners, strict=True)))
        )

    def select(self, images: BoolArray | None = None, annotations: BoolArray | None = None) -> "Dataset":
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
        records = columns.take(self.table(name).select(["file", "line", "index", "pointer"]), rows).to_pylist()
        owners = columns.take(self.images.select(["path", "index"]), self.owner_rows(name, rows)).to_pylist()
        regions = self.is_region[rows] if name is TableName.ANNOTATIONS else np.zeros(len(rows), bool)
        origins = []
        for record, owner, is_region in zip(records, owners, regions, strict=True):
            array = f"/images/{owner['index']}/ignore_regions" if is_region else f"/{name}"
            is_in_array = record["index"] is not None and record["line"] is None
            pointer = f"{array}/{record['index']}" if is_in_array else record["pointer"]
            origins.append(Origin(record["file"], record["line"], pointer, owner["path"]))
        return origins

    def __repr__(self) -> str:
        return f"<Dataset {self.format}: {len(self.images):,} images, {len(self.annotations):,} annotations>"
