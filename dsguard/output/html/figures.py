"""A figure: a view of one image, with its boxes and the marks that a finding puts on it."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from dsguard.core.columns import Floats, Rows
from dsguard.output.html.geometry import FIGURE_WIDTH, Rect, in_sight, outlines, segments
from dsguard.output.html.pictures import Cut

_IN_QUESTION = "offender", "suggested"
_MOST_NAMES = 60
_NAME_HEIGHT, _LETTER_WIDTH = 36, 18  # on a card, roughly, in a figure's units
_ASPECT_RATIOS = (1.2, 3.5)  # a figure is padded to lie between these, so that a row of them lines up
# Fractions of the figure's longer side.
_TINY, _THIN, _SMALL, MARGIN = 0.08, 0.01, 0.2, 0.03
_CLOSE_UP_CONTEXT, _JUDGED_CONTEXT = 3, 2  # times the box's longer side
_SMALLEST_CLOSE_UP = 48  # pixels


class Mark(NamedTuple):
    kind: Literal[
        "offender", "partner", "mask", "declared", "close-up", "projected", "suggested", "polygon", "keypoints"
    ]
    rect: Rect
    label: str = ""
    edges: Floats | None = None
    """The ends of the lines that are drawn in place of the rectangle, in the image's pixels."""
    hue: int | None = None
    """Its class's, if it has no colour of its own."""
    path: str = ""
    """What is drawn, once it is in a figure."""

    def seen_in(self, view: Rect) -> "Mark":
        rect = self.rect.seen_in(view)
        return self._replace(rect=rect, path=rect.outline if self.edges is None else segments(self.edges, view))


class ClassBoxes(NamedTuple):
    """The boxes of one class in an image, but for those that are marked."""

    kind: Literal["others", "by-class", "region"]
    name: str
    hue: int | None
    corners: Floats


class Name(NamedTuple):
    """A class's name, at the top left of one of its boxes."""

    boxes: ClassBoxes
    rect: Rect
    has_room: bool
    """If not, it would hide something on a card, and is shown only once the figure is enlarged."""


def _names(seen: Sequence[tuple[ClassBoxes, Rows]], marks: Sequence[Mark]) -> Iterator[Name]:
    """Those of the largest boxes. An ignore region is known by its outline."""
    named = ((boxes, Rect(*each)) for boxes, corners in seen if boxes.kind != "region" for each in corners.tolist())
    taken = [mark.rect.padded(_NAME_HEIGHT) for mark in marks if mark.kind in _IN_QUESTION]
    for boxes, rect in heapq.nlargest(_MOST_NAMES, named, key=lambda pair: pair[1].width * pair[1].height):
        top = max(0, rect.y0 - _NAME_HEIGHT)
        text = Rect(rect.x0, top, rect.x0 + _LETTER_WIDTH * len(boxes.name), top + _NAME_HEIGHT)
        if has_room := not any(map(text.touches, taken)):
            taken.append(text)
        yield Name(boxes, rect, has_room)


class Figure(Struct, frozen=True):
    """Its rectangles are in its own units."""

    height: float
    frame: Rect
    """Where the picture goes, or its blank placeholder."""
    cut: Cut | None
    other_boxes: list[tuple[ClassBoxes, str]]
    """Each with its SVG path."""
    names: list[Name]
    marks: list[Mark]
    caption: str
    notes: Sequence[str] = ()
    is_close_up: bool = False

    @property
    def aspect_ratio(self) -> float:
        return round(FIGURE_WIDTH / self.height, 3)

    @property
    def kinds(self) -> set[str]:
        """Of all that is drawn, for the key to the colours."""
        return {*(boxes.kind for boxes, _ in self.other_boxes), *(mark.kind for mark in self.marks)}

    def without_picture(self) -> "Figure":
        return replace(self, cut=None, notes=[*self.notes, "The image could not be read again"])


class Canvas(Struct, frozen=True):
    """One image and what lies on it, in its pixels."""

    frame: Rect
    cut: Cut | None
    other_boxes: list[ClassBoxes]
    marks: list[Mark]

    def figure(self, view: Rect, caption: str, notes: Sequence[str] = (), is_close_up: bool = False) -> Figure:
        marks = [mark.seen_in(view) for mark in self.marks if mark.rect.touches(view)]
        seen = [(boxes, in_sight(boxes.corners, view)) for boxes in self.other_boxes]
        others = [(boxes, outlines(corners)) for boxes, corners in seen if len(corners)]
        height, frame, names = view.seen_in(view).height, self.frame.seen_in(view), list(_names(seen, marks))
        return Figure(height, frame, self.cut, others, names, marks, caption, notes, is_close_up)

    @property
    def view(self) -> Rect:
        """The frame and the marks, though never so much that the frame is lost in it."""
        reach = self.frame.resized(3 * self.frame.width, 3 * self.frame.height)
        view = Rect.around([self.frame, *(mark.rect.clamped(reach) for mark in self.marks if mark.rect.touches(reach))])
        if view != self.frame:
            view = view.padded(MARGIN * view.long_side)
        narrowest, widest = _ASPECT_RATIOS
        return view.resized(max(view.width, view.height * narrowest), max(view.height, view.width / widest))

    def close_up_window(self, is_judged_by_eye: bool) -> Rect | None:
        """Around the offending box and the suggested one. To tell what is in a box takes more pixels than to see it."""
        view = self.view
        boxes = [mark.rect for mark in self.marks if mark.kind in _IN_QUESTION and mark.rect.touches(view)]
        if not boxes:
            return None
        box = Rect.around(boxes)
        short, long = (side / view.long_side for side in sorted((box.width, box.height)))
        if long >= (_SMALL if is_judged_by_eye or short < _THIN else _TINY):
            return None
        context = _JUDGED_CONTEXT if is_judged_by_eye else _CLOSE_UP_CONTEXT
        side = max(context * box.long_side, min(_SMALLEST_CLOSE_UP, view.long_side / 4), view.long_side / 40)
        return box.resized(side, side)

    def cropped_to(self, window: Rect) -> "Canvas":
        whole_pixels = Rect(math.floor(window.x0), math.floor(window.y0), math.ceil(window.x1), math.ceil(window.y1))
        part = whole_pixels.clamped(self.frame)
        cut = self.cut._replace(part=part) if self.cut and part.width and part.height else None
        return replace(self, frame=part, cut=cut, marks=[mark._replace(label="") for mark in self.marks])
