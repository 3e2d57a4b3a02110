"""Writing CVAT: `SPLIT.xml`, `images/SPLIT/`, and `labels.json`, since CVAT takes no attribute from the XML's labels.

A file for each split suits both of CVAT's importers. Given a task, it puts the shapes of an image that the task
lacks on the frame of that number, so another split's images must not be in the file.
"""

import json
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, zip_longest
from pathlib import Path

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.options import WriteOptions
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common.text import write_text
from dsguard.formats.common.xml import add_field
from dsguard.formats.cvat.adapt import Object, Plan, adapt
from dsguard.formats.cvat.labels import FLAG_VALUES, labels_element
from dsguard.formats.cvat.pieces import Piece, spelled
from dsguard.parallel import Runner

Points = dict[str, list[str]]
"""The names of each label's keypoints."""
_OF_A_TRACK = ("group_id", "source")


def _shape(piece: Piece, fields: dict[str, str], attributes: dict[str, str], points: Sequence[str]) -> ET.Element:
    element = ET.Element(piece.tag, fields | piece.geometry)
    for name, point in zip_longest(points if piece.keypoints else (), piece.keypoints):
        x, y, visibility = point or (0, 0, 0)
        flags = {"outside": str(int(visibility == 0)), "occluded": str(int(visibility == 1))}
        ET.SubElement(element, "points", {"label": name, **flags, "points": f"{spelled(x)},{spelled(y)}"})
    for name, text in attributes.items():
        ET.SubElement(element, "attribute", name=name).text = text
    return element


def _track(number: int, split: str, members: list[tuple[int, Object]], frame_count: int, points: Points) -> ET.Element:
    """Every shape is a keyframe. CVAT fills a gap and holds the last shape, unless an outside one follows."""
    first = members[0][1]
    shared = {name: first.built_in[name] for name in _OF_A_TRACK if name in first.built_in}
    track = ET.Element("track", {"id": str(number), "label": first.label, "subset": split, **shared})
    # An attribute that a keyframe lacks keeps its last value.
    stated = [item for _, each in members for item in each.attributes.items()]
    blanks = {name: "false" for name, _ in stated} | {name: "" for name, text in stated if text not in FLAG_VALUES}
    for (frame, each), (following, _) in pairwise([*members, (frame_count, first)]):
        own = {name: text for name, text in each.built_in.items() if name not in _OF_A_TRACK}
        for outside in range(1 if following == frame + 1 else 2):
            fields = {"frame": str(frame + outside), "keyframe": "1", "outside": str(outside), **own}
            track.append(_shape(each.pieces[0], fields, blanks | each.attributes, points[each.label]))
            for point in track[-1].findall("points"):
                point.attrib |= {"keyframe": "1", **({"outside": "1"} if outside else {})}
    return track


def _meta(data: Dataset, plan: Plan, number: int, split: str, has_tracks: bool) -> ET.Element:
    meta, rows = ET.Element("meta"), data.splits[split]
    frames = {"size": len(rows), "mode": "annotation", "start_frame": 0, "stop_frame": max(len(rows) - 1, 0)}
    if len(rows) and has_tracks:  # Datumaro reads no track without it
        frames["original_size"] = {side: round(data.images[side][rows[0]].as_py()) for side in ("width", "height")}
    # The import into a project looks for the images under `subsets`.
    add_field(meta, "task", {"id": number, "name": split, "subset": split, "subsets": split, **frames})
    meta[0].append(labels_element(plan.labels))
    return meta


def _elements(data: Dataset, plan: Plan, split: str) -> Iterator[ET.Element]:
    rows, tracks = data.splits[split], defaultdict[int, list[tuple[int, Object]]](list)
    points = {label["name"]: [each["name"] for each in label.get("sublabels", ())] for label in plan.labels}
    images = columns.take(data.images.select(["file_name", "width", "height"]), rows).to_pylist()
    for frame, (row, image) in enumerate(zip(rows.tolist(), images, strict=True)):
        size = {side: str(round(image[side])) for side in ("width", "height")}
        element = ET.Element("image", {"id": str(frame), "name": image["file_name"], "subset": split, **size})
        for each in (plan.objects[at] for at in data.rows_by_image[row].tolist()):
            if each.track is None:
                fields = {"label": each.label, **each.built_in}
                element.extend([_shape(piece, fields, each.attributes, points[each.label]) for piece in each.pieces])
            else:
                tracks[each.track].append((frame, each))
        yield element
    yield from (_track(number, split, tracks[number], len(rows), points) for number in sorted(tracks))


def _write(data: Dataset, folder: Path, options: WriteOptions, ledger: Ledger, runner: Runner) -> None:
    plan = data.source.layout_as(Plan)
    has_tracks = any(each.track is not None for each in plan.objects)
    with runner.progress("Writing labels", sum(map(len, data.splits.values()))) as advance:
        for number, split in enumerate(data.splits, 1):
            with (folder / f"{split}.xml").open("w", encoding="utf-8", newline="\n") as file:
                file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n')
                for element in chain([_meta(data, plan, number, split, has_tracks)], _elements(data, plan, split)):
                    ET.indent(element, level=1)
                    file.write(f"  {ET.tostring(element, encoding='unicode')}\n")
                    advance(element.tag == "image")
                file.write("</annotations>\n")
    write_text(folder / "labels.json", json.dumps(plan.labels, indent=2, ensure_ascii=False) + "\n")


WRITER = Writer(adapt, _write, states_image_size=True, holds_shapes=True)
