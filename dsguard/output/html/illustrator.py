"""A finding's figures: its image with the offending box, a close-up if that is tiny, and the other half of a pair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.report import Subject, Suggestion
from dsguard.core.schemas import MASK_EXTENT, TableName
from dsguard.core.wording import number
from dsguard.operations.viewing.drawing import hue_of
from dsguard.output.html.figures import MARGIN, Canvas, ClassBoxes, Figure, Mark
from dsguard.output.html.geometry import Rect
from dsguard.output.html.pictures import Cut, why_not_shown
from dsguard.output.html.subjects import Facets, rows_of
from dsguard.rules.scene import Scene

_MOST_OTHER_BOXES = 1000
_MASK_TOLERANCE = 2  # pixels


class Naming(NamedTuple):
    """What each annotation is called in a figure, and its colour."""

    labels: Rows
    """Positions in `names`, or `NO_ROW`."""
    names: Sequence[str]
    is_region: BoolArray
    unnamed: str

    def name_of(self, row: int) -> str:
        if self.is_region[row]:
            return "ignore region"
        return self.unnamed if self.labels[row] == NO_ROW else self.names[self.labels[row]]

    def hue_of(self, row: int) -> int | None:
        """In degrees."""
        return None if self.is_region[row] or self.labels[row] == NO_ROW else round(360 * hue_of(self.labels[row]))


class Illustrator:
    def __init__(self, data: Dataset, facets: Facets, scene: Scene, naming: Naming | None = None) -> None:
        self._data, self._facets, self._in_space = data, facets, scene
        self._naming = naming or Naming(data.class_rows, data.class_names, data.is_region, "no class")
        self._is_drawable = data.boxes.known & ~data.boxes.non_finite

    def has_image_file(self, subject: Subject | None) -> bool:
        image = self._facets.image_of(subject.table, subject.row) if subject else NO_ROW
        return image != NO_ROW and self._data.images["path"][image].is_valid

    def can_draw(self, subject: Subject) -> bool:
        """Of an image that is missing there is nothing to see, unless the finding is about one of its boxes."""
        if subject.table == TableName.IMAGES:
            return self.has_image_file(subject) or not self._data.source.has_images
        return self._facets.image_of(subject.table, subject.row) != NO_ROW

    def figures(self, subject: Subject) -> list[Figure]:
        splits_of = self._facets.splits_of_image
        if subject.table == TableName.IMAGES and subject.partner == subject.row:  # one image in two splits
            first, *others = splits_of(subject.row)
            return [*self._draw(subject.row, others), *self._draw(subject.row, [first])]
        marked_in: dict[int, list[int]] = {}
        for row in rows_of(subject):
            if (image := self._facets.image_of(subject.table, row)) != NO_ROW:
                marked_in.setdefault(image, []).extend([row] if subject.table == TableName.ANNOTATIONS else [])
        return [each for image, marked in marked_in.items() for each in self._draw(image, splits_of(image), marked)]

    def suspicion(self, subject: Subject, suggestion: Suggestion | None) -> list[Figure]:
        """For an audit's finding, which a person judges by the picture."""
        image = self._facets.image_of(subject.table, subject.row)
        marked = [subject.row] if subject.table == TableName.ANNOTATIONS else []
        if not (marked or suggestion):
            return [self.overview(image)]
        marks = []
        if suggestion:
            x, y, width, height = suggestion.bbox
            is_new_class = not marked or self._naming.name_of(subject.row) != suggestion.class_name
            label = f"{'→' if marked else '+'} {suggestion.class_name}" if is_new_class else ""
            marks.append(Mark("suggested", Rect(x, y, x + width, y + height), label))
        return list(self._draw(image, self._facets.splits_of_image(image), marked, marks, is_judged_by_eye=True))

    def overview(self, image: int, shapes: Sequence[Mark] = (), remarks: Sequence[str] = ()) -> Figure:
        """An image whose boxes all matter, so that each has the colour of its class."""
        canvas, notes = self._canvas(image, [], in_colour=True)
        caption = self._caption(image, self._facets.splits_of_image(image))
        return replace(canvas, marks=[*shapes, *canvas.marks]).figure(canvas.view, caption, [*notes, *remarks])

    def _caption(self, image: int, splits: Sequence[str]) -> str:
        names = (self._data.images[column][image].as_py() for column in ("path", "file_name", "file"))
        return " · ".join(filter(None, [", ".join(splits), next(filter(None, names), "")]))

    def _draw(
        self,
        image: int,
        splits: Sequence[str],
        marked: Sequence[int] = (),
        more_marks: Sequence[Mark] = (),
        is_judged_by_eye: bool = False,
    ) -> Iterator[Figure]:
        """`marked` is the offending annotation, then its partner."""
        canvas, notes = self._canvas(image, marked)
        canvas, caption = replace(canvas, marks=[*canvas.marks, *more_marks]), self._caption(image, splits)
        view, window = canvas.view, canvas.close_up_window(is_judged_by_eye)
        if any(mark.kind == "offender" and not mark.rect.touches(view) for mark in canvas.marks):
            notes.append("The box lies too far outside to be drawn")
        if window is None:
            yield canvas.figure(view, caption, notes)
        else:
            yield replace(canvas, marks=[Mark("close-up", window), *canvas.marks]).figure(view, caption, notes)
            yield canvas.cropped_to(window).figure(window, "close-up", is_close_up=True)

    def _canvas(self, image: int, marked: Sequence[int], in_colour: bool = False) -> tuple[Canvas, list[str]]:
        data, why_blank = self._data, why_not_shown(self._data, image)
        notes = [why_blank] if why_blank else []
        rows = np.setdiff1d(data.rows_by_image[image], marked)
        drawn = rows[self._is_drawable[rows]][:_MOST_OTHER_BOXES]
        others = np.column_stack([side[drawn] for side in data.boxes.corners])
        if len(rows) > _MOST_OTHER_BOXES:
            notes.append(f"Boxes drawn: {len(drawn) + len(marked):,} of {len(rows) + len(marked):,}")
        marks = list(self._marks(marked))
        if any(mark.kind == "projected" for mark in marks):
            notes.append("The 3D box is drawn in blue")
        if marked and not self._is_drawable[marked[0]]:
            notes.append("The box has no four finite numbers to draw")

        labelled, actual = self._size(image, ""), self._size(image, "actual_")
        frame = actual or labelled
        if labelled and frame != labelled:
            marks.insert(0, Mark("declared", labelled, f"declared {number(labelled.x1)}x{number(labelled.y1)}"))
        if frame is None:
            notes.append("Its size is unknown")
            frame = self._fallback_frame([*map(Rect._make, others.tolist()), *(mark.rect for mark in marks)])
        # The projection of a near box runs far past the border, and must not shrink the picture.
        marks = [
            m._replace(rect=m.rect.clamped(frame)) if m.kind == "projected" and m.rect.touches(frame) else m
            for m in marks
        ]
        path, orientation = (data.images[name][image].as_py() for name in ("path", "orientation"))
        cut = None if why_blank else Cut(path, frame, frame, is_rotated=(orientation or 1) > 1)
        return Canvas(frame, cut, self._by_class(drawn, others, in_colour), marks), notes

    def _by_class(self, rows: Rows, corners: Floats, in_colour: bool) -> list[ClassBoxes]:
        naming, positions = self._naming, defaultdict(list)
        for position, row in enumerate(rows.tolist()):
            hue = naming.hue_of(row) if in_colour else None
            positions[naming.is_region[row], naming.name_of(row), hue].append(position)
        return [
            ClassBoxes("region" if is_region else "others" if hue is None else "by-class", name, hue, corners[own])
            for (is_region, name, hue), own in positions.items()
        ]

    def _size(self, image: int, prefix: str) -> Rect | None:
        width, height = (self._data.images[prefix + side][image].as_py() or 0 for side in ("width", "height"))
        return Rect(0, 0, width, height) if 1 <= min(width, height) <= max(width, height) < 2**53 else None

    def _fallback_frame(self, boxes: Sequence[Rect]) -> Rect:
        """A frame for an image of unknown size."""
        if self._data.source.box_format.normalised or not boxes:
            return Rect(0, 0, NOMINAL_SIDE, NOMINAL_SIDE)
        extent = Rect.around(boxes)
        return Rect(0, 0, *(max(1, end * (1 + MARGIN)) for end in (extent.x1, extent.y1)))

    def _box(self, row: int) -> Rect | None:
        corners = (float(side[row]) for side in self._data.boxes.corners)
        return Rect.around([Rect(*corners)]) if self._is_drawable[row] else None

    def _marks(self, marked: Sequence[int]) -> Iterator[Mark]:
        """In the order in which they are drawn. The offender's label also names its partner, which lies under it."""
        yield from (Mark("partner", partner) for partner in map(self._box, marked[1:]) if partner)
        for row in marked[:1]:
            box, record = self._box(row), self._data.annotations.slice(row, 1)
            mask = Rect(*(float(columns.floats(record[name])[0]) for name in MASK_EXTENT))
            if box and np.isfinite(mask).all() and not np.allclose(mask, box, rtol=0, atol=_MASK_TOLERANCE):
                yield Mark("mask", mask, "mask")
            if box:
                yield Mark("offender", box, " and ".join(dict.fromkeys(map(self._naming.name_of, marked))))
            yield from self._projected(row)

    def _projected(self, row: int) -> Iterator[Mark]:
        scene, rows = self._in_space, np.array([row])
        if scene.is_projectable[row] and np.isfinite(around := scene.projected[row]).all():
            [edges] = scene.boxes[rows].edges(scene.cameras[self._data.image_rows[rows]])
            yield Mark("projected", Rect(*around.tolist()), edges=edges[np.isfinite(edges).all(axis=(1, 2))])
