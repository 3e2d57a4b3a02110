"""The writers csv and huggingface."""

import csv
import json

import pytest

import dsguard
from tests import builders as b
from tests.formats.tables import boxes, loaded, remarks

NAMES = ["zebra", "=A1", "-1+1", "'@x", 'a "b", c;d', " pad ", "no", "1", "0", "自行车", "unused"]


def source(root, splits=("train", "day-2"), **fields):
    images = [{"id": n, "file_name": name, "width": b.W, "height": b.H} for n, name in enumerate(["=a.jpg", "x/b.jpg"])]
    annotations = [
        {"id": n + 1, "image_id": 0, "category_id": n, "bbox": [n + 0.5, 2, 30, 40], "iscrowd": int(n == 0), **fields}
        for n in range(len(NAMES) - 1)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(NAMES)]
    documents = (
        {"images": images, "annotations": annotations * (name != "test"), "categories": categories} for name in splits
    )
    return b.put_all(root, {f"instances_{name}.json": each for name, each in zip(splits, documents, strict=True)})


@pytest.mark.parametrize("to", ["csv", "huggingface"])
@pytest.mark.parametrize("splits", [("train", "day-2"), ("train", "test")])
def test_classes_crowds_and_empty_images_come_back(to, splits, tmp_path):
    result = dsguard.convert(source(tmp_path / "in", splits), tmp_path / "out", to=to, labels_only=True)
    before, after = loaded(tmp_path / "in", {}), loaded(tmp_path / "out", {})
    assert (after.format, after.class_names, list(result.losses)) == (to, NAMES, ["ids"])
    assert "boxes are read" not in remarks(after)
    assert sorted(boxes(after)) == sorted(boxes(before))
    assert {name: len(rows) for name, rows in after.splits.items()} == dict.fromkeys(splits, 2)
    assert set(after.class_rows[after.is_crowd]) == {0}


def test_csv_has_tensorflows_columns_and_no_formula(tmp_path):
    attributes = {"=f": "@x", "difficult": True, "speed": 1.5, "width": 3, "parts": [1], "plate": "12"}
    result = dsguard.convert(
        source(tmp_path / "in", attributes=attributes), tmp_path / "out", to="csv", labels_only=True
    )
    assert (tmp_path / "out/train/_annotations.csv").read_text().splitlines()[:3:2] == [
        "filename,width,height,class,xmin,ymin,xmax,ymax,iscrowd,'=f,difficult,speed",
        "'=a.jpg,160,120,'=A1,1.5,2,31.5,42,0,'@x,true,1.5",
    ]
    tables = [path.read_text(encoding="utf-8").splitlines() for path in tmp_path.glob("out/**/*.csv")]
    assert not [
        cell for lines in tables for row in csv.reader(lines) for cell in row if cell.startswith(tuple("=+-@ "))
    ]
    kept = json.loads(loaded(tmp_path / "out", {}).annotations["extra"][0].as_py())["attributes"]
    assert kept == {"=f": "@x", "difficult": True, "speed": 1.5}
    assert result.losses.keys() == {"ids", *(f"annotation-field:{name}" for name in ("width", "parts", "plate"))}


def test_huggingface_has_cocos_boxes_and_labels_from_0(tmp_path):
    dsguard.convert(b.build("yolo", tmp_path / "in"), tmp_path / "out", to="huggingface")
    assert json.loads((tmp_path / "out/val/metadata.jsonl").read_text().splitlines()[0]) == {
        "file_name": "img_006.jpg",
        "image_id": 1,
        "width": b.W,
        "height": b.H,
        "objects": {
            "bbox": [[14, 16, 36, 34], [96, 66, 34, 36]],
            "category": [1, 2],
            "area": [1224, 1224],
            "iscrowd": [0, 0],
        },
    }
    assert dsguard.convert(tmp_path / "out", tmp_path / "back", to="yolo").losses == {}


@pytest.mark.parametrize("to", ["csv", "huggingface"])
def test_every_loss_is_counted(to, tmp_path):
    shapes = {"segmentation": [[10, 2, 30, 2, 30, 42]], "keypoints": [12, 5, 2], "camera": "left"}
    root = source(tmp_path / "in", ["train"], **shapes)
    result = dsguard.convert(root, tmp_path / "out", to=to, labels_only=True, map={"no": "DontCare"})
    assert result.losses == {"masks": 10, "keypoints": 10, "ignore-regions": 1, "annotation-field:camera": 9, "ids": 11}
