"""Reading the output back, so that success is something seen and not something assumed."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from dsguard.checking.inspection import inspect_dataset
from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import stem
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.core.report import Severity
from dsguard.parallel import Runner


def verify(expected: Dataset, folder: Path, to: str, known_rules: Collection[str], runner: Runner) -> None:
    """Raise unless the output holds what was meant, and has no kind of error that was not carried over."""
    inspection = inspect_dataset(folder, ReadOptions(to, labels_only=True), CheckOptions(), runner)
    errors = [each for each in inspection.violations if each.severity is Severity.ERROR]
    if fresh := inspection.sections(each for each in errors if each.rule.name not in known_rules):
        finding = fresh[0].findings[0]
        raise inspection.report().as_error(
            f"nothing was written, because the output would have errors, such as {finding.rule}: {finding.message}"
        )
    for split in {*expected.splits, *inspection.data.splits}:
        (wanted_names, wanted), (found_names, found) = (_contents(data, split) for data in (expected, inspection.data))
        if wanted_names != found_names or wanted.shape != found.shape or not np.allclose(wanted, found, 1e-12, 2e-6):
            raise UsageError(
                f"nothing was written: {split} did not read back as it was written, which is a bug in dsguard"
            )


def _contents(data: Dataset, split: str) -> tuple[tuple[Counter[str], list[str]], columns.Floats]:
    """A split's image stems and class names, and its boxes in an order that does not depend on the format."""
    images = data.splits.get(split, np.empty(0, int))
    stated, files = (data.images[name].to_pylist() for name in ("file_name", "file"))
    stems = [stem(name or file) for name, file in zip(stated, files, strict=True)]
    rows = np.flatnonzero(np.isin(data.image_rows, images))
    _, image_ranks = np.unique(np.array([stems[image] for image in images.tolist()], object), return_inverse=True)
    rank_of_image = np.zeros(len(stems), int)
    rank_of_image[images] = image_ranks
    classes = np.array([*data.class_names, ""], object)
    used = np.unique(data.class_rows[rows])
    rank_of_class = np.zeros(len(classes), int)
    rank_of_class[used] = np.argsort(np.argsort(classes[used]))
    keys = [rank_of_image[data.image_rows[rows]], rank_of_class[data.class_rows[rows]]]
    table = np.array([*keys, *(side[rows] for side in data.stated_boxes)])
    # Every writer keeps the order of one image's boxes of one class, so a stable sort lines them up.
    order = np.lexsort(keys[::-1])
    return (Counter(stems[image] for image in images.tolist()), sorted(classes[used])), table[:, order]
