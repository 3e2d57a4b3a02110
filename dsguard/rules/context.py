"""What a rule is given: the dataset, the user's options, and arrays that several rules need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from dsguard.model import columns
from dsguard.model.boxes import Boxes
from dsguard.model.classes import Labelling
from dsguard.model.columns import NO_ROW, Floats, Mask, Rows
from dsguard.model.dataset import Dataset
from dsguard.model.options import CheckOptions
from dsguard.model.schemas import QUARTER_TURNS


@dataclass(frozen=True)
class Context:
    data: Dataset
    options: CheckOptions

    @cached_property
    def labelling(self) -> Labelling:
        return self.options.classes.apply(self.data)

    @cached_property
    def kept(self) -> Mask:
        """Annotations that reach the trainer. A fault in a box that the loader drops harms nothing."""
        return ~self.labelling.dropped

    @cached_property
    def objects(self) -> Mask:
        """Kept annotations that a model learns from: neither crowds nor ignore regions."""
        return self.kept & ~self.data.is_region & ~self.data.is_crowd

    def image_sizes(self, kind: str) -> tuple[Floats, Floats]:
        """`declared` or `actual`."""
        images = self.data.images
        return columns.floats(images[f"{kind}_width"]), columns.floats(images[f"{kind}_height"])

    @cached_property
    def declared_before_rotation(self) -> Mask:
        """Images whose declared size is that of the stored pixels, which EXIF then turns."""
        (width, height), (actual_width, actual_height) = map(self.image_sizes, ("declared", "actual"))
        is_turned = np.isin(columns.integers(self.data.images["orientation"]), QUARTER_TURNS)
        swapped: Mask = (width == actual_height) & (height == actual_width) & (width != height)
        return is_turned & swapped

    @cached_property
    def wrong_size(self) -> Mask:
        """Images whose declared size is believable, and is not the file's."""
        (width, height), (actual_width, actual_height) = map(self.image_sizes, ("declared", "actual"))
        differs: Mask = (np.abs(width - actual_width) > 0) | (np.abs(height - actual_height) > 0)
        return differs & (width > 0) & (height > 0) & ~self.declared_before_rotation

    @cached_property
    def boxes(self) -> Boxes:
        """The boxes, with no image size where that is in doubt: the doubt is the finding."""
        first_of_id = first_with_same_id(self.data.images)
        doubtful = self.wrong_size | shares_id(first_of_id)
        boxes = self.data.boxes
        if not doubtful.any():
            return boxes
        unknown = columns.lookup(doubtful, self.data.image_rows, False)
        width, height = (np.where(unknown, np.nan, side) for side in (boxes.image_width, boxes.image_height))
        return replace(boxes, image_width=width, image_height=height)


def first_with_same_id(table: pa.Table) -> Rows:
    """For each row that repeats an id within its file, the first row with that id. Else `NO_ROW`."""
    first = np.full(len(table), NO_ROW)
    files, _ = columns.codes(table["file"])
    for name in ("id", "text_id"):
        rows = np.flatnonzero(columns.present(table[name]))
        if len(rows) < 2:
            continue
        ids = (columns.integers(table[name]) if name == "id" else columns.codes(table[name])[0])[rows]
        if ((np.diff(files[rows]) > 0) | (ids[1:] > ids[:-1])).all() and (np.diff(files[rows]) >= 0).all():
            continue  # ascending, as most writers number them, which saves a sort
        order = np.lexsort((ids, files[rows]))
        rows, ids = rows[order], ids[order]
        is_new = np.concatenate([[True], (ids[1:] != ids[:-1]) | (np.diff(files[rows]) != 0)])
        first[rows[~is_new]] = rows[is_new][np.cumsum(is_new) - 1][~is_new]
    return first


def shares_id(first_of_id: Rows) -> Mask:
    """Every row whose id is not its alone, the first included."""
    shared: Mask = first_of_id != NO_ROW
    shared[first_of_id[shared]] = True
    return shared
