"""Which of a dataset's rows a smoke run may feed to a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsguard.checking import Inspection
from dsguard.model import columns
from dsguard.model.columns import NO_ROW, Mask, Rows
from dsguard.model.dataset import Dataset
from dsguard.model.roles import Role, role_of
from dsguard.model.schemas import TableName


@dataclass(frozen=True)
class Pool:
    """Rows with a static error are left out, so that they cannot mask a model's fault, unless `raw`."""

    inspection: Inspection
    raw: bool

    @property
    def data(self) -> Dataset:
        return self.inspection.data

    def _per_image(self, annotations: Mask) -> Rows:
        owners = self.data.image_rows[annotations]
        return np.bincount(owners[owners != NO_ROW], minlength=len(self.data.images))

    @cached_property
    def images(self) -> Mask:
        if self.raw:
            return np.ones(len(self.data.images), bool)
        found = columns.present(self.data.images["path"]) | (not self.data.source.has_images)
        return found & ~self.inspection.spoiled(TableName.IMAGES)

    @cached_property
    def records(self) -> Mask:
        """The annotations that a copy of the dataset keeps, crowds and ignore regions too."""
        in_image: Mask = columns.lookup(self.images, self.data.image_rows, False)
        return in_image if self.raw else in_image & ~self.inspection.spoiled(TableName.ANNOTATIONS)

    @cached_property
    def _meant_for_training(self) -> Mask:
        return ~(self.data.is_crowd | self.data.is_region | self.inspection.labelling.dropped)

    @cached_property
    def boxes(self) -> Mask:
        """The annotations that become targets."""
        sound = self.data.boxes.known if self.raw else self.data.boxes.usable & (self.labels > 0)
        return self.records & self._meant_for_training & sound

    @cached_property
    def labels(self) -> Rows:
        """From 1, since 0 is background. -1 where the class is not listed, as naive loaders have it."""
        labels = self.inspection.labelling.labels
        return np.where(labels == NO_ROW, -1, labels + 1)

    @cached_property
    def box_counts(self) -> Rows:
        return self._per_image(self.boxes)

    @cached_property
    def training(self) -> Mask:
        """The images of the splits that are trained on."""
        splits = self.data.splits
        by_role = ([rows for name, rows in splits.items() if role_of(name) is role] for role in (Role.TRAIN, None))
        members = np.zeros(len(self.data.images), bool)
        for rows in next(filter(None, by_role), list(splits.values())):
            members[rows] = True
        return members & self.images

    @cached_property
    def backgrounds(self) -> Mask:
        """Training images that have no boxes in the source, unlike those whose boxes were all left out."""
        unlabelled: Mask = self._per_image(self._meant_for_training) == 0
        return self.training & unlabelled

    def mask_of(self, image_rows: list[int]) -> Mask:
        chosen = np.zeros(len(self.data.images), bool)
        chosen[image_rows] = True
        return chosen

    def boxes_in(self, image_rows: list[int]) -> Rows:
        return np.flatnonzero(self.boxes & columns.lookup(self.mask_of(image_rows), self.data.image_rows, False))
