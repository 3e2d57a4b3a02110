"""The one representation that every format is read into and written from."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from msgspec import structs

from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE, NORMALISED_TOLERANCE, Boxes, BoxFormat, Quad, to_pixels
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.diagnostics import Diagnostics, SourceLocation
from dsguard.core.errors import UsageError
from dsguard.core.files import base_name, is_image_name, stem
from dsguard.core.mounts import MountedStorage
from dsguard.core.outlines import ring_of_box, rotated
from dsguard.core.roles import split_order
from dsguard.core.schemas import CORNERS, STATED, MaskType, TableName
from dsguard.core.source import Inventory, Source, join_sources

FilePosition = tuple[str | None, int | None, str | None]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Three flat Arrow tables. A row's identity is its position: source ids may repeat or dangle."""

    images: pa.Table
    annotations: pa.Table
    categories: pa.Table
    source: Source

    @property
    def format(self) -> str:
        return self.source.format.name

    @property
    def root(self) -> str:
        """The folder that the `file` and `path` columns are relative to."""
        return self.source.storage.root

    @property
    def inventory(self) -> Inventory:
        return self.source.inventory

    def table(self, name: TableName) -> pa.Table:
        return getattr(self, name)

    def with_tables(self, **tables: Any) -> Self:
        return replace(self, **tables)

    def with_images(self, **values: Any) -> Self:
        """With new values in these columns, as are the next two."""
        return replace(self, images=columns.with_columns(self.images, **values))

    def with_annotations(self, **values: Any) -> Self:
        return replace(self, annotations=columns.with_columns(self.annotations, **values))

    def with_categories(self, **values: Any) -> Self:
        return replace(self, categories=columns.with_columns(self.categories, **values))

    def with_source(self, **changes: Any) -> Self:
        return replace(self, source=structs.replace(self.source, **changes))

    def with_inventory(self, **changes: Any) -> Self:
        return self.with_source(inventory=structs.replace(self.inventory, **changes))

    def with_diagnostics(self, found: Diagnostics) -> "Dataset":
        return self.with_source(diagnostics=[*self.source.diagnostics, *found])

    def with_remarks(self, *remarks: str) -> "Dataset":
        return self.with_source(remarks=[*self.source.remarks, *remarks])

    def links_outside(self, paths: Iterable[str]) -> dict[str, str]:
        """The paths that lead out of the dataset and of its trusted folders, each with where it leads."""
        allowed = {Path(os.path.realpath(folder)) for folder in (self.root, *self.inventory.trusted_folders)}
        reals = ((path, self.source.storage.real_path(path)) for path in paths)
        return {path: real for path, real in reals if real and allowed.isdisjoint([Path(real), *Path(real).parents])}

    def with_details(self, shapes: bool = True) -> "Dataset":
        """With `extra` filled, and with `shapes` also `segmentation` and `keypoints`. Select first, to read less."""
        loaded: Dataset = self.source.load_details(self, shapes) if self.source.load_details else self
        return loaded.with_source(load_details=None, load_digests=None)

    @cached_property
    def unread_count(self) -> int:
        """The files and records that could not be read, and that the tables therefore lack."""
        return sum(found.count for found in self.source.diagnostics if found.case.loses_records)

    @cached_property
    def image_rows(self) -> Rows:
        """Each annotation's row in `images`, or `NO_ROW`."""
        return columns.integers(self.annotations["image"])

    @cached_property
    def category_rows(self) -> Rows:
        return columns.integers(self.annotations["category"])

    @cached_property
    def _in_image_order(self) -> tuple[Rows, Rows]:
        """The annotation rows by image, and where each image's start."""
        order = np.argsort(self.image_rows, kind="stable")
        return order, np.searchsorted(self.image_rows[order], np.arange(len(self.images) + 1))

    @cached_property
    def rows_by_image(self) -> list[Rows]:
        """Each image's annotation rows, in their order."""
        return columns.rows_by_code(self.image_rows, len(self.images))

    def rows_of(self, images: Rows) -> tuple[Rows, Rows]:
        """For each annotation of these images in turn, its image's position among them, and its row."""
        order, starts = self._in_image_order
        owners, positions = columns.ranges(starts[images], starts[images + 1] - starts[images])
        return owners, order[positions]

    def rows_of_split(self, name: str) -> Rows:
        """Its annotation rows, in their order. There may be a split for each clip, so the others are not looked at."""
        return np.sort(self.rows_of(self.splits.get(name, np.empty(0, int)))[1])

    @cached_property
    def _rows_by_file(self) -> dict[TableName, dict[str | None, Rows]]:
        return {}

    def rows_in_file(self, name: TableName, file: str | None) -> Rows:
        if name not in self._rows_by_file:
            codes, files = columns.codes(self.table(name)["file"])
            self._rows_by_file[name] = dict(zip(files, columns.rows_by_code(codes, len(files)), strict=True))
        return self._rows_by_file[name].get(file, np.empty(0, int))

    @property
    def has_category_ids(self) -> bool:
        """The categories have ids of their own, and are not just numbered by their position."""
        return self.source.has_class_ids and not self.categories["id"].null_count

    @property
    def has_unnamed_classes(self) -> bool:
        """The labels give numbers, and no file names them."""
        return not self.categories["id"].null_count and not columns.present(self.categories["file"]).any()

    @cached_property
    def has_mask(self) -> BoolArray:
        return columns.integers(self.annotations["mask_type"]) > 0

    @property
    def row_shapes(self) -> str:
        """The value of `--shapes` that keeps what its rows hold."""
        points = columns.integers(self.annotations["polygon_points"])
        if (columns.integers(self.annotations["keypoint_numbers"]) > 0).any():
            return "pose"
        return "box" if not (points > 0).any() else "obb" if (points == 4).all() else "polygon"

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
        named = (split for split, _ in self.source.label_files.values() if split)
        members = dict[str, Rows]((split, np.empty(0, np.int64)) for split in named)
        members |= zip(names, columns.rows_by_code(split_codes, len(names)), strict=True)
        others = self.images["other_splits"]
        also: dict[str, list[int]] = {}
        if others.null_count < len(others):
            for row, splits in enumerate(others.to_pylist()):
                for split in splits or ():
                    also.setdefault(split, []).append(row)
        for split, rows in also.items():
            members[split] = np.union1d(members.get(split, rows), rows)
        return {name: members[name] for name in sorted(members, key=split_order)}

    def boxes_by_split(self) -> dict[str, dict[str, int]]:
        """By split, then by class."""

        def counts(split: str) -> list[int]:
            classes = self.class_rows[self.rows_of_split(split)]
            found: list[int] = np.bincount(classes + 1, minlength=len(self.class_names) + 1).tolist()
            return found[1:]

        return {name: dict(zip(self.class_names, counts(name), strict=True)) for name in self.splits}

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
        box_format, (width, height) = self.source.box_format, self._frames()
        sides, known = box_format.sides(self.stated_boxes), columns.present(self.annotations[STATED[0]])
        if not box_format.normalised:
            return Boxes(self.corners, *sides, known, width, height, np.zeros(len(known), bool))
        is_nominal = np.isnan(width)
        width, height = (np.where(is_nominal, NOMINAL_SIDE, side) for side in (width, height))
        return Boxes(self._scaled(width, height), *sides, known, width, height, is_nominal, NORMALISED_TOLERANCE)

    def image_sizes(self, kind: Literal["declared", "actual"] | None = None) -> tuple[Floats, Floats]:
        """Each image's width and height, or NaN. With no `kind`, those of the frame that its boxes are in."""
        prefix = f"{kind}_" if kind else ""
        return columns.floats(self.images[f"{prefix}width"]), columns.floats(self.images[f"{prefix}height"])

    def _frames(self) -> tuple[Floats, Floats]:
        width, height = self.image_sizes()
        return columns.lookup(width, self.image_rows, np.nan), columns.lookup(height, self.image_rows, np.nan)

    def _scaled(self, width: Floats, height: Floats) -> Quad:
        x0, y0, x1, y1 = self.source.box_format.to_corners(self.stated_boxes)
        return to_pixels(x0, width), to_pixels(y0, height), to_pixels(x1, width), to_pixels(y1, height)

    def with_image_sizes(self, width: Floats, height: Floats) -> "Dataset":
        """With the frame of each image's boxes, NaN where unknown. Normalised boxes get their corners from it."""
        data = self.with_images(width=columns.nullable(width), height=columns.nullable(height))
        if not self.source.box_format.normalised or np.isnan(width).all():
            return data
        frames = data._frames()
        return data._with_sides(CORNERS, data._scaled(*frames), ~np.isnan(frames[0]))

    def with_corners(self) -> "Dataset":
        """Computed from stated boxes that are in pixels."""
        return self._with_sides(CORNERS, self.source.box_format.to_corners(self.stated_boxes))

    @cached_property
    def is_rotated(self) -> BoolArray:
        """The stated box is still to be rotated about its centre. With a mask, that has been done."""
        return columns.present(self.annotations["rotation"]) & ~self.has_mask

    @np.errstate(all="ignore")
    def with_rotated_corners(self) -> "Dataset":
        """With the corners around each such box once it is rotated."""
        if not self.is_rotated.any():
            return self
        (x0, y0, x1, y1), angle = self.corners, np.radians(columns.floats(self.annotations["rotation"]))
        cos, sin, width, height = np.abs(np.cos(angle)), np.abs(np.sin(angle)), x1 - x0, y1 - y0
        dx, dy = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
        around = np.round([x0 - dx, y0 - dy, x1 + dx, y1 + dy], 6)
        return self._with_sides(CORNERS, list(np.where(self.is_rotated, around, self.corners)))

    def with_boxes(self, corners: Quad, box_format: BoxFormat) -> "Dataset":
        """With these corners, stated in a pixel format. Boxes that do not change keep the source's own numbers."""
        stated = [np.round(side, 10) for side in box_format.from_corners(corners)]  # 38.99, not 38.99000000000001
        if box_format == self.source.box_format:
            same = np.logical_and.reduce([new == old for new, old in zip(corners, self.corners, strict=True)])
            stated = [np.where(same, old, new) for new, old in zip(stated, self.stated_boxes, strict=True)]
        return self._with_sides((*CORNERS, *STATED), (*corners, *stated)).with_source(box_format=box_format)

    def with_rotations_as_polygons(self) -> "Dataset":
        """For a dataset with its details. Each rotated box becomes a polygon, and the box around it."""
        if not len(rows := np.flatnonzero(self.is_rotated & self.boxes.known & ~self.boxes.non_finite)):
            return self
        box_format, degrees = self.source.box_format, columns.floats(self.annotations["rotation"])
        boxes, masks = (
            np.column_stack(box_format.to_corners(self.stated_boxes)),
            self.annotations["segmentation"].to_pylist(),
        )
        for row in rows.tolist():
            ring = ring_of_box(boxes[row])
            masks[row] = json.dumps([np.round(rotated(ring, ring.mean(axis=0), degrees[row]), 6).ravel().tolist()])
        is_chosen, kinds = columns.chosen(rows, len(masks)), columns.integers(self.annotations["mask_type"], 0)
        stated = np.where(is_chosen, np.round(box_format.from_corners(self.corners), 6), self.stated_boxes)
        data = self.with_annotations(segmentation=masks, mask_type=np.where(is_chosen, MaskType.POLYGON, kinds))
        return data._with_sides(STATED, list(stated))

    def _with_sides(self, names: Sequence[str], sides: Sequence[Floats], known: BoolArray | bool = True) -> "Dataset":
        no_box = ~(columns.present(self.annotations[STATED[0]]) & known)
        return self.with_annotations(**{n: columns.nullable(s, no_box) for n, s in zip(names, sides, strict=True)})

    def image_names(self) -> list[str]:
        """Each image's name in the source, with any folders that the labels themselves give it."""

        def name(stated: str | None, path: str | None, label_file: str, is_background: bool) -> str:
            stated = (stated or "").replace("\\", "/")
            if not self.source.format.states_image_paths:
                if path or is_background:
                    return base_name(path or stated)
                suffix = posixpath.splitext(stated)[1] if is_image_name(stated) else self.source.format.image_suffix
                return stem(label_file) + ("" if is_image_name(stem(label_file)) else suffix)
            if stated and not path and "/" not in stated:  # the usual case, and much quicker
                return stated
            stated = posixpath.normpath(stated)
            if path:
                return stated if f"/{path}".endswith(f"/{stated}") and not stated.startswith("..") else base_name(path)
            return base_name(stated) if re.match(r"/|\.\./|\w+:/", stated) else stated

        return list(
            map(name, *(columns.to_list(self.images[each]) for each in ("file_name", "path", "file", "background")))
        )

    def select(self, images: npt.ArrayLike | None = None, annotations: npt.ArrayLike | None = None) -> Self:
        """The chosen images with their chosen annotations, in the dataset's order. Those with no image are left out.

        Each choice is row numbers, or a boolean for every row.
        """
        image_rows = np.flatnonzero(columns.chosen(images, len(self.images)))
        new_row = np.full(len(self.images), NO_ROW)
        new_row[image_rows] = np.arange(len(image_rows))
        owners = columns.lookup(new_row, self.image_rows, NO_ROW)
        kept = np.flatnonzero(columns.chosen(annotations, len(self.annotations)) & (owners != NO_ROW))
        images, annotations = (
            table if len(rows) == len(table) else columns.take(table, rows)
            for table, rows in ((self.images, image_rows), (self.annotations, kept))
        )
        return replace(self, images=images, annotations=annotations).with_annotations(image=owners[kept])

    def with_splits(self, splits: Mapping[str, npt.ArrayLike]) -> Self:
        """With each image in the splits that choose it, as for `select`. It may be in several, and must be in one."""
        names: list[list[str]] = [[] for _ in range(len(self.images))]
        for name, choice in splits.items():
            if not (isinstance(name, str) and name):
                raise UsageError(f"a split needs a name, not {name!r}")
            for row in columns.chosen_rows(choice, len(names)).tolist():
                names[row].append(name)
        if [] in names:
            raise UsageError(f"no split has the image in row {names.index([])}: select the images first")
        files = {path: file._replace(split=None) for path, file in self.source.label_files.items()}
        data = self.with_images(split=[each[0] for each in names], other_splits=[each[1:] for each in names])
        return data.with_source(label_files=files, split_files=(), is_rearranged=True)

    @classmethod
    def concat(cls, datasets: Iterable["Dataset"]) -> Self:
        """The rows of all of them, in order. Classes and splits with one name become one.

        The root is the first one's, and the files of the others have whole paths.
        """
        parts = [data.with_details() for data in datasets]
        if len({data.source.has_images for data in parts}) != 1:
            raise UsageError("concat needs at least one dataset, and all with their images or all without")
        # Selections of one dataset share its files and its categories, which count once.
        keys = [(id(data.source.storage), id(data.categories)) for data in parts]
        storage, sources, categories = MountedStorage(parts[0].source.storage), list[Any](), list[pa.Table]()
        starts: dict[tuple[int, int], tuple[str, int]] = {}
        for key, data in dict(zip(keys, parts, strict=True)).items():
            storage, top = storage.mount(data.source.storage) if starts else (storage, "")
            starts[key] = top, sum(map(len, categories))
            sources.append((top, data.source))
            categories.append(columns.under_folder(data.categories, top, "file"))
        source, images, annotations = join_sources(storage, sources), list[pa.Table](), []
        for (top, first_category), data in zip(map(starts.__getitem__, keys), parts, strict=True):
            data = data._fitted_to(source, sum(map(len, images)), first_category)
            images.append(
                columns.under_folder(data.images, top, "file", "path", "calibration_file", "point_cloud_file")
            )
            annotations.append(columns.under_folder(data.annotations, top, "file"))
        return cls(pa.concat_tables(images), pa.concat_tables(annotations), pa.concat_tables(categories), source)

    def _fitted_to(self, source: Source, first_image: int, first_category: int) -> "Dataset":
        data = self if source.format == self.source.format else self.with_images(file_name=self.image_names())
        data = data.with_rotations_as_polygons()
        if source.box_format != self.source.box_format:
            if (self.boxes.is_nominal & self.boxes.known).any():
                raise UsageError(f"the boxes of {self.root} are normalised, and need their images to become pixels")
            data = data.with_boxes(data.corners, source.box_format)
        links = {"image": (self.image_rows, first_image), "category": (self.category_rows, first_category)}
        moved = {name: np.where(rows == NO_ROW, NO_ROW, rows + first) for name, (rows, first) in links.items()}
        return data.with_annotations(**{name: columns.row_numbers(rows) for name, rows in moved.items()})

    def owner_rows(self, name: TableName, rows: Rows) -> Rows:
        """The image that each of these rows of a table is about, or `NO_ROW`."""
        if name is TableName.ANNOTATIONS:
            return self.image_rows[rows]
        return rows if name is TableName.IMAGES else np.full(len(rows), NO_ROW)

    def locations(self, name: TableName, rows: Rows) -> list[SourceLocation]:
        """Where these rows of a table stand in the user's files."""
        records = columns.take(self.table(name).select(["file", "line", "index", "pointer"]), rows).to_pylist()
        owners = columns.take(self.images.select(["path", "index"]), self.owner_rows(name, rows)).to_pylist()
        regions = self.is_region[rows] if name is TableName.ANNOTATIONS else np.zeros(len(rows), bool)
        found = []
        for record, owner, is_region in zip(records, owners, regions, strict=True):
            array = f"/images/{owner['index']}/ignore_regions" if is_region else f"/{name}"
            is_in_array = record["index"] is not None and record["line"] is None
            pointer = f"{array}/{record['index']}" if is_in_array else record["pointer"]
            found.append(SourceLocation(record["file"], record["line"], pointer, owner["path"]))
        return found

    def records_at(self, places: Collection[FilePosition]) -> dict[FilePosition, list[tuple[TableName, int]]]:
        """The rows that stand at these files, lines and pointers. XML may have several on one line."""
        found: dict[FilePosition, list[tuple[TableName, int]]] = {place: [] for place in places}
        lines, pointers = [line for _, line, _ in places if line], {pointer for *_, pointer in places if pointer}
        indexes = [int(last[1]) for pointer in pointers if (last := re.search(r"/(\d{1,9})$", pointer))]
        for name in TableName if places else ():
            table = self.table(name)
            is_near = np.isin(columns.integers(table["line"]), lines) | columns.present(table["pointer"])
            rows = np.flatnonzero(is_near | np.isin(columns.integers(table["index"]), indexes))
            for row, location in zip(rows.tolist(), self.locations(name, rows), strict=True):
                found.get(location[:3], []).append((name, row))
        return found

    def __repr__(self) -> str:
        return f"<Dataset {self.format}: {len(self.images):,} images, {len(self.annotations):,} annotations>"
