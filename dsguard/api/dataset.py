"""`dsguard.Dataset`: the tables, with the ways to look at them and to train on them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

import numpy as np

from dsguard.checking.inspection import run_rules
from dsguard.core import columns, dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import CheckOptions, PathLike, ReadOptions
from dsguard.core.schemas import TableName
from dsguard.core.wording import listed
from dsguard.parallel import Runner, no_progress

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

    from dsguard.operations.viewing.tensors import TorchDataset, Transforms


class Loaded(NamedTuple):
    """How a dataset was read, and how many images and annotations that gave."""

    path: PathLike
    read: ReadOptions
    rows: tuple[int, int]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(dataset.Dataset):
    """Three flat Arrow tables. A row's identity is its position: source ids may repeat or dangle."""

    loaded: Loaded | None = None

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each annotation, indexed by its row in `annotations`, as `select` takes them."""
        from dsguard.operations.viewing.frames import as_frame

        return as_frame(self)

    def draw(self, image: SupportsIndex | str) -> "Image":
        """An image, by its row or its name, with its boxes, masks and keypoints."""
        from dsguard.operations.viewing.drawing import drawn

        if isinstance(image, str):
            names = zip(self.image_names(), self.images["path"].to_pylist(), strict=True)
            if len(rows := [row for row, own in enumerate(names) if image in own]) != 1:
                raise UsageError(f"{len(rows)} images are called {image}: give a row of `images`, or its `path`")
            image = rows[0]
        return drawn(self, int(columns.chosen([image.__index__()], len(self.images)).argmax()))

    def to_torch(
        self, split: str | None = None, *, transforms: "Transforms | None" = None, skip_invalid: bool = False
    ) -> "TorchDataset":
        """A split, or every image, as torchvision's `(image, target)`, with labels from 1.

        Crowds and ignore regions are left out. Raises `DatasetError` if an image or a box that it would give has an
        error, unless `skip_invalid` leaves those out too.
        """
        try:
            from dsguard.operations.viewing.tensors import TorchDataset
        except ImportError as error:
            raise UsageError("to_torch needs torch and torchvision, which the [smoke] extra installs") from error
        if split is not None and split not in self.splits:
            raise UsageError(f"there is no split called {split}: the dataset has {listed(list(self.splits))}")
        if not self.source.has_images:
            raise UsageError("to_torch needs the images: load the dataset without labels_only")
        rows = np.arange(len(self.images)) if split is None else self.splits[split]
        own = self.select(rows, ~self.is_region & ~self.is_crowd).with_details()
        with Runner(1, no_progress, None) as runner:
            inspection = run_rules(own.with_source(diagnostics=()), CheckOptions(), runner)
        images, boxes = (~inspection.invalid(table) for table in (TableName.IMAGES, TableName.ANNOTATIONS))
        if not (skip_invalid or (images.all() and boxes.all())):
            raise inspection.report().as_error("some images or boxes have errors (skip_invalid=True leaves those out)")
        return TorchDataset(own.select(images, boxes).with_rotations_as_polygons(), rows[images].tolist(), transforms)

    def _repr_html_(self) -> str:
        from dsguard.output.notebook import notebook_html

        return notebook_html(self)
