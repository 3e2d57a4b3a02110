"""Each quick way of reading must give what the full reader gives, or step aside."""

import json
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsguard.core.schemas import STATED
from dsguard.formats.coco import records, shapes
from dsguard.formats.voc.records import read_file
from dsguard.formats.voc.templates import read_by_template
from dsguard.formats.yolo.write import _lines
from tests import builders as b

PART = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax></bndbox></part>"
PIECES = [
    *("<object>", "</object>", "<object/>", "<group>", "</group>", "<!-- <object> -->", "<?x ", "?>", "]]>", "&amp;"),
    *("\r\n", "\r", "\n", " ", "\t", "\x0c", "\0", "é", "\ufffe", "\xa0", "-", ".5", ",5", "e3", "8675301", "9" * 30),
    *(PART, "<name>cat</name>", "<difficult>yes</difficult>", "<filename>b.jpg</filename>", "<Pose>x</Pose>"),
    *("<size><width>5</width><height>6</height></size>", "<bndbox></bndbox>", "</annotation>", ' xmlns="x"'),
    *('<?xml version="1.0" encoding="latin-1"?>', b.voc_object("dog", (1, 2, 3, 4))),
]


def as_lists(record):
    image, objects, faults = record
    return image, [each._replace(box=each.box and list(each.box)) for each in objects], list(faults)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: '\ufeff<?xml version="1.0" encoding="UTF-8"?>\n' + text.replace("car", "车"),
        lambda text: text.replace("xmin", "swap").replace("ymax", "xmin").replace("swap", "ymax"),
        lambda text: text.replace("</bndbox>", "</bndbox>" + PART),
        lambda text: text[: text.index("<object>")] + "</annotation>",
    ],
)
def test_usual_voc_files_are_familiar(change):
    content = change(b.voc_file(3)).encode()
    assert as_lists(read_by_template(content)) == as_lists(read_file(content, "a.xml"))


@settings(max_examples=1500, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(PIECES), st.integers(0, 2)), min_size=1, max_size=3))
def test_a_familiar_voc_file_is_read_as_the_full_reader_reads_it(edits):
    tokens = b.voc_file(3).replace("<", "\1<").replace(">", ">\1").split("\1")
    for place, piece, replaced in edits:
        tokens[place % len(tokens) : place % len(tokens) + replaced] = [piece]
    content = "".join(tokens).encode()
    found = read_by_template(content)
    assert found is None or as_lists(found) == as_lists(read_file(content, "a.xml"))


@pytest.mark.parametrize("last", [1e-6, 0.1, 0.999999, 1, 0, 1.5, -0.25, 0.12345678])
def test_yolo_boxes_are_written_as_printf_writes_them(last):
    boxes = np.random.default_rng(0).integers(1, 10**6, (50, 4)) / 10**6
    boxes[-1, -1], labels = last, np.arange(50) * 7
    table = pa.table({**dict(zip(STATED, boxes.T, strict=True)), "label": labels})
    assert _lines(table) == [b"%d %.6f %.6f %.6f %.6f\n" % (at * 7, *box) for at, box in enumerate(boxes)]


NAN, INFINITY = float("nan"), float("inf")
CHANGES = [
    {},
    {"bbox": [NAN, INFINITY, -INFINITY, 4], "area": NAN, "note": "NaN"},
    {"bbox": [8.675309e306, 1, 2, 3], "area": NAN},
    {"segmentation": [[1, 2, NAN, 4, 5, 6]]},
    {"segmentation": [[1, 2, 10**30, 4, 5, 6], [-1.5, 0, 3, 4, 5, 6]]},
    {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]},
    {"segmentation": [1, 2, 3, 4, 5, 6]},
    {"segmentation": {"size": [2, 2], "counts": [1, 2, -1, 2]}},
    {"segmentation": {"size": [3, 4], "counts": [1, 1, 2, 0, 1, 3, 4]}},
    {"segmentation": {"size": [3, 4], "counts": [12]}},
    {"segmentation": {"size": [-3, -4], "counts": [5, 7]}},
    {"segmentation": {"size": [3, 4], "counts": "417"}},
    {"keypoints": [1, INFINITY, 2]},
    {"bbox": [1, 2, 3], "id": "7", "ignore": 1},
    {"iscrowd": 2, "category_id": 1.0},
    {"iscrowd": 1, "area": 12},
    {"iscrowd": None, "area": None},
    {"iscrowd": -1},
    {"iscrowd": True},
    {"id": 2**63},
]


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_every_coco_decoder_agrees_with_the_slowest(monkeypatch, change):
    sound = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 3, 4.5, 5, 6]]}
    content = json.dumps([sound, sound | change, sound | change]).encode()

    def decoded():
        table, notes, *_ = records.decode_annotations(content)
        table = table.select(sorted(table.schema.names))
        notes.problems = [(*kind, run.indexes, run.first, [*run.words()]) for *kind, run in notes.problems]
        return repr(
            [{"malformed": None} | row | {"malformed": bool(row.get("malformed"))} for row in table.to_pylist()]
        ), repr(notes)

    quick = decoded()
    monkeypatch.setattr(records, "_decode_typed", lambda content, decoder: None)
    monkeypatch.setattr(shapes, "_sound_rles", lambda masks: {})
    monkeypatch.setitem(sys.modules, "simdjson", None)
    assert quick == decoded()
