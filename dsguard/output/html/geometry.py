"""Rectangles in an image's pixels, and where they fall in a figure."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dsguard.core.columns import Floats, Rows

FIGURE_WIDTH = 1000
"""In a figure's own units, whatever it shows."""


class Rect(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, rects: Iterable["Rect"]) -> Self:
        """It also puts an inverted rectangle's corners in order."""
        x0, y0, x1, y1 = zip(*rects, strict=True)
        return cls(min(x0 + x1), min(y0 + y1), max(x0 + x1), max(y0 + y1))

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def long_side(self) -> float:
        return max(self.width, self.height)

    def resized(self, width: float, height: float) -> "Rect":
        """About its centre."""
        x, y = self.x0 + self.width / 2, self.y0 + self.height / 2
        return Rect(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def padded(self, margin: float) -> "Rect":
        return Rect(self.x0 - margin, self.y0 - margin, self.x1 + margin, self.y1 + margin)

    def clamped(self, bounds: "Rect") -> "Rect":
        x0, x1 = (min(max(x, bounds.x0), bounds.x1) for x in (self.x0, self.x1))
        y0, y1 = (min(max(y, bounds.y0), bounds.y1) for y in (self.y0, self.y1))
        return Rect(x0, y0, x1, y1)

    def touches(self, other: "Rect") -> bool:
        return self.x0 <= other.x1 and other.x0 <= self.x1 and self.y0 <= other.y1 and other.y0 <= self.y1

    def seen_in(self, view: "Rect") -> "Rect":
        """In the units of a figure that shows `view`. What is far out of sight is brought to just out of sight."""
        x0, y0, x1, y1 = self.clamped(view.padded(view.width / 10))
        offsets = x0 - view.x0, y0 - view.y0, x1 - view.x0, y1 - view.y0
        return Rect(*(round(offset / view.width * FIGURE_WIDTH, 1) for offset in offsets))

    @property
    def outline(self) -> str:
        """An SVG path. Unlike a `<rect>`, it is still drawn when it has no area."""
        return _outline(*self)


def _outline(x0: float, y0: float, x1: float, y1: float) -> str:
    return f"M{x0} {y0}H{x1}V{y1}H{x0}Z"


def segments(ends: Floats, view: Rect) -> str:
    """One SVG path for straight lines. Each row holds two points."""
    seen = ((ends - [view.x0, view.y0]) / view.width * FIGURE_WIDTH).round(1)
    return "".join("M{} {}L{} {}".format(*line) for line in seen.reshape(-1, 4).tolist())


def in_sight(boxes: Floats, view: Rect) -> Rows:
    """The boxes that `view` shows, of which there can be many, in its figure's units. Each row holds four corners."""
    margin, height = FIGURE_WIDTH / 10, view.seen_in(view).height
    seen = (boxes - [view.x0, view.y0, view.x0, view.y0]) / view.width * FIGURE_WIDTH
    low, high = np.minimum(seen[:, :2], seen[:, 2:]), np.maximum(seen[:, :2], seen[:, 2:])
    is_in_sight = ((high >= 0) & (low <= [FIGURE_WIDTH, height])).all(axis=1)
    return np.hstack([low, high])[is_in_sight].clip(-margin, FIGURE_WIDTH + margin).round().astype(int)


def outlines(boxes: Rows) -> str:
    """One SVG path for all of them."""
    return "".join(map(_outline, *boxes.T.tolist()))
