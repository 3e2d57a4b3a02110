"""Noticing that a file's four numbers are in another box format than they should be.

That takes two things: that the boxes make no sense as stated, and that they make sense read another way.
`telltales.py` has the tests for boxes that seem to make sense either way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes import CXCYWH, XYWH, XYXY, Boxes, BoxFormat, Quad
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.files import parent
from dsguard.core.schemas import MASK_EXTENT
from dsguard.rules.telltales import END_AT_BORDER, are_over_longer_side, stretched, telltale_layout

_SAMPLE = 20_000
_LEAST_MISFITS = 3
_NEARLY_ALL = 0.95
_LIKE_OTHERS = "they fit their images that way, in which other labels here are written"


class Misreading(NamedTuple):
    rows: Rows
    held: BoxFormat
    expected: BoxFormat
    evidence: str
    is_over_longer_side: bool = False

    @property
    def is_in_pixels(self) -> bool:
        return self.expected.normalised and not self.held.normalised

    @property
    def names(self) -> tuple[str, str]:
        """Of the part in which `held` and `expected` differ."""
        if self.is_over_longer_side:
            return "fractions of the image's longer side", "fractions of its width and height"
        if self.held.layout != self.expected.layout:
            return self.held.layout, self.expected.layout
        return ("pixels", "fractions of the image") if self.is_in_pixels else ("fractions of the image", "pixels")


def find_misreadings(data: Dataset, boxes: Boxes) -> list[Misreading]:
    judged = boxes.known & ~boxes.non_finite
    files, paths = columns.codes(data.annotations["file"])
    wrong_unit, groups = _in_wrong_unit(data, boxes, judged, files, len(paths)), label_groups(data)
    own, is_box = data.source.box_format, judged & ~wrong_unit
    other_unit = BoxFormat(own.layout, normalised=not own.normalised)
    evidence = "they are far above 1" if own.normalised else "none is above 1"
    found = [Misreading(rows, other_unit, own, evidence) for rows in _grouped(groups, wrong_unit)]
    if own.normalised:  # a polygon's box is computed, not stated
        is_box &= ~data.has_mask
    samples = [(rows, rows[:: len(rows) // _SAMPLE + 1]) for rows in _grouped(groups, is_box)]
    sampled = [Readings(data, boxes, sample) for _, sample in samples]
    readings = [_other_reading(each) for each in sampled]
    if known := next(filter(None, readings), None):  # a small split needs less evidence once a large one has given it
        readings = [each or _other_reading(sample, known[0]) for each, sample in zip(readings, sampled, strict=True)]
    squeezes = _squeezes(sampled) if own.normalised else [None] * len(sampled)
    for (rows, _), sample, reading, squeeze in zip(samples, sampled, readings, squeezes, strict=True):
        if squeeze:
            found.append(Misreading(rows, own, own, squeeze, is_over_longer_side=True))
        elif reading:
            found.append(Misreading(rows, replace(own, layout=reading[0].layout), own, reading[1]))
        elif layout := _layout_of_a_part(sample):
            whole = Readings(data, boxes, rows)
            part = rows[whole.is_shown_as(layout)]
            found.append(Misreading(part, layout, own, "read that way they match their own areas or masks"))
    return found


def label_groups(data: Dataset) -> Rows:
    """For each box, what one tool wrote at one go: a COCO file, or a whole folder of label files."""
    files, paths = columns.codes(data.annotations["file"])
    places = paths if data.source.format.states_image_paths else [parent(path) for path in paths]
    ranks = {place: rank for rank, place in enumerate(sorted(set(places)))}
    return np.array([ranks[place] for place in places], np.int32)[files]


def _grouped(groups: Rows, among: BoolArray) -> Iterator[Rows]:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    yield from filter(len, np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1))


def _in_wrong_unit(data: Dataset, boxes: Boxes, judged: BoolArray, files: Rows, file_count: int) -> BoolArray:
    a, b, c, d = data.stated_boxes
    if data.source.box_format.normalised:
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


def _in_pixels(data: Dataset, boxes: Boxes, rows: Rows, normalised: bool) -> Quad:
    a, b, c, d = (side[rows] for side in data.stated_boxes)
    width, height = (boxes.image_width[rows], boxes.image_height[rows]) if normalised else (1, 1)
    return a * width, b * height, c * width, d * height


class Readings:
    """The corners that some boxes would have in each layout, and the tests of which layout is theirs."""

    def __init__(self, data: Dataset, boxes: Boxes, rows: Rows) -> None:
        self.width, self.height = boxes.image_width[rows], boxes.image_height[rows]
        stated = _in_pixels(data, boxes, rows, data.source.box_format.normalised)
        self.stated, self.owners, self.layout = np.array(stated), data.image_rows[rows], data.source.box_format.layout
        self.sizes = np.array([self.width, self.height])
        self.others = {each: np.array(each.to_corners(stated)) for each in (XYXY, XYWH, CXCYWH)}
        self.own = self.others.pop(BoxFormat(data.source.box_format.layout))
        sample = columns.take(data.annotations.select([*MASK_EXTENT, "area"]), rows)
        self._extent = np.array([columns.floats(sample[name]) for name in MASK_EXTENT])
        self._area, self.has_mask = columns.floats(sample["area"]), ~np.isnan(self._extent[0])
        self.has_area: BoolArray = ~self.has_mask & (self._area > 0)

    def fits_image(self, corners: Floats) -> BoolArray:
        x0, y0, x1, y1 = corners
        slack = 1 + 0.01 * np.fmax(self.width, self.height)
        is_inside = (np.fmin(x0, y0) >= -slack) & (x1 <= self.width + slack) & (y1 <= self.height + slack)
        fits: BoolArray = is_inside & (x1 > x0) & (y1 > y0)
        return fits

    def fits_mask(self, corners: Floats) -> BoolArray:
        sides = (self._extent[2:] - self._extent[:2]).max(axis=0)
        fits: BoolArray = np.abs(corners - self._extent).max(axis=0) <= 1.5 + 0.05 * sides
        return fits

    def fits_area(self, corners: Floats) -> BoolArray:
        x0, y0, x1, y1 = corners
        fits: BoolArray = (x1 > x0) & (np.abs((x1 - x0) * (y1 - y0) - self._area) <= 0.01 * self._area + 1)
        return fits

    def is_confirmed(self, corners: Floats) -> BoolArray:
        """By the box's own mask or area."""
        return self.fits_mask(corners) | (self.has_area & self.fits_area(corners))

    def is_shown_as(self, layout: BoxFormat) -> BoolArray:
        return self.is_confirmed(self.others[layout]) & ~self.is_confirmed(self.own)


def _layout_of_a_part(readings: Readings) -> BoxFormat | None:
    """Files are joined from several tools. Every box that its mask or area contradicts must fit this one layout."""
    misfits = ((readings.has_mask | readings.has_area) & ~readings.is_confirmed(readings.own)).sum()
    layouts = readings.others if misfits >= _LEAST_MISFITS else ()
    return next((each for each in layouts if readings.is_shown_as(each).sum() >= _NEARLY_ALL * misfits), None)


def _other_reading(readings: Readings, suspected: BoxFormat | None = None) -> tuple[BoxFormat, str] | None:
    """The layout that all the numbers are in, and the evidence."""
    tests = (
        (readings.fits_mask, readings.has_mask, 1, 0.5, "match their masks"),
        (readings.fits_area, readings.has_area, 1, 0.5, "match their areas"),
        (readings.fits_image, ~np.isnan(readings.width), 1 if suspected else _LEAST_MISFITS, 0.2, "fit their images"),
    )
    for fits, among, least_count, least_share, what in tests:
        misfits = int((~fits(readings.own))[among].sum())
        if among.sum() * 2 < len(among):
            continue
        if misfits >= max(least_count, least_share * among.sum()):
            for layout, corners in readings.others.items():
                if suspected in (None, layout) and fits(corners)[among].mean() >= _NEARLY_ALL:
                    return layout, f"read that way they {what}, and as stated {misfits / among.sum():.0%} do not"
        elif among is readings.has_mask:
            return None  # the masks confirm the boxes
    # Sound boxes seldom all fit as corners, and often do as centres.
    is_doubtful = suspected == XYXY or (suspected and not readings.fits_image(readings.own).all())
    if suspected and is_doubtful and _all_fit(readings, readings.others[suspected]):
        return suspected, _LIKE_OTHERS
    own = BoxFormat(readings.layout)
    return telltale_layout(readings.stated, readings.sizes, readings.owners, own, readings.others)


def _all_fit(readings: Readings, corners: Floats) -> bool:
    return bool(readings.fits_image(corners).sum() == len(readings.width) >= _LEAST_MISFITS)


def _squeezes(groups: list[Readings]) -> list[str | None]:
    """For each, the evidence that its numbers are fractions of the longer side."""
    found = [END_AT_BORDER if are_over_longer_side(each.own, each.sizes) else None for each in groups]
    if not any(found):
        return found
    are_alike = (
        _all_fit(each, stretched(each.own, each.sizes)) and (each.width != each.height).any() for each in groups
    )
    return [own or (_LIKE_OTHERS if is_alike else None) for own, is_alike in zip(found, are_alike, strict=True)]


def corrected_corners(data: Dataset, misreading: Misreading) -> Floats:
    """The corners that were meant, in pixels. NaN where that takes an image's size, and there is none."""
    rows, held = misreading.rows, misreading.held
    corners = np.array(held.to_corners(_in_pixels(data, data.boxes, rows, held.normalised)))
    if misreading.is_over_longer_side:
        corners = stretched(corners, np.array([data.boxes.image_width[rows], data.boxes.image_height[rows]]))
    if misreading.is_in_pixels or misreading.is_over_longer_side:
        return np.where(data.boxes.is_nominal[rows], np.nan, corners)
    return np.round(corners, 4)
