"""Giving each of a detector's predictions its image and its class in the dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.auditing.arrays import Array, sides
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import is_image_name, parent, stem
from dsguard.core.wording import counted, listed
from dsguard.formats.predictions import ImageName, Predictions
from dsguard.rules.context import Context

_MOST_IN_AN_IMAGE = 300
_LEAST_CONFIDENCE = 0.01


class Detections(NamedTuple):
    """Of one image, the most confident first."""

    boxes: Array
    confidences: Array
    numbers: Rows
    """Of their classes, as the detector gave them."""


class _Images:
    """Trainers name an image by its id, by its file, or by its file's stem, which they may turn into a number."""

    def __init__(self, data: Dataset) -> None:
        self._by_id, self._by_stem = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        names, found = data.image_names(), data.images["path"].to_pylist()
        self._paths = [path or name for path, name in zip(found, names, strict=True)]
        self._digests = data.images["digest"].to_pylist()
        for row, record in enumerate(data.images.select(["id", "text_id"]).to_pylist()):
            if (own := record["text_id"] or record["id"]) is not None:
                self._by_id[str(own)].append(row)
            for key in {stem(names[row]), stem(names[row]).lstrip("0") or "0"}:
                self._by_stem[key].append(row)

    def rows_of(self, names: Sequence[ImageName]) -> list[list[int]]:
        """Where files are named, an id may be a stem as a number, and must not lead an unknown file to another."""
        paths = [(each.path or "").replace("\\", "/") for each in names]
        has_files = any(path and stem(path) in self._by_stem for path in paths)
        return [
            self._rows_of(ImageName(None if path and has_files else each.id, path))
            for each, path in zip(names, paths, strict=True)
        ]

    def _rows_of(self, name: ImageName) -> list[int]:
        """Several if they are one picture, as in the folds of a cross-validation."""
        path, text = name.path or "", str(name.id)
        rows = self._by_stem.get(stem(path), []) if path else []
        if not (rows or name.id is None):
            by_stem = self._by_stem.get(stem(text) if is_image_name(text) else text, [])
            rows = (
                self._by_id.get(text, [])
                if self._by_id and isinstance(name.id, int)
                else self._by_id.get(text, by_stem)
            )
        if len(rows) > 1 and path:
            folders = set(parent(path).split("/")) - {"", "labels"}
            rows = [row for row in rows if stem(self._paths[row]) == stem(path)] or rows
            rows = [row for row in rows if folders <= set(parent(self._paths[row]).split("/"))] or rows
        pictures = list({self._digests[row] or self._paths[row]: self._paths[row] for row in rows}.values())
        if len(pictures) > 1:
            raise UsageError(
                f"--predictions names the image {path or text}, which could be "
                f"{' or '.join(pictures[:2])}: audit the label file or the folder of one split"
            )
        return rows


def by_image(data: Dataset, found: Predictions, remarks: list[str]) -> dict[int, Detections]:
    """By row, for each image that the predictions name."""
    records = _Images(data).rows_of(found.names)
    named = np.array([rows[0] if rows else NO_ROW for rows in records])
    if unknown := [name.path or str(name.id) for name, row in zip(found.names, named, strict=True) if row == NO_ROW]:
        what = f"--predictions names {counted(len(unknown), '{image|images}')} that the dataset lacks"
        what += f" ({listed(unknown, 3)})"
        if len(unknown) == len(named):
            raise UsageError(f"{what}, and none that it has")
        remarks.append(what)
    rows, boxes = named[found.images], found.corners
    if not found.is_normalised:
        sizes = [columns.lookup(side, rows, np.nan) for side in data.image_sizes()]
        boxes = boxes / np.column_stack(sizes * 2)
    boxes = boxes.clip(0, 1)
    order = np.lexsort((-found.confidences, rows))
    order = order[((sides(boxes) > 0).all(axis=1) & (found.confidences >= _LEAST_CONFIDENCE))[order]]
    known = np.unique(named[named != NO_ROW])
    starts, ends = np.searchsorted(rows[order], [known, known + 1])
    if crowded := int((ends - starts > _MOST_IN_AN_IMAGE).sum()):
        images = counted(crowded, "{image|images}")
        remarks.append(f"in {images}, only the {_MOST_IN_AN_IMAGE} most confident predictions are used")
    owns = (order[start:end][:_MOST_IN_AN_IMAGE] for start, end in zip(starts, ends, strict=True))
    by_first = {
        row: Detections(boxes[own], found.confidences[own], found.classes[own])
        for row, own in zip(known.tolist(), owns, strict=True)
    }
    return {row: by_first[own[0]] for own in records for row in own}


class Numbering(NamedTuple):
    name: str
    labels: dict[int, int]

    def __call__(self, numbers: Rows) -> Rows:
        return np.array([self.labels.get(number, NO_ROW) for number in numbers.tolist()], int)


def numberings(context: Context, is_from_rows: bool) -> Iterator[Numbering]:
    """The ways in which trainers number the dataset's classes, the one that is expected first."""
    data, names = context.data, context.labelling.names
    from_0, from_1 = (
        Numbering(f"positions from {at}", {label + at: label for label in range(len(names))}) for at in (0, 1)
    )
    yield from [from_0] * is_from_rows
    renames, labels = context.options.classes.renames_for(data), {name: at for at, name in enumerate(names)}

    def of_source(what: str, pairs: Iterable[tuple[int, str]]) -> Numbering:
        return Numbering(what, {number: labels.get(renames.get(name, name), NO_ROW) for number, name in pairs})

    if not data.categories["id"].null_count:
        ids, own_names = (data.categories[column].to_pylist() for column in ("id", "name"))
        yield of_source("the dataset's ids", zip(ids, own_names, strict=True))
    yield from (from_1, from_0)
    for at in (0, 1):
        yield of_source(f"positions from {at}, before --classes and --map", enumerate(data.class_names, at))
