"""Which of a dataset's rows a smoke run may feed to a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsguard.checking.inspection import Inspection
from dsguard.core import columns
from dsguard.core.boxes import Quad
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.schemas import TableName


@dataclass(frozen=True)
class EligibleRows:
    """Rows with a static error are left out, so that they cannot mask a model's fault, unless `raw`."""

    inspection: Inspection
    raw: bool

    @property
    def data(self) -> Dataset:
        return self.inspection.data

    @cached_property
    def images(self) -> BoolArray:
        if self.raw:
            return np.ones(len(self.data.images), bool)
        found = columns.present(self.data.images["path"]) | (not self.data.source.has_images)
        return found & ~self.inspection.invalid(TableName.IMAGES)

    @cached_property
    def records(self) -> BoolArray:
        """The annotations that a copy of the dataset keeps, crowds and ignore regions too."""
        in_image = self.inspection.context.of_images(self.images)
        return in_image if self.raw else in_image & ~self.inspection.invalid(TableName.ANNOTATIONS)

    @cached_property
    def boxes(self) -> BoolArray:
        """The annotations that become targets."""
        valid = self.data.boxes.known if self.raw else self.data.boxes.usable & (self.labels > 0)
        return self.records & self.inspection.context.objects & valid

    @cached_property
    def labels(self) -> Rows:
        """From 1, since 0 is background. -1 where the class is not listed, as naive loaders have it."""
        labels = self.inspection.labelling.labels
        return np.where(labels == NO_ROW, -1, labels + 1)

    @cached_property
    @np.errstate(all="ignore")
    def corners(self) -> Quad:
        """A naive loader takes a VOC box to be `xmax - xmin` wide, which is a pixel less than we do."""
        boxes = self.data.boxes
        x0, y0, _, _ = boxes.corners
        if self.raw and self.data.source.box_format.origin:
            return x0, y0, x0 + boxes.stated_width, y0 + boxes.stated_height
        return boxes.corners

    @cached_property
    def box_counts(self) -> Rows:
        return self.inspection.context.per_image(self.boxes)

    @cached_property
    def training(self) -> BoolArray:
        """The images that the trainer's loader would go through."""
        context = self.inspection.context
        drops_empty = context.target is not None and context.target.drops_empty_images
        return context.training_images & self.images & ((self.box_counts > 0) | (not drops_empty))

    @cached_property
    def backgrounds(self) -> BoolArray:
        """Training images that have no boxes in the source, unlike those whose boxes were all left out."""
        context = self.inspection.context
        unlabelled: BoolArray = context.per_image(context.objects) == 0
        return self.training & unlabelled

    @cached_property
    def trained_classes(self) -> int:
        """How many have a box in a training image."""
        labels = self.labels[self.boxes & self.inspection.context.of_images(self.training)]
        return len(np.unique(labels[labels > 0]))

    @property
    def num_classes(self) -> int:
        """Including background."""
        stated, target = self.inspection.options.num_classes, self.inspection.context.target
        if stated is None:
            return len(self.inspection.labelling.names) + 1
        return stated if target and target.counts_background else stated + 1

    def boxes_in(self, image_rows: list[int]) -> Rows:
        return np.flatnonzero(self.boxes & np.isin(self.data.image_rows, image_rows))
