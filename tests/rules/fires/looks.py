"""Blank pictures, and objects that were drawn twice."""

import numpy as np
from PIL import Image

from tests import builders as b
from tests.builders import JPEG, JSON, KITTI, XML, YOLO, H, W
from tests.rules.case import quiet, warning
from tests.rules.changes import IMAGE, PNG, SQUARE, every_mask, keypoints_everywhere
from tests.rules.fires.shapes import repeated

BLACK, NEAR, AGAIN = Image.new("RGB", (W, H)), [94, 63, 37, 33], f"{JSON}#/annotations/12"
NOISE = Image.fromarray(np.random.default_rng(0).normal(128, 2, (H, W, 3)).astype(np.uint8))
THERMAL = Image.fromarray(np.indices((H, W)).sum(axis=0).astype(np.uint16) // 9 + 8000)
SKI, OTHER_SKI = [93, 63, 97, 63, 130, 96, 126, 96], [131, 63, 127, 63, 94, 96, 98, 96]


def with_spot(ground, colour, side):
    picture = Image.new("RGB", (W, H), ground)
    picture.paste(colour, (100, 70, 100 + side, 70 + side))
    return picture


def second_row(name="bicycle", box=(94, 63, 131, 96), depth="20.50"):
    return b.line(KITTI, 2, lambda row: row + b.kitti_row(name, box).replace("20.50", depth))


FIRES = {
    "blank-image": [warning("coco", b.add(JPEG, BLACK), at=IMAGE, says="all black, and has 2 boxes")],
    "near-duplicate-box": [warning("kitti", second_row(), at=f"{KITTI}:3", says="line 2 with an IoU of 0.95")],
}
VARIANTS = {
    "blank-image": [
        warning("yolo", b.add(JPEG, Image.new("RGB", (W, H), "white")), at=YOLO, says="all white"),
        warning("voc", b.add("JPEGImages/img_003.jpg", NOISE), at=XML, says="one colour"),
        warning("kitti", b.add(PNG, Image.new("RGB", (W, H), "green")), at=KITTI, says="one colour"),
    ],
    "near-duplicate-box": [
        warning("coco", repeated(bbox=NEAR), at=AGAIN, says="/annotations/7"),
        warning("coco", every_mask([SQUARE]), repeated(bbox=NEAR), at=AGAIN),
        warning("coco", keypoints_everywhere(2), repeated(bbox=NEAR), at=AGAIN),
    ],
}
QUIET = {
    "blank-image": [
        quiet("yolo", b.add(JPEG, BLACK), b.add(YOLO, "")),
        quiet("coco", b.add(JPEG, with_spot("black", "gray", 2))),
        quiet("kitti", b.add(PNG, with_spot((76, 76, 76), "red", 30))),  # the same in grey
        quiet("kitti", b.add(PNG, THERMAL), also=("unusual-image-mode",)),
    ],
    "near-duplicate-box": [
        quiet("kitti", second_row(box=(96, 63, 133, 96))),
        quiet("kitti", second_row("car")),
        quiet("kitti", second_row(depth="22.00")),
        quiet("kitti", second_row(box=(93, 63, 130, 96)), also=("duplicate-box",)),
        quiet("coco", repeated(bbox=NEAR, iscrowd=1)),
        quiet("coco", every_mask([SKI]), repeated(bbox=NEAR, segmentation=[OTHER_SKI])),
        quiet("coco", keypoints_everywhere(2), repeated(bbox=NEAR, keypoints=[120, 90, 2, 125, 70, 2])),
    ],
}
