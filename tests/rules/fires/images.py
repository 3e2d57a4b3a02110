"""Image files, and leaks between splits."""

from PIL import Image, ImageDraw

from tests import builders as b
from tests.builders import JPEG, KITTI, XML, YOLO, H, W
from tests.rules.case import error, note, warning
from tests.rules.changes import (
    DEEP,
    IMAGE,
    LFS,
    PNG,
    VAL_IMAGE,
    cut_from_middle,
    in_validation,
    next_frame,
    size_tag,
    stray_bytes,
)

BACKGROUND = "images/train/empty.jpg"
# The fingerprint of a repeated image covers its bytes, so no encoder may choose them.
GREY_PPM = b"P6 %d %d 255\n" % (W, H) + b"\x80" * (W * H * 3)


def grey_in_voc(number):
    name = f"JPEGImages/img_{number:03d}"
    return lambda root: ((root / f"{name}.jpg").unlink(), b.put(root / f"{name}.ppm", GREY_PPM))


def listed_twice(document):
    for record in document["images"][0], document["images"][3]:
        record["file_name"] = "grey.ppm"


def with_a_speck(root):
    """img_003 again, where one small thing has changed and no box has."""
    picture = b.picture(3)
    ImageDraw.Draw(picture).rectangle([60, 5, 66, 11], fill="yellow")
    b.put(root / "images/val/img_007.jpg", picture)
    b.put(root / "labels/val/img_007.txt", b.yolo_file(3))


FIRES = {
    "unusual-image-mode": [
        note("kitti", b.add(PNG, b.picture(3).convert("RGBA")), at=KITTI, says="alpha"),
        note("coco", b.add(JPEG, b.picture(3).convert("CMYK")), at=IMAGE, says="CMYK"),
        warning("kitti", b.add(PNG, DEEP), at=KITTI),
    ],
    "wrong-extension": [warning("kitti", b.add("a.jpg", b.picture(3)), b.move("a.jpg", PNG), at=KITTI, says="JPEG")],
    "extreme-image-size": [
        warning("yolo", b.add(JPEG, b.picture(3).resize((31, 31))), at=YOLO, says="31x31"),
        warning("yolo", b.add(JPEG, b.picture(3).resize((2100, 100))), at=YOLO),
        warning("coco", b.image(width=10_000, height=9_000), at=IMAGE, labels_only=True),
    ],
    "duplicate-image": [
        warning("voc", grey_in_voc(0), grey_in_voc(3), at=XML, says="img_000.ppm", also=("blank-image",)),
        warning(
            "coco",
            b.add("images/train/grey.ppm", GREY_PPM),
            b.edit_json(listed_twice),
            at=IMAGE,
            says="twice",
            also=("blank-image",),
        ),
    ],
    "split-leak": [
        error("coco", b.copy(JPEG, "images/val/img_007.jpg"), at=VAL_IMAGE, says=JPEG),
        error("voc", b.add("ImageSets/Main/test.txt", "img_003\n"), at=XML, says="train and test", labels_only=True),
        error("yolo", b.config("val: images/val", "val: images/train"), at="data.yaml", says="all 6"),
    ],
    "near-duplicate-leak": [
        warning(
            "coco", in_validation(b.picture(3).resize((80, 60)).resize((W, H)), quality=40), at=VAL_IMAGE, says=JPEG
        ),
        warning("yolo", in_validation(b.picture(3).resize((640, 640))), at="labels/val/img_007.txt", says="near copy"),
        warning(
            "yolo",
            in_validation(b.picture(3).transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
            at="labels/val/img_007.txt",
            says="mirrored",
        ),
        warning("yolo", in_validation(b.picture(3).crop((2, 0, W, H - 1))), at="labels/val/img_007.txt", says=JPEG),
        warning("yolo", next_frame, at="labels/val/img_006.txt", says="a frame next to images/train/img_005.jpg"),
    ],
    "missing-image": [
        error("coco", b.remove(JPEG), at=IMAGE, says="image 103: img_003.jpg"),
        error(
            "coco", b.move(JPEG, JPEG.replace(".jpg", ".png")), at=IMAGE, says="perhaps it is images/train/img_003.png"
        ),
        error("coco", b.move(JPEG, "images/val/img_003.jpg"), at=IMAGE, says="perhaps it is images/val/img_003.jpg"),
        error("kitti", b.remove("train/image_2/img_003.png"), at=KITTI),
        error("yolo", b.remove(JPEG), at=YOLO),
        error(
            "yolo",
            b.add("val.txt", "./images/val/gone.jpg\n"),
            b.config("images/val", "[val.txt, images/val]"),
            at="val.txt:1",
        ),
        error("voc", b.move("JPEGImages/img_003.jpg", "SegmentationClass/img_003.png"), at=XML),
    ],
    "corrupt-image": [
        error("coco", b.truncate(JPEG), at=IMAGE, says="premature end"),
        error("coco", b.edit_bytes(JPEG, cut_from_middle), at=IMAGE),
        error("coco", b.edit_bytes(JPEG, stray_bytes), b.truncate(JPEG), at=IMAGE),
        error("coco", b.add(JPEG, ""), at=IMAGE, says="empty"),
        error("coco", b.add(JPEG, "<!DOCTYPE html>Not found"), at=IMAGE, says="web page"),
        error("coco", b.add(JPEG, LFS), at=IMAGE, says="LFS"),
        error("kitti", b.truncate("train/image_2/img_003.png"), at=KITTI, says="img_003.png"),
    ],
    "size-mismatch": [
        error("coco", b.image(width=320, height=240), at=IMAGE, says="320x240"),
        error("coco", b.image(width=80, height=60), at=IMAGE),  # and not boxes outside the image as well
        error("coco", b.image(width=H, height=W), at=IMAGE),
        error("voc", size_tag(0, 0), at=f"{XML}:4", says="is 160x120"),
        error("voc", size_tag(-1, H), at=f"{XML}:4", labels_only=True),
    ],
    "exif-rotation": [
        warning("coco", b.turn_by_exif((H, W)), at=IMAGE),
        warning("coco", b.turn_by_exif((W, H)), at=IMAGE, says="before rotation"),
    ],
    "unlabelled-image": [note("kitti", b.remove(KITTI), at="train/image_2/img_003.png")],
}


VARIANTS = {
    "missing-image": [
        error("voc", b.remove("JPEGImages/img_003.jpg"), at=XML, says="img_003.jpg was not found"),
        error("kitti", b.move(PNG, "val/image_2/img_003.png"), at=KITTI, says="perhaps it is val/image_2/img_003.png"),
        error(
            "voc",
            b.move("JPEGImages/img_003.jpg", "val/img_003.jpg"),
            b.copy("val/img_003.jpg", "test/img_003.jpg"),
            at=XML,
            says="not found; perhaps",
        ),
    ],
    "corrupt-image": [
        error("yolo", b.add(BACKGROUND, "text"), at=BACKGROUND, says="not an image"),
        error(
            "yolo",
            b.add("val.txt", "./images/val/empty.jpg\n"),
            b.add("images/val/empty.jpg", ""),
            b.config("images/val", "[val.txt, images/val]"),
            at="val.txt",
            says="empty",
        ),
        error("voc", b.truncate("JPEGImages/img_003.jpg"), at=XML, says="premature end"),
        error("yolo", b.add(BACKGROUND, ""), at=f"../{BACKGROUND}", says="empty", path="labels", images="images"),
    ],
    "size-mismatch": [
        error("coco", b.image(width=160.75, height=-1), at=IMAGE, says="160.75x-1"),
        error("voc", size_tag(320, 240), at=f"{XML}:4", says="320x240"),
        error("coco", b.image(width=0), at=IMAGE, says="0x120", labels_only=True),
    ],
    "exif-rotation": [
        warning("yolo", b.turn_by_exif((W, H), orientation=3), at=YOLO, says="orientation 3"),
        warning("voc", b.turn_by_exif((W, H), path="JPEGImages/img_003.jpg"), at=XML, says="before rotation"),
    ],
    "unusual-image-mode": [
        note("kitti", b.add(PNG, b.picture(3).convert("1")), at=KITTI, says="1-bit"),
        note("kitti", b.add(PNG, b.picture(3).convert("P")), at=KITTI, says="palette"),
        note("kitti", b.add(PNG, b.picture(3).convert("LA")), at=KITTI, says="grey with alpha"),
        note("yolo", b.add(BACKGROUND, b.picture(11).convert("L")), at=BACKGROUND, says="is grey"),
    ],
    "extreme-image-size": [
        error("yolo", b.add(JPEG, b.picture(3).resize((9, 40))), at=YOLO, says="9x40", target="ultralytics"),
    ],
    "duplicate-image": [
        warning(
            "yolo",
            *(b.add(f"images/val/{name}.ppm", GREY_PPM) for name in "abc"),
            at=["images/val/b.ppm", "images/val/c.ppm"],
        ),
    ],
    "split-leak": [
        error("yolo", b.copy(JPEG, "images/val/empty.jpg"), at="images/val/empty.jpg", says=JPEG),
        error(
            "voc",
            b.copy("ImageSets/Main/train.txt", "ImageSets/Main/test.txt"),
            at="ImageSets/Main/test.txt",
            says="all 6",
        ),
    ],
    "near-duplicate-leak": [warning("yolo", with_a_speck, at="labels/val/img_007.txt", says="twin of")],
    "unlabelled-image": [
        note("coco", b.add(BACKGROUND, b.picture(11)), at=BACKGROUND),
        note("coco", b.add(BACKGROUND, b.picture(11)), at=f"../{BACKGROUND}", path="annotations", images="images"),
    ],
}
