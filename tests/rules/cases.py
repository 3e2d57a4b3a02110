"""For each rule, datasets that break it and datasets that come close and do not."""

import re
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw

from tests import builders as b
from tests.builders import JPEG, JSON, KITTI, VAL_JSON, XML, YOLO, H, W

ANNOTATION, IMAGE = f"{JSON}#/annotations/7", f"{JSON}#/images/3"
NAN, INF = float("nan"), float("inf")
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 565\n"
SQUARE = [93, 63, 130, 63, 130, 96, 93, 96]


@dataclass
class Case:
    format: str
    changes: tuple
    place: str | None = None
    says: str = ""
    severity: str | None = None
    also: tuple = ()
    """Other rules that the same dataset rightly breaks."""
    options: dict = field(default_factory=dict)


def case(fmt, *changes, at=None, says="", severity=None, also=(), **options):
    return Case(fmt, changes, at, says, severity, also, options)


def with_keypoints(*numbers):
    def edit(document):
        document["categories"][2].update(keypoints=["a", "b"], skeleton=[[1, 2]])
        document["annotations"][7].update(keypoints=list(numbers), num_keypoints=2)

    return b.edit_json(edit)


def each_annotation(edit, splits=("train",)):
    return b.edit_json(lambda document: [edit(record) for record in document["annotations"]], splits)


def every_mask(segmentation):
    """Annotation 7 gets this mask, and the others one that fills their box."""

    def fill(record):
        x, y, w, h = record["bbox"]
        record["segmentation"] = segmentation if record["id"] == 9007 else [[x, y, x + w, y, x + w, y + h, x, y + h]]

    return each_annotation(fill, ("train", "val"))


def box_rle(x=93, y=63, w=37, h=33, width=W, height=H):
    counts = [x * height + y, *[h, height - h] * w]
    counts[-1] = width * height - sum(counts[:-1])
    return {"size": [height, width], "counts": counts}


def repeat_image_id(document):
    document["images"][4]["id"] = 103
    for record in document["annotations"][8:10]:
        record["image_id"] = 103


def text_image_ids(document):
    for record in document["images"]:
        record["id"] = f"im{record['id']}"
    for record in document["annotations"]:
        record["image_id"] = f"im{record['image_id']}"


def declare(splits=("train", "val"), position=99, **category):
    return b.edit_json(lambda document: document["categories"].insert(position, category), splits)


def size_tag(width, height):
    return b.line(XML, 4, f"<size><width>{width}</width><height>{height}</height></size>\n")


def cut_from_middle(content):
    return content[:3000] + content[4000:]


def stray_bytes(content):
    return content.replace(b"\xff\xdb", b"junk\xff\xdb", 1)


def every_box(transform, **fields):
    return each_annotation(lambda record: record.update(bbox=transform(*record["bbox"]), **fields))


def every_row(pattern, transform):
    return b.rewrite(pattern, lambda text: "".join(transform(row.split()) + "\n" for row in text.splitlines()))


def as_polygon(fields):
    x, y, w, h = map(float, fields[1:])
    return (
        f"{fields[0]} {x - w / 2} {y - h / 2} {x + w / 2} {y - h / 2} {x + w / 2} {y + h / 2} {x - w / 2} {y + h / 2}"
    )


def with_size_for_corner(fields):
    left, top, right, bottom = map(float, fields[4:8])
    return " ".join([*fields[:6], str(right - left), str(bottom - top), *fields[8:]])


def poses(shape="[2, 3]"):
    add_points = every_row("labels/*/*", lambda fields: " ".join(fields) + " 0.5 0.5 2 0 0 0")
    return lambda root: (add_points(root), b.config("nc: 3", f"kpt_shape: {shape}")(root))


def renumbered(new_ids, splits=("train", "val")):
    def edit(document):
        for record in document["categories"]:
            record["id"] = new_ids[record["id"] - 1]
        for record in document["annotations"]:
            record["category_id"] = new_ids[record["category_id"] - 1]

    return b.edit_json(edit, splits)


def more_boxes(count, name="car"):
    rows = (b.kitti_row(name, (at % 100, at // 100 * 9, at % 100 + 9, at // 100 * 9 + 8)) for at in range(count))
    return b.add(KITTI, b.kitti_file(3) + "".join(rows))


def in_validation(picture, name="img_007", **options):
    return lambda root: picture.save(root / f"images/val/{name}.jpg", **options)


def board(*pieces, shade=40):
    """Every picture of one board from one camera is nearly the same, but for where the pieces stand."""
    picture = Image.fromarray(np.kron(np.indices((6, 8)).sum(axis=0) % 2 * 120 + 100, np.ones((20, 20))).astype("u1"))
    for x, y in pieces:
        ImageDraw.Draw(picture).ellipse([x * 20 + 5, y * 20 + 3, x * 20 + 14, y * 20 + 16], fill=shade)
    return picture.convert("RGB")


def with_piece(number, x, y, shade=40):
    split = "train" if number in b.SPLITS["train"] else "val"
    row = f"1 {(x + 0.5) / 8} {(y + 0.5) / 6} 0.0625 0.11\n"
    label = b.add(f"labels/{split}/img_{number:03d}.txt", row)
    return lambda root: (label(root), b.put(root / f"images/{split}/img_{number:03d}.jpg", board((x, y), shade=shade)))


def next_frame(root):
    """The scene of img_005 a moment later, when something else has come into it."""
    picture = b.picture(5)
    ImageDraw.Draw(picture).rectangle([60, 5, 75, 25], fill="yellow")
    b.put(root / "images/val/img_006.jpg", picture)
    b.put(root / "labels/val/img_006.txt", b.yolo_file(5))


DEEP = Image.fromarray(np.arange(W * H, dtype=np.uint16).reshape(H, W))
PNG, VAL_IMAGE = "train/image_2/img_003.png", f"{VAL_JSON}#/images/1"

FIRES = {
    "unreadable-file": [
        case("coco", b.truncate(JSON), says="cut short"),
        case("coco", b.add(VAL_JSON, ""), at=VAL_JSON, says="empty"),
        case("coco", b.add(VAL_JSON, "[]"), at=f"{VAL_JSON}:1", says="not COCO"),
        case("coco", b.add(VAL_JSON, LFS), at=VAL_JSON, says="Git LFS"),
        case("coco", b.line(JSON, 3, '  "description": "tiny",\n'), at=f"{JSON}:4", says="not valid JSON"),
        case("coco", b.edit_bytes(JSON, lambda c: c.replace(b"img_003", b"img_\x81")), says="0x81"),
        case("coco", b.edit_bytes(JSON, lambda c: c + c), says="more follows"),
        case("coco", b.edit_bytes(JSON, lambda c: c.replace(b"9007", b"[" * 100_000)), says="nested"),
        case("voc", b.line(XML, 7, lambda s: s.replace("</bndbox>", "")), at=f"{XML}:7", says="mismatched tag"),
        case("voc", b.add(XML, ""), at=XML, says="empty"),
        case("voc", b.add(XML, "<html></html>"), says="<html>"),
        case("voc", b.add(XML, '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'), says="entities"),
        case("voc", b.add("ImageSets/Main/val.txt", LFS), at="ImageSets/Main/val.txt", says="LFS"),
        case("kitti", b.add(KITTI, LFS), at=KITTI, says="LFS"),
        case("kitti", b.add(KITTI, b"car 0 0\n\0\0\0\0"), at=KITTI, says="NUL"),
        case("yolo", b.add("data.yaml", "train: images/train\nnames: [a, b\n"), at="data.yaml:3", says="YAML"),
        case("yolo", b.add("data.yaml", LFS), at="data.yaml", says="LFS"),
    ],
    "malformed-record": [
        case("coco", b.annotation(bbox=[93, 63, 37]), at=ANNOTATION, says="annotation 9007 has the bbox [93, 63, 37]"),
        case("coco", b.annotation(bbox=[93, None, 37, 33]), at=ANNOTATION),
        case("coco", b.annotation(bbox=[93, True, 37, 33]), at=ANNOTATION),
        case("coco", b.annotation(iscrowd=2), at=ANNOTATION, says="0 or 1"),
        case("coco", b.annotation(category_id=1.5), at=ANNOTATION, says="whole number"),
        case("coco", b.without("annotations", "image_id"), at=ANNOTATION, says="has no image_id"),
        case("coco", b.without("images", "id", 3), at=IMAGE, says="has no id"),
        case("coco", b.without("images", "width", 3), at=IMAGE, says="has no width"),
        case("coco", b.without("images", "file_name", 3), at=IMAGE),
        case("coco", b.edit_json(lambda d: d["annotations"].__setitem__(7, None)), at=ANNOTATION, says="not an object"),
        case("coco", b.edit_json(lambda d: d.pop("categories")), at=f"{JSON}#/categories"),
        case("coco", b.edit_json(lambda d: d.update(images={})), at=f"{JSON}#/images", says="not a list"),
        case("kitti", b.line(KITTI, 2, "bicycle 0.00 0 -1.57 93.00 63.00\n"), at=f"{KITTI}:2", says="6 columns"),
        case("kitti", b.line(KITTI, 2, lambda s: s.replace("63.00", "6e")), at=f"{KITTI}:2", says="top is '6e'"),
        case("kitti", b.line(KITTI, 1, str.strip), at=f"{KITTI}:1", says="line breaks"),
        case("voc", b.voc(box=(94, "top", 130, 96)), at=f"{XML}:7", says="<ymin> is 'top'"),
        case("voc", b.voc(name=""), at=f"{XML}:7", says="no <name>"),
        case("voc", b.line(XML, 7, "<object><name>car</name></object>\n"), at=f"{XML}:7", says="no <bndbox>"),
        case("voc", b.voc(more="<bndbox/>"), at=f"{XML}:7", says="2 <bndbox>"),
        case("voc", b.line(XML, 4, "\n"), at=f"{XML}:1", says="no <size>"),
        case("coco", b.edit_json(lambda d: d.update(categories=[]), ("val",)), says="4 annotations"),
        case("yolo", b.yolo("2 0.7 0.66 0.23"), at=f"{YOLO}:2", says="4 columns"),
        case("yolo", b.yolo("2 0.7 0.66 0.23 0.27 0.9"), at=f"{YOLO}:2", says="confidence"),
        case("yolo", b.yolo("car 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="'car'"),
        case("yolo", b.yolo("1.5 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="whole number"),
    ],
    "duplicate-id": [
        case("coco", b.annotation(id=9002), at=ANNOTATION, says="/annotations/2"),
        case("coco", b.edit_json(repeat_image_id), at=f"{JSON}#/images/4", says="image 103"),
        case("coco", declare(("train",), id=3, name="bus"), at=f"{JSON}#/categories/3", also=("class-order-mismatch",)),
    ],
    "orphan-annotation": [
        case("coco", b.annotation(image_id=777), at=ANNOTATION, says="777"),
        case("coco", b.annotation(image_id=106), at=ANNOTATION, says="106"),  # an image of the other file
    ],
    "empty-dataset": [
        case("coco", b.edit_json(lambda d: d.update(annotations=[])), at=JSON, says="in train"),
        case("coco", each_annotation(lambda a: a.update(iscrowd=1), ("train", "val")), at="annotations", says="crowd"),
        case("kitti", b.rewrite("train/label_2/*", lambda t: ""), at="train/label_2"),
        case("voc", b.add("ImageSets/Main/train.txt", ""), at="ImageSets/Main/train.txt"),
        case("kitti", b.remove("train/label_2"), at="train/image_2", says="6 images"),
        case("coco", b.edit_json(lambda d: d.update(annotations=[]), ("val",)), at=VAL_JSON, severity="warning"),
        case("voc", says="dropped", classes=["bus"], drop_unlisted=True),
    ],
    "missing-field": [
        case("coco", b.without("annotations", "iscrowd"), at=ANNOTATION, says="no iscrowd"),
        case("coco", each_annotation(lambda a: a.pop("area")), at=f"{JSON}#/annotations", says="none of the 12"),
        case("coco", b.edit_json(lambda d: d.pop("info")), at=JSON, says="info"),
    ],
    "zero-annotation-id": [case("coco", b.annotation(id=0), at=ANNOTATION)],
    "unsafe-id": [
        case("coco", b.edit_json(text_image_ids), at=f"{JSON}#/images/0"),
        case("coco", b.annotation(id=2**53 + 1), at=ANNOTATION, says="too large"),
        case("coco", b.annotation(id=2**70), at=ANNOTATION),
    ],
    "nonstandard-syntax": [
        case("coco", b.rewrite(JSON, lambda t: "\ufeff" + t), at=JSON, says="byte order mark"),
        case("coco", b.annotation(bbox=["93", "63", "37", "33"], category_id="3"), at=ANNOTATION, says="quotes"),
        case("coco", b.edit_bytes(JPEG, stray_bytes), at=JPEG, says="extraneous"),
        case("kitti", b.kitti(name="traffic light"), at=f"{KITTI}:2", says="space"),
        case("kitti", b.rewrite(KITTI, lambda t: t.replace(".", ",")), at=f"{KITTI}:1", says="decimal commas"),
        case("kitti", b.line(KITTI, 2, lambda s: s.replace(" 0 ", " 0.0 ")), at=f"{KITTI}:2", says="occluded"),
        case("kitti", b.line(KITTI, 2, lambda s: s.strip() + " 0.9\n"), at=f"{KITTI}:2", says="16 columns"),
        case("voc", b.voc(more="<difficult></difficult>"), at=f"{XML}:7", says="difficult"),
        case("yolo", b.yolo("2 0,7 0,66 0,23 0,27"), at=f"{YOLO}:2", says="decimal commas"),
        case("yolo", b.config("person", "no"), at="data.yaml:4", says="quotes"),
        case("kitti", b.line(KITTI, 1, b.kitti_row("DontCare", (1, 1, 9, 9))), at=f"{KITTI}:1", severity="note"),
        case(
            "voc",
            b.move(XML, "Annotations/img 3.xml"),
            b.line("ImageSets/Main/train.txt", 4, "img 3\n"),
            severity="note",
        ),
    ],
    "broken-path": [
        case("coco", b.image(file_name="C:\\data\\img_003.jpg"), at=IMAGE, says=JPEG),
        case("coco", b.move(JPEG, JPEG.replace(".jpg", ".JPG")), at=IMAGE),
        case("yolo", b.config("images/", "C:\\set\\images\\"), at="data.yaml:1", says="1 more"),
        case("yolo", b.config("nc: 3", "path: /content/other"), at="data.yaml:1"),
    ],
    "bad-config": [
        case("yolo", b.move("labels/val", "labels/valid"), says="looks for labels/val/img_006.txt"),
        case("yolo", b.move(YOLO, "labels/train/img_003.jpg.txt"), says="1 label file"),
        case("yolo", b.config("val: images/val", 'val: ""'), says="no val"),
        case("yolo", b.config("nc: 3", "path: ."), at="data.yaml:3", severity="note"),
        case("yolo", b.config("nc: 3", "nc: 4"), at="data.yaml:3", says="3 names"),
        case("yolo", b.config("val: images/val", ""), at="data.yaml", says="no val"),
        case("yolo", b.config("val: images/val", "val: elsewhere"), at="data.yaml:2", says="not found"),
        case("yolo", b.config("nc: 3\nnames: [person, car, bicycle]", "names: {0: a, 1: b, 2: c, 4: d}"), says="no 3"),
        case("yolo", *(b.move(f"labels/val/img_00{i}.txt", f"images/val/img_00{i}.txt") for i in (6, 7)), says="looks"),
    ],
    "filename-mismatch": [case("voc", b.line(XML, 3, "<filename>old.png</filename>\n"), at=XML, says="old.png")],
    "unlisted-file": [case("voc", b.line("ImageSets/Main/train.txt", 4, ""), at=XML)],
    "missing-label-file": [
        case("voc", b.remove(XML), at="ImageSets/Main/train.txt:4", says="img_003"),
        case("yolo", b.remove("labels/val"), at="images/val"),
    ],
    "ambiguous-pairing": [
        case("kitti", b.add("train/image_2/img_003.jpg", b.picture(11)), at=KITTI),
        case("yolo", b.add("images/train/img_003.png", b.picture(11)), at=YOLO),
    ],
    "label-out-of-range": [
        case("coco", b.annotation(category_id=99), at=ANNOTATION, says="99"),
        case("coco", b.annotation(category_id=-1), at=ANNOTATION, says="-1"),
        case("coco", declare(id=-1, name="other"), b.annotation(category_id=-1), at=ANNOTATION, says="negative"),
        case("kitti", b.kitti(name="-1"), at=f"{KITTI}:2"),
        case("voc", b.voc(name="bus"), at=f"{XML}:7", classes=[*b.NAMES, "bus"], num_classes=3),
        case("yolo", b.yolo("3 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="class 3"),
        case("yolo", b.yolo("-1 0.7 0.66 0.23 0.27"), b.remove("data.yaml"), at=f"{YOLO}:2", says="class -1"),
        case(
            "coco", declare(id=9, name="bus"), b.annotation(category_id=9), says="label 9", target="detr", num_classes=4
        ),
    ],
    "background-label": [
        case("coco", declare(id=0, name="bus"), b.annotation(category_id=0), at=ANNOTATION, target="torchvision")
    ],
    "similar-class-names": [
        case("voc", b.voc(name="Bicycle"), at=f"{XML}:7", says="'Bicycle' (1 box) looks like 'bicycle'"),
        case("kitti", b.kitti(name="bi_cycle"), at=f"{KITTI}:2"),
        case("coco", declare(id=4, name="bicycle "), b.annotation(category_id=4), at=f"{JSON}#/categories/3"),
        case("coco", declare(position=0, id=0, name="car"), at=f"{JSON}#/categories/0", says="category 0"),
    ],
    "class-order-mismatch": [
        case("coco", renumbered([2, 1, 3], ("val",)), at=f"{VAL_JSON}#/categories/0", says="person here, and car"),
        case("coco", b.edit_json(lambda d: d["categories"].reverse(), ("val",)), says="number 1 here, and number 3"),
        case("coco", declare(("train",), position=0, id=0, name="bus"), at=f"{VAL_JSON}#/categories/0"),
        case("yolo", b.add("labels/val/classes.txt", "car\nperson\n"), at="labels/val/classes.txt:1"),
        case(
            "yolo",
            b.remove("data.yaml"),
            b.add("labels/train/classes.txt", "a\nb\nc"),
            b.add("labels/val/classes.txt", "a\nb\nc2"),
            at="labels/val/classes.txt:3",
            also=("class-missing-from-train",),
        ),
        case("yolo", b.add("notes.json", {"categories": [{"id": 0, "name": "car"}]}), at="notes.json"),
    ],
    "class-missing-from-train": [
        case(
            "kitti", b.add("val/label_2/img_006.txt", b.kitti_row("bus", (1, 1, 9, 9))), at="val/label_2/img_006.txt:1"
        )
    ],
    "unused-class": [case("coco", declare(id=4, name="bus"), at=f"{JSON}#/categories/3", says="bus")],
    "rare-class": [
        case("kitti", more_boxes(20), b.line(KITTI, 2, b.kitti_row("bus", (93, 63, 130, 96))), at=f"{KITTI}:2")
    ],
    "wrong-box-convention": [
        case("coco", every_box(lambda x, y, w, h: [x, y, x + w, y + h]), says="two corners where coco"),
        case("coco", every_box(lambda x, y, w, h: [x, y, x + w, y + h], area=1e4), says="fit their images"),
        case("coco", every_box(lambda x, y, w, h: [x / W, y / H, w / W, h / H]), says="fractions"),
        case("coco", every_mask([SQUARE]), every_box(lambda x, y, w, h: [x + w / 2, y + h / 2, w, h]), says="masks"),
        case("kitti", every_row("train/label_2/*", with_size_for_corner), says="12 boxes in 6 files hold a corner"),
        case(
            "voc",
            b.rewrite(XML, lambda text: re.sub(r"(min|max)>(\d+)", lambda m: f"{m[1]}>{int(m[2]) / W}", text)),
            at=f"{XML}:6",
        ),
        case("yolo", b.yolo("2 111.5 79.5 37 33"), at=f"{YOLO}:2", says="pixels"),
    ],
    "bad-area": [
        case("coco", b.annotation(area=0), at=ANNOTATION),
        case("coco", b.annotation(area=5000), at=ANNOTATION),
        case("coco", each_annotation(lambda a: a.update(area=W * H)), says="11 others"),
    ],
    "voc-zero-based": [case("voc", b.voc(box=(0, 64, 130, 96)), at=f"{XML}:7")],
    "kitti-field-out-of-range": [
        case("kitti", b.line(KITTI, 2, lambda s: s.replace("-1.57", "90")), at=f"{KITTI}:2", says="alpha is 90"),
        case(
            "kitti", b.line(KITTI, 2, lambda s: s.replace("0.00 0", "2 4")), says="truncated is 2, not from 0 to 1; occ"
        ),
    ],
    "duplicate-box": [
        case("yolo", b.line(YOLO, 2, lambda row: row * 2), at=f"{YOLO}:3", says="line 2"),
        case("coco", b.edit_json(lambda d: d["annotations"].append({**d["annotations"][7], "id": 1})), says="/7"),
    ],
    "conflicting-labels": [case("kitti", b.kitti(box=(11, 13, 44, 50)), at=f"{KITTI}:2", says="also car at line 1")],
    "too-many-boxes": [case("kitti", more_boxes(99), at=KITTI, says="101")],
    "suspicious-crowd": [
        case("coco", each_annotation(lambda a: a.update(iscrowd=int(a["category_id"] == 1))), says="4 of the 5")
    ],
    "no-usable-boxes": [
        case("coco", each_annotation(lambda a: a.update(iscrowd=int(a["image_id"] == 103))), at=IMAGE, severity="note"),
        case("kitti", b.add(KITTI, b.kitti_row("car", (5, 5, 5.5, 9))), at=KITTI, also=("degenerate-roi",)),
        case(
            "voc",
            b.add(XML, b.voc_file(3).replace("car", "a").replace("bicycle", "b")),
            severity="note",
            classes=b.NAMES,
            drop_unlisted=True,
        ),
    ],
    "mask-box-mismatch": [
        case("coco", every_mask([[v / 2 for v in SQUARE]]), at=ANNOTATION, says="(46.5, 31.5)-(65, 48)"),
        case("coco", every_mask(box_rle(x=5)), at=ANNOTATION, says="(5, 63)-(42, 96)"),
    ],
    "mixed-shapes": [
        case("coco", every_mask([]), at=ANNOTATION, says="11 of the 12"),
        case("yolo", b.yolo("2 0.6 0.5 0.8 0.5 0.8 0.8"), at=f"{YOLO}:2", severity="error"),
        case("yolo", every_row(YOLO, as_polygon), at=f"{YOLO}:1", says="2 of the 16"),
    ],
    "unusual-image-mode": [
        case("kitti", b.add(PNG, b.picture(3).convert("RGBA")), at=KITTI, says="alpha"),
        case("coco", b.add(JPEG, b.picture(3).convert("CMYK")), at=IMAGE, says="CMYK"),
        case("kitti", b.add(PNG, DEEP), at=KITTI, severity="warning"),
    ],
    "wrong-extension": [case("kitti", b.add("a.jpg", b.picture(3)), b.move("a.jpg", PNG), says="JPEG")],
    "extreme-image-size": [
        case("yolo", b.add(JPEG, b.picture(3).resize((31, 31))), at=YOLO, says="31x31"),
        case("yolo", b.add(JPEG, b.picture(3).resize((2100, 100))), at=YOLO),
        case("coco", b.image(width=10_000, height=9_000), at=IMAGE, labels_only=True),
    ],
    "duplicate-image": [
        case("voc", b.copy("JPEGImages/img_000.jpg", "JPEGImages/img_003.jpg"), at=XML, says="img_000.jpg"),
        case("coco", b.image(file_name="img_000.jpg"), at=IMAGE, says="twice"),
    ],
    "split-leak": [
        case("coco", b.copy(JPEG, "images/val/img_007.jpg"), at=VAL_IMAGE, says=JPEG),
        case("voc", b.add("ImageSets/Main/test.txt", "img_003\n"), at=XML, says="train and test", labels_only=True),
        case("yolo", b.config("val: images/val", "val: images/train"), at="data.yaml", says="all 6"),
    ],
    "near-duplicate-leak": [
        case("coco", in_validation(b.picture(3).resize((80, 60)).resize((W, H)), quality=40), at=VAL_IMAGE, says=JPEG),
        case("yolo", in_validation(b.picture(3).resize((640, 640))), says="near copy"),
        case("yolo", in_validation(b.picture(3).transpose(Image.Transpose.FLIP_LEFT_RIGHT)), says="mirrored"),
        case("yolo", in_validation(b.picture(3).crop((2, 0, W, H - 1))), says=JPEG),
        case("yolo", next_frame, says="a frame next to images/train/img_005.jpg"),
    ],
    "unlisted-class": [
        case("kitti", b.kitti(name="van"), at=f"{KITTI}:2", says="van", classes=b.NAMES),
        case("voc", b.voc(name="van"), at=f"{XML}:7", classes=b.NAMES, map={"bus": "car"}),
    ],
    "num-classes-mismatch": [
        case("kitti", says="80, for 3 classes", num_classes=80),
        case("coco", at=f"{JSON}#/categories", classes=[*b.NAMES, "bus"], num_classes=3),
    ],
    "empty-box": [
        case("coco", b.annotation(bbox=[93, 63, 0, 33], area=0), at=ANNOTATION, says="9007 (bicycle)"),
        case("voc", b.voc(box=(94, 64, 94, 96)), at=f"{XML}:7", says="no width"),
        case("yolo", b.yolo("2 0.7 0.66 0 0.27"), at=f"{YOLO}:2", labels_only=True),
        case("kitti", b.kitti(box=(0, 0, 0, 0)), at=f"{KITTI}:2"),
        case("kitti", b.kitti("DontCare", (5, 5, 5, 5)), at=f"{KITTI}:2", severity="warning"),
    ],
    "inverted-box": [
        case("coco", b.annotation(bbox=[130, 63, -37, 33]), at=ANNOTATION, says="negative width"),
        case("voc", b.voc(box=(94, 64, 130, 63)), at=f"{XML}:7", says="negative height"),
        case("kitti", b.kitti(box=(130, 63, 93, 63)), at=f"{KITTI}:2"),
    ],
    "non-finite-box": [
        case("coco", b.annotation(bbox=[NAN, 63, 37, 33]), at=ANNOTATION),
        case("coco", b.annotation(bbox=[93, 63, INF, 33]), at=ANNOTATION),
        case("coco", b.annotation(bbox=[93, 63, 10**400, 33]), at=ANNOTATION),
        case("coco", b.annotation(bbox=[93, 63, 1e39, 33]), at=ANNOTATION),
        case("kitti", b.kitti(box=("nan", 63, 130, 96)), at=f"{KITTI}:2"),
        case("voc", b.voc(box=(94, 64, "inf", 96)), at=f"{XML}:7"),
    ],
    "box-outside-image": [
        case("coco", b.annotation(bbox=[W, 63, 37, 33]), at=ANNOTATION, says="160x120"),
        case("yolo", b.yolo("2 1.2 0.66 0.23 0.27"), at=f"{YOLO}:2", labels_only=True),
        case("kitti", b.kitti(box=(200, 150, 237, 183)), at=f"{KITTI}:2"),
        case("kitti", b.kitti(box=(-30, 63, -2, 96)), at=f"{KITTI}:2", labels_only=True),
        case("voc", b.voc(box=(W + 1, 64, 200, 96)), at=f"{XML}:7", labels_only=True),
    ],
    "box-crosses-border": [
        case("coco", b.annotation(bbox=[125.5, 63, 37, 33]), at=ANNOTATION, says="2.5 px"),
        case("yolo", b.yolo("2 0.9 0.66 0.23 0.27"), at=f"{YOLO}:2", says="1.50%", labels_only=True),
        case("voc", b.voc(box=(94, 64, 130, H + 1)), at=f"{XML}:7"),
    ],
    "degenerate-roi": [
        case("coco", b.annotation(bbox=[93, 63, 0.3, 0.4], area=0.12), at=ANNOTATION, says="0.3 px"),
        case("kitti", b.kitti(box=(W - 0.5, 63, W + 9, 96)), says="once clipped", also=("box-crosses-border",)),
        case("kitti", b.kitti(box=(93, 63, 96, 96)), says="training size", train_size=30),
        case("coco", b.annotation(bbox=[93, 63, 1e-7, 33], area=3e-6), says="float32", severity="error"),
        case("coco", b.annotation(bbox=[0, 63, 1e-6, 33], area=3e-5), says="flipped", severity="error"),
        case("yolo", b.yolo("2 0.7 0.66 0.0005 0.27"), says="training size", labels_only=True),
    ],
    "bad-polygon": [
        case("coco", every_mask([[93, 63, 130, 96]]), at=ANNOTATION, says="2 points"),
        case("coco", every_mask([SQUARE, [*SQUARE, 5]]), at=ANNOTATION, says="polygon 2 of 2 has an odd count"),
        case("coco", every_mask(SQUARE), at=ANNOTATION, says="list of lists"),
        case("coco", every_mask([[*SQUARE, 10**400, 1]]), at=ANNOTATION, says="not finite"),
        case("coco", every_mask([5]), at=ANNOTATION, says="list of lists"),
        case("coco", every_mask([[]]), at=ANNOTATION, says="0 points"),
        case("coco", every_mask([[[93, 63], [130, 63], [130, 96]]]), at=ANNOTATION, says="list of points"),
        case("coco", every_mask([[*SQUARE, NAN, 1]]), at=ANNOTATION, says="not finite"),
        case("coco", every_mask([[*SQUARE, "1", "2"]]), at=ANNOTATION, says="not a number"),
        case("yolo", every_row("labels/*/*", as_polygon), b.yolo("2 0.1 0.1 0.5 0.1 0.5 0.5 0.1"), says="odd count"),
    ],
    "bad-rle": [
        case("coco", every_mask(box_rle(width=150)), at=ANNOTATION, says="150x120 mask in a 160x120"),
        case("coco", every_mask({"size": [H, W], "counts": [20, 30]}), at=ANNOTATION, says="add up to 50"),
        case("coco", every_mask({"size": [H, W], "counts": [-5, W * H + 5]}), at=ANNOTATION),
        case("coco", every_mask({"size": [H, W], "counts": "b'not an RLE'"}), at=ANNOTATION),
        case("coco", every_mask({"counts": [W * H]}), at=ANNOTATION, says="size"),
    ],
    "bad-keypoints": [
        case("coco", with_keypoints(95, 65, 2), at=ANNOTATION, says="its class has 2"),
        case("coco", with_keypoints(95, 65, 2, 100, 70, 3), at=ANNOTATION, says="visibility 3"),
        case("coco", with_keypoints(95, 65, 100, 70), at=ANNOTATION, says="4 numbers"),
        case("yolo", poses(), b.yolo("2 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="needs 11"),
        case("yolo", poses(), b.yolo("2 0.7 0.66 0.23 0.27 1.2 0.5 2 0 0 0"), at=f"{YOLO}:2", says="1.2"),
    ],
    "missing-image": [
        case("coco", b.remove(JPEG), at=IMAGE, says="image 103: img_003.jpg"),
        case(
            "coco", b.move(JPEG, JPEG.replace(".jpg", ".png")), at=IMAGE, says="perhaps it is images/train/img_003.png"
        ),
        case("coco", b.move(JPEG, "images/val/img_003.jpg"), at=IMAGE, says="perhaps it is images/val/img_003.jpg"),
        case("kitti", b.remove("train/image_2/img_003.png"), at=KITTI),
        case("yolo", b.remove(JPEG), at=YOLO),
        case(
            "yolo",
            b.add("val.txt", "./images/val/gone.jpg\n"),
            b.config("images/val", "[val.txt, images/val]"),
            at="val.txt:1",
        ),
        case("voc", b.move("JPEGImages/img_003.jpg", "SegmentationClass/img_003.png"), at=XML),
    ],
    "corrupt-image": [
        case("coco", b.truncate(JPEG), at=IMAGE, says="premature end"),
        case("coco", b.edit_bytes(JPEG, cut_from_middle), at=IMAGE),
        case("coco", b.edit_bytes(JPEG, stray_bytes), b.truncate(JPEG), at=IMAGE),
        case("coco", b.add(JPEG, ""), at=IMAGE, says="empty"),
        case("coco", b.add(JPEG, "<!DOCTYPE html>Not found"), at=IMAGE, says="web page"),
        case("coco", b.add(JPEG, LFS), at=IMAGE, says="LFS"),
        case("kitti", b.truncate("train/image_2/img_003.png"), at=KITTI, says="img_003.png"),
    ],
    "size-mismatch": [
        case("coco", b.image(width=320, height=240), at=IMAGE, says="320x240"),
        case("coco", b.image(width=80, height=60), at=IMAGE),  # and not boxes outside the image as well
        case("coco", b.image(width=H, height=W), at=IMAGE),
        case("voc", size_tag(0, 0), at=f"{XML}:4", says="is 160x120"),
        case("voc", size_tag(-1, H), at=f"{XML}:4", labels_only=True),
    ],
    "exif-rotation": [
        case("coco", b.turn_by_exif((H, W)), at=IMAGE),
        case("coco", b.turn_by_exif((W, H)), at=IMAGE, says="before rotation"),
    ],
    "unlabelled-image": [case("kitti", b.remove(KITTI), at="train/image_2/img_003.png")],
}

QUIET = {
    "unreadable-file": [case("coco", b.add("package.json", "{oops"), b.add("annotations/notes.json", {"a": 1}))],
    "malformed-record": [
        case("kitti", b.rewrite("*/label_2/*", lambda t: t.replace("\n", " 1.0\n"))),
        case("coco", b.add("annotations/image_info_test.json", {"info": {}, "images": []})),
    ],
    "duplicate-id": [case("coco", b.annotation(id=9013))],  # in use, but in the other file
    "orphan-annotation": [case("coco", b.edit_json(lambda d: d["images"].reverse()))],
    "empty-dataset": [
        case(
            "coco", b.edit_json(lambda d: d.update(annotations=[]), ("val",)), b.move(VAL_JSON, "annotations/test.json")
        )
    ],
    "missing-field": [case("coco", b.annotation(iscrowd=False))],
    "zero-annotation-id": [case("coco", b.annotation(id=1))],
    "unsafe-id": [case("coco", b.annotation(id=20180000001))],
    "nonstandard-syntax": [
        case("kitti", b.rewrite("*/label_2/*", lambda t: t.replace("\n", "\r\n"))),
        case("voc", b.voc(box=(94.5, 64, 130.70000076, 96))),
    ],
    "broken-path": [case("coco", b.image(file_name="../images/train/img_003.jpg"))],
    "unlisted-file": [case("voc", b.remove("ImageSets"))],
    "missing-label-file": [case("voc", b.add("ImageSets/Main/test.txt", "img_050\n"))],
    "ambiguous-pairing": [case("voc", b.add("JPEGImages/img_003.png", b.picture(11)))],  # <filename> chooses
    "label-out-of-range": [
        case("coco", num_classes=3),
        case("coco", declare(position=0, id=0, name="thing", supercategory="none"), num_classes=3),
    ],
    "unlisted-class": [
        case("kitti", b.kitti(name="van"), classes=b.NAMES, map={"van": "car"}),
        case("kitti", b.kitti(name="van", box=(9, 9, 9, 9)), classes=b.NAMES, drop_unlisted=True),
        case("kitti", b.kitti(name="DontCare"), classes=b.NAMES),
    ],
    "num-classes-mismatch": [case("kitti", b.kitti(name="DontCare"), num_classes=3)],
    "empty-box": [case("voc", b.voc(box=(94, 64, 95, 65)))],
    "inverted-box": [case("kitti", b.kitti(box=(93, 63, 94, 64)))],
    "non-finite-box": [case("kitti", b.line(KITTI, 2, lambda s: s.replace("93.00", "9.3e1")))],
    "box-outside-image": [case("kitti", b.kitti(box=(500, 63, 600, 96)), labels_only=True)],
    "box-crosses-border": [
        case("coco", b.annotation(bbox=[123.05, -0.05, 37, 33])),
        case("voc", b.voc(box=(1, 1, W, H))),
    ],
    "degenerate-roi": [case("kitti", b.kitti(box=(0.1, 63, 1.1, 96)))],
    "bad-polygon": [
        case("coco", every_mask([SQUARE, [1e2, 70, 110, 70, 105.5, 8e1]])),
        case("coco", each_annotation(lambda a: a.update(segmentation=[]))),
    ],
    "bad-rle": [case("coco", every_mask(box_rle()))],
    "bad-keypoints": [case("coco", with_keypoints(95, 65, 2, 0, 0, 0))],
    "missing-image": [case("voc", b.remove("JPEGImages"), labels_only=True)],
    "corrupt-image": [case("coco", b.edit_bytes(JPEG, lambda content: content + b"trailer"))],
    "size-mismatch": [case("coco", b.image(width=float(W)))],
    "exif-rotation": [case("coco", b.turn_by_exif((W, H), orientation=1))],
    "unlabelled-image": [case("coco", b.add("docs/logo.png", b.picture(11))), case("yolo", b.remove(YOLO))],
    "filename-mismatch": [case("voc", b.line(XML, 3, "<filename>C:\\data\\img_003.jpg</filename>\n"))],
    "bad-config": [
        case("yolo", b.config("nc: 3", "test: images/test")),
        case("yolo", b.config("images/", "../images/")),
    ],
    "background-label": [case("coco", renumbered([0, 1, 2]), target="detectron2"), case("yolo", target="torchvision")],
    "similar-class-names": [
        case("voc", b.voc(name="Bicycle"), map={"Bicycle": "bicycle"}),
        case("yolo", b.config("person, car, bicycle", "K, k, '1.5', '15'"), b.config("nc: 3", "")),
    ],
    "class-order-mismatch": [
        case("coco", declare(("train",), id=4, name="bus")),
        case("yolo", b.add("pretrained/coco.names", "car\nperson\n")),
        case("yolo", b.add("classes.txt", "human\ncar\n")),
    ],
    "class-missing-from-train": [case("kitti", b.kitti(name="bus"))],
    "unused-class": [case("coco", declare(position=0, id=0, name="thing", supercategory="none"))],
    "rare-class": [case("kitti", b.kitti(name="bus"))],
    "wrong-box-convention": [
        case(
            "kitti",
            every_row("train/label_2/*", lambda f: " ".join([*f[:4], f[6], f[5], f[4], *f[7:]])),
            also=("inverted-box", "no-usable-boxes"),
        ),
        case("coco", every_box(lambda x, y, w, h: [x - 20, y, w + 70, h], area=50), also=("box-crosses-border",)),
    ],
    "bad-area": [case("coco", every_mask([SQUARE[:6]]), b.annotation(area=610.5))],
    "voc-zero-based": [case("voc", b.voc(box=(0, 64, 130, 96)), voc_origin=0)],
    "kitti-field-out-of-range": [case("kitti", b.line(KITTI, 2, "car -1 -1 -10 9 9 20 20 0 0 0 0 0 0 3.14\n"))],
    "duplicate-box": [case("kitti", b.kitti("car", (11, 13, 44, 51)))],
    "conflicting-labels": [case("kitti", b.kitti("DontCare", (11, 13, 44, 50)))],
    "too-many-boxes": [case("kitti", more_boxes(98))],
    "suspicious-crowd": [case("coco", b.annotation(iscrowd=1))],
    "no-usable-boxes": [
        case("kitti", b.add(KITTI, "")),
        case("kitti", b.add(KITTI, b.kitti_row("DontCare", (1, 1, 9, 9)))),
    ],
    "mask-box-mismatch": [case("coco", every_mask([[v + 2 for v in SQUARE]]))],
    "mixed-shapes": [case("yolo", every_row("labels/*/*", as_polygon)), case("yolo", poses())],
    "unusual-image-mode": [case("kitti")],
    "wrong-extension": [case("voc", b.move("JPEGImages/img_003.jpg", "JPEGImages/img_003.JPEG"))],
    "extreme-image-size": [case("yolo", b.add(JPEG, b.picture(3).resize((640, 32))))],
    "duplicate-image": [case("yolo", b.add(JPEG, b.picture(0).resize((80, 60))))],
    "split-leak": [case("voc", b.add("ImageSets/Main/trainval.txt", "img_003\nimg_007\n"))],
    "near-duplicate-leak": [
        case("yolo", with_piece(5, 1, 1), with_piece(6, 4, 2)),
        case("yolo", with_piece(5, 1, 2, shade=250), with_piece(6, 4, 1, shade=250)),
        case("yolo", b.add(JPEG, Image.new("RGB", (W, H), "black")), in_validation(Image.new("RGB", (W, H), "gray"))),
    ],
}
