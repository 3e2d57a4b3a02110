"""An image that several label files list alike, as COCO's folds do, is one image in several splits."""

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.operations.comparing.labels import LabelChanges
from dsguard.rules.repeats import first_with_same


def with_each_image_once(data: Dataset) -> Dataset:
    """For a dataset with its details. Listings whose labels differ are both kept."""
    paths, files = (columns.codes(data.images[name])[0] for name in ("path", "file"))
    rows = np.flatnonzero(paths != NO_ROW)
    firsts = first_with_same(len(paths), rows, [paths[rows]])
    again = np.flatnonzero((firsts != NO_ROW) & (files != files[firsts]))
    if not len(again):
        return data
    again = np.delete(again, LabelChanges(data, data, firsts[again], again).changed_pairs)
    stands_for = np.arange(len(paths))
    stands_for[again] = firsts[again]
    is_kept = ~columns.chosen(again, len(paths))
    new_rows = (np.cumsum(is_kept) - 1)[stands_for]
    return data.select(is_kept).with_splits({name: new_rows[rows] for name, rows in data.splits.items()})
