"""The polygons, rotated boxes and keypoints of a few images, as marks."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dsguard.core.columns import Floats
from dsguard.core.dataset import Dataset
from dsguard.core.masks import inspect_mask, keypoint_defect
from dsguard.core.wording import counted
from dsguard.output.html.figures import Mark
from dsguard.output.html.geometry import Rect
from dsguard.output.html.illustrator import Naming

_MOST_LINES = 5000  # in one image


class Shapes(NamedTuple):
    marks: list[Mark]
    notes: list[str]


def shapes_in(data: Dataset, images: Sequence[int], naming: Naming) -> dict[int, Shapes]:
    """By image row."""
    rows = np.flatnonzero(np.isin(data.image_rows, images))
    own = data.select(np.array(images, int)).with_details().with_rotations_as_polygons()
    records = defaultdict(list)
    for row, record in zip(
        rows.tolist(), own.annotations.select(["segmentation", "keypoints"]).to_pylist(), strict=True
    ):
        records[data.image_rows[row]].append((naming.hue_of(row), record))
    return {image: _shapes(records[image]) for image in images}


def _shapes(records: Sequence[tuple[int | None, dict[str, str | None]]]) -> Shapes:
    marks, room, undrawn = [], _MOST_LINES, 0
    for hue, record in records:
        for kind, lines in _lines(*(json.loads(text or "null") for text in record.values())):
            if lines is None or len(lines) > room:
                undrawn += 1
            elif len(lines):
                room -= len(lines)
                around = Rect(*lines.min(axis=(0, 1)).tolist(), *lines.max(axis=(0, 1)).tolist())
                marks.append(Mark(kind, around, edges=lines, hue=hue))
    note = counted(undrawn, "{mask or pose is|masks or poses are} not drawn: run-length coded, faulty or too intricate")
    return Shapes(marks, [note] if undrawn else [])


def _lines(mask: Any, keypoints: Any) -> Iterator[tuple[Literal["polygon", "keypoints"], Floats | None]]:
    """The ends of the lines that draw each, or None if it cannot be drawn. A keypoint is a line of no length."""
    if mask and (isinstance(mask, dict) or inspect_mask(mask).defect):
        yield "polygon", None
    elif mask:
        rings = [np.array(polygon, float).reshape(-1, 2) for polygon in mask]
        yield "polygon", np.concatenate([np.stack([ring, np.roll(ring, -1, axis=0)], axis=1) for ring in rings])
    if keypoints and keypoint_defect(keypoints):
        yield "keypoints", None
    elif keypoints:
        points = np.array(keypoints, float).reshape(-1, 3)
        yield "keypoints", points[points[:, 2] > 0, None, :2].repeat(2, axis=1)
