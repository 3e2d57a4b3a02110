"""Telling a slip in one box from the symptom of a larger fault, which a repair of that box would only hide."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import CXCYWH, XYXY
from dsguard.core.columns import BoolArray, Floats
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.schemas import QUARTER_TURNS
from dsguard.rules.context import Context
from dsguard.rules.misreading import Readings, label_groups

_SEVERAL = 3
_FAR = 0.02  # of the image's longer side
_Doubt = tuple[BoolArray, str]


class Doubts:
    """Each public method splits a diagnostic into the boxes that something else explains, and the rest."""

    def __init__(self, context: Context) -> None:
        self._context, self._data, self._boxes = context, context.data, context.boxes

    @cached_property
    def _readings(self) -> Readings:
        return Readings(self._data, self._boxes, np.arange(len(self._data.annotations)))

    @cached_property
    def _groups(self) -> columns.Rows:
        return label_groups(self._data)

    @cached_property
    def _margin(self) -> Floats:
        return np.fmax(2, _FAR * np.fmax(self._boxes.image_width, self._boxes.image_height))

    def _in_group(self, boxes: BoolArray) -> Floats:
        """For each box, how many of these its file or folder has."""
        return np.bincount(self._groups, boxes).astype(float)[self._groups]

    def _in_image(self, boxes: BoolArray) -> columns.Rows:
        return columns.lookup(self._context.per_image(boxes), self._data.image_rows, 0)

    def _other_layouts(self, misfits: BoolArray, least: int) -> Iterator[_Doubt]:
        readings, judged = self._readings, self._boxes.known & ~self._boxes.non_finite
        count, total = self._in_group(misfits), self._in_group(judged)
        is_confirmed = readings.fits_mask(readings.own)
        for layout, corners in readings.others.items():
            fits = readings.fits_image(corners)
            is_shown = readings.is_shown_as(layout)
            # Many boxes near a border fit by chance, so one alone counts only where a fit is unlikely.
            is_likely = (count >= max(_SEVERAL, least)) & (count >= 0.05 * total)
            is_likely &= self._in_group(judged & fits) >= 0.99 * total
            if XYXY.layout in (layout.layout, self._data.source.box_format.layout) and layout != CXCYWH:
                by_image = misfits & (self._in_image(judged & ~fits) == 0)
                is_likely |= by_image & (count >= least) & (self._in_group(by_image) >= 0.9 * count)
            yield fits & ~is_confirmed & (is_shown | is_likely), f"such a box fits its image as {layout.layout}"

    def _other_frames(self) -> Iterator[_Doubt]:
        """Normalised boxes are the same in an image of any size."""
        context, boxes, (x0, y0, x1, y1) = self._context, self._boxes, self._boxes.corners
        if self._data.source.box_format.normalised:
            return
        width, height, images = boxes.image_width, boxes.image_height, self._data.images
        is_past = (boxes.crossing | boxes.outside) & (np.fmax(x1 - width, y1 - height) > self._margin)
        is_turned = context.of_images(np.isin(columns.integers(images["orientation"]), QUARTER_TURNS))
        yield is_turned & (x1 <= height + 1) & (y1 <= width + 1), "EXIF turns its image"
        is_unseen = context.of_images(~columns.present(images["actual_width"]))
        fit_swapped = self._in_image(boxes.known & ((x1 > height + 1) | (y1 > width + 1))) == 0
        yield is_past & is_unseen & fit_swapped, "its image's width and height may be swapped"

        # Objects that were drawn past the border on purpose pass it on every side.
        is_before = boxes.known & (np.fmin(x0, y0) < -self._margin)
        past, crossing = self._in_group(is_past), self._in_image(is_past & boxes.crossing)
        is_one_sided = self._in_group(is_before) <= 0.1 * past
        in_many = (past >= _SEVERAL) & (past >= 0.2 * self._in_group(boxes.known))
        in_many = (in_many & is_one_sided).any() & (past >= 0.2 * self._in_group(boxes.known))  # a small split too
        in_one = (crossing > 0) & (self._in_image(is_past) >= np.maximum(2, self._in_image(boxes.known) / 2))
        sizes, counts = np.unique(np.column_stack(context.data.image_sizes("actual")), axis=0, return_counts=True)
        usual_width, usual_height = sizes[counts.argmax()] if counts.max() * 2 > len(images) else (0, 0)
        fits_usual = self._in_image(boxes.known & ((x1 > usual_width + 1) | (y1 > usual_height + 1))) == 0
        is_resized = (is_one_sided & (in_many | in_one)) | (fits_usual & (self._in_image(is_past) > 0))
        yield is_resized & (np.fmax(x1 - width, y1 - height) > 0), "its image may have been resized after labelling"

    def crossing(self, found: Diagnostic) -> Diagnostics:
        corners = columns.integers(self._data.annotations["polygon_points"])
        is_oriented = (corners == 4) & (self._in_group(corners > 0) == self._in_group(corners == 4))
        is_oriented |= columns.present(self._data.annotations["rotation"])
        is_far = self._boxes.crossing & (self._boxes.overshoot > self._margin)
        doubts = (is_oriented, "clipping would bend a rotated box"), *self._other_layouts(is_far, 1)
        far, total = self._in_group(is_far), self._in_group(self._boxes.known)
        in_most = (far > total / 2) & ((far > total / 2) & (far >= _SEVERAL)).any()
        return _split(found, *doubts, *self._other_frames(), (in_most, "most boxes there pass the border"))

    def outside(self, found: Diagnostic) -> Diagnostics:
        return _split(found, *self._other_frames())

    def inverted(self, found: Diagnostic) -> Diagnostics:
        return _split(found, *self._other_layouts(self._boxes.inverted, _SEVERAL))


def _split(found: Diagnostic, *doubts: _Doubt) -> Iterator[Diagnostic]:
    for chosen, why in doubts:
        yield found.only(chosen[found.rows]).doubted(why)
        found = found.only(~chosen[found.rows])
    yield found
