"""torchvision's own loaders read what dsguard writes."""

import pytest

import dsguard
from tests import builders as b


@pytest.fixture
def datasets():
    return pytest.importorskip("torchvision").datasets


def test_torchvision_reads_coco(datasets, tmp_path):
    dsguard.convert(b.build("kitti", tmp_path / "in"), tmp_path / "out", to="coco")
    image, records = datasets.CocoDetection(tmp_path / "out/images/train", tmp_path / "out" / b.JSON)[3]
    assert (image.size, [record["bbox"] for record in records]) == ((b.W, b.H), [list(box) for _, *box in b.objects(3)])


def test_torchvision_reads_voc(datasets, tmp_path):
    dsguard.convert(b.build("yolo", tmp_path / "in"), tmp_path / "VOCdevkit/VOC2012", to="voc")
    image, target = datasets.VOCDetection(tmp_path, image_set="train")[3]
    found = target["annotation"]["object"][1]
    assert (image.size, found["name"], found["difficult"]) == ((b.W, b.H), "bicycle", "0")
    assert found["bndbox"] == {"xmin": "94", "ymin": "64", "xmax": "130", "ymax": "96"}


def test_torchvision_reads_kitti(datasets, tmp_path):
    source = b.build("coco", tmp_path / "in", b.move(b.JSON, "annotations/instances_training.json"))
    dsguard.convert(source, tmp_path / "Kitti/raw", to="kitti")
    found = sorted((each["type"], *each["bbox"]) for _, target in datasets.Kitti(tmp_path) for each in target)
    assert found == sorted(row[2:] for row in b.expected_boxes() if row[0] == "train")
