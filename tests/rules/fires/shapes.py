"""Boxes, masks and keypoints."""

import re

from tests import builders as b
from tests.builders import JSON, KITTI, XML, YOLO, H, W
from tests.rules.case import error, note, warning
from tests.rules.changes import (
    ANNOTATION,
    IMAGE,
    INF,
    NAN,
    SQUARE,
    as_polygon,
    box_rle,
    each_annotation,
    every_box,
    every_mask,
    every_row,
    more_boxes,
    poses,
    with_keypoints,
    with_size_for_corner,
)

NO_AREA = b.annotation(bbox=[93.123456789012, 1 / 3, 0, 33], area=0)


def repeated(**fields):
    return b.edit_json(lambda document: document["annotations"].append(document["annotations"][7] | {"id": 1} | fields))


def with_corners_for_centre(fields):
    x, y, w, h = map(float, fields[1:])
    return f"{fields[0]} {x - w / 2} {y - h / 2} {x + w / 2} {y + h / 2}"


FIRES = {
    "wrong-box-convention": [
        error(
            "coco",
            every_box(lambda x, y, w, h: [x, y, x + w, y + h]),
            at=f"{JSON}#/annotations/0",
            says="xyxy where coco has xywh",
        ),
        error(
            "coco",
            every_box(lambda x, y, w, h: [x, y, x + w, y + h], area=1e4),
            at=f"{JSON}#/annotations/0",
            says="fit their images",
        ),
        error(
            "coco",
            every_box(lambda x, y, w, h: [x / W, y / H, w / W, h / H]),
            at=f"{JSON}#/annotations/0",
            says="fractions",
        ),
        error(
            "coco",
            every_mask([SQUARE]),
            every_box(lambda x, y, w, h: [x + w / 2, y + h / 2, w, h]),
            at=f"{JSON}#/annotations/0",
            says="masks",
        ),
        error(
            "kitti",
            every_row("train/label_2/*", with_size_for_corner),
            at="train/label_2/img_000.txt:1",
            says="12 boxes in 6 files hold xywh",
        ),
        error(
            "voc",
            b.rewrite(XML, lambda text: re.sub(r"(min|max)>(\d+)", lambda m: f"{m[1]}>{int(m[2]) / W}", text)),
            at=f"{XML}:6",
        ),
        error("yolo", b.yolo("2 111.5 79.5 37 33"), at=f"{YOLO}:2", says="pixels"),
    ],
    "bad-area": [
        warning("coco", b.annotation(area=0), at=ANNOTATION),
        warning("coco", b.annotation(area=5000), at=ANNOTATION),
        warning("coco", each_annotation(lambda a: a.update(area=W * H)), at=f"{JSON}#/annotations/0", says="11 others"),
    ],
    "voc-zero-based": [warning("voc", b.voc(box=(0, 64, 130, 96)), at=f"{XML}:7")],
    "kitti-field-out-of-range": [
        warning("kitti", b.line(KITTI, 2, lambda s: s.replace("-1.57", "90")), at=f"{KITTI}:2", says="alpha is 90"),
        warning(
            "kitti",
            b.line(KITTI, 2, lambda s: s.replace("0.00 0", "2 4")),
            at=f"{KITTI}:2",
            says="truncated is 2, not from 0 to 1; occ",
        ),
    ],
    "duplicate-box": [
        warning("yolo", b.line(YOLO, 2, lambda row: row * 2), at=f"{YOLO}:3", says="line 2"),
        warning(
            "coco",
            b.edit_json(lambda d: d["annotations"].append({**d["annotations"][7], "id": 1})),
            at=f"{JSON}#/annotations/12",
            says="/7",
        ),
    ],
    "conflicting-labels": [warning("kitti", b.kitti(box=(11, 13, 44, 50)), at=f"{KITTI}:2", says="also car at line 1")],
    "too-many-boxes": [note("kitti", more_boxes(99), at=KITTI, says="101")],
    "suspicious-crowd": [
        warning(
            "coco",
            each_annotation(lambda a: a.update(iscrowd=int(a["category_id"] == 1))),
            at=f"{JSON}#/annotations/3",
            says="4 of the 5",
        )
    ],
    "no-usable-boxes": [
        note("coco", each_annotation(lambda a: a.update(iscrowd=int(a["image_id"] == 103))), at=IMAGE),
        warning("kitti", b.add(KITTI, b.kitti_row("car", (5, 5, 5.5, 9))), at=KITTI, also=("degenerate-roi",)),
        note(
            "voc",
            b.add(XML, b.voc_file(3).replace("car", "a").replace("bicycle", "b")),
            at=XML,
            classes=b.NAMES,
            drop_unlisted=True,
        ),
    ],
    "mask-box-mismatch": [
        warning("coco", every_mask([[v / 2 for v in SQUARE]]), at=ANNOTATION, says="(46.5, 31.5)-(65, 48)"),
        warning("coco", every_mask(box_rle(x=5)), at=ANNOTATION, says="(5, 63)-(42, 96)"),
    ],
    "mixed-shapes": [
        warning("coco", every_mask([]), at=ANNOTATION, says="11 of the 12"),
        error("yolo", b.yolo("2 0.6 0.5 0.8 0.5 0.8 0.8"), at=f"{YOLO}:2"),
        warning("yolo", every_row(YOLO, as_polygon), at=f"{YOLO}:1", says="2 of the 16"),
    ],
    "empty-box": [
        error("coco", b.annotation(bbox=[93, 63, 0, 33], area=0), at=ANNOTATION, says="9007 (bicycle)"),
        error("voc", b.voc(box=(94, 64, 94, 96)), at=f"{XML}:7", says="no width"),
        error("yolo", b.yolo("2 0.7 0.66 0 0.27"), at=f"{YOLO}:2", labels_only=True),
        error("kitti", b.kitti(box=(0, 0, 0, 0)), at=f"{KITTI}:2"),
        warning("kitti", b.kitti("DontCare", (5, 5, 5, 5)), at=f"{KITTI}:2"),
    ],
    "inverted-box": [
        error("coco", b.annotation(bbox=[130, 63, -37, 33]), at=ANNOTATION, says="negative width"),
        error("voc", b.voc(box=(94, 64, 130, 63)), at=f"{XML}:7", says="negative height"),
        error("kitti", b.kitti(box=(130, 63, 93, 63)), at=f"{KITTI}:2"),
    ],
    "non-finite-box": [
        error("coco", b.annotation(bbox=[NAN, 63, 37, 33]), at=ANNOTATION),
        error("coco", b.annotation(bbox=[93, 63, INF, 33]), at=ANNOTATION),
        error("coco", b.annotation(bbox=[93, 63, 10**400, 33]), at=ANNOTATION),
        error("coco", b.annotation(bbox=[93, 63, 1e39, 33]), at=ANNOTATION),
        error("kitti", b.kitti(box=("nan", 63, 130, 96)), at=f"{KITTI}:2"),
        error("voc", b.voc(box=(94, 64, "inf", 96)), at=f"{XML}:7"),
    ],
    "box-outside-image": [
        error("coco", b.annotation(bbox=[W, 63, 37, 33]), at=ANNOTATION, says="160x120"),
        error("yolo", b.yolo("2 1.2 0.66 0.23 0.27"), at=f"{YOLO}:2", labels_only=True),
        error("kitti", b.kitti(box=(200, 150, 237, 183)), at=f"{KITTI}:2"),
        error("kitti", b.kitti(box=(-30, 63, -2, 96)), at=f"{KITTI}:2", labels_only=True),
        error("voc", b.voc(box=(W + 1, 64, 200, 96)), at=f"{XML}:7", labels_only=True),
    ],
    "box-crosses-border": [
        warning("coco", b.annotation(bbox=[125.5, 63, 37, 33]), at=ANNOTATION, says="2.5 px"),
        warning("yolo", b.yolo("2 0.9 0.66 0.23 0.27"), at=f"{YOLO}:2", says="1.50%", labels_only=True),
        warning("voc", b.voc(box=(94, 64, 130, H + 1)), at=f"{XML}:7"),
    ],
    "degenerate-roi": [
        warning("coco", b.annotation(bbox=[93, 63, 0.3, 0.4], area=0.12), at=ANNOTATION, says="0.3 px"),
        warning(
            "kitti",
            b.kitti(box=(W - 0.5, 63, W + 9, 96)),
            at=f"{KITTI}:2",
            says="once clipped",
            also=("box-crosses-border",),
        ),
        warning("kitti", b.kitti(box=(93, 63, 96, 96)), at=f"{KITTI}:2", says="training size", train_size=30),
        error("coco", b.annotation(bbox=[93, 63, 1e-7, 33], area=3e-6), at=ANNOTATION, says="float32"),
        error("coco", b.annotation(bbox=[0, 63, 1e-6, 33], area=3e-5), at=ANNOTATION, says="flipped"),
        warning("yolo", b.yolo("2 0.7 0.66 0.0005 0.27"), at=f"{YOLO}:2", says="training size", labels_only=True),
    ],
    "bad-polygon": [
        error("coco", every_mask([[93, 63, 130, 96]]), at=ANNOTATION, says="2 points"),
        error("coco", every_mask([SQUARE, [*SQUARE, 5]]), at=ANNOTATION, says="polygon 2 of 2 has an odd count"),
        error("coco", every_mask(SQUARE), at=ANNOTATION, says="list of lists"),
        error("coco", every_mask([[*SQUARE, 10**400, 1]]), at=ANNOTATION, says="not finite"),
        error("coco", every_mask([5]), at=ANNOTATION, says="list of lists"),
        error("coco", every_mask([[]]), at=ANNOTATION, says="0 points"),
        error("coco", every_mask([[[93, 63], [130, 63], [130, 96]]]), at=ANNOTATION, says="list of points"),
        error("coco", every_mask([[*SQUARE, NAN, 1]]), at=ANNOTATION, says="not finite"),
        error("coco", every_mask([[*SQUARE, "1", "2"]]), at=ANNOTATION, says="not a number"),
        error(
            "yolo",
            every_row("labels/*/*", as_polygon),
            b.yolo("2 0.1 0.1 0.5 0.1 0.5 0.5 0.1"),
            at=f"{YOLO}:2",
            says="odd count",
        ),
    ],
    "bad-rle": [
        error("coco", every_mask(box_rle(width=150)), at=ANNOTATION, says="150x120 mask in a 160x120"),
        error("coco", every_mask({"size": [H, W], "counts": [20, 30]}), at=ANNOTATION, says="add up to 50"),
        error("coco", every_mask({"size": [H, W], "counts": [-5, W * H + 5]}), at=ANNOTATION),
        error("coco", every_mask({"size": [H, W], "counts": "b'not an RLE'"}), at=ANNOTATION),
        error("coco", every_mask({"counts": [W * H]}), at=ANNOTATION, says="size"),
    ],
    "bad-keypoints": [
        error("coco", with_keypoints(95, 65, 2), at=ANNOTATION, says="its class has 2"),
        error("coco", with_keypoints(95, 65, 2, 100, 70, 3), at=ANNOTATION, says="visibility 3"),
        error("coco", with_keypoints(95, 65, 100, 70), at=ANNOTATION, says="4 numbers"),
        error("yolo", poses(), b.yolo("2 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="needs 11"),
        error("yolo", poses(), b.yolo("2 0.7 0.66 0.23 0.27 1.2 0.5 2 0 0 0"), at=f"{YOLO}:2", says="1.2"),
    ],
}


VARIANTS = {
    "empty-box": [
        error("coco", NO_AREA, repeated(), at=[ANNOTATION, f"{JSON}#/annotations/12"], says="no width"),
        warning(
            "coco", b.image(ignore_regions=[{"bbox": [5, 5, 9, 0]}]), at=f"{IMAGE}/ignore_regions/0", says="no height"
        ),
        error("yolo", b.yolo("2 1.5 0.66 0 0.27"), at=f"{YOLO}:2", says="no width", target="ultralytics"),
        error(
            "yolo",
            every_row("labels/*/*", as_polygon),
            b.yolo("2 0.1 0.2 0.1 0.5 0.1 0.9"),
            at=f"{YOLO}:2",
            says="no width",
        ),
        error("kitti", b.kitti("van", (5, 5, 5, 9)), at=f"{KITTI}:2", says="no width", map={"van": "car"}),
        error("voc", b.voc("vélo 自行车", (94.5, 64, 94.5, 96)), at=f"{XML}:7", says="no width", voc_origin=0),
    ],
    "inverted-box": [
        warning("kitti", b.kitti("DontCare", (9, 9, 5, 5)), at=f"{KITTI}:2", says="width and height"),
        error("yolo", b.yolo("2 0.7 0.66 -0.23 0.27"), at=f"{YOLO}:2", says="negative width", target="ultralytics"),
    ],
    "non-finite-box": [error("yolo", b.yolo("2 -inf 0.66 0.23 nan"), at=f"{YOLO}:2")],
    "box-outside-image": [
        warning("kitti", b.kitti("DontCare", (200, 150, 237, 183)), at=f"{KITTI}:2"),
        error("yolo", b.yolo("2 1.2 0.66 0.23 0.27"), at=f"{YOLO}:2", target="ultralytics"),
    ],
    "box-crosses-border": [error("yolo", b.yolo("2 1.05 0.66 0.23 0.27"), at=f"{YOLO}:2", target="ultralytics")],
    "degenerate-roi": [
        error(
            "coco", b.annotation(bbox=[93, 63, 8e-6, 33], area=3e-4), at=ANNOTATION, says="is resized", train_size=170
        ),
        error(
            "coco", b.annotation(bbox=[72, 63, 8e-6, 33], area=3e-4), at=ANNOTATION, says="flipped and", train_size=100
        ),
        warning("coco", b.annotation(bbox=[93, 63, 0.5, 33], area=16), at=ANNOTATION, says="0.5 px", target="mmdet"),
        warning(
            "kitti",
            b.kitti(box=(W - 0.1, 63, W + 9, 96)),
            at=f"{KITTI}:2",
            says="once clipped",
            also=("box-crosses-border",),
            target="ultralytics",
        ),
        warning(
            "kitti",
            b.kitti(box=(93, 63, 96, 96)),
            at=f"{KITTI}:2",
            says="training size",
            target="ultralytics",
            train_size=32,
        ),
        warning("kitti", b.kitti(box=(93, 63, 93.5, 96)), at=f"{KITTI}:2", says="0.5 px", target="detr"),
        warning(
            "kitti",
            b.kitti(box=(W - 0.5, 63, W + 9, 96)),
            at=f"{KITTI}:2",
            says="once clipped",
            also=("box-crosses-border",),
            target="detr",
        ),
    ],
    "wrong-box-convention": [
        error(
            "yolo",
            every_row("labels/train/*", with_corners_for_centre),
            at="labels/train/img_000.txt:1",
            says="xyxy where yolo has cxcywh",
        ),
        error("yolo", b.yolo("2 111.5 79.5 37 33"), at=f"{YOLO}:2", says="pixels", target="ultralytics"),
    ],
    "bad-area": [
        warning("coco", each_annotation(lambda a: a.update(area=0)), at=f"{JSON}#/annotations/0", says="11 others"),
        warning("coco", b.annotation(area=1 / 3), at=ANNOTATION),
    ],
    "duplicate-box": [
        warning(
            "coco",
            every_mask([SQUARE]),
            repeated(segmentation=[SQUARE[:6]]),
            at=f"{JSON}#/annotations/12",
            says="another mask",
        ),
    ],
    "conflicting-labels": [warning("coco", repeated(category_id=1), at=f"{JSON}#/annotations/12", says="also bicycle")],
    "bad-polygon": [error("coco", every_mask("mask.png"), at=ANNOTATION, says="not a list of polygons")],
    "bad-rle": [
        error("coco", every_mask({"size": [2**16, 2**16], "counts": [1]}), at=ANNOTATION, says="over the limit")
    ],
    "bad-keypoints": [
        error("coco", with_keypoints([95, 65, 2], [100, 70, 2]), at=ANNOTATION, says="flat list"),
        error("coco", with_keypoints(95, 65, 2, NAN, 70, 2), at=ANNOTATION, says="not finite"),
    ],
}
