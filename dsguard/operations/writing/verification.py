"""Reading the output back, so that success is something seen and not something assumed."""

from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dsguard.checking.inspection import run_rules
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import stem
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.core.report import Severity
from dsguard.loading import load_dataset
from dsguard.operations.writing.selection import ANY_SIDE
from dsguard.parallel import Runner

_KNOWN_OF_IMAGES = ["source_row", "actual_width", "actual_height", "mode", "encoding", "path"]


def read_back(expected: Dataset, folder: Path, to: str, known_rules: Collection[str], runner: Runner) -> Dataset:
    """The output, with each row's `source_row` and what is known of the images.

    Raises unless it holds what was meant, and has no kind of error that was not carried over.
    """
    data = load_dataset(folder, ReadOptions(to, labels_only=True), runner)
    inspection = run_rules(data, CheckOptions(), runner)
    errors = [each for each in inspection.violations if each.severity is Severity.ERROR]
    if fresh := inspection.sections(each for each in errors if each.rule.name not in known_rules):
        finding = fresh[0].findings[0]
        raise inspection.report().as_error(
            f"nothing was written, because the output would have errors, such as {finding.rule}: {finding.message}"
        )
    inspection.context.forget_arrays()
    images, annotations = np.full(len(data.images), NO_ROW), np.full(len(data.annotations), NO_ROW)
    for split in {*expected.splits, *data.splits}:
        wanted, found = _contents(expected, split), _contents(data, split)
        is_alike = wanted.names == found.names and np.array_equal(wanted.keys, found.keys)
        sides = zip(expected.stated_boxes, data.stated_boxes, strict=True)
        are_close = (np.allclose(old[wanted.annotations], new[found.annotations], 1e-12, 2e-6) for old, new in sides)
        if not (is_alike and all(are_close)):
            raise UsageError(
                f"nothing was written: {split} did not read back as it was written, which is a bug in dsguard"
            )
        images[found.images], annotations[found.annotations] = wanted.images, wanted.annotations
    known = columns.take(expected.images.select(_KNOWN_OF_IMAGES), images)
    data = data.with_images(**{name: known[name] for name in _KNOWN_OF_IMAGES})
    data = data.with_source(has_images=expected.source.has_images)
    data = data.with_annotations(source_row=columns.integers(expected.annotations["source_row"])[annotations])
    width, height = (columns.floats(expected.images[side])[images] for side in ("width", "height"))
    return data.with_image_sizes(*(np.where(side == ANY_SIDE, np.nan, side) for side in (width, height)))


class _Contents(NamedTuple):
    names: tuple[list[str], list[str]]
    keys: Rows
    """Each box's image and class."""
    images: Rows
    annotations: Rows


def _contents(data: Dataset, split: str) -> _Contents:
    """A split's image stems and class names, and its boxes in an order that does not depend on the format."""
    images = data.splits.get(split, np.empty(0, int))
    own = columns.take(data.images.select(["file_name", "file"]), images)
    stems = [stem(name or file) for name, file in zip(*map(columns.to_list, own.columns), strict=True)]
    owners, rows = data.rows_of(images)
    class_codes, used = columns.codes(columns.to_arrow(data.class_rows[rows], pa.int32()))
    classes = ["" if at == NO_ROW else data.class_names[at] for at in used]
    image_ranks = _ranks(stems)
    keys = image_ranks[owners] * len(classes) + _ranks(classes)[class_codes]
    # Every writer keeps the order of one image's boxes of one class, so a stable sort lines them up.
    order, by_name = np.lexsort([rows, keys]), np.argsort(image_ranks, kind="stable")
    return _Contents((sorted(stems), sorted(classes)), keys[order], images[by_name], rows[order])


def _ranks(texts: list[str]) -> Rows:
    """Equal texts have one rank."""
    rank_of = dict(zip(sorted(texts), count()))
    return np.fromiter(map(rank_of.__getitem__, texts), np.int64, len(texts))
