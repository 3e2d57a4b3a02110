"""Files and records that cannot be read, or that only a lenient reader reads."""

from tests import builders as b
from tests.builders import JPEG, JSON, KITTI, VAL_JSON, XML, YOLO, H
from tests.rules.case import error, note, warning
from tests.rules.changes import ANNOTATION, IMAGE, LFS, NAN, PNG, declare, saved_as, size_tag, stray_bytes

TRAIN_LIST = "ImageSets/Main/train.txt"
DECLARATION = '<?xml version="1.0" encoding="{}"?>'


def link(path, target):
    return lambda root: (root / path).symlink_to(target)


def renamed_in_xml(name, encoding, start=""):
    return b.rewrite(XML, lambda text: start.encode() + text.replace("VOC", name).encode(encoding))


def kitti_in(encoding, name):
    return b.rewrite(KITTI, lambda text: text.replace("bicycle", name).encode(encoding))


FIRES = {
    "unreadable-file": [
        error("coco", b.truncate(JSON), at=f"{JSON}:105", says="cut short"),
        error("coco", b.add(VAL_JSON, ""), at=VAL_JSON, says="empty"),
        error("coco", b.add(VAL_JSON, "[]"), at=f"{VAL_JSON}:1", says="not COCO"),
        error("coco", b.add(VAL_JSON, LFS), at=VAL_JSON, says="Git LFS"),
        error("coco", b.line(JSON, 3, '  "description": "tiny",\n'), at=f"{JSON}:4", says="not valid JSON"),
        error("coco", b.edit_bytes(JSON, lambda c: c.replace(b"img_003", b"img_\x81")), at=f"{JSON}:27", says="0x81"),
        error("coco", b.edit_bytes(JSON, lambda c: c + c), at=f"{JSON}:219", says="more follows"),
        error(
            "coco", b.edit_bytes(JSON, lambda c: c.replace(b"9007", b"[" * 100_000)), at=f"{JSON}:136", says="nested"
        ),
        error("voc", b.line(XML, 7, lambda s: s.replace("</bndbox>", "")), at=f"{XML}:7", says="mismatched tag"),
        error("voc", b.add(XML, ""), at=XML, says="empty"),
        error("voc", b.add(XML, "<html></html>"), at=f"{XML}:1", says="<html>"),
        error("voc", b.add(XML, '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'), at=XML, says="entities"),
        error("voc", b.add("ImageSets/Main/val.txt", LFS), at="ImageSets/Main/val.txt", says="LFS"),
        error("kitti", b.add(KITTI, LFS), at=KITTI, says="LFS"),
        error("kitti", b.add(KITTI, b"car 0 0\n\0\0\0\0"), at=KITTI, says="NUL"),
        error("yolo", b.add("data.yaml", "train: images/train\nnames: [a, b\n"), at="data.yaml:3", says="YAML"),
        error("yolo", b.add("data.yaml", LFS), at="data.yaml", says="LFS"),
    ],
    "malformed-record": [
        error("coco", b.annotation(bbox=[93, 63, 37]), at=ANNOTATION, says="annotation 9007 has the bbox [93, 63, 37]"),
        error("coco", b.annotation(bbox=[93, None, 37, 33]), at=ANNOTATION),
        error("coco", b.annotation(bbox=[93, True, 37, 33]), at=ANNOTATION),
        error("coco", b.annotation(iscrowd=2), at=ANNOTATION, says="0 or 1"),
        error("coco", b.annotation(category_id=1.5), at=ANNOTATION, says="whole number"),
        error("coco", b.without("annotations", "image_id"), at=ANNOTATION, says="has no image_id"),
        error("coco", b.without("images", "id", 3), at=IMAGE, says="has no id"),
        error("coco", b.without("images", "width", 3), at=IMAGE, says="has no width"),
        error("coco", b.without("images", "file_name", 3), at=IMAGE),
        error(
            "coco", b.edit_json(lambda d: d["annotations"].__setitem__(7, None)), at=ANNOTATION, says="not an object"
        ),
        error("coco", b.edit_json(lambda d: d.pop("categories")), at=f"{JSON}#/categories"),
        error("coco", b.edit_json(lambda d: d.update(images={})), at=f"{JSON}#/images", says="not a list"),
        error("kitti", b.line(KITTI, 2, "bicycle 0.00 0 -1.57 93.00 63.00\n"), at=f"{KITTI}:2", says="6 columns"),
        error("kitti", b.line(KITTI, 2, lambda s: s.replace("63.00", "6e")), at=f"{KITTI}:2", says="top is '6e'"),
        error("kitti", b.line(KITTI, 1, str.strip), at=f"{KITTI}:1", says="line breaks"),
        error("voc", b.voc(box=(94, "top", 130, 96)), at=f"{XML}:7", says="<ymin> is 'top'"),
        error("voc", b.voc(name=""), at=f"{XML}:7", says="no <name>"),
        error("voc", b.line(XML, 7, "<object><name>car</name></object>\n"), at=f"{XML}:7", says="no <bndbox>"),
        error("voc", b.voc(more="<bndbox/>"), at=f"{XML}:7", says="2 <bndbox>"),
        error("voc", b.line(XML, 4, "\n"), at=f"{XML}:1", says="no <size>"),
        error(
            "coco",
            b.edit_json(lambda d: d.update(categories=[]), ("val",)),
            at=f"{VAL_JSON}#/categories",
            says="4 annotations",
        ),
        error("yolo", b.yolo("2 0.7 0.66 0.23"), at=f"{YOLO}:2", says="4 columns"),
        error("yolo", b.yolo("2 0.7 0.66 0.23 0.27 0.9"), at=f"{YOLO}:2", says="confidence"),
        error("yolo", b.yolo("car 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="'car'"),
        error("yolo", b.yolo("1.5 0.7 0.66 0.23 0.27"), at=f"{YOLO}:2", says="whole number"),
    ],
    "nonstandard-syntax": [
        warning("coco", b.rewrite(JSON, lambda t: "\ufeff" + t), at=JSON, says="byte order mark"),
        warning("coco", b.annotation(bbox=["93", "63", "37", "33"], category_id="3"), at=ANNOTATION, says="quotes"),
        warning("coco", b.edit_bytes(JPEG, stray_bytes), at=JPEG, says="extraneous"),
        warning("kitti", b.kitti(name="traffic light"), at=f"{KITTI}:2", says="space"),
        warning("kitti", b.rewrite(KITTI, lambda t: t.replace(".", ",")), at=f"{KITTI}:1", says="decimal commas"),
        warning("kitti", b.line(KITTI, 2, lambda s: s.replace(" 0 ", " 0.0 ")), at=f"{KITTI}:2", says="occluded"),
        warning("kitti", b.line(KITTI, 2, lambda s: s.strip() + " 0.9\n"), at=f"{KITTI}:2", says="16 columns"),
        warning("voc", b.voc(more="<difficult></difficult>"), at=f"{XML}:7", says="difficult"),
        warning("yolo", b.yolo("2 0,7 0,66 0,23 0,27"), at=f"{YOLO}:2", says="decimal commas"),
        warning("yolo", b.config("person", "no"), at="data.yaml:4", says="quotes"),
        note("kitti", b.line(KITTI, 1, b.kitti_row("DontCare", (1, 1, 9, 9))), at=f"{KITTI}:1"),
        note(
            "voc",
            b.move(XML, "Annotations/img 3.xml"),
            b.line("ImageSets/Main/train.txt", 4, "img 3\n"),
            at="Annotations/img 3.xml",
        ),
    ],
}


VARIANTS = {
    "unreadable-file": [
        warning("coco", link("images/more", "nowhere"), at="images/more", says="link"),
        warning("coco", link("images/train/up", ".."), at="images/train/up", says="link"),
        error("kitti", b.remove(KITTI), link(KITTI, "nowhere.txt"), at=KITTI, says="cannot be opened"),
        error("kitti", b.add(KITTI, "car " * 1_100_000), at=KITTI, says="a line longer than"),
        error("voc", renamed_in_xml("VOC", "ascii", DECLARATION.format("runes")), at=f"{XML}:1", says="'runes'"),
        error("voc", b.voc(more="<a>" * 40 + "</a>" * 40), at=XML, says="nests"),
        error("yolo", b.add(YOLO, b"1 0.5 0.5 0.1 0.1\ncar\x81\n"), at=f"{YOLO}:2", says="0x81"),
        error("yolo", b.add("classes.txt", LFS), at="classes.txt", says="LFS"),
        error("yolo", b.add("val.txt", LFS), b.config("images/val", "val.txt"), at="val.txt", says="LFS"),
        error("yolo", b.add("data.yaml", ""), at="data.yaml:1", says="empty"),
        error("yolo", b.rewrite("data.yaml", lambda t: t + "#" * 2**20), at="data.yaml", says="larger than"),
        error(
            "coco", b.rewrite(JSON, lambda t: t.replace('"licenses":', '"licenses"')), at=f"{JSON}:5", says="expecting"
        ),
        error("voc", renamed_in_xml("\ud800", "utf-7", DECLARATION.format("utf-7")), at=XML, says="XML forbids"),
    ],
    "malformed-record": [
        error(
            "coco", b.edit_json(lambda d: d.pop("annotations")), at=f"{JSON}#/annotations", says="has no annotations"
        ),
        error("coco", b.rewrite(JSON, lambda t: '{"images": [],' + t[1:]), at=f"{JSON}#/images", says="more than once"),
        error("coco", b.edit_json(lambda d: d.update(images=[])), at=f"{JSON}#/images", says="images is empty"),
        error("coco", b.without("annotations", "id"), at=ANNOTATION, says="has no id"),
        error("coco", b.without("annotations", "bbox"), at=ANNOTATION, says="has no bbox"),
        error("coco", b.annotation(bbox=[93.5, 1e-7, NAN], area="big"), at=ANNOTATION, says="not a number"),
        error("coco", b.image(file_name="łódź's.jpg", width="wide"), at=IMAGE, says="not a number", labels_only=True),
        error("coco", b.without("categories", "name", 2), at=f"{JSON}#/categories/2", says="has no name"),
        error("coco", declare(("train",), id=4, name=" "), at=f"{JSON}#/categories/3", says="not a name"),
        error("coco", declare(("train",), name="bus"), at=f"{JSON}#/categories/3", says="has no id"),
        error("coco", b.edit_json(lambda d: d["images"].append("a.jpg")), at=f"{JSON}#/images/6", says="not an object"),
        error("coco", b.image(ignore_regions={"a": "é" * 50}), at=IMAGE, says="not a list"),
        error("coco", b.image(ignore_regions=[{"bbox": [1, 2]}]), at=f"{IMAGE}/ignore_regions/0", says="four numbers"),
        error(
            "kitti",
            b.add(KITTI, "car\t0  0\n" * 2 + b.kitti_file(3)),
            at=[f"{KITTI}:1", f"{KITTI}:2"],
            says="3 columns",
        ),
        error("voc", size_tag("wide", H), at=f"{XML}:4", says="<width> is 'wide'"),
        error("voc", size_tag("", ""), at=f"{XML}:4", says="<size> has no <width>"),
        error("voc", b.voc(box=(94, 64, "", "\n  96\n")), at=f"{XML}:7", says="<bndbox> has no <xmax>"),
    ],
    "nonstandard-syntax": [
        *(
            warning("coco", saved_as(JSON, encoding), at=JSON, says=f"is saved as {encoding.upper()}")
            for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
        ),
        warning("coco", b.rewrite(JSON, lambda t: t.replace("tiny", "café").encode("cp1252")), at=JSON, says="cp1252"),
        warning("coco", b.annotation(image_id=103.0), at=ANNOTATION, says="decimal point"),
        warning(
            "coco", b.annotation(area="1221"), saved_as(JSON, "utf-8-sig"), at=ANNOTATION, says="mark; has numbers"
        ),
        note("coco", b.annotation(ignore=1), at=ANNOTATION, says="ignore is set"),
        warning("kitti", kitti_in("cp1251", "велосипед"), at=f"{KITTI}:1", says="cp1251"),
        warning("kitti", kitti_in("gb2312", "自行车"), at=f"{KITTI}:1", says="gb2312"),
        warning("kitti", kitti_in("shift_jis", "じてんしゃ"), at=f"{KITTI}:1", says="shift_jis"),
        warning("kitti", kitti_in("gbk", "腳踏車"), at=f"{KITTI}:1", says="gbk"),
        warning("kitti", b.line(KITTI, 2, lambda s: "\n" + s), at=f"{KITTI}:2", says="blank line"),
        warning("kitti", b.line(KITTI, 2, lambda s: s.replace(" ", "\t")), at=f"{KITTI}:2", says="single spaces"),
        warning(
            "kitti", b.kitti("a b"), b.line(KITTI, 2, lambda s: s + "\n"), at=f"{KITTI}:2", says="space; has a blank"
        ),
        warning("voc", renamed_in_xml("café", "cp1252"), at=f"{XML}:1", says="cp1252"),
        warning("voc", renamed_in_xml("腳踏車", "big5", DECLARATION.format("Big5")), at=f"{XML}:1", says="big5"),
        warning(
            "voc", renamed_in_xml("VOC", "ascii", "\n" + DECLARATION.format("UTF-8")), at=f"{XML}:1", says="before"
        ),
        warning("voc", b.rewrite(XML, lambda t: t.replace("xmin", "Xmin")), at=f"{XML}:1", says="capitals"),
        warning("voc", b.line(XML, 7, lambda s: f"<objects>{s}</objects>"), at=f"{XML}:6", says="not directly under"),
        warning("voc", b.voc(name=" bicycle"), at=f"{XML}:7", says="white space around"),
        warning("voc", b.voc(box=("94,5", 64, 130, 96)), at=f"{XML}:7", says="decimal commas"),
        warning("voc", saved_as(TRAIN_LIST, "utf-8-sig"), at=f"{TRAIN_LIST}:1", says="byte order mark"),
        warning("yolo", b.yolo('2 "0.7" 0.66 0.23 0.27'), at=f"{YOLO}:2", says="quotes"),
        warning("yolo", saved_as(YOLO, "utf-8-sig"), at=f"{YOLO}:1", says="byte order mark"),
        warning("yolo", saved_as("data.yaml", "utf-16"), at="data.yaml:1", says="UTF-16"),
        warning("yolo", b.add("classes.txt", "\ufeffperson\ncar\n"), at="classes.txt:1", says="byte order mark"),
        warning(
            "kitti", b.add(PNG, b.png_header(14_000, 14_000)), at=PNG, says="more pixels", also=("extreme-image-size",)
        ),
    ],
}
