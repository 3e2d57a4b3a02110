"""Records that do not fit together: ids, splits, paths and configs."""

from tests import builders as b
from tests.builders import JPEG, JSON, KITTI, VAL_JSON, XML, YOLO, H, W
from tests.rules.case import error, note, warning
from tests.rules.changes import ANNOTATION, IMAGE, declare, each_annotation, poses, repeat_image_id, text_image_ids

NAMES = "names: [person, car, bicycle]"


def darknet(root):
    (root / "data.yaml").unlink()
    b.put(root / "obj.data", "classes = 3\ntrain = train.txt\nvalid = val.txt\nnames = obj.names\n")
    b.put(root / "obj.names", "\n".join(b.NAMES))
    for split, numbers in b.SPLITS.items():
        b.put(root / f"{split}.txt", "".join(f"images/{split}/img_{i:03d}.jpg\n" for i in numbers))


def huge_image_id(document):
    document["images"].append({"id": 2**53 + 1, "file_name": "more.jpg", "width": W, "height": H})


FIRES = {
    "duplicate-id": [
        error("coco", b.annotation(id=9002), at=ANNOTATION, says="/annotations/2"),
        error("coco", b.edit_json(repeat_image_id), at=f"{JSON}#/images/4", says="image 103"),
        error(
            "coco", declare(("train",), id=3, name="bus"), at=f"{JSON}#/categories/3", also=("class-order-mismatch",)
        ),
    ],
    "orphan-annotation": [
        error("coco", b.annotation(image_id=777), at=ANNOTATION, says="777"),
        error("coco", b.annotation(image_id=106), at=ANNOTATION, says="106"),  # an image of the other file
    ],
    "empty-dataset": [
        error("coco", b.edit_json(lambda d: d.update(annotations=[])), at=JSON, says="in train"),
        error("coco", each_annotation(lambda a: a.update(iscrowd=1), ("train", "val")), at="annotations", says="crowd"),
        error("kitti", b.rewrite("train/label_2/*", lambda t: ""), at="train/label_2"),
        error("voc", b.add("ImageSets/Main/train.txt", ""), at="ImageSets/Main/train.txt"),
        error("kitti", b.remove("train/label_2"), at="train/image_2", says="6 images"),
        warning("coco", b.edit_json(lambda d: d.update(annotations=[]), ("val",)), at=VAL_JSON),
        error("voc", at="Annotations", says="dropped", classes=["bus"], drop_unlisted=True),
    ],
    "missing-field": [
        warning("coco", b.without("annotations", "iscrowd"), at=ANNOTATION, says="no iscrowd"),
        warning("coco", each_annotation(lambda a: a.pop("area")), at=f"{JSON}#/annotations", says="none of the 12"),
        warning("coco", b.edit_json(lambda d: d.pop("info")), at=JSON, says="info"),
    ],
    "zero-annotation-id": [warning("coco", b.annotation(id=0), at=ANNOTATION)],
    "unsafe-id": [
        warning("coco", b.edit_json(text_image_ids), at=f"{JSON}#/images/0"),
        warning("coco", b.annotation(id=2**53 + 1), at=ANNOTATION, says="too large"),
        warning("coco", b.annotation(id=2**70), at=ANNOTATION),
    ],
    "broken-path": [
        warning("coco", b.image(file_name="C:\\data\\img_003.jpg"), at=IMAGE, says=JPEG),
        warning("coco", b.move(JPEG, JPEG.replace(".jpg", ".JPG")), at=IMAGE),
        warning("yolo", b.config("images/", "C:\\set\\images\\"), at="data.yaml:1", says="1 more"),
        warning("yolo", b.config("nc: 3", "path: /content/other"), at="data.yaml:1"),
    ],
    "bad-config": [
        warning("yolo", b.move("labels/val", "labels/valid"), at="data.yaml", says="looks for labels/val/img_006.txt"),
        warning("yolo", b.move(YOLO, "labels/train/img_003.jpg.txt"), at="data.yaml", says="1 label file"),
        warning("yolo", b.config("val: images/val", 'val: ""'), at="data.yaml", says="no val"),
        note("yolo", b.config("nc: 3", "path: ."), at="data.yaml:3"),
        warning("yolo", b.config("nc: 3", "nc: 4"), at="data.yaml:3", says="3 entries"),
        warning("yolo", b.config("val: images/val", ""), at="data.yaml", says="no val"),
        warning("yolo", b.config("val: images/val", "val: elsewhere"), at="data.yaml:2", says="not found"),
        warning(
            "yolo",
            b.config("nc: 3\nnames: [person, car, bicycle]", "names: {0: a, 1: b, 2: c, 4: d}"),
            at="data.yaml:3",
            says="no 3",
        ),
        warning(
            "yolo",
            *(b.move(f"labels/val/img_00{i}.txt", f"images/val/img_00{i}.txt") for i in (6, 7)),
            at="data.yaml",
            says="looks",
        ),
    ],
    "filename-mismatch": [note("voc", b.line(XML, 3, "<filename>old.png</filename>\n"), at=XML, says="old.png")],
    "unlisted-file": [note("voc", b.line("ImageSets/Main/train.txt", 4, ""), at=XML)],
    "missing-label-file": [
        warning("voc", b.remove(XML), at="ImageSets/Main/train.txt:4", says="img_003"),
        warning("yolo", b.remove("labels/val"), at="images/val"),
    ],
    "ambiguous-pairing": [
        error("kitti", b.add("train/image_2/img_003.jpg", b.picture(11)), at=KITTI),
        error("yolo", b.add("images/train/img_003.png", b.picture(11)), at=YOLO),
    ],
}


VARIANTS = {
    "duplicate-id": [
        error(
            "coco",
            each_annotation(lambda a: a.update(id=min(a["id"], 9009))),
            at=[f"{JSON}#/annotations/{at}" for at in (10, 11)],
        ),
        error(
            "coco",
            each_annotation(lambda a: a.update(id=f"a{min(a['id'], 9010)}")),
            at=f"{JSON}#/annotations/11",
            also=("unsafe-id",),
        ),
    ],
    "orphan-annotation": [error("coco", b.annotation(image_id="im3"), at=ANNOTATION, says="im3")],
    "empty-dataset": [
        error("yolo", b.rewrite("labels/*/*", lambda t: ""), at="labels", says="there are no annotations"),
        warning("yolo", b.rewrite("labels/val/*", lambda t: ""), at="data.yaml", says="in val"),
    ],
    "missing-field": [
        warning("coco", b.without("annotations", "area"), at=ANNOTATION, says="no area"),
        warning("coco", each_annotation(lambda a: a.pop("iscrowd")), at=f"{JSON}#/annotations", says="has iscrowd"),
    ],
    "unsafe-id": [
        warning("coco", b.annotation(id="9007"), at=ANNOTATION, says="ids in annotations are text"),
        warning(
            "coco", declare(("train",), id="4", name="bus"), at=f"{JSON}#/categories/3", says="categories are text"
        ),
        warning("coco", b.edit_json(huge_image_id), at=f"{JSON}#/images/6", says="too large", labels_only=True),
        warning("coco", declare(("train",), id=2**60, name="bus"), at=f"{JSON}#/categories/3", says="too large"),
    ],
    "broken-path": [
        warning("yolo", darknet, b.line("val.txt", 2, "images/val/img_007.png\n"), at="val.txt:2", says="img_007.jpg"),
        warning(
            "yolo", darknet, b.rewrite("val.txt", lambda t: t.replace("images", "/home/ada/images")), at="val.txt:1"
        ),
        warning("yolo", darknet, b.line("obj.data", 4, "names = /home/ada/obj.names\n"), at="obj.data:4"),
    ],
    "bad-config": [
        warning("yolo", b.config("train: images/train", ""), at="data.yaml", says="no train"),
        warning("yolo", b.config(NAMES, "names: person"), at="data.yaml:4", says="not a list or a mapping"),
        warning("yolo", b.config(NAMES, "names: {0: a, 1: b, 2: c, x: d}"), at="data.yaml:4", says="whole numbers"),
        warning("yolo", b.config(NAMES, "names: {0: a, 1: b, 2: c, 2: d}"), at="data.yaml:4", says="index 2 twice"),
        warning(
            "yolo", b.config(", car, bicycle", ""), at="data.yaml:3", says="has 1 entry", also=("label-out-of-range",)
        ),
        warning("yolo", b.config(f"nc: 3\n{NAMES}", "nc: 0"), at="data.yaml", says="neither names nor nc"),
        warning("yolo", b.config("nc: 3", "kpt_shape: [2, 5]"), at="data.yaml:3", says="kpt_shape must be"),
        warning("yolo", poses("[2, 3]\nflip_idx: [0, 1, 2]"), at="data.yaml:4", says="flip_idx has 3"),
        warning("yolo", darknet, b.line("obj.data", 1, "classes = 4\n"), at="obj.data", says="has 3 names"),
        warning("yolo", darknet, b.line("obj.data", 3, "valid = gone.txt\n"), at="obj.data:3", says="not found"),
        warning("yolo", b.move(JPEG, "images/train/img_003.jfif"), at="data.yaml", says="Ultralytics skips"),
        warning("yolo", b.move(JPEG, "labels/train/img_003.jpg"), at="data.yaml", says="outside the split's folder"),
    ],
    "unlisted-file": [note("yolo", darknet, b.line("train.txt", 4, ""), at=YOLO)],
    "missing-label-file": [
        warning(
            "kitti", b.add("ImageSets/val.txt", "img_006\nimg_007\nimg_050\n"), at="ImageSets/val.txt:3", says="img_050"
        ),
        warning("kitti", b.remove("val/label_2"), at="val/image_2", says="2 images"),
    ],
    "ambiguous-pairing": [
        error("voc", b.add("JPEGImages/img_003.png", b.picture(11)), b.line(XML, 3, "\n"), at=XML),
    ],
}
