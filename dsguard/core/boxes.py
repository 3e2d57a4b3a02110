"""Box arithmetic. Inside dsguard a box is its corners in continuous pixels, from 0 to the image's width."""

from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from dsguard.core.columns import BoolArray, Floats, Rows

Quad = tuple[Floats, Floats, Floats, Floats]

BORDER_TOLERANCE = 0.05  # pixels of overshoot that rounding alone explains
NORMALISED_TOLERANCE = 1e-4
NOMINAL_SIDE = 1000.0
"""The size in which normalised boxes are judged when there is no image to give one."""
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class BoxFormat(Struct, frozen=True):
    """What a source's four numbers mean."""

    layout: Literal["xyxy", "xywh", "cxcywh"]
    normalised: bool = False
    """They are fractions of the image's size, and so are the corners that are computed from them."""
    origin: int = 0
    """The number of the first pixel. From 1, as in the VOC devkit, a maximum is the last pixel inside the box."""

    @np.errstate(all="ignore")
    def to_corners(self, stated: Quad) -> Quad:
        a, b, c, d = stated
        a, b = (a - self.origin, b - self.origin) if self.origin else (a, b)
        if self.layout == "cxcywh":
            return a - c / 2, b - d / 2, a + c / 2, b + d / 2
        return (a, b, a + c, b + d) if self.layout == "xywh" else (a, b, c, d)

    @np.errstate(all="ignore")
    def from_corners(self, corners: Quad) -> Quad:
        x0, y0, x1, y1 = corners
        a, b = ((x0 + x1) / 2, (y0 + y1) / 2) if self.layout == "cxcywh" else (x0, y0)
        a, b = (a + self.origin, b + self.origin) if self.origin else (a, b)
        return (a, b, x1, y1) if self.layout == "xyxy" else (a, b, x1 - x0, y1 - y0)

    @np.errstate(all="ignore")
    def sides(self, stated: Quad) -> tuple[Floats, Floats]:
        """Width and height as loaders compute them, which for VOC is `xmax - xmin` with no 1 added."""
        a, b, c, d = stated
        return (c - a, d - b) if self.layout == "xyxy" else (c, d)


XYXY, XYWH, CXCYWH = BoxFormat("xyxy"), BoxFormat("xywh"), BoxFormat("cxcywh")


@np.errstate(all="ignore")
def to_pixels(fractions: Floats, size: Floats | float) -> Floats:
    """Six decimals cannot say 8/160 exactly. A value that close to a hundredth of a pixel is taken to mean it."""
    pixels = fractions * size
    tidy = np.round(pixels, 2) + 0.0
    return np.where(np.abs(pixels - tidy) <= np.minimum(size * 1.5e-6, 0.004), tidy, np.round(pixels, 6))


class TrainSize(Struct, frozen=True):
    """The resize that training applies: the short side to `short`, unless the long side would pass `long`."""

    short: float = 800
    long: float = 1333

    def scaled_to(self, short: float) -> "TrainSize":
        """Where both limits are equal, as in Ultralytics, this sets the long side."""
        return TrainSize(short, round(short * self.long / self.short))

    @np.errstate(all="ignore")
    def scale(self, width: Floats, height: Floats) -> Floats:
        return np.minimum(self.short / np.minimum(width, height), self.long / np.maximum(width, height))


class Boxes(Struct, frozen=True, eq=False, dict=True):
    """Every annotation's box and the size of its image, NaN where unknown.

    A box is at most one of non-finite, inverted, empty, outside and crossing, so one cause gives one finding.
    """

    corners: Quad
    stated_width: Floats
    stated_height: Floats
    known: BoolArray
    image_width: Floats
    image_height: Floats
    is_nominal: BoolArray
    """The box is normalised and its image's size is unknown, so `NOMINAL_SIDE` stands in for that."""
    relative_tolerance: float = 0

    @cached_property
    def non_finite(self) -> BoolArray:
        """NaN or infinite, in the float32 that trainers use."""
        finite: BoolArray = np.logical_and.reduce([np.abs(side) <= _FLOAT32_MAX for side in self.corners])
        return self.known & ~finite

    @cached_property
    def inverted(self) -> BoolArray:
        return self.known & ~self.non_finite & ((self.stated_width < 0) | (self.stated_height < 0))

    @cached_property
    def empty(self) -> BoolArray:
        flat: BoolArray = (self.stated_width == 0) | (self.stated_height == 0)
        return self.known & ~self.non_finite & ~self.inverted & flat

    @cached_property
    def _positive(self) -> BoolArray:
        return self.known & ~(self.non_finite | self.inverted | self.empty)

    @cached_property
    def outside(self) -> BoolArray:
        x0, y0, x1, y1 = self.corners
        return self._positive & ((x1 <= 0) | (y1 <= 0) | (x0 >= self.image_width) | (y0 >= self.image_height))

    @cached_property
    def usable(self) -> BoolArray:
        """Something is left of the box after clipping."""
        return self._positive & ~self.outside

    @cached_property
    @np.errstate(all="ignore")
    def overshoot(self) -> Floats:
        """Pixels by which the box passes the image's border."""
        x0, y0, x1, y1 = self.corners
        return np.fmax(np.fmax(-x0, -y0), np.fmax(x1 - self.image_width, y1 - self.image_height))

    @cached_property
    def crossing(self) -> BoolArray:
        relative = self.relative_tolerance and self.relative_tolerance * np.fmax(self.image_width, self.image_height)
        tolerance = np.fmax(BORDER_TOLERANCE, relative)
        return self.usable & (self.overshoot > tolerance + 1e-9)

    def clipped(self, rows: Rows | slice = slice(None)) -> Quad:
        x0, y0, x1, y1, width, height = (each[rows] for each in (*self.corners, self.image_width, self.image_height))
        return np.fmax(x0, 0), np.fmax(y0, 0), np.fmin(x1, width), np.fmin(y1, height)


@np.errstate(all="ignore")
def iou(one: Floats, other: Floats) -> Floats:
    """The first axis of each holds the four corners."""
    common = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod(axis=0)
    ratio: Floats = common / ((one[2:] - one[:2]).prod(axis=0) + (other[2:] - other[:2]).prod(axis=0) - common)
    return ratio
