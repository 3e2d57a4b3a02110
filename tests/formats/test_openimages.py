"""The columns are XMin, XMax, YMin and YMax, in that order, as fractions. A flag of -1 is unknown."""

import json

import dsguard
from tests import builders as b
from tests.formats.tables import boxes, errors, loaded, remarks

HEADER = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsTruncated,IsGroupOf,IsDepiction\n"
ROWS = "00a1,xclick,/m/02,1,0.125,0.5,0.25,0.75,1,0,0,-1\n00a1,activemil,/m/01,1,0.5,1,0,0.5,-1,-1,1,-1\n"
BOX_FILE = "annotations/oidv6-train-annotations-bbox.csv"
FILES = {BOX_FILE: HEADER + ROWS, "annotations/class-descriptions-boxable.csv": "/m/03,Zebra\n/m/02,Car\n/m/01,Bus\n"}


def test_boxes_classes_and_flags(tmp_path):
    data = dsguard.load(b.put_all(tmp_path, FILES | {"train/00a1.jpg": b.encoded(0, "JPEG")}))
    assert (data.format, data.class_names, list(data.splits)) == ("openimages", ["Zebra", "Car", "Bus"], ["train"])
    assert boxes(data) == [("00a1.jpg", "Car", 20, 30, 80, 90), ("00a1.jpg", "Bus", 80, 0, 160, 60)]
    assert data.is_crowd.tolist() == [False, True]
    assert [json.loads(extra)["attributes"] for extra in data.annotations["extra"].to_pylist()] == [
        {"source": "xclick", "occluded": True, "truncated": False},
        {"source": "activemil"},
    ]


def test_image_lists_give_splits_and_the_downloaded_images_without_boxes(tmp_path):
    files = {
        "boxes.csv": HEADER + ROWS,
        "image_ids_and_rotation.csv": "ImageID,Subset,Author,Rotation\n00a1,test,Ann,90\n00b2,train,,0\n00c3,train,,\n",
        "train-annotations-human-imagelabels.csv": "ImageID,Source,LabelName,Confidence\n00a1,verification,/m/02,1\n",
        "images.meta": "00a1 100 200\n",
        "train/00b2.png": b.encoded(0, "PNG"),
    }
    data = loaded(tmp_path, files)
    assert data.images.select(["file_name", "split", "width"]).to_pylist() == [
        {"file_name": "00a1.png", "split": "test", "width": 200},
        {"file_name": "00b2.png", "split": "train", "width": None},
    ]
    assert json.loads(data.images["extra"][0].as_py()) == {"attributes": {"Author": "Ann", "Rotation": 90}}
    assert (data.inventory.unread["image-label-files"], data.inventory.passed_over) == (1, {})
    assert "named by their codes" in remarks(data)


def test_of_the_whole_dictionary_only_the_used_classes_count(tmp_path):
    names = "LabelName,DisplayName\n/m/01,Tank\n/m/02,Tank\n" + "".join(f"/m/x{n},Thing {n}\n" for n in range(1000))
    data = loaded(tmp_path, {BOX_FILE: HEADER + ROWS, "oidv6-class-descriptions.csv": names})
    assert data.class_names == ["Tank (/m/01)", "Tank (/m/02)"]


def test_faults_have_their_lines(tmp_path):
    rows = '00a1,xclick,/m/02,1,"0,125",0.5,0.25,0.75,1,0,0,0\n\n00a1,xclick,/m/02,1,0.1,0.5\n'
    files = FILES | {BOX_FILE: HEADER + rows, "annotations/test-annotations-bbox.csv": "version https://git-lfs.x\n"}
    assert [place for place, _ in errors(tmp_path, files)] == ["annotations/test-annotations-bbox.csv", f"{BOX_FILE}:4"]
    report = dsguard.check(tmp_path, labels_only=True, select="nonstandard-syntax")
    assert (f"{BOX_FILE}:2", "has decimal commas") in [(each.place, each.message) for each in report.findings]


def test_its_columns_in_pixels_are_read_as_csv_on_request(tmp_path):
    files = {"t.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,car,10,50,20,60\n"}
    [(_, message)] = errors(tmp_path, files)
    assert message.startswith("1 box holds pixels where openimages has fractions")
    assert boxes(loaded(tmp_path, files, format="csv")) == [("a.jpg", "car", 10, 20, 50, 60)]
