"""Gathering images and shapes into a dataset."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dsguard.core import columns, schemas
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, SourceLocation
from dsguard.core.masks import inspect_mask, keypoint_defect
from dsguard.core.outlines import box_around, rotated
from dsguard.formats.base import Tree
from dsguard.formats.common.json_values import as_score, encode, shown
from dsguard.formats.common.text import parse_number
from dsguard.rules.records import UNREAD_RECORD

Corners = Sequence[float]
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)
"""What a record of the wrong shape raises on its way into a `Shape`."""
_ELLIPSE_POINTS = 32


class Shape(NamedTuple):
    corners: Corners
    segmentation: Any = None
    keypoints: list[float] | None = None
    rotation: float | None = None


def number(value: Any) -> float:
    parsed = parse_number(value.strip()) if isinstance(value, str) else value
    if not isinstance(parsed, int | float) or isinstance(parsed, bool):
        raise ValueError(f"{shown(value)} is not a number")
    return float(parsed)


def _around(points: Sequence[Sequence[float]]) -> Corners:
    return box_around(np.array(points, float).reshape(len(points), 2))


def rectangle(points: Sequence[Sequence[float]]) -> Shape:
    """The tools that save points keep them in the order of the drag, which means nothing."""
    return Shape(_around(points))


def polygon(points: Sequence[Sequence[float]]) -> Shape:
    rounded = np.round(np.array(points, float), 6)
    return Shape(_around(rounded.tolist()), [rounded.ravel().tolist()])


def _rotated(points: Iterable[tuple[float, float]], pivot: tuple[float, float], degrees: float) -> Shape:
    return polygon(rotated(np.array(list(points)), np.array(pivot), degrees).tolist())._replace(
        rotation=degrees or None
    )


def rotated_box(corners: Corners, degrees: float, pivot: tuple[float, float]) -> Shape:
    x0, y0, x1, y1 = corners
    return _rotated([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], pivot, degrees) if degrees % 360 else Shape(corners)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    return _rotated(zip(x + radius_x * np.cos(angles), y + radius_y * np.sin(angles), strict=True), (x, y), degrees)


def mask(patch: np.ndarray[Any, Any], left: int, top: int, width: int, height: int) -> Shape:
    """From the pixels inside a mask's box to an RLE of the whole image."""
    ys, xs = np.nonzero(patch)
    ys, xs = ys + top, xs + left
    inside = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
    filled = np.sort(xs[inside].astype(np.int64) * height + ys[inside])
    if not len(filled):
        raise ValueError("the mask has no pixel in the image")
    breaks = np.flatnonzero(np.diff(filled) > 1)
    edges = np.column_stack([filled[np.append(0, breaks + 1)], filled[np.append(breaks, -1)] + 1]).ravel()
    rle = {"size": [height, width], "counts": np.diff(edges, prepend=0, append=width * height).tolist()}
    return Shape(inspect_mask(rle).extent or (), rle)


class Collector:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.faults: list[Diagnostic] = []
        self.classes: dict[str, dict[str, Any]] = {}
        """The declared classes in their order, each with its other fields."""
        self.unread = Counter[str]()
        self._images: list[dict[str, Any]] = []
        self._objects: list[dict[str, Any]] = []
        self._groups: dict[tuple[int, str, str], tuple[int, list[Shape]]] = {}

    def add_image(
        self, place: SourceLocation, name: str | None, size: Sequence[Any], split: str | None, **attributes: Any
    ) -> None:
        sides = [None if side is None else number(side) for side in size]
        image = {"file_name": name, "declared_width": sides[0], "declared_height": sides[1], "split": split}
        self._images.append(_record(place, attributes) | image)

    def describe_image(self, attributes: Mapping[str, Any]) -> None:
        """The last image's attributes, where the file chooses their names."""
        self._images[-1]["extra"] = _record(SourceLocation(), attributes)["extra"]

    def add_unreadable(self, fault: Diagnostic) -> None:
        """Where a file is one image's."""
        self.faults.append(fault)
        self._images.append({"file": fault.file, "malformed": True})

    def add_object(
        self,
        place: SourceLocation,
        name: Any,
        shape: Shape,
        attributes: Mapping[str, Any],
        group: Any = None,
        is_crowd: bool | None = None,
    ) -> None:
        """To the last image. Shapes with one label and one `group` are the pieces of one object."""
        if not (isinstance(name, str) and name.strip()):
            raise ValueError("it has no label")
        if group is not None:
            first, pieces = self._groups.setdefault((len(self._images), name, str(group)), (len(self._objects), []))
            pieces.append(shape)
            if first < len(self._objects):
                return
        record = _record(place, attributes) | {"image": len(self._images) - 1, "name": name, "rotation": shape.rotation}
        track = attributes.get("track_id")
        record |= {"track": None if track is None else str(track), "score": as_score(attributes.get("score"))}
        self._objects.append(record | _geometry(shape) | {"iscrowd": is_crowd})

    def reject(self, place: SourceLocation, noun: str, error: Exception, content: object) -> None:
        why = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        key = json.dumps(content, sort_keys=True, default=str)
        self.faults.append(UNREAD_RECORD.in_file(f"the {noun} cannot be read: {why}", *place, key=key))

    def dataset(self, **more: Any) -> Dataset:
        for row, pieces in self._groups.values():
            if pieces[1:]:
                self._objects[row] |= _geometry(_joined(pieces)) | {"rotation": None}
        used = sorted({record["name"] for record in self._objects}.difference(self.classes))
        names = {class_name: row for row, class_name in enumerate([*self.classes, *used])}
        fields = [self.classes.get(class_name, {}) for class_name in names]
        categories = columns.make_table(
            schemas.CATEGORIES,
            name=list(names),
            keypoint_count=[len(each.get("keypoints", ())) or None for each in fields],
            extra=[encode(each) if each else None for each in fields],
        )
        for record in self._objects:
            record["category"] = names[record.pop("name")]
        images = columns.table_of_records(schemas.IMAGES, self._images)
        annotations = columns.table_of_records(schemas.ANNOTATIONS, self._objects)
        data = self.tree.dataset(images, annotations, categories, self.faults, **more)
        return data.with_corners().with_inventory(unread=dict(self.unread))


def _geometry(shape: Shape) -> dict[str, Any]:
    stated = dict(zip(schemas.STATED, map(number, shape.corners), strict=True))
    return stated | shape_columns(shape.segmentation, shape.keypoints)


def _joined(pieces: Sequence[Shape]) -> Shape:
    """The box around all of them, with all of their masks."""
    corners = _around([point for piece in pieces for point in (piece.corners[:2], piece.corners[2:])])
    masks = [piece.segmentation for piece in pieces if piece.segmentation is not None]
    keypoints = next((piece.keypoints for piece in pieces if piece.keypoints), None)
    rles, polygons = (
        [each for each in masks if isinstance(each, dict)],
        [p for m in masks if isinstance(m, list) for p in m],
    )
    if not rles or (polygons and inspect_mask(polygons).defect):
        return Shape(corners, polygons or None, keypoints)
    from pycocotools import mask as coco_mask

    size = rles[0]["size"]
    merged = coco_mask.merge([each for kind in (rles, polygons) if kind for each in coco_mask.frPyObjects(kind, *size)])
    return Shape(corners, {"size": size, "counts": merged["counts"].decode()}, keypoints)


def _record(place: SourceLocation, attributes: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in attributes.items() if value not in (None, "", {}, [])}
    extra = encode({"attributes": given}) if given else None
    return {"file": place.file, "line": place.line, "pointer": place.pointer, "extra": extra}


def shape_columns(segmentation: Any, keypoints: Any) -> dict[str, Any]:
    """A mask and keypoints, as COCO gives them, and what the rules need to know of them."""
    found: dict[str, Any] = {}
    if segmentation is not None:
        facts = inspect_mask(segmentation)
        found |= {"segmentation": encode(segmentation), "mask_type": facts.type, "mask_defect": facts.defect}
        found |= {"mask_width": facts.width, "mask_height": facts.height}
        found |= zip(schemas.MASK_EXTENT, facts.extent or (), strict=False)
    if keypoints is not None:
        found |= {"keypoints": encode(keypoints), "keypoint_defect": keypoint_defect(keypoints)}
        found["keypoint_numbers"] = len(keypoints) if isinstance(keypoints, list) else None
    return found
