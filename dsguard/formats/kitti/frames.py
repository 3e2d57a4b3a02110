"""Finding the calibration and the point cloud that belong to a label file."""

from collections.abc import Iterator, Sequence

from dsguard.core.files import Listing, folded, join, parent, stem
from dsguard.core.folders import LABEL_FOLDER


def files_beside(listing: Listing, labels: Sequence[str], kinds: Sequence[str], suffix: str) -> list[str | None]:
    """For each label file, the file of its name in the first of the folders `kinds` that has one."""
    by_name = {folded(path): path for path in listing.files(suffix)}
    folders = set(map(folded, listing.paths(suffix)))
    places = {
        folder: [each for kind in kinds for each in _counterparts(folded(folder), kind) if each in folders]
        for folder in set(map(parent, labels))
    }

    def beside(label: str) -> str | None:
        names = (join(folder, folded(stem(label)) + suffix) for folder in places[parent(label)])
        return next((by_name[name] for name in names if name in by_name), None)

    return list(map(beside, labels))


def _counterparts(folder: str, kind: str) -> Iterator[str]:
    yield join(parent(folder), kind)
    # `label_2/train`, and `data_object_label_2/training/label_2` as KITTI's own archives unpack.
    if name := next(filter(LABEL_FOLDER.fullmatch, reversed(folder.split("/"))), None):
        yield folder.replace(name, kind)
