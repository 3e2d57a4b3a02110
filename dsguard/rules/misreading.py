"""Noticing that a file's four numbers are in another convention than its format's.

The verdict needs two things: that the boxes make no sense as stated, and that they make sense read another way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import Boxes, Convention, Quad
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.files import parent
from dsguard.core.schemas import MASK_EXTENT

_NAMES = {
    Convention.XYWH: "a corner and a size",
    Convention.XYXY: "two corners",
    Convention.XYXY_FROM_ONE: "two corners",
    Convention.NORMALISED: "a centre and a size",
}
PIXELS, _FRACTIONS = "pixels", "fractions of the image"
_SAMPLE = 20_000
_LEAST_MISFITS = 3
_NEARLY_ALL = 0.95


class Misreading(NamedTuple):
    rows: Rows
    held: str
    expected: str
    evidence: str


def find_misreadings(data: Dataset, boxes: Boxes) -> list[Misreading]:
    judged = boxes.known & ~boxes.non_finite
    files, paths = columns.codes(data.annotations["file"])
    wrong_unit = _in_wrong_unit(data, boxes, judged, files, len(paths))
    # A convention is a property of the tool that wrote a COCO file, or a whole folder of label files.
    places = paths if data.source.pairs_by_name else [parent(path) for path in paths]
    ranks = {place: rank for rank, place in enumerate(sorted(set(places)))}
    groups = np.array([ranks[place] for place in places], np.int32)[files]
    is_normalised = data.source.convention is Convention.NORMALISED
    units = (PIXELS, _FRACTIONS)[:: 1 if is_normalised else -1]
    found = []
    for rows in _grouped(groups, wrong_unit):
        evidence = "they are far above 1" if is_normalised else "none is above 1"
        found.append(Misreading(rows, units[0], units[1], evidence))
    is_box = judged & ~wrong_unit
    if is_normalised:  # a polygon's box is worked out, not stated
        is_box &= columns.integers(data.annotations["mask_type"]) <= 0
    samples = [(rows, rows[:: len(rows) // _SAMPLE + 1]) for rows in _grouped(groups, is_box)]
    verdicts = [_other_reading(data, boxes, sample) for _, sample in samples]
    if known := next(filter(None, verdicts), None):  # a small split needs less evidence once a large one has given it
        verdicts = [
            each or _other_reading(data, boxes, sample, known[0])
            for each, (_, sample) in zip(verdicts, samples, strict=True)
        ]
    for (rows, _), verdict in zip(samples, verdicts, strict=True):
        found += [Misreading(rows, verdict[0], _NAMES[data.source.convention], verdict[1])] if verdict else []
    return found


def _grouped(groups: Rows, among: BoolArray) -> Iterator[Rows]:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    yield from filter(len, np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1))


def _in_wrong_unit(data: Dataset, boxes: Boxes, judged: BoolArray, files: Rows, file_count: int) -> BoolArray:
    a, b, c, d = data.stated_boxes
    if data.source.convention is Convention.NORMALISED:
        return judged & (c > 2) & (d > 2)
    is_small = judged & (a <= 1.1) & (b <= 1.1) & (c <= 1.1) & (d <= 1.1) & ~(boxes.image_width <= 4)
    if not is_small.any():
        return is_small
    # Whole numbers within 1 are a placeholder or one pixel, and no sign of fractions.
    has_fraction = (a % 1 != 0) | (b % 1 != 0) | (c % 1 != 0) | (d % 1 != 0)
    small, whole, fractions = (
        np.bincount(files[m], minlength=file_count) for m in (is_small, judged, is_small & has_fraction)
    )
    in_fractions: BoolArray = ((small >= _NEARLY_ALL * whole) & (fractions > 0))[files]
    return judged & in_fractions


def _readings(stated: Quad, scale: tuple[Floats, Floats] | tuple[float, float]) -> dict[str, Floats]:
    a, b, c, d = stated
    pixels = a * scale[0], b * scale[1], c * scale[0], d * scale[1]
    conventions = Convention.XYXY, Convention.XYWH, Convention.NORMALISED
    return {_NAMES[each]: np.array(each.to_corners(pixels)) for each in conventions}


def _other_reading(data: Dataset, boxes: Boxes, rows: Rows, suspected: str | None = None) -> tuple[str, str] | None:
    """What the numbers are, and the evidence."""
    width, height = boxes.image_width[rows], boxes.image_height[rows]
    a, b, c, d = (side[rows] for side in data.stated_boxes)
    is_normalised = data.source.convention is Convention.NORMALISED
    readings = _readings((a, b, c, d), (width, height) if is_normalised else (1, 1))
    own = readings.pop(_NAMES[data.source.convention])
    sample = columns.take(data.annotations.select([*MASK_EXTENT, "area"]), rows)
    extent = np.array([columns.floats(sample[name]) for name in MASK_EXTENT])
    area, has_mask = columns.floats(sample["area"]), ~np.isnan(extent[0])

    def fits_image(corners: Floats) -> BoolArray:
        x0, y0, x1, y1 = corners
        slack = 1 + 0.01 * np.fmax(width, height)
        fits: BoolArray = (
            (x1 > x0) & (y1 > y0) & (np.fmin(x0, y0) >= -slack) & (x1 <= width + slack) & (y1 <= height + slack)
        )
        return fits

    def fits_mask(corners: Floats) -> BoolArray:
        sides = np.maximum(extent[2] - extent[0], extent[3] - extent[1])
        fits: BoolArray = np.abs(corners - extent).max(axis=0) <= 1.5 + 0.05 * sides
        return fits

    def fits_area(corners: Floats) -> BoolArray:
        x0, y0, x1, y1 = corners
        fits: BoolArray = (x1 > x0) & (np.abs((x1 - x0) * (y1 - y0) - area) <= 0.01 * area + 1)
        return fits

    tests = (
        (fits_mask, has_mask, 1, 0.5, "match their masks"),
        (fits_area, ~has_mask & (area > 0), 1, 0.5, "match their areas"),
        (fits_image, ~np.isnan(width), 1 if suspected else _LEAST_MISFITS, 0.2, "fit their images"),
    )
    for fits, among, least_count, least_share, what in tests:
        misfits = int((~fits(own))[among].sum())
        if among.sum() * 2 < len(rows):
            continue
        if misfits >= max(least_count, least_share * among.sum()):
            for name, corners in readings.items():
                if suspected in (None, name) and fits(corners)[among].mean() >= _NEARLY_ALL:
                    return name, f"read that way they {what}, and as stated {misfits / among.sum():.0%} do not"
        elif fits is fits_mask:
            return None  # the masks vouch for the boxes
    return None


def corrected_corners(data: Dataset, misreading: Misreading) -> Floats:
    """The corners that were meant, in pixels. NaN where that takes an image's size, and there is none."""
    rows, boxes, convention = misreading.rows, data.boxes, data.source.convention
    a, b, c, d = (side[rows] for side in data.stated_boxes)
    width, height = boxes.image_width[rows], boxes.image_height[rows]
    if misreading.held == PIXELS:
        return np.where(boxes.is_nominal[rows], np.nan, convention.to_corners((a, b, c, d)))
    is_scaled = misreading.held == _FRACTIONS or convention is Convention.NORMALISED
    readings = _readings((a, b, c, d), (width, height) if is_scaled else (1, 1))
    corners = readings[_NAMES[convention] if misreading.held == _FRACTIONS else misreading.held]
    if convention.counts_from_one and misreading.held != _FRACTIONS:
        corners -= 1
    return np.round(corners, 4)
