"""Expected values here are worked out from each format's specification, since a round trip hides an offset."""

import json
import re

import pytest

import dsguard
from tests import builders as b


def record(root, row=7, **options):
    found = dsguard.load(root, **options).annotations.to_pylist()[row]
    return found | {"box": tuple(found[side] for side in ("x0", "y0", "x1", "y1"))}


def attributes(found):
    return json.loads(found["extra"])["attributes"]


def test_voc_counts_from_one_and_includes_both_ends(tmp_path):
    assert record(b.build("voc", tmp_path, b.voc(box=(1, 1, b.W, b.H))))["box"] == (0, 0, b.W, b.H)


def test_one_zero_makes_the_whole_voc_dataset_zero_based(tmp_path):
    b.build("voc", tmp_path, b.voc(box=(0, 64, 130, 96)))
    assert record(tmp_path, 0)["box"] == (9, 11, 38, 50)
    assert "0-based" in dsguard.check(tmp_path).dataset.remarks[0]
    assert record(tmp_path, 0, voc_origin=1)["box"] == (8, 10, 38, 50)


def test_voc_flags_and_parts_ride_along(tmp_path):
    part = (
        "<part><name>wheel</name><bndbox><xmin>95</xmin><ymin>80</ymin><xmax>110</xmax><ymax>96</ymax></bndbox></part>"
    )
    b.build("voc", tmp_path, b.voc(more=f"<difficult>1</difficult><pose>Left</pose>{part}"))
    assert len(dsguard.load(tmp_path).annotations) == 16
    assert record(tmp_path)["box"] == (93, 63, 130, 96)
    parts = [{"name": "wheel", "bbox": [94, 79, 16, 17]}]
    assert attributes(record(tmp_path)) == {"difficult": True, "pose": "Left", "parts": parts}


def test_voc_lines_are_right_after_a_comment(tmp_path):
    b.build("voc", tmp_path, b.voc(box=(5, 5, 5, 5)), b.line(b.XML, 2, "<!-- <object>\n<object> -->\n"))
    assert [finding.line for finding in dsguard.check(tmp_path).findings] == [8]


def test_kitti_columns(tmp_path):
    b.build("kitti", tmp_path, b.add(b.KITTI, "Tram 0.25 2 -1.5 10.5 20 30 40.25 3.1 2.2 9.3 -4 1.5 30 0.7 0.9\n"))
    found = record(tmp_path, 6)
    assert (found["box"], found["file"], found["line"]) == ((10.5, 20, 30, 40.25), b.KITTI, 1)
    assert attributes(found) == {
        "truncated": 0.25,
        "occluded": 2,
        "alpha": -1.5,
        "dimensions": [3.1, 2.2, 9.3],
        "location": [-4, 1.5, 30],
        "rotation_y": 0.7,
        "score": 0.9,
    }


def test_dontcare_is_a_region_and_not_a_class(tmp_path):
    found = record(b.build("kitti", tmp_path, b.kitti("DontCare")))
    assert (found["ignore_region"], found["category"]) == (True, None)
    assert dsguard.load(tmp_path).categories["name"].to_pylist() == sorted(b.NAMES)


def test_coco_keeps_masks_keypoints_and_unknown_keys(tmp_path):
    fields = {"segmentation": [[93, 63, 130, 63, 130, 96.5]], "keypoints": [95, 65, 2]}
    found = record(b.build("coco", tmp_path, b.annotation(**fields, track=4)))
    assert {key: json.loads(found[key]) for key in (*fields, "extra")} == {**fields, "extra": {"track": 4}}


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    from dsguard.core.options import ReadOptions
    from dsguard.loading import load_dataset
    from dsguard.parallel import Runner

    data = load_dataset(b.build("coco", tmp_path), ReadOptions(), Runner(1))
    b.truncate(b.JSON)(tmp_path)
    with pytest.raises(dsguard.UsageError, match="changed while"):
        data.with_details()


LABELS = {
    "coco": "annotations/*.json",
    "voc": "Annotations/*.xml",
    "kitti": "*/label_2/*.txt",
    "yolo": "labels/*/*.txt",
}
SAVED = {
    **{f"{fmt}-bom-crlf": lambda t: "\ufeff" + t.replace("\n", "\r\n") for fmt in LABELS},
    **{f"{fmt}-utf16": lambda t: t.encode("utf-16") for fmt in LABELS},
    **{f"{fmt}-cr": lambda t: t.replace("\n", "\r") for fmt in LABELS},
    "kitti-tabs-and-blank-lines": lambda t: "\n" + t.replace(" ", "\t").replace("\n", " \n\n"),
    "kitti-decimal-commas": lambda t: t.replace(".", ","),
    "kitti-quoted-numbers": lambda t: re.sub(r"(-?[\d.]+)", r'"\1"', t),
    **{
        f"yolo-{name}": change
        for name, change in {
            "decimal-commas": lambda t: t.replace(".", ","),
            "float-classes": lambda t: re.sub(r"(?m)^(\d)", r"\1.0", t),
            "dos-end": lambda t: t + "\x1a",
        }.items()
    },
    "kitti-no-last-newline": str.rstrip,
    "coco-quoted-numbers": lambda t: re.sub(r"(?<= )(\d+)(?=,?\n)", r'"\1"', t),
    "coco-float-numbers": lambda t: re.sub(r"(?<= )(\d+)(?=,?\n)", r"\1.0", t),
    "voc-capitals": lambda t: re.sub(r"</?\w+", lambda tag: tag[0].upper(), t),
    "voc-namespace": lambda t: t.replace("<annotation>", '<annotation xmlns="urn:voc">'),
    "voc-pretty-names": lambda t: re.sub(r"<name>(\w+)<", "<name>\n  \\1\n<", t),
    "voc-wrapped-objects": lambda t: t.replace("<object>", "<objects><object>", 1).replace(
        "</anno", "</objects></anno"
    ),
    "voc-gbk": lambda t: ('<?xml version="1.0" encoding="GBK"?>\n' + t.replace("VOC", "图片")).encode("gbk"),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms_give_the_same_boxes(name, tmp_path):
    fmt = name.partition("-")[0]
    b.build(fmt, tmp_path, b.rewrite(LABELS[fmt], SAVED[name]))
    assert dsguard.check(tmp_path).ok
    assert b.boxes_of(dsguard.load(tmp_path)) == b.expected_boxes()


@pytest.mark.parametrize(
    ("name", "encoding"), [("vélo", "cp1252"), ("自行车", "gbk"), ("велосипед", "cp1251"), ("自転車", "cp932")]
)
@pytest.mark.parametrize("fmt", b.FORMATS)
def test_legacy_code_pages_are_read_with_a_warning(fmt, name, encoding, tmp_path):
    files = "data.yaml" if fmt == "yolo" else LABELS[fmt]
    b.build(fmt, tmp_path, b.rewrite(files, lambda text: text.replace("bicycle", name).encode(encoding)))
    report = dsguard.check(tmp_path)
    assert (report.dataset.classes[name], set(report.summary.by_rule)) == (6, {"nonstandard-syntax"})
    assert "--encoding" in report.dataset.remarks[0]


def test_a_list_with_a_byte_order_mark(tmp_path):
    b.build("voc", tmp_path, b.rewrite("ImageSets/Main/val.txt", lambda text: "\ufeff" + text))
    assert [(f.rule, f.place) for f in dsguard.check(tmp_path).findings] == [
        ("nonstandard-syntax", "ImageSets/Main/val.txt:1")
    ]
    assert b.boxes_of(dsguard.load(tmp_path)) == b.expected_boxes()


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_letter_case_in_folders_and_extensions(fmt, tmp_path):
    for path in sorted(b.build(fmt, tmp_path).rglob("*"), reverse=True):
        is_split = path.name in b.SPLITS
        path.rename(
            path
            if is_split
            else path.with_name(path.name.upper())
            if path.is_dir()
            else path.with_suffix(path.suffix.upper())
        )
    assert dsguard.check(tmp_path).ok
    assert b.boxes_of(dsguard.load(tmp_path)) == b.expected_boxes()
