"""Seeded random datasets go there and back, and others' loaders read what was written."""

import random

import pytest

import dsguard
from tests import builders as b

NAMES = ["car", "Car2", "自行车", "a-b", "010", "no", "a&b<c>", "it's"]


def random_dataset(root, seed, whole_pixels):
    rng = random.Random(seed)
    names = rng.sample(NAMES, rng.randint(1, len(NAMES)))
    for split in rng.choice([["train"], ["train2017", "val2017"], ["trainval", "test"], ["train", "valid", "extra"]]):
        document = {"info": {}, "images": [], "annotations": []}
        document["categories"] = [{"id": 3 * at + 2, "name": name} for at, name in enumerate(names)]
        for number in range(rng.randint(2, 5)):
            size = rng.randint(40, 3000), rng.randint(40, 3000)
            name = f"{split} {rng.choice(['a', 'é', 'x.y'])}{number}.jpg"
            document["images"].append({"id": number + 1, "file_name": name, "width": size[0], "height": size[1]})
            for _ in range(rng.randint(0 if number else 1, 4)):
                step = 1 if whole_pixels else 100
                (x0, x1), (y0, y1) = (
                    sorted(rng.sample(range(0, side * step + 1, 3 * step + step // 100), 2)) for side in size
                )
                box = [value / step for value in (x0, y0, x1 - x0, y1 - y0)]
                links = {"image_id": number + 1, "category_id": rng.choice(document["categories"])["id"]}
                document["annotations"].append({"id": len(document["annotations"]) + 1, **links, "bbox": box})
        b.put(root / f"annotations/instances_{split}.json", document)
    return names


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("middle", b.WRITTEN)
def test_there_and_back(middle, seed, tmp_path):
    names = random_dataset(tmp_path / "in", seed, whole_pixels=middle == "voc")
    source = dsguard.load(tmp_path / "in", labels_only=True)
    dsguard.convert(tmp_path / "in", tmp_path / "middle", to=middle, labels_only=True)
    result = dsguard.convert(
        tmp_path / "middle", tmp_path / "out", to="coco", labels_only=True, image_size=(3000, 3000)
    )
    after = b.boxes_of(dsguard.load(tmp_path / "out", labels_only=True), 6)
    before = b.boxes_of(source, 6)
    if middle == "yolo":  # it holds no sizes, so its boxes come back scaled to the size given
        sizes = {row["file_name"][:-4]: [row["width"], row["height"]] * 2 for row in source.images.to_pylist()}
        before = [
            (*row[:3], *(pytest.approx(v / s * 3000, abs=0.008) for v, s in zip(row[3:], sizes[row[1]], strict=True)))
            for row in before
        ]
        assert len(after) == len(before)
        assert all(row in before for row in after)
    else:
        assert after == before
    assert (result.classes, result.splits) == (names, {split: len(rows) for split, rows in source.splits.items()})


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
