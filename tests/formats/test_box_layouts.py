"""Deciding whether four numbers are xyxy, xywh or cxcywh."""

import pytest

import dsguard
from tests import builders as b
from tests.formats.tables import boxes, errors, loaded, remarks

AT_THE_EDGES = [(0, 0, 40, 30), (120, 10, 160, 50), (100, 80, 158, 120), (10, 70, 70, 118)]
IN_THE_MIDDLE = [(60, 50, 80, 60), (70, 40, 90, 70)]
STATED = {
    "xyxy": lambda x0, y0, x1, y1: [x0, y0, x1, y1],
    "xywh": lambda x0, y0, x1, y1: [x0, y0, x1 - x0, y1 - y0],
    "cxcywh": lambda x0, y0, x1, y1: [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0],
}


def table(layout, corners, **others):
    rows = (",".join(["a.jpg", f'"{STATED[layout](*box)}"', *map(str, others.values())]) for box in corners)
    return {"t.csv": "\n".join([",".join(["file", "bbox", *others]), *rows])}


def corners_of(data):
    return [box[2:] for box in boxes(data)]


@pytest.mark.parametrize("layout", STATED)
def test_declared_sizes_decide(layout, tmp_path):
    data = loaded(tmp_path, table(layout, AT_THE_EDGES, width=b.W, height=b.H))
    assert corners_of(data) == AT_THE_EDGES
    assert f"boxes are read as {layout}, because" in remarks(data)


def test_the_images_decide_where_no_size_is_declared(tmp_path):
    b.put_all(tmp_path, table("cxcywh", AT_THE_EDGES) | {"images/a.jpg": b.encoded(0, "JPEG")})
    assert corners_of(dsguard.load(tmp_path)) == AT_THE_EDGES


def test_areas_decide(tmp_path):
    data = loaded(tmp_path, table("xyxy", IN_THE_MIDDLE[:1], area=200))
    assert (corners_of(data), "their areas do not fit xywh" in remarks(data)) == (IN_THE_MIDDLE[:1], True)


def test_many_ordered_corners_need_no_size(tmp_path):
    assert corners_of(loaded(tmp_path, table("xyxy", AT_THE_EDGES * 2))) == AT_THE_EDGES * 2


def test_fractions_have_their_own_frame(tmp_path):
    data = loaded(tmp_path, {"t.csv": "file,width,height,x,y,w,h\na.jpg,200,100,0.75,0.5,0.5,0.2\n"})
    assert (corners_of(data), "fractions" in remarks(data)) == ([(100, 40, 200, 60)], True)


def test_a_faulty_box_does_not_change_how_the_others_are_read(tmp_path):
    files = table("xywh", [*IN_THE_MIDDLE, (150, 50, 170, 60)], width=b.W, height=b.H)
    assert corners_of(loaded(tmp_path, files))[:2] == IN_THE_MIDDLE


def test_an_ambiguity_is_named_with_the_flag_that_settles_it(tmp_path):
    files = table("cxcywh", IN_THE_MIDDLE, width=b.W, height=b.H)
    assert "fit cxcywh as well: if that is theirs, pass --box-layout cxcywh" in remarks(loaded(tmp_path, files))
    data = loaded(tmp_path, files, box_layout="cxcywh")
    assert (corners_of(data), "boxes are read" in remarks(data)) == (IN_THE_MIDDLE, False)
    with pytest.raises(dsguard.UsageError, match="--box-layout cannot be 'xyhw'"):
        loaded(tmp_path, files, box_layout="xyhw")


def test_named_corners_are_believed_and_checked(tmp_path):
    rows = "".join("a.jpg,160,120,car,{},{},{},{}\n".format(*STATED["xywh"](*box)) for box in AT_THE_EDGES)
    files = {"t.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n" + rows}
    [(_, message)] = errors(tmp_path, files)
    assert message.startswith("4 boxes hold xywh where csv has xyxy")
    assert corners_of(loaded(tmp_path, files, box_layout="xywh")) == AT_THE_EDGES
