"""Wrong box formulas that leave the boxes inside their images."""

import numpy as np
import pytest

import dsguard
from tests import builders as b
from tests.builders import H, W

RULE = "wrong-box-convention"


def boxes(count, least=10, most=30, room=(W, H), cut_off=0):
    """As x, y, width and height. The first `cut_off` end at the right or the bottom border."""
    rng = np.random.default_rng(count)
    sides = rng.integers(least, most, (count, 2))
    starts = rng.integers(0, room - sides)
    starts[:cut_off:2, 0], starts[1:cut_off:2, 1] = W - sides[:cut_off:2, 0], H - sides[1:cut_off:2, 1]
    return np.hstack([starts, sides]).tolist()


def coco(root, formula, **splits):
    for split, own in splits.items():
        document = b.coco_file(b.SPLITS[split])
        records, images = document["annotations"], document["images"]
        document["annotations"] = [
            records[0] | {"id": at + 1, "image_id": images[at % len(images)]["id"], "bbox": (box := formula(*each))}
            | {"area": box[2] * box[3]}
            for at, each in enumerate(own)
        ]  # fmt: skip
        b.put(root / f"annotations/instances_{split}.json", document)
    return root


def yolo(root, formula, **splits):
    for split, own in splits.items():
        for at, number in enumerate(numbers := b.SPLITS[split]):
            rows = ("0 " + " ".join(f"{v:.6f}" for v in formula(*each)) + "\n" for each in own[at :: len(numbers)])
            b.put(root / f"labels/{split}/img_{number:03d}.txt", "".join(rows))
    return root


def xywh(*box):
    return box


def centred(x, y, w, h, width=W, height=H):
    return (x + w / 2) / width, (y + h / 2) / height, w / width, h / height


CORNER = {"train": boxes(90, 5, 15, room=(W // 2, H // 2)), "val": boxes(4, room=(W // 2, H // 2))}
CUT = {
    "train": [each for each in boxes(300, cut_off=100) if min(each[:2]) > 15],
    "val": [[40, 40, 20, 20]] * 2 + [[140, 50, 20, 20]],
}
WRONG = [
    (coco, xywh, lambda x, y, w, h: (x, y, x + w, y + h), CORNER, "xyxy where coco has xywh"),
    (coco, xywh, lambda x, y, w, h: (x + w / 2, y + h / 2, w, h), CUT, "cxcywh where coco has xywh"),
    (yolo, centred, lambda x, y, w, h: (x / W, y / H, w / W, h / H), CUT, "xywh where yolo has cxcywh"),
    (yolo, centred, lambda *box: centred(*box, height=W), CUT, "fractions of the image's longer side"),
]


def findings(root, **options):
    return dsguard.check(root, select=RULE, **options).findings


@pytest.mark.parametrize(("write", "right", "wrong", "splits", "says"), WRONG)
def test_it_is_named_and_mended(write, right, wrong, splits, says, tmp_path):
    sound = write(b.build(write.__name__, tmp_path / "sound"), right, **splits)
    root = write(b.build(write.__name__, tmp_path / "in"), wrong, **splits)
    assert findings(sound) == []
    assert says in findings(root)[0].message
    dsguard.fix(root, tmp_path / "out", unsafe=True, select=RULE)
    meant, mended = (b.boxes_of(dsguard.load(each), 1) for each in (sound, tmp_path / "out"))
    shown = {"train"} if "xywh where yolo" in says else set(splits)  # three boxes that fit either way show nothing
    assert [each for each in mended if each[0] in shown] == [each for each in meant if each[0] in shown]


@pytest.mark.parametrize(
    "own",
    [
        boxes(300, 85, 119),  # objects that fill their pictures are larger than their positions too
        [[x, x, x + 5, x + 5] for x in (5, 20, 40)] * 100,  # a video of three objects
        [[W // 4, H // 4, W // 2, H // 2]] * 50,
        boxes(300, room=(W, H * H // W)),  # no object comes lower than a squeezed box would
    ],
)
def test_sound_boxes_that_look_alike_are_quiet(own, tmp_path):
    assert findings(coco(b.build("coco", tmp_path / "coco"), xywh, train=own)) == []
    assert findings(yolo(b.build("yolo", tmp_path / "yolo"), centred, train=own)) == []
