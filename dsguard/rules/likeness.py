"""Which images show the same scene: near copies, neighbouring frames, and exports of one source picture."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.columns import BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.files import stem
from dsguard.core.schemas import THUMBNAIL_SIDE
from dsguard.images import similarity

_FRAME_DIFFERENCE = 1.0  # a chess piece on another square of one board makes about 1.5
_FRAME_NUMBER = re.compile(r"(.*?)(\d{1,15})(\D*)")
_ROBOFLOW_SUFFIX = re.compile(r"_\w{3,4}\.rf\.\w+$")
_ROBOFLOW_EXPORT = re.compile(r"(.+?)(?:_[a-zA-Z]{3,4})?\.rf\.[0-9a-zA-Z]+")


def source_name(name: str) -> str | None:
    """Of the picture that Roboflow made this file from. It gives each augmented copy that name and a hash."""
    export = _ROBOFLOW_EXPORT.match(stem(name)) if ".rf." in name else None
    return export[1] if export else None


class Twin(NamedTuple):
    row: int
    relation: str
    """What the image is to it, with `{}` for its path."""


class Likeness:
    """`limits` are the thresholds of `near-duplicate-leak`."""

    def __init__(self, data: Dataset, limits: Mapping[str, float]) -> None:
        self._data, self._limits = data, limits
        self.has_picture = columns.present(data.images["thumbnail"])
        self._slots = np.cumsum(self.has_picture) - 1
        self._compared: dict[tuple[int, int, str], similarity.Similarity] = {}

    def with_only(self, annotations: BoolArray) -> "Likeness":
        other = Likeness(self._data.select(annotations=annotations), self._limits)
        other._compared = self._compared
        return other

    @cached_property
    def names(self) -> list[str]:
        stated = (columns.to_list(self._data.images[name]) for name in ("path", "file_name", "file"))
        return [path or name or file or "" for path, name, file in zip(*stated, strict=True)]

    @cached_property
    def source_names(self) -> list[str | None]:
        return list(map(source_name, self.names))

    def pictures(self, rows: Rows | int) -> similarity.Thumbnails:
        pixels = columns.bytes_end_to_end(self._thumbnails).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        found: similarity.Thumbnails = pixels[self._slots[rows]]
        return found

    @cached_property
    def _thumbnails(self) -> object:
        return self._data.images["thumbnail"].combine_chunks()

    def twins(self, queries: Rows, known: Rows) -> dict[int, Twin]:
        """For each query that has one, a known image of the same scene. An image is not its own twin."""
        found: dict[int, Twin] = {}
        seen, shown = queries[self.has_picture[queries]], known[self.has_picture[known]]
        if len(seen) and len(shown):
            found |= self._copies(seen, shown)
            for row, twin in self._numbered_neighbours(seen, shown):
                if row not in found and self._is_next_frame(row, twin):
                    found[row] = Twin(twin, "a frame next to {}")
        exports = {self.source_names[row]: row for row in known[::-1].tolist() if self.source_names[row]}
        for row in queries.tolist() if exports else ():
            if exports.get(self.source_names[row], row) != row:
                found.setdefault(
                    row, Twin(exports[self.source_names[row]], "named as an export of the same picture as {}")
                )
        return found

    def _compare(self, row: int, twin: int, turn: str = similarity.UNTURNED) -> similarity.Similarity:
        if (key := (row, twin, turn)) not in self._compared:
            self._compared[key] = similarity.compare(similarity.turned(self.pictures(row), turn), self.pictures(twin))
        return self._compared[key]

    def _copies(self, queries: Rows, known: Rows) -> Iterator[tuple[int, Twin]]:
        candidates = similarity.likely_copies(self.pictures(queries), self.pictures(known), (queries, known))
        for query, entry, turn in candidates:
            row, twin = int(queries[query]), int(known[entry])
            likeness, limits = self._compare(row, twin, turn), self._limits
            is_alike = likeness.correlation >= limits["min-frame-likeness"] and likeness.worst_spot <= _FRAME_DIFFERENCE
            if likeness.worst_spot <= limits["max-difference"] and likeness.is_even:
                yield row, Twin(twin, f"{turn} copy of {{}}")
            elif is_alike and self._boxes_agree(row, twin, turn):
                yield row, Twin(twin, f"{turn} twin of {{}}, with boxes in the same places")

    def _is_next_frame(self, row: int, twin: int) -> bool:
        least = self._limits["min-neighbour-likeness"]
        return self._boxes_agree(row, twin) and self._compare(row, twin).correlation >= least

    def _numbered_neighbours(self, queries: Rows, known: Rows) -> Iterator[tuple[int, int]]:
        """Each query with the known images just before and after it, by the last number in their names."""

        def numbered(rows: Rows) -> Iterator[tuple[tuple[str, str], int, int]]:
            for row in rows.tolist():
                if name := _FRAME_NUMBER.fullmatch(_ROBOFLOW_SUFFIX.sub("", stem(self.names[row]))):
                    yield (name[1], name[3]), int(name[2]), row

        sequences: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        for sequence, frame, row in sorted(numbered(known)):
            sequences[sequence].append((frame, row))
        for sequence, frame, row in numbered(queries):
            position = bisect.bisect_left(sequences[sequence], (frame, 0))
            around = sequences[sequence][max(0, position - 1) : position + 1]
            yield from ((row, neighbour) for _, neighbour in around if neighbour != row)

    def _boxes_agree(self, first: int, second: int, turn: str = similarity.UNTURNED) -> bool:
        """Whether most boxes of each image have one of their class in about the same place in the other."""
        data = self._data
        ours, theirs = (data.rows_by_image[row][:500] for row in (first, second))
        if not (len(ours) and len(theirs)):
            return False
        boxes, (down, across, swaps) = data.boxes, similarity.TURNS[turn]
        one, other = (
            np.array([side[rows] for side in boxes.corners]) / ([boxes.image_width[rows], boxes.image_height[rows]] * 2)
            for rows in (ours, theirs)
        )
        for axis, direction in ((1, down), (0, across)):
            if direction < 0:
                one[[axis, axis + 2]] = 1 - one[[axis + 2, axis]]
        overlaps = iou(one[[1, 0, 3, 2] if swaps else [0, 1, 2, 3], :, None], other[:, None])
        matches = (overlaps >= 0.3) & (data.class_rows[ours, None] == data.class_rows[theirs])
        return bool(min(matches.any(axis=0).mean(), matches.any(axis=1).mean()) >= 0.6)
