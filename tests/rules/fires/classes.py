"""Labels and class lists."""

from tests import builders as b
from tests.builders import JSON, KITTI, VAL_JSON, XML, YOLO
from tests.rules.case import error, note, warning
from tests.rules.changes import ANNOTATION, declare, more_boxes, renumbered

FIRES = {
    "label-out-of-range": [
        error("coco", b.annotation(category_id=99), at=ANNOTATION, says="99"),
        error("coco", b.annotation(category_id=-1), at=ANNOTATION, says="-1"),
        error("coco", declare(id=-1, name="other"), b.annotation(category_id=-1), at=ANNOTATION, says="negative"),
        error("kitti", b.kitti(name="-1"), at=f"{KITTI}:2"),
        error("voc", b.voc(name="bus"), at=f"{XML}:7", classes=[*b.NAMES, "bus"], num_classes=3),
        error("yolo", b.yolo("3 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="class 3"),
        error("yolo", b.yolo("-1 0.7 0.66 0.23 0.27"), b.remove("data.yaml"), at=f"{YOLO}:2", says="class -1"),
        error(
            "coco",
            declare(id=9, name="bus"),
            b.annotation(category_id=9),
            at=ANNOTATION,
            says="label 9",
            target="detr",
            num_classes=4,
        ),
    ],
    "background-label": [
        error("coco", declare(id=0, name="bus"), b.annotation(category_id=0), at=ANNOTATION, target="torchvision")
    ],
    "similar-class-names": [
        warning("voc", b.voc(name="Bicycle"), at=f"{XML}:7", says="'Bicycle' (1 box) looks like 'bicycle'"),
        warning("kitti", b.kitti(name="bi_cycle"), at=f"{KITTI}:2"),
        warning("coco", declare(id=4, name="bicycle "), b.annotation(category_id=4), at=f"{JSON}#/categories/3"),
        warning("coco", declare(position=0, id=0, name="car"), at=f"{JSON}#/categories/0", says="category 0"),
    ],
    "class-order-mismatch": [
        error("coco", renumbered([2, 1, 3], ("val",)), at=f"{VAL_JSON}#/categories/0", says="person here, and car"),
        error(
            "coco",
            b.edit_json(lambda d: d["categories"].reverse(), ("val",)),
            at=f"{VAL_JSON}#/categories/0",
            says="number 1 here, and number 3",
        ),
        error("coco", declare(("train",), position=0, id=0, name="bus"), at=f"{VAL_JSON}#/categories/0"),
        error("yolo", b.add("labels/val/classes.txt", "car\nperson\n"), at="labels/val/classes.txt:1"),
        error(
            "yolo",
            b.remove("data.yaml"),
            b.add("labels/train/classes.txt", "a\nb\nc"),
            b.add("labels/val/classes.txt", "a\nb\nc2"),
            at="labels/val/classes.txt:3",
            also=("class-missing-from-train",),
        ),
        error("yolo", b.add("notes.json", {"categories": [{"id": 0, "name": "car"}]}), at="notes.json"),
    ],
    "class-missing-from-train": [
        warning(
            "kitti", b.add("val/label_2/img_006.txt", b.kitti_row("bus", (1, 1, 9, 9))), at="val/label_2/img_006.txt:1"
        )
    ],
    "unused-class": [note("coco", declare(id=4, name="bus"), at=f"{JSON}#/categories/3", says="bus")],
    "rare-class": [
        note("kitti", more_boxes(20), b.line(KITTI, 2, b.kitti_row("bus", (93, 63, 130, 96))), at=f"{KITTI}:2")
    ],
    "unlisted-class": [
        error("kitti", b.kitti(name="van"), at=f"{KITTI}:2", says="van", classes=b.NAMES),
        error("voc", b.voc(name="van"), at=f"{XML}:7", classes=b.NAMES, map={"bus": "car"}),
    ],
    "num-classes-mismatch": [
        warning("kitti", at="", says="80, for 3 classes", num_classes=80),
        warning("coco", at=f"{JSON}#/categories", classes=[*b.NAMES, "bus"], num_classes=3),
    ],
}


VARIANTS = {
    "label-out-of-range": [
        error("coco", b.annotation(category_id="bus"), at=ANNOTATION, says="category_id bus"),
        error("coco", b.annotation(category_id=-1), at=ANNOTATION, says="not declared", target="torchvision"),
        error("coco", b.annotation(category_id=9), at=ANNOTATION, says="not declared", target="detr", num_classes=4),
    ],
    "similar-class-names": [
        warning("yolo", b.config("nc: 3", ""), b.config("bicycle", "bicycle, Car"), at="data.yaml:4", says="'Car'"),
        warning("voc", b.voc(name="van"), at=f"{XML}:7", says="'Car' (1 box)", map={"van": "Car"}),
        warning("yolo", b.config("bicycle", "car"), at="data.yaml:4", says="the name of another class"),
    ],
    "class-order-mismatch": [
        error("coco", renumbered([1, 2, 4], ("val",)), at=f"{VAL_JSON}#/categories/2", says="has the id 4 here, and 3"),
    ],
    "class-missing-from-train": [
        warning(
            "kitti",
            b.add("val/label_2/img_006.txt", b.kitti_row("van", (1, 1, 9, 9))),
            at="val/label_2/img_006.txt:1",
            says="1 box",
            map={"van": "bus"},
        ),
    ],
    "unused-class": [
        note("yolo", b.config("nc: 3", ""), b.config("bicycle", "bicycle, bus"), at="data.yaml:4", says="bus")
    ],
    "rare-class": [
        note("kitti", more_boxes(20), b.kitti("van"), at=f"{KITTI}:2", says="1 training box", map={"van": "bus"})
    ],
    "unlisted-class": [
        error("coco", declare(id=4, name="Car"), b.annotation(category_id=4), at=ANNOTATION, classes=b.NAMES)
    ],
}
