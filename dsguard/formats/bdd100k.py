"""BDD100K and Scalabel: JSON frames, whose boxes include their last pixel.

A file is a list of frames, an object with `frames` and a `config`, or in the first release one image's `objects`.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from dsguard.core.boxes import XYXY
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.core.files import IMAGE_SUFFIXES, base_name, is_image_name, parent
from dsguard.core.masks import inspect_mask
from dsguard.core.wording import listed
from dsguard.formats.base import Format, FormatMatch, Holds, PassedOver, Tree
from dsguard.formats.common import collector, json_labels
from dsguard.formats.common.adapting import SEQUENCE
from dsguard.formats.common.collector import MALFORMED, Collector, Shape
from dsguard.formats.common.json_labels import key_in, list_in, text_in
from dsguard.formats.common.text import UnreadableError

_START = re.compile(r'\A[^{]|"(frames|labels)"\s*:\s*\[')
_FRAME = re.compile(
    r'"(box2d|poly2d|videoName|frameIndex)"\s*:|"frames"\s*:\s*\[\s*\{[^{}]*"objects"\s*:|'
    r'"timestamp"\s*:\s*\d+\s*,\s*"labels"\s*:|"rle"\s*:\s*\{\s*"(counts|size)"'
)
_BOX, _POLYGON = (re.compile(rb'"%b"\s*:\s*[\[{]' % key) for key in (b"box2d", b"poly2d"))
_ROAD = re.compile(r"lane(/.*)?|area/.*|drivable area")
_NOT_EVALUATED = ("other person", "other vehicle", "trailer")
_LABEL_KEYS = ("category", "attributes", "box2d", "poly2d", "rle", "graph")
_FRAME_KEYS = ("name", "labels", "objects", "size", "attributes")
_FIELD_NAMES = {"videoName": SEQUENCE, "frameIndex": "frame"}
_CURVE_STEPS = np.linspace(0, 1, 9)[1:, None]
_VISIBILITY = {"V": 2, "N": 1}


def detect(tree: Tree) -> FormatMatch:
    """The download has a folder for each task, and those of lanes and masks name the same images again."""
    found = json_labels.find(tree, lambda head: bool(_START.search(head) and _FRAME.search(head)))
    firsts = {(parent(path), split): path for path, split in reversed(list(found.files.items()))}
    heads = {group: tree.head(path, 1 << 16) or b"" for group, path in firsts.items()}
    with_boxes = {split for (_, split), head in heads.items() if _BOX.search(head)}
    others = {
        (folder, split)
        for (folder, split), head in heads.items()
        if split in with_boxes and _POLYGON.search(head) and not _BOX.search(head) and b'"objects"' not in head
    }
    files = {path: split for path, split in found.files.items() if (parent(path), split) not in others}
    why = PassedOver("BDD100K polygons, beside the boxes of their split: give them as the path")
    return replace(found, files=files, passed_over=dict.fromkeys(found.files.keys() - files.keys(), why))


def read(tree: Tree, found: FormatMatch) -> Dataset:
    gathered = Collector(tree)
    folders = set(map(base_name, tree.image_listing.paths(*IMAGE_SUFFIXES)))
    for path, split, document in json_labels.documents(gathered, found):
        try:
            frames, size = _frames(gathered, document)
        except (*MALFORMED, RecursionError):
            why = "is not a list of frames, or an object with its frames and a valid config"
            gathered.faults.append(UnreadableError(why).fault(path))
            continue
        for pointer, frame in frames.items():
            place = SourceLocation(path, None, pointer or None)
            try:
                _read_frame(gathered, place, frame, size, split, folders)
            except MALFORMED as error:
                gathered.reject(place, "frame", error, frame)
    data = gathered.dataset()
    if others := [name for name in _NOT_EVALUATED if name in data.class_names]:
        return data.with_remarks(
            f"read as classes, though BDD100K's evaluation ignores them: {listed(others)}. "
            f"--map '{others[0]}=DontCare' makes ignore regions"
        )
    return data


def _frames(gathered: Collector, document: Any) -> tuple[dict[str, Any], Any]:
    """By their pointers, and the size that the config gives them all."""
    if isinstance(document, list):
        return {f"/{at}": frame for at, frame in enumerate(document)}, None
    if key_in(document, "frames", "name") == "name":
        return {"": document}, None
    config, frames = document.get("config") or {}, list_in(document, "frames")
    for name in _leaves(list_in(config, "categories")):
        gathered.classes.setdefault(name, {})
    if "name" in document and len(frames) == 1:  # the first release names the image once, with no extension
        name = text_in(document, "name")
        shared = {"name": name if is_image_name(name) else f"{name}.jpg", "attributes": document.get("attributes")}
        frames = [shared | frames[0]]
    return {f"/frames/{at}": frame for at, frame in enumerate(frames)}, config.get("imageSize")


def _leaves(categories: list[Any]) -> Iterator[str]:
    for category in categories:
        yield from _leaves(inner) if (inner := list_in(category, "subcategories")) else [text_in(category, "name")]


def _read_frame(
    gathered: Collector, place: SourceLocation, frame: Any, size: Any, split: str | None, folders: set[str]
) -> None:
    name = text_in(frame, "name", "url")
    video, size = frame.get("videoName"), frame.get("size") or size
    labels = list_in(frame, key := "objects" if "objects" in frame else "labels")
    others = {_FIELD_NAMES.get(field, field): frame[field] for field in frame if field not in _FRAME_KEYS}
    attributes = others | (frame.get("attributes") or {})
    if video and "/" not in name and (str(video) in folders or not folders):
        name = f"{video}/{name}"
    gathered.add_image(place, name, (size["width"], size["height"]) if size else (None, None), split)
    gathered.describe_image(attributes)
    for position, label in enumerate(labels):
        inner = place._replace(pointer=f"{place.pointer or ''}/{key}/{position}")
        try:
            _read_label(gathered, inner, label, is_tracked=bool(video))
        except MALFORMED as error:
            gathered.reject(inner, "label", error, label)


def _read_label(gathered: Collector, place: SourceLocation, label: Any, is_tracked: bool) -> None:
    name = text_in(label, "category")
    if label.get("box2d") is None and _ROAD.fullmatch(name):
        gathered.unread["lanes-and-drivable-areas"] += 1
    elif shape := _shape(label):
        attributes = {field: label[field] for field in label if field not in _LABEL_KEYS}
        attributes |= {"track_id": attributes.pop("id", None)} if is_tracked else {}
        attributes |= label.get("attributes") or {}
        # Scalabel's evaluation and its COCO export treat the two alike.
        is_crowd = bool(attributes.pop("crowd", False) or attributes.get("ignored"))
        gathered.add_object(place, name, shape, attributes, is_crowd=is_crowd)
        if shape.keypoints:
            points = [node.get("category") for node in label["graph"]["nodes"]]
            gathered.classes.setdefault(name, {}).setdefault("keypoints", points)
    elif any(label.get(key) for key in ("poly2d", "box3d", "graph")):
        gathered.unread["open-lines" if label.get("poly2d") else "labels-without-an-area"] += 1
    else:
        raise KeyError("box2d")


def _shape(label: dict[str, Any]) -> Shape | None:
    mask = label.get("rle") or _rings(list_in(label, "poly2d")) or None
    nodes = list_in(label.get("graph") or {}, "nodes")
    points = [[*_point(node["location"]), _VISIBILITY.get(node.get("visibility") or "V", 0)] for node in nodes]
    keypoints = [value for point in points for value in point] or None
    if (box := label.get("box2d")) is not None:
        x1, y1, x2, y2 = (collector.number(box[key_in(box, side)]) for side in ("x1", "y1", "x2", "y2"))
        return Shape((x1, y1, x2 + 1, y2 + 1), mask, keypoints)
    if (facts := inspect_mask(mask)).defect:
        raise ValueError(facts.defect)
    if facts.extent:
        return Shape(facts.extent, mask, keypoints)
    labelled = [point[:2] for point in points if point[2]]
    return collector.rectangle(labelled)._replace(keypoints=keypoints) if labelled[1:] else None


def _point(vertex: Any) -> list[float]:
    return [collector.number(vertex[0]), collector.number(vertex[1])]


def _rings(polygons: list[Any]) -> list[list[float]]:
    if polygons and isinstance(polygons[0], list):  # the first release has one, as [x, y, type] for each vertex
        polygons = [{"vertices": polygons, "types": [vertex[2] for vertex in polygons]}]
    closed = (each for each in polygons if each.get("closed", True))
    return [_outline(list(map(_point, each["vertices"])), each.get("types") or "") for each in closed]


@np.errstate(all="ignore")
def _outline(vertices: list[list[float]], types: Any) -> list[float]:
    """A vertex of type C and the next are the control points of a cubic curve, which ends at the one after."""
    path, points, at = [*vertices, *vertices[:1]], vertices[:1], 1
    while at < len(vertices):
        if at < len(types) and types[at] == "C" and at + 2 < len(path):
            (a, b, c, d), t = np.array([points[-1], *path[at : at + 3]]), _CURVE_STEPS
            points += np.round((1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d, 6).tolist()
            at += 3
        else:
            points.append(path[at])
            at += 1
    return [value for point in points for value in point]


_HOLDS = Holds.MASKS | Holds.KEYPOINTS | Holds.CROWDS | Holds.TRACKS | Holds.ATTRIBUTES
BDD100K = Format("bdd100k", XYXY, detect=detect, read=read, stated_images=json_labels.stated_images, holds=_HOLDS)
