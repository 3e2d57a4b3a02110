"""Seeded random datasets go there and back."""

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
