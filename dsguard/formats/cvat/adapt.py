"""Fitting a dataset to CVAT: each object's shapes, attributes, group and track, and the labels that declare them."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from dsguard.core import columns
from dsguard.core.boxes import XYXY
from dsguard.core.dataset import Dataset
from dsguard.core.files import folded, parent
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger
from dsguard.formats.common import adapting
from dsguard.formats.common.adapting import Fields
from dsguard.formats.common.json_values import encode
from dsguard.formats.common.xml import fits_xml, xml_safe
from dsguard.formats.cvat import labels, pieces
from dsguard.formats.cvat.labels import Declared, Label
from dsguard.formats.cvat.pieces import Piece
from dsguard.formats.cvat.shapes import CROWD

_LONGEST_NAME, _LONGEST_VALUE = 64, 4096  # CVAT's database cuts what is longer
_TRACK, _GROUP = "track_id", "group_id"
_BUILT_IN = ("occluded", "z_order", "source", _GROUP, _TRACK, "rotation", "keyframe", "outside", CROWD)


class Object(Struct):
    label: str
    pieces: list[Piece]
    built_in: dict[str, str]
    """What the shape's own element states."""
    attributes: dict[str, str]
    track: int | None = None
    """Set if it is written as part of a track."""


class Plan(NamedTuple):
    """The `layout` of an adapted dataset."""

    objects: list[Object]
    labels: list[Label]


def adapt(data: Dataset, options: WriteOptions, ledger: Ledger) -> Dataset:
    data = adapting.without_regions(data, ledger)
    layout = data.source.layout
    declared = [layout.get(name, {}) if isinstance(layout, Declared) else {} for name in data.class_names]
    data = adapting.rename_classes(data, _label_name, ledger)
    _count_lost_fields(data, ledger)

    given = [adapting.attributes_of(fields) for fields in adapting.extras(data.annotations)]
    objects = list(_objects(data, given, ledger))
    _group(data, objects, given, ledger)
    _track(data, objects, given, ledger)
    extents = [pieces.around([piece.extent for piece in each.pieces]) for each in objects]
    boxes = np.column_stack(data.corners).tolist()
    ledger.lose("boxes-widened-to-their-shapes", len(boxes) - sum(map(pieces.is_same_box, extents, boxes)))
    x0, y0, x1, y1 = np.array(extents, float).reshape(-1, 4).T
    data = data.with_boxes((x0, y0, x1, y1), XYXY)
    if any(piece.tag == "mask" for each in objects for piece in each.pieces):
        ledger.remarks.append("upload each XML file to a task: CVAT's import into a project leaves masks out")

    # CVAT knows an image by its path without the extension.
    names = set(map(folded, data.image_names()))
    keep_folders = len({posixpath.splitext(name)[0] for name in names}) == len(names)
    data = adapting.name_images(data, ledger, keep_folders=keep_folders)
    return _in_written_order(data, objects, list(_labels(data, objects, declared, ledger)))


def _count_lost_fields(data: Dataset, ledger: Ledger) -> None:
    """Masks and a skeleton's edges are kept too."""
    others = [encode({**fields, "skeleton": None}) for fields in adapting.extras(data.categories)]
    data = data.with_annotations(mask_type=[None] * len(data.annotations)).with_categories(extra=others)
    adapting.count_lost_fields(data, ledger, _holds, keeps="keypoints")


def _label_name(name: str) -> str:
    """With room for a number, should two be cut to the same."""
    safe = xml_safe(name)
    return safe if len(safe) <= _LONGEST_NAME else safe[: _LONGEST_NAME - 8].strip()


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _holds(noun: str, name: str, value: Any) -> bool:
    if noun != "annotation" or not isinstance(value, str | int | float) or not name or _label_name(name) != name:
        return False
    text = _text(value)
    if name in ("z_order", _GROUP):
        return text.removeprefix("-" if name == "z_order" else "").isdecimal() and text.isascii() and len(text) < 10
    return len(text) <= _LONGEST_VALUE and "\r" not in text and fits_xml("@value", text)


def _is_occluded(value: Any, ledger: Ledger) -> bool:
    """KITTI's levels are 1 and 2, with 3 and -1 for unknown."""
    text = _text(value).removesuffix(".0")
    ledger.lose("occluded-levels-made-flags", text not in ("true", "false", "0", "1", "-1"))
    return text not in ("false", "0", "-1", "3")


def _objects(data: Dataset, given: list[Fields], ledger: Ledger) -> Iterator[Object]:
    masks, keypoints = (
        [text and msgspec.json.decode(text) for text in data.annotations[name].to_pylist()]
        for name in ("segmentation", "keypoints")
    )
    is_rotated, are_oriented = columns.present(data.annotations["rotation"]).tolist(), _has_only_oriented_boxes(masks)
    boxes, crowds = np.column_stack(data.corners).tolist(), data.is_crowd.tolist()
    for row, category in enumerate(data.class_rows.tolist()):
        held = {name: _text(value) for name, value in given[row].items() if _holds("annotation", name, value)}
        built_in = {"occluded": str(int(_is_occluded(held.get("occluded", 0), ledger)))}
        built_in |= {name: held[name] for name in ("z_order", "source") if name in held}
        attributes = {name: text for name, text in held.items() if text and name not in _BUILT_IN}
        attributes |= {CROWD: "true"} if crowds[row] else {}
        ledger.lose("interpolated-shapes-made-keyframes", held.get("keyframe") in ("0", "false"))
        ledger.lose("annotation-field:outside", held.get("outside") in ("1", "true"))
        shapes = pieces.pieces_of(boxes[row], masks[row], keypoints[row], are_oriented or is_rotated[row])
        if masks[row] and not is_rotated[row]:
            ledger.change("polygons-made-rotated-boxes", [each.tag for each in shapes] == ["box"] and are_oriented)
        ledger.lose("masks", isinstance(masks[row], dict) and all(each.tag != "mask" for each in shapes))
        yield Object(data.class_names[category], shapes, built_in, attributes)


def _has_only_oriented_boxes(masks: list[Any]) -> bool:
    """YOLO and DOTA give them as polygons. A mask that happens to be a rectangle must stay a mask."""
    masks = list(filter(None, masks))
    if not all(isinstance(mask, list) and len(mask) == 1 and len(mask[0]) == 8 for mask in masks):
        return False
    boxes = filter(None, (pieces.rotated_box(mask[0]) for mask in masks))
    return any(float(box.geometry.get("rotation", 0)) % 90 for box in boxes)


def _group(data: Dataset, objects: list[Object], given: list[Fields], ledger: Ledger) -> None:
    """Shapes of one label and one group read back as one object, so two objects never share both."""
    stated = [int(own[_GROUP]) if _holds("annotation", _GROUP, own.get(_GROUP)) else 0 for own in given]
    taken, fresh = set[tuple[int, str, int]](), max(stated, default=0)
    for each, image, group in zip(objects, data.image_rows.tolist(), stated, strict=True):
        if group and (image, each.label, group) in taken:
            ledger.lose(f"annotation-field:{_GROUP}")
            group = 0
        if not group and each.pieces[1:]:
            group = fresh = fresh + 1
        if group:
            taken.add((image, each.label, group))
            each.built_in[_GROUP] = str(group)


def _track(data: Dataset, objects: list[Object], given: list[Fields], ledger: Ledger) -> None:
    """An id stands for one object within its sequence. What CVAT cannot hold as a track keeps it as an attribute."""
    sequences = [
        (split, str(adapting.attributes_of(fields).get(adapting.SEQUENCE) or parent(name)))
        for split, name, fields in zip(
            data.images["split"].to_pylist(), data.image_names(), adapting.extras(data.images), strict=True
        )
    ]
    members: defaultdict[tuple[Hashable, str], list[int]] = defaultdict(list)
    images = data.image_rows.tolist()
    for row, stated in enumerate(data.annotations["track"].to_pylist()):
        if _holds("annotation", _TRACK, identity := given[row].get(_TRACK, stated)) and identity != "":
            members[sequences[images[row]], _text(identity)].append(row)
    ids = [identity for _, identity in members]
    keeps_ids = len(set(ids)) == len(ids) and all(
        _holds("annotation", _GROUP, each) and each == str(int(each)) for each in ids
    )
    ledger.change("renumbered-tracks", 0 if keeps_ids else len(ids))
    for position, ((_, identity), rows) in enumerate(members.items()):
        number, own = int(identity) if keeps_ids else position, [objects[row] for row in rows]
        kinds = {(each.label, each.built_in.get(_GROUP), *(piece.tag for piece in each.pieces)) for each in own}
        is_track = len(kinds) == 1 and kinds.pop()[2:] in (("box",), ("polygon",), ("skeleton",))
        is_track = is_track and len({images[row] for row in rows}) == len(rows)
        ledger.change("tracks-made-attributes", not is_track)
        for each in own:
            each.track = number if is_track else None
            each.attributes |= {} if is_track else {_TRACK: str(number)}


def _labels(data: Dataset, objects: list[Object], declared: list[Label], ledger: Ledger) -> Iterator[Label]:
    """CVAT drops an attribute that its label does not declare."""
    values: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    skeletons: defaultdict[str, list[Piece]] = defaultdict(list)
    for each in objects:
        for name, text in each.attributes.items():
            values[each.label][name].add(text)
        skeletons[each.label] += (piece for piece in each.pieces if piece.keypoints)
    for name, own, fields in zip(data.class_names, declared, adapting.extras(data.categories), strict=True):
        attributes = {key: labels.new_attribute(key, seen) for key, seen in values[name].items()}
        attributes |= {attribute["name"]: attribute for attribute in own.get("attributes", ())}
        label = {"name": name, **{key: own[key] for key in own.keys() & {"color"}}, "type": "any"}
        yield label | {"attributes": list(attributes.values())} | _skeleton(skeletons[name], fields, own, ledger)


def _skeleton(shapes: list[Piece], fields: Fields, declared: Label, ledger: Ledger) -> Label:
    given = fields["keypoints"] if isinstance(fields.get("keypoints"), list) else []
    count = max([len(given), *(len(each.keypoints) for each in shapes)])
    names, edges = [_label_name(str(name)) for name in given], _edges(fields.get("skeleton"), count)
    if len(set(filter(None, names))) < count:
        names = [str(number) for number in range(1, count + 1)]
    ledger.lose("category-field:keypoints", bool(given) and names != given)
    ledger.lose("category-field:skeleton", bool(fields.get("skeleton")) and not edges)
    if not count:
        return {}
    svg = (names == given and declared.get("svg")) or labels.drawing(names, _usual_places(shapes, count), edges)
    points = [{"name": name, "type": "points", "attributes": []} for name in names]
    return {"type": "skeleton", "svg": svg, "sublabels": points}


def _edges(stated: Any, count: int) -> list[tuple[int, int]]:
    """Empty unless each joins two of the points, which count from 1."""
    try:
        edges = msgspec.convert(stated, list[tuple[int, int]])
    except msgspec.ValidationError:
        return []
    return edges if all(1 <= end <= count for edge in edges for end in edge) else []


def _usual_places(shapes: list[Piece], count: int) -> list[list[float]]:
    """From 10 to 90: where each point lies in the skeleton that has the most of them."""
    places = np.full((count, 2), 50.0)
    if best := max(shapes, key=lambda each: sum(point[2] > 0 for point in each.keypoints), default=None):
        points, (start, end) = np.array(best.keypoints), np.reshape(best.extent, (2, 2))
        rows = np.flatnonzero(points[:, 2])
        places[rows] = 10 + 80 * (points[rows, :2] - start) / np.maximum(end - start, 1)
    rounded: list[list[float]] = places.round(1).tolist()
    return rounded


def _in_written_order(data: Dataset, objects: list[Object], declared: list[Label]) -> Dataset:
    """A track gives its frames by number, and a task numbers its images in the order of their names."""
    names = data.images["file_name"].to_pylist()
    images = np.array(sorted(range(len(names)), key=names.__getitem__), int)
    owners = np.argsort(images)[data.image_rows]
    rows = np.lexsort((np.array([-1 if each.track is None else each.track for each in objects], int), owners))
    data = data.with_tables(images=columns.take(data.images, images), annotations=columns.take(data.annotations, rows))
    return data.with_annotations(image=owners[rows]).with_source(layout=Plan([objects[row] for row in rows], declared))
