import json
import re

import pytest

import dsguard
from dsguard.core import limits
from tests import builders as b
from tests.formats.tables import boxes, errors, loaded, remarks

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
CLEAN = HEADER + "a.jpg,1920,1080,vélo,10.5,20,1300,400\nb.jpg,640,480,car,1,2,30,40\n"
BOXES = [("a.jpg", "vélo", 10.5, 20, 1300, 400), ("b.jpg", "car", 1, 2, 30, 40)]
SEMICOLONS = CLEAN.replace(",", ";").replace("10.5", "10,5")

SAVED_AS = {
    "semicolons and decimal commas": SEMICOLONS,
    "a decimal comma in quotes": CLEAN.replace("10.5", '"10,5"'),
    "thousands": CLEAN.replace("1300", '"1,300"').replace("1920", "1 920"),
    "thousands with points": SEMICOLONS.replace("1300", "1.300,00").replace("1920", "1.920"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bars and a byte order mark": CLEAN.replace(",", "|").encode("utf-8-sig"),
    "spaces": CLEAN.replace(",", " , ").replace(" car ", ' "car"'),
    "a title": 'sep=;\n"Boxes, May";;;;;;;\n;;;;;;;\n' + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\r\r,,,,,,,\r \r"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separators after the rows": CLEAN.replace("0\n", "0,\n"),
    "joined files": CLEAN.replace("b.jpg", HEADER + "b.jpg"),
    "another order and case": ",Y Max,X_MAX,yMin,XMin (px),Label,Image Path\n"
    "0,400,1300,20,10.5,vélo,a.jpg\n1,40,30,2,1,car,b.jpg",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_spreadsheet_gives_the_same_boxes(form, tmp_path):
    data = loaded(tmp_path, {"labels.csv": SAVED_AS[form]})
    assert (data.format, boxes(data), data.source.diagnostics, remarks(data)) == ("csv", BOXES, [], "")
    assert data.annotations["extra"].null_count == 2


# Each is a car from (100, 20) to (130, 60), in an image of 200 by 100.
TABLES = {
    "keras-retinanet": "a.jpg,100,20,130,60,car",
    "SKU-110K": "a.jpg,100,20,130,60,car,200,100",
    "TensorFlow with no header": "a.jpg,200,100,car,100,20,130,60",
    "the class first": "a.jpg,car,100,20,30,40,",
    "Make Sense with no header": "car,100,20,30,40,a.jpg,200,100",
    "Make Sense": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
    "car,100,20,30,40,a.jpg,200,100",
    "VoTT": '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",100,20,130,60,"car"',
    "a list": 'image_id,width,height,bbox,label\na,200,100,"[100.0, 20.0, 30.0, 40.0]",car',
    "two sizes": "file,width,height,x,y,w,h,class\na.jpg,200,100,100,20,30,40,car",
    "centres": "img,class,x_center,y_center,width,height\na.jpg,car,115,40,30,40",
    "from 0": "Bild,class,x0,y0,x1,y1\na.jpg,car,100,20,130,60",
    "the box's size too": "path,class,x1,y1,x2,y2,width,height\na.jpg,car,100,20,130,60,30,40",
    "fractions": HEADER + "a.jpg,200,100,car,0.5,0.2,0.65,0.6",
}


@pytest.mark.parametrize("kind", TABLES)
def test_the_tables_that_people_have(kind, tmp_path):
    data = loaded(tmp_path, {"labels.csv": TABLES[kind]})
    assert boxes(data) == [("a.jpg", "car", 100, 20, 130, 60)]
    assert data.images["declared_width"].to_pylist() == [200 if "200" in TABLES[kind] else None]
    assert ("has no header" in remarks(data)) == ("\n" not in TABLES[kind])


def test_automl_gives_splits_and_fractions(tmp_path):
    data = loaded(
        tmp_path, {"a.csv": "TRAIN,gs://x/a.jpg,car,0.1,0.2,,,0.5,0.8,,\nTEST,gs://x/b.jpg,car,0,0,,,1,1,,\n"}
    )
    assert (list(data.splits), data.source.box_format.normalised) == (["TRAIN", "TEST"], True)
    assert [side[0] for side in data.stated_boxes] == [0.1, 0.2, 0.5, 0.8]


def test_every_row_is_read_or_reported_at_its_line(tmp_path):
    rows = [
        "Boxes\n\nfilename,width,height,class,xmin,ymin,xmax,ymax,note",
        'a.jpg,160,120,car,1,2,30,40,"two\nlines"\n',
        "a.jpg,160,120,car,1,2,30,40",
        "a.jpg,160,120,car,1,two,30,40,",
        "a.jpg,160,120,car,1,2,,40,",
        "a.jpg,160,120,,1,2,30,40,",
        "a.jpg,160,120,car,,,,,",
        ",160,120,car,1,2,30,40,",
        "a.jpg,320,240,car,1,2,30,40,",
        "a.jpg,160,120,car,50,2,30,40,",
    ]
    found = errors(tmp_path, {"t.csv": "\n".join(rows)})
    assert {int(place[6:]): message.removeprefix("the row cannot be read: ") for place, message in found} == {
        7: "it has 8 cells, and the table has 9 columns",
        8: 'ymin is "two", which is not a number',
        9: "it has no xmax",
        10: "it has no class",
        11: "it has a class and no box",
        12: "it names no image",
        13: "its image is 320x240 here, and 160x120 in line 4",
        14: "car at (50, 2)-(30, 40) has a negative width",
    }


@pytest.mark.parametrize("cell", ["car", "400"])
def test_an_open_quote_does_not_swallow_rows_in_silence(cell, tmp_path):
    assert errors(tmp_path, {"t.csv": CLEAN.replace("vélo", "car").replace(cell, f'"{cell}', 1)}) == [
        ("t.csv:2", "the file has a quote that is not closed, and takes in the rows below it")
    ]


@pytest.mark.parametrize("row", ['a.jpg,car,1,2,"1,024",40', "a.jpg;car;1;2;1.024;40"])
def test_decimals_or_thousands_are_not_guessed(row, tmp_path):
    header = "file,class,xmin,ymin,xmax,ymax\n".replace(",", row[5])
    [(place, message)] = errors(tmp_path, {"t.csv": header + row})
    assert place == "t.csv:2"
    assert "decimals or thousands" in message


def test_a_code_page_is_not_guessed(tmp_path):
    [(place, message)] = errors(tmp_path, {"t.csv": CLEAN.encode("cp1252")})
    assert (place, message.endswith("try --encoding")) == ("t.csv:2", True)
    assert boxes(loaded(tmp_path, {}, encoding="cp1252")) == BOXES


def test_an_endless_row_is_a_finding(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    [(place, message)] = errors(tmp_path, {"t.csv": CLEAN + "c.jpg" * 1000 + "\n" + CLEAN})
    assert (place, "has a row longer than" in message) == ("t.csv", True)


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("Datei,links,rechts,oben,unten,Klasse\na.jpg,1,30,2,40,car", "call them xmin, ymin, xmax and ymax"),
        ("file,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,1,1,9,1,9,9,1,9", "more than two corners"),
        ("file,xmin,ymin,xmax,ymax,xmax\na.jpg,1,2,30,40,50", "two columns called xmax"),
        ("patient,x,y,width,height\n0a1,1,2,30,40", "call that column filename"),
        ("a.jpg,1,2,3,4,5,6,7,8,car", "has no header"),
    ],
)
def test_unclear_columns_are_refused_with_the_reason(table, says, tmp_path):
    with pytest.raises(dsguard.UsageError, match=says):
        loaded(tmp_path, {"t.csv": table})


def test_rows_without_a_box_are_images(tmp_path):
    data = loaded(tmp_path, {"t.csv": CLEAN + "c.jpg,9,9,,,,,\nd.jpg,9,9,,NaN,NaN,NaN,NaN\ne.jpg,9,9,No finding,,,,\n"})
    assert (len(data.images), boxes(data), data.inventory.unread) == (5, BOXES, {"classes-without-a-box": 1})


def test_a_table_with_no_header_may_start_with_many_empty_images(tmp_path):
    data = loaded(tmp_path, {"t.csv": "".join(f"{n}.jpg,,,,,\n" for n in range(99)) + "b.jpg,1,2,30,40,car\n"})
    assert (len(data.images), boxes(data)) == (100, BOXES[1:])


def test_other_columns_are_kept(tmp_path):
    table = (
        'file,class,xmin,ymin,xmax,ymax,IsCrowd,Confidence,difficult,plate,track_id\na.jpg,car,1,2,3,4,1,"0,5",1,007,3'
    )
    [row] = loaded(tmp_path, {"t.csv": table}).annotations.to_pylist()
    assert (row["iscrowd"], row["score"], row["track"]) == (True, 0.5, "3")
    assert json.loads(row["extra"]) == {"attributes": {"score": 0.5, "difficult": True, "plate": "007", "track_id": 3}}


@pytest.mark.parametrize(
    "files",
    [
        {"classes.csv": "zebra,0\ncar,1\nbus,2\n"},
        {"categories.csv": "Classes\nid;name\n2;bus\n0;zebra\n1;car\n"},
        {"classes.txt": "zebra\ncar\nbus\n"},
        {
            "map.pbtxt": "".join(
                f"item {{\n  id: {n}\n  name: '{name}'\n}}\n" for n, name in enumerate(["zebra", "car", "bus"])
            )
        },
    ],
)
@pytest.mark.parametrize("labels", [("car", "bus"), ("1", "2.0")])
def test_a_class_list_gives_the_order_and_the_names(files, labels, tmp_path):
    data = loaded(tmp_path, {"t.csv": "a.jpg,1,2,30,40,{}\na.jpg,5,6,70,80,{}\n".format(*labels), **files})
    assert (data.class_names, data.class_rows.tolist()) == (["zebra", "car", "bus"], [1, 2])


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("classes.csv", "zèbre,0\ncar,1\n".encode("cp1252"), "try --encoding"),
        ("classes.csv", "zebra,0\ncar,one\nbus,2\n", "has no id of its own in line 2"),
        ("labels.csv", "a.jpg,1\nb.jpg,0\n", "names images"),
        ("classes.txt", "zebra\n", "lacks most of the labels"),
    ],
)
def test_a_class_list_that_is_not_used_is_named(name, content, says, tmp_path):
    data = loaded(tmp_path, {"t.csv": "a.jpg,1,2,30,40,1\n", name: content})
    assert data.class_names == ["0", "1"]
    assert re.search(f"{name} is not used as the class list: it .*{says}", remarks(data))


def test_a_class_number_that_the_list_lacks_is_an_error(tmp_path):
    files = {"t.csv": "a.jpg,1,2,30,40,1\na.jpg,5,6,70,80,7\n", "classes.txt": "zebra\ncar\n"}
    [(place, message)] = errors(tmp_path, files)
    assert (place, message.endswith("has the class 7, which is not declared")) == ("t.csv:2", True)


def test_class_ids_beside_the_names_give_the_order(tmp_path):
    table = "file,class_name,class_id,x1,y1,x2,y2\na.jpg,bus,1,1,2,30,40\na.jpg,car,0,5,6,70,80\n"
    assert loaded(tmp_path, {"t.csv": table}).class_names == ["car", "bus"]
    assert errors(tmp_path, {"t.csv": table + "b.jpg,car,1,5,6,70,80\n"}) == [
        ("t.csv:4", "car is class 1 here, and class 0 in an earlier row")
    ]


def test_the_tables_of_a_project(tmp_path):
    train = CLEAN.splitlines(keepends=True)[1]
    files = {
        "data/train_labels.csv": HEADER + train,
        "data/test_labels.csv": "file,class,left,top,width,height\nb.jpg,car,1,2,29,38\n",
        "data/val_labels.csv": "",
        "data/all.csv": CLEAN,
        "predictions.csv": "file,class,score,x1,y1,x2,y2\nb.jpg,car,0.9,1,2,30,41\n",
    }
    assert errors(tmp_path, files) == [("data/val_labels.csv", "the file is empty")]
    data = loaded(tmp_path, {}, skip_invalid=True)
    assert (sorted(boxes(data)), list(data.splits)) == (BOXES, ["train", "test"])
    assert (list(data.inventory.passed_over), data.inventory.unread_label_files) == (
        ["data/all.csv", "predictions.csv"],
        0,
    )


def test_an_id_finds_its_image_from_the_table_alone(tmp_path):
    b.put_all(tmp_path, {"labels/t.csv": "image_id,x,y,w,h\na,1,2,30,40\n", "images/a.PNG": b.encoded(0, "PNG")})
    data = dsguard.load(tmp_path / "labels/t.csv")
    assert (data.images["path"].to_pylist(), data.class_names) == (["images/a.PNG"], ["object"])
    assert "every box is of the class object" in remarks(data)
