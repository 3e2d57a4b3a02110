"""Faults that show only for a task, a target or a trainer's config."""

import re

from tests import builders as b
from tests.builders import JPEG, JSON, KITTI, VAL_JSON, XML, YOLO, H
from tests.kitti_3d import in_3d
from tests.rules.case import error, note, quiet, warning
from tests.rules.changes import (
    ANNOTATION,
    IMAGE,
    SQUARE,
    as_polygon,
    box_rle,
    declare,
    each_annotation,
    every_mask,
    every_row,
    keypoints_everywhere,
    poses,
)
from tests.trainers.configs import DETECTRON2, MMDET, RTDETR, configured

LAST_XML, RENAMED = "Annotations/img_007.xml", b.rewrite("annotations/*", lambda text: text.replace("bicycle", "bike"))
AS_REGION = declare(id=4, name="DontCare"), b.annotation(category_id=4)


def as_crowds_of_every_class(document):
    region = {"image_id": 103, "bbox": [1, 1, 9, 9], "area": 81, "iscrowd": 1}
    document["annotations"] += [region | {"id": at, "category_id": at} for at in (1, 2, 3)]


def plain_list(root):
    b.put(root / "train.txt", "".join(f"images/train/img_{i:03d}.jpg\n" for i in b.SPLITS["train"]))
    b.config("images/train", "train.txt")(root)


def with_config(severity, config, *changes, at, says, **fields):
    """`at` is a word on the config's line."""
    changes = *changes, configured(config, **fields)
    return severity("coco", *changes, at=config.place(at), says=says, trainer_config=config.name)


FIRES = {
    "task-mismatch": [
        error("coco", at="annotations", says="16 objects of train, val have no mask", task="segment"),
    ],
    "trained-ignore-region": [error("coco", *AS_REGION, at=ANNOTATION, says="DontCare", target="detectron2")],
}
QUIET = {
    "task-mismatch": [
        quiet("coco", every_mask([SQUARE]), task="segment"),
        quiet("coco", every_mask(box_rle()), b.annotation(iscrowd=1), task="segment", target="detectron2"),
        quiet("coco", keypoints_everywhere(17), task="keypoints", target="detectron2"),
        quiet("yolo", poses(), task="keypoints", target="ultralytics"),
        quiet("yolo", poses(), task="detect", target="ultralytics"),
        quiet("yolo", every_row("labels/*/*", as_polygon), task="obb"),
        quiet("kitti", in_3d, task="3d"),
    ],
    "trained-ignore-region": [
        quiet("coco", *AS_REGION),
        quiet("coco", *AS_REGION, target="mmdet", classes=b.NAMES),
        quiet("coco", b.edit_json(as_crowds_of_every_class), target="detectron2"),
        quiet("coco", b.annotation(iscrowd=1), target="torchvision"),
        quiet("kitti", b.kitti(name="DontCare"), target="torchvision"),
    ],
}
VARIANTS = {
    "task-mismatch": [
        error("coco", at="annotations", says="have no keypoints", task="keypoints"),
        error("yolo", at="labels", says="have no rotation or outline", task="obb"),
        error("voc", at="Annotations", says="have no 3D box", task="3d"),
        error("kitti", in_3d, b.line(KITTI, 2, "car 0 0 0 9 9 20 20 0 0 0 0 0 0 0\n"), at=f"{KITTI}:2", task="3d"),
        error("coco", every_mask([]), at=ANNOTATION, says="has no mask", task="segment"),
        error(
            "coco", every_mask(box_rle()), at="annotations", says="1 training mask", task="segment", target="detectron2"
        ),
        warning("coco", keypoints_everywhere(4), at="annotations", says="sigmas for 17", task="keypoints"),
        error("coco", keypoints_everywhere(17), b.without("annotations", "keypoints"), at=ANNOTATION, task="keypoints"),
        error(
            "yolo", poses(), b.config("kpt_shape", "shape"), at="data.yaml", says="no kpt_shape", target="ultralytics"
        ),
        with_config(error, DETECTRON2, at="MASK_ON", says="have no mask", masks=True),
        with_config(error, DETECTRON2, keypoints_everywhere(17), at="NUM_KEYPOINTS", says="is 4", keypoints=4),
    ],
    "trained-ignore-region": [
        error("voc", b.voc(name="ignored regions"), at=f"{XML}:7", says="1 training box", target="yolox"),
        error("coco", b.edit_json(as_crowds_of_every_class), at=f"{JSON}#/annotations/12", target="torchvision"),
    ],
    "bad-keypoints": [
        warning("coco", keypoints_everywhere(17, [95, H + 2, 2]), at=ANNOTATION, says="(95, 122)", task="keypoints"),
        error("coco", keypoints_everywhere(17, []), at=ANNOTATION, says="has 16 keypoints", task="keypoints"),
    ],
    "bad-polygon": [
        error("coco", every_mask(mask), at=ANNOTATION, target="detectron2")
        for mask in (SQUARE, [SQUARE[:4]], "mask.png", [SQUARE, SQUARE[:4]])
    ],
    "inverted-box": [error("coco", b.annotation(bbox=[130, 63, -37, 0]), at=ANNOTATION, target="detectron2")],
    "box-outside-image": [error("coco", b.annotation(bbox=[-40, 63, 37, 33]), at=ANNOTATION, target="yolox")],
    "missing-image": [
        error("coco", each_annotation(lambda a: a.update(image_id=min(a["image_id"], 102))), b.remove(JPEG), at=IMAGE)
    ],
    "empty-dataset": [
        error("coco", at="annotations", says="no box is of the listed classes", target="mmdet", classes=["dog"]),
        error(
            "coco",
            each_annotation(lambda a: a.update(area=0)),
            at="annotations",
            says="every training box is dropped: bad-area 12",
            also=("bad-area",),
            target="mmdet",
        ),
        warning("voc", b.add("ImageSets/Main/val.txt", ""), at="ImageSets/Main/val.txt"),
    ],
    "no-usable-boxes": [
        warning("voc", b.rewrite(XML, lambda t: t.replace("<difficult>0", "<difficult>1")), at=XML, target="mmdet")
    ],
    "missing-field": [
        error(
            "voc",
            b.rewrite("Annotations/*", lambda text: re.sub("<pose>.*?</pose>", "", text)),
            at="Annotations/img_006.xml:6",
            says="4 evaluated objects have no <pose>",
            target="detectron2",
        )
    ],
    "nonstandard-syntax": [
        error(
            "voc", b.rewrite(LAST_XML, lambda t: t.replace("</xmax>", ".0</xmax>")), at=f"{LAST_XML}:6", target="yolox"
        )
    ],
    "broken-path": [
        error("voc", b.move("JPEGImages/img_003.jpg", "JPEGImages/img_003.jpeg"), at=XML, says=".jpeg", target="mmdet")
    ],
    "unused-class": [note("coco", declare(position=0, id=0, name="_background_"), at=f"{JSON}#/categories/0")],
    "class-order-mismatch": [
        error(
            "coco",
            at=f"{JSON}#/categories",
            says="calls that car",
            target="mmdet",
            classes=["car", "bicycle", "person"],
        ),
        error(
            "coco", at=f"{JSON}#/categories", says="auto matches", target="mmdet", classes=["person", "auto", "bicycle"]
        ),
        with_config(error, MMDET, at="classes", says="person gets the label 0", classes=b.NAMES[::-1]),
    ],
    "label-out-of-range": [
        error("coco", declare(id=4, name="bus"), b.annotation(category_id=4), at=ANNOTATION, num_classes=3),
        with_config(
            error,
            RTDETR,
            declare(id=12, name="bus"),
            b.annotation(category_id=12),
            at="remap",
            says="12",
            remap=True,
            size=80,
        ),
    ],
    "num-classes-mismatch": [
        error("coco", at=f"{JSON}#/categories", says="is 80", target="mmdet", num_classes=80),
        error("coco", declare(("train",), id=4, name="bus"), at=f"{VAL_JSON}#/categories", says="3 of", target="yolox"),
        with_config(error, MMDET, at="num_classes", says="is 2, for 3 classes", size=2),
        with_config(error, MMDET, at="num_classes", says="is 1, for 3 classes", size=1),
    ],
    "bad-config": [
        error("yolo", poses("[2, 3]\nflip_idx: [[0, 1]]"), at="data.yaml:4", says="1 entries", task="keypoints"),
        warning("yolo", poses("[2, 3]\nflip_idx: [1, 2]"), at="data.yaml:4", says="from 0 to 1"),
        error("yolo", poses("[2, 3]\nflip_idx: [1, 1]"), at="data.yaml:4", says="undo itself", target="ultralytics"),
        error(
            "yolo",
            plain_list,
            at="train.txt:1",
            says="working directory",
            also=("empty-dataset",),
            target="ultralytics",
        ),
        error("yolo", b.remove("data.yaml"), b.move(YOLO, "images/train/img_003.txt"), at=".", target="ultralytics"),
        error("coco", at="annotations", says="train/_annotations.coco.json", target="rfdetr"),
        with_config(error, MMDET, at="img=", says="which is not there", images="train2017/"),
        with_config(error, MMDET, at="ann_file", says="which is not there", labels="train.json"),
        with_config(error, MMDET, at="val_evaluator", says="the validation loader reads", evaluated=JSON),
        with_config(error, MMDET, RENAMED, at="classes", says="does not declare bicycle"),
        with_config(error, MMDET, at="RepeatDataset", says="only wraps", wrapper="ann_file='a.json', "),
        with_config(warning, MMDET, at="ann_file", says="in its place", root="/elsewhere/"),
    ],
}
