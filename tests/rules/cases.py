"""For each rule, datasets that break it and datasets that come close and do not.

The repair and conversion tests run on `FIRES` too. `VARIANTS` holds every other way in which a rule fires, and is only
checked. A case is named by its position, under which its fingerprints are stored, so add new ones at the end.
"""

from PIL import Image

from tests import builders as b
from tests.builders import JPEG, KITTI, VAL_JSON, XML, YOLO, H, W
from tests.rules.case import quiet
from tests.rules.changes import (
    DEEP,
    LFS,
    NAN,
    SQUARE,
    as_polygon,
    box_rle,
    declare,
    each_annotation,
    every_box,
    every_mask,
    every_row,
    in_validation,
    more_boxes,
    poses,
    renumbered,
    text_image_ids,
    with_keypoints,
    with_piece,
    with_yolo_copy,
)
from tests.rules.fires import (
    accounting,
    classes,
    exports,
    images,
    kitti_3d,
    leaks,
    looks,
    shapes,
    structure,
    syntax,
    trainers,
)

__all__ = [
    "DEEP",
    "FIRES",
    "FIRING_CASES",
    "LFS",
    "NAN",
    "QUIET",
    "QUIET_CASES",
    "SQUARE",
    "as_polygon",
    "box_rle",
    "declare",
    "each_annotation",
    "every_mask",
    "every_row",
    "more_boxes",
    "poses",
    "renumbered",
    "text_image_ids",
    "with_keypoints",
]


def named(table, mark=""):
    return {
        f"{rule}-{case.format}-{mark}{at}": (rule, case)
        for rule, cases in table.items()
        for at, case in enumerate(cases)
    }


FIRES = syntax.FIRES | structure.FIRES | classes.FIRES | shapes.FIRES | images.FIRES | accounting.FIRES
FIRES |= trainers.FIRES | kitti_3d.FIRES | leaks.FIRES | looks.FIRES
VARIANTS = syntax.VARIANTS | structure.VARIANTS | classes.VARIANTS | shapes.VARIANTS | images.VARIANTS
FIRING_CASES = named(FIRES) | named(VARIANTS, "v") | named(exports.VARIANTS, "v") | named(accounting.MORE, "m")
FIRING_CASES |= named(trainers.VARIANTS, "t") | named(kitti_3d.VARIANTS, "k") | named(leaks.VARIANTS, "l")
FIRING_CASES |= named(looks.VARIANTS, "v")

QUIET = (
    trainers.QUIET
    | kitti_3d.QUIET
    | leaks.QUIET
    | looks.QUIET
    | {
        "unread-labels": [quiet("voc", b.add("train.csv", "filename,xmin,ymin,xmax,ymax\nimg_003.jpg,1,1,9,9\n"))],
        "label-copies-differ": [quiet("voc", with_yolo_copy)],
        "rotated-box": [quiet("coco", b.annotation(attributes={"rotation": 0.0}))],
        "unreadable-file": [quiet("coco", b.add("package.json", "{oops"), b.add("annotations/notes.json", {"a": 1}))],
        "malformed-record": [
            quiet("kitti", b.rewrite("*/label_2/*", lambda t: t.replace("\n", " 1.0\n"))),
            quiet("coco", b.add("annotations/image_info_test.json", {"info": {}, "images": []})),
        ],
        "duplicate-id": [quiet("coco", b.annotation(id=9013))],  # in use, but in the other file
        "orphan-annotation": [quiet("coco", b.edit_json(lambda d: d["images"].reverse()))],
        "empty-dataset": [
            quiet(
                "coco",
                b.edit_json(lambda d: d.update(annotations=[]), ("val",)),
                b.move(VAL_JSON, "annotations/test.json"),
            )
        ],
        "missing-field": [quiet("coco", b.annotation(iscrowd=False))],
        "zero-annotation-id": [quiet("coco", b.annotation(id=1))],
        "unsafe-id": [quiet("coco", b.annotation(id=20180000001))],
        "nonstandard-syntax": [
            quiet("kitti", b.rewrite("*/label_2/*", lambda t: t.replace("\n", "\r\n"))),
            quiet("voc", b.voc(box=(94.5, 64, 130.70000076, 96))),
        ],
        "broken-path": [quiet("coco", b.image(file_name="../images/train/img_003.jpg"))],
        "unlisted-file": [quiet("voc", b.remove("ImageSets"))],
        "missing-label-file": [quiet("voc", b.add("ImageSets/Main/test.txt", "img_050\n"))],
        "ambiguous-pairing": [quiet("voc", b.add("JPEGImages/img_003.png", b.picture(11)))],  # <filename> chooses
        "label-out-of-range": [
            quiet("coco", num_classes=3),
            quiet("coco", declare(position=0, id=0, name="thing", supercategory="none"), num_classes=3),
        ],
        "unlisted-class": [
            quiet("kitti", b.kitti(name="van"), classes=b.NAMES, map={"van": "car"}),
            quiet("kitti", b.kitti(name="van", box=(9, 9, 9, 9)), classes=b.NAMES, drop_unlisted=True),
            quiet("kitti", b.kitti(name="DontCare"), classes=b.NAMES),
        ],
        "num-classes-mismatch": [quiet("kitti", b.kitti(name="DontCare"), num_classes=3)],
        "empty-box": [quiet("voc", b.voc(box=(94, 64, 95, 65)))],
        "inverted-box": [quiet("kitti", b.kitti(box=(93, 63, 94, 64)))],
        "non-finite-box": [quiet("kitti", b.line(KITTI, 2, lambda s: s.replace("93.00", "9.3e1")))],
        "box-outside-image": [quiet("kitti", b.kitti(box=(500, 63, 600, 96)), labels_only=True)],
        "box-crosses-border": [
            quiet("coco", b.annotation(bbox=[123.05, -0.05, 37, 33])),
            quiet("voc", b.voc(box=(1, 1, W, H))),
        ],
        "degenerate-roi": [quiet("kitti", b.kitti(box=(0.1, 63, 1.1, 96)))],
        "bad-polygon": [
            quiet("coco", every_mask([SQUARE, [1e2, 70, 110, 70, 105.5, 8e1]])),
            quiet("coco", each_annotation(lambda a: a.update(segmentation=[]))),
        ],
        "bad-rle": [quiet("coco", every_mask(box_rle()))],
        "bad-keypoints": [quiet("coco", with_keypoints(95, 65, 2, 0, 0, 0))],
        "missing-image": [quiet("voc", b.remove("JPEGImages"), labels_only=True)],
        "corrupt-image": [quiet("coco", b.edit_bytes(JPEG, lambda content: content + b"trailer"))],
        "size-mismatch": [quiet("coco", b.image(width=float(W)))],
        "exif-rotation": [quiet("coco", b.turn_by_exif((W, H), orientation=1))],
        "unlabelled-image": [quiet("coco", b.add("docs/logo.png", b.picture(11))), quiet("yolo", b.remove(YOLO))],
        "filename-mismatch": [quiet("voc", b.line(XML, 3, "<filename>C:\\data\\img_003.jpg</filename>\n"))],
        "bad-config": [
            quiet("yolo", b.config("nc: 3", "test: images/test")),
            quiet("yolo", b.config("images/", "../images/")),
        ],
        "background-label": [
            quiet("coco", renumbered([0, 1, 2]), target="detectron2"),
            quiet("yolo", target="torchvision"),
        ],
        "similar-class-names": [
            quiet("voc", b.voc(name="Bicycle"), map={"Bicycle": "bicycle"}),
            quiet("yolo", b.config("person, car, bicycle", "K, k, '1.5', '15'"), b.config("nc: 3", "")),
        ],
        "class-order-mismatch": [
            quiet("coco", declare(("train",), id=4, name="bus")),
            quiet("yolo", b.add("pretrained/coco.names", "car\nperson\n")),
            quiet("yolo", b.add("classes.txt", "human\ncar\n")),
        ],
        "class-missing-from-train": [quiet("kitti", b.kitti(name="bus"))],
        "unused-class": [quiet("coco", declare(position=0, id=0, name="thing", supercategory="none"))],
        "rare-class": [quiet("kitti", b.kitti(name="bus"))],
        "wrong-box-convention": [
            quiet(
                "kitti",
                every_row("train/label_2/*", lambda f: " ".join([*f[:4], f[6], f[5], f[4], *f[7:]])),
                also=("inverted-box", "no-usable-boxes"),
            ),
            quiet("coco", every_box(lambda x, y, w, h: [x - 20, y, w + 70, h], area=50), also=("box-crosses-border",)),
        ],
        "bad-area": [quiet("coco", every_mask([SQUARE[:6]]), b.annotation(area=610.5))],
        "voc-zero-based": [quiet("voc", b.voc(box=(0, 64, 130, 96)), voc_origin=0)],
        "kitti-field-out-of-range": [quiet("kitti", b.line(KITTI, 2, "car -1 -1 -10 9 9 20 20 0 0 0 0 0 0 3.14\n"))],
        "duplicate-box": [quiet("kitti", b.kitti("car", (11, 13, 44, 51)), also=("near-duplicate-box",))],
        "conflicting-labels": [quiet("kitti", b.kitti("DontCare", (11, 13, 44, 50)))],
        "too-many-boxes": [quiet("kitti", more_boxes(98))],
        "suspicious-crowd": [quiet("coco", b.annotation(iscrowd=1))],
        "no-usable-boxes": [
            quiet("kitti", b.add(KITTI, "")),
            quiet("kitti", b.add(KITTI, b.kitti_row("DontCare", (1, 1, 9, 9)))),
        ],
        "mask-box-mismatch": [quiet("coco", every_mask([[v + 2 for v in SQUARE]]))],
        "mixed-shapes": [quiet("yolo", every_row("labels/*/*", as_polygon)), quiet("yolo", poses())],
        "unusual-image-mode": [quiet("kitti")],
        "wrong-extension": [quiet("voc", b.move("JPEGImages/img_003.jpg", "JPEGImages/img_003.JPEG"))],
        "extreme-image-size": [quiet("yolo", b.add(JPEG, b.picture(3).resize((640, 32))))],
        "duplicate-image": [quiet("yolo", b.add(JPEG, b.picture(0).resize((80, 60))))],
        "split-leak": [quiet("voc", b.add("ImageSets/Main/trainval.txt", "img_003\nimg_007\n"))],
        "near-duplicate-leak": [
            quiet("yolo", with_piece(5, 1, 1), with_piece(6, 4, 2)),
            quiet("yolo", with_piece(5, 1, 2, shade=250), with_piece(6, 4, 1, shade=250)),
            quiet(
                "yolo",
                b.add(JPEG, Image.new("RGB", (W, H), "black")),
                in_validation(Image.new("RGB", (W, H), "gray")),
                also=("blank-image",),
            ),
        ],
    }
)
QUIET_CASES = named(QUIET)
