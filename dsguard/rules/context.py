"""What a rule is given: the dataset, the user's options, and arrays that several rules need."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from os.path import abspath, isdir, realpath, relpath, sep, splitdrive
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dsguard.core import columns, kernels
from dsguard.core.boxes import NOMINAL_SIDE, Boxes
from dsguard.core.classes import Labelling
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset, FilePosition
from dsguard.core.diagnostics import Case, Diagnostic, Rule, one_by_one
from dsguard.core.options import CheckOptions
from dsguard.core.roles import UNLISTED_SPLIT, Role, role_of
from dsguard.core.schemas import QUARTER_TURNS, TableName
from dsguard.core.source import FormatTraits
from dsguard.core.task import Task
from dsguard.core.trainer import Effect, Trainer
from dsguard.core.trainer_config import TrainerConfig
from dsguard.rules.misreading import Misreading, find_misreadings
from dsguard.rules.placeholders import lacking_2d_boxes
from dsguard.rules.repeats import first_with_same, first_with_same_id, shared
from dsguard.rules.scene import Scene

_MOST_STEPS_UP = 3
_ROUNDING = 1e-6  # 1.1 - 0.1 is a pixel, whatever floating point says


def labelled_before_rotation(data: Dataset) -> BoolArray:
    """Images that were labelled on the stored pixels, which EXIF then rotates."""
    sides = "width", "height", "actual_width", "actual_height"
    width, height, actual_width, actual_height = (columns.floats(data.images[side]) for side in sides)
    swapped: BoolArray = (width == actual_height) & (height == actual_width) & (width != height)
    return np.isin(columns.integers(data.images["orientation"]), QUARTER_TURNS) & swapped


class Context(Struct, frozen=True, eq=False, dict=True):
    data: Dataset
    options: CheckOptions

    @property
    def target(self) -> Trainer | None:
        return self.options.target

    @property
    def format(self) -> FormatTraits:
        return self.data.source.format

    @property
    def task(self) -> Task | None:
        return self.options.task

    @property
    def config(self) -> TrainerConfig | None:
        return self.options.trainer_config

    def forget_arrays(self) -> None:
        """They take as much room as the dataset, and are made again if they are needed."""
        for holder in (self, self.data):
            for name in [
                name for name in vars(holder) if isinstance(getattr(type(holder), name, None), cached_property)
            ]:
                del vars(holder)[name]
        columns.release_freed_memory()

    def effect(self, case: Case["Context"]) -> Effect | None:
        """On the target, in training."""
        return self.target.effect(self.format, case, self.task) if self.target else None

    def at_config(self, found: Diagnostic) -> Diagnostic:
        """A fault in a trainer's config, with its file named from the dataset's root if that is near."""
        whole, root = abspath(found.file or ""), self.data.root
        is_near = isdir(root) and splitdrive(whole)[0] == splitdrive(root)[0]
        path = relpath(realpath(whole), root) if is_near else whole
        path = whole if path.split(sep).count("..") > _MOST_STEPS_UP else path
        return replace(found, file=path.replace(sep, "/"))

    def thresholds(self, of: Rule["Context"]) -> Mapping[str, float]:
        """With the user's in place of the defaults."""
        return {**of.thresholds, **self.options.thresholds.get(of.name, {})}

    @cached_property
    def labelling(self) -> Labelling:
        return self.options.classes.apply(self.data)

    @cached_property
    def kept(self) -> BoolArray:
        """Annotations that reach the trainer. A fault in a box that the loader drops harms nothing."""
        return ~self.labelling.dropped

    @cached_property
    def objects(self) -> BoolArray:
        """Kept annotations that a model learns from: neither crowds nor ignore regions."""
        return self.kept & ~self.data.is_region & ~self.data.is_crowd

    def first_with_same_id(self, name: TableName) -> Rows:
        table = self.data.table(name)
        return first_with_same_id(table) if self.format.links_by_id else np.full(len(table), NO_ROW)

    @cached_property
    def label_file_rows(self) -> dict[str | None, int]:
        """The image of each label file, where an image has one of its own."""
        has_own = ~columns.flags(self.data.images["background"]) & (not self.format.states_image_paths)
        return {file: row for row, file in enumerate(columns.to_list(self.data.images["file"])) if has_own[row]}

    @cached_property
    def _records_by_place(self) -> dict[FilePosition, list[tuple[TableName, int]]]:
        reported = one_by_one(self.data.source.diagnostics)
        return self.data.records_at({(each.file, each.line, each.pointer) for each in reported})

    def records_at(self, found: Diagnostic) -> list[tuple[TableName, int]]:
        """The rows at a place that a reader reported."""
        return self._records_by_place[found.file, found.line, found.pointer]

    @cached_property
    def has_readable_label_file(self) -> bool:
        return not columns.flags(self.data.images["malformed"]).all()

    def images_of(self, splits: Iterable[str]) -> BoolArray:
        found = np.zeros(len(self.data.images), bool)
        for name in splits:
            found[self.data.splits[name]] = True
        return found

    def images_with_role(self, *roles: Role) -> BoolArray:
        return self.images_of(name for name in self.data.splits if role_of(name) in roles)

    @cached_property
    def training_splits(self) -> list[str]:
        """Those whose name says so. Where none does, whatever is there is what will be trained on."""
        return [name for name in self.data.splits if role_of(name) is Role.TRAIN] or list(self.data.splits)

    def trains_on(self, split: str | None) -> bool:
        return split in self._training_split_set

    @cached_property
    def _training_split_set(self) -> set[str]:
        return set(self.training_splits)

    @cached_property
    def training_images(self) -> BoolArray:
        return self.images_of(self.training_splits)

    @cached_property
    def evaluated_images(self) -> BoolArray:
        """Where no split is for training by its name, any may be for either."""
        has_roles = any(role_of(name) is Role.TRAIN for name in self.data.splits)
        splits = (name for name in self.data.splits if not (has_roles and role_of(name) is Role.TRAIN))
        return self.images_of(name for name in splits if name != UNLISTED_SPLIT)

    @cached_property
    def keeps_its_image(self) -> BoolArray:
        """The annotations that count when a target looks for images with no box."""
        is_crowd = self.data.is_crowd & (not (self.target and self.target.keeps_images_of_crowds))
        counts: BoolArray = (self.labelling.labels != NO_ROW) & ~is_crowd
        return counts

    @cached_property
    def dropped_as_empty(self) -> BoolArray:
        is_empty: BoolArray = self.per_image(self.keeps_its_image) == 0
        return is_empty & bool(self.target and self.target.drops_empty_images)

    @cached_property
    def left_out_as_difficult(self) -> BoolArray:
        if not (self.target and self.format in self.target.drops_difficult_in):
            return np.zeros(len(self.data.annotations), bool)
        return columns.flags(kernels.contains(self.data.annotations["extra"], '"difficult":true'))

    @cached_property
    def ignored_as_small(self) -> BoolArray:
        least = self.target.ignores_under.get(self.format) if self.target else None
        if not least:
            return np.zeros(len(self.data.annotations), bool)
        x0, y0, x1, y1 = np.trunc(self.data.stated_boxes)
        is_small: BoolArray = np.minimum(x1 - x0, y1 - y0) < least
        return is_small

    def details(self, chosen: BoolArray, column: str) -> dict[int, Any]:
        """By row, the `segmentation` or the `keypoints` of these annotations, if they have an image."""
        chosen = chosen & (self.data.image_rows != NO_ROW)
        if not chosen.any():
            return {}
        texts = self.data.select(annotations=chosen).with_details().annotations[column].to_pylist()
        return {row: json.loads(text) for row, text in zip(np.flatnonzero(chosen).tolist(), texts, strict=True) if text}

    def of_images(self, images: BoolArray) -> BoolArray:
        """The annotations of these images."""
        return columns.lookup(images, self.data.image_rows, False)

    def per_image(self, annotations: BoolArray) -> Rows:
        """How many of these annotations each image has."""
        owners = self.data.image_rows[annotations]
        return np.bincount(owners[owners != NO_ROW], minlength=len(self.data.images))

    @cached_property
    def declared_before_rotation(self) -> BoolArray:
        return labelled_before_rotation(self.data)

    @cached_property
    def wrong_size(self) -> BoolArray:
        """Images whose declared size is believable, and is not the file's."""
        (width, height), (actual_width, actual_height) = (
            self.data.image_sizes("declared"),
            self.data.image_sizes("actual"),
        )
        differs: BoolArray = (np.abs(width - actual_width) > 0) | (np.abs(height - actual_height) > 0)
        return differs & (width > 0) & (height > 0) & ~self.declared_before_rotation

    @cached_property
    def _boxes_with_trusted_sizes(self) -> Boxes:
        """The boxes but for placeholders, with no image size where that is in doubt: the doubt is the finding."""
        boxes, doubtful = self.data.boxes, self.wrong_size | shared(self.first_with_same_id(TableName.IMAGES))
        if self.lacks_2d_box.any():
            boxes = replace(boxes, known=boxes.known & ~self.lacks_2d_box)
        if not doubtful.any():
            return boxes
        unknown = self.of_images(doubtful)
        width, height = (np.where(unknown, np.nan, side) for side in (boxes.image_width, boxes.image_height))
        return replace(boxes, image_width=width, image_height=height)

    @cached_property
    def misreadings(self) -> list[Misreading]:
        return find_misreadings(self.data, self._boxes_with_trusted_sizes)

    @cached_property
    def misreadings_by_first_row(self) -> dict[int, Misreading]:
        return {int(each.rows[0]): each for each in reversed(self.misreadings)}

    @cached_property
    def lacks_2d_box(self) -> BoolArray:
        return lacking_2d_boxes(self.data)

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.data, self.kept, is_trained=self.task is Task.BOXES_3D)

    @cached_property
    def boxes(self) -> Boxes:
        """The boxes that can be judged, which those in the wrong convention cannot."""
        if not self.misreadings:
            return self._boxes_with_trusted_sizes
        known = self._boxes_with_trusted_sizes.known.copy()
        known[np.concatenate([each.rows for each in self.misreadings])] = False
        return replace(self._boxes_with_trusted_sizes, known=known)

    @cached_property
    def beyond_limits(self) -> BoolArray:
        """Rows with a number outside the format's valid range. Loaders do not look at a box's edges."""
        if self.format.valid_range is None:
            return np.zeros(len(self.data.annotations), bool)
        low, high = self.format.valid_range
        has_keypoints = columns.present(self.data.annotations["keypoint_numbers"])
        sides = self.data.stated_boxes
        beyond: BoolArray = np.logical_or.reduce([(side < low) | ((side > high) & ~has_keypoints) for side in sides])
        return beyond

    @cached_property
    def resize_factor(self) -> Floats:
        """For each box. With no image size, the largest that the training size allows."""
        size, boxes = self.options.train_size, self.boxes
        return np.where(boxes.is_nominal, size.long / NOMINAL_SIDE, size.scale(boxes.image_width, boxes.image_height))

    @cached_property
    def shorter_sides(self) -> dict[str, Floats]:
        """Each box's shorter side in pixels, at each stage on its way to the model. NaN where unknown."""

        def shorter(x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
            return np.minimum(x1 - x0, y1 - y0) + _ROUNDING

        boxes, given = self.boxes, shorter(*self.boxes.corners)
        clipped, cut = given.copy(), np.flatnonzero(~(boxes.overshoot <= 0) | np.isnan(given))
        clipped[cut] = shorter(*boxes.clipped(cut))
        resized = clipped * self.resize_factor
        given[self.boxes.is_nominal] = clipped[self.boxes.is_nominal] = np.nan
        return {"given": given, "clipped": clipped, "resized": resized}

    @cached_property
    def filtered_as_thin(self) -> BoolArray:
        """Boxes that the target drops for their size; with no target, those that most loaders drop."""
        sides, target = self.shorter_sides, self.target
        if target is None:
            return self.boxes.usable & (sides["clipped"] < 1)
        is_thin = sides["given"] < target.min_side
        if target.min_resized_side:
            is_thin |= sides["resized"] <= target.min_resized_side + 100 * _ROUNDING
        return self.boxes.usable & is_thin

    @cached_property
    def first_with_same_box(self) -> Rows:
        """For each box that an earlier one in its image has too, to a hundredth of a pixel, that one's row."""
        rows = np.flatnonzero(self.boxes.usable & self.kept & ~self.data.is_region & (self.data.image_rows != NO_ROW))

        def keys(rows: Rows, sides: int) -> list[Any]:
            corners = (np.round(side[rows] * 100).clip(-(2**62), 2**62) for side in self.boxes.corners[:sides])
            return [self.data.image_rows[rows], self.data.is_crowd[rows], *corners]

        rows = np.flatnonzero(shared(first_with_same(len(self.kept), rows, keys(rows, 1))))  # one side rules most out
        return first_with_same(len(self.kept), rows, keys(rows, 4))


rule = Rule[Context]
