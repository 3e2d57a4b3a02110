"""One cause in many rows is mended, and no row is removed for it."""

import pytest
from PIL import Image

import dsguard
from tests import builders as b
from tests.repair.test_withholding import as_corners
from tests.rules.changes import as_polygon, each_annotation, every_row, poses

ALL = "labels/*/*"
CONFIDENCE = every_row(ALL, lambda fields: " ".join([*fields, "0.87"]))


def joined(files, separator):
    return b.rewrite(files, lambda text: text.replace("\n", separator))


def in_pixels(fields):
    return " ".join(
        [fields[0], *(f"{float(v) * side:.1f}" for v, side in zip(fields[1:], (b.W, b.H) * 2, strict=True))]
    )


def from_one(files):
    return every_row(files, lambda fields: " ".join([str(int(fields[0]) + 1), *fields[1:]]))


@pytest.mark.parametrize(
    ("fmt", "changes"),
    [
        ("yolo", [CONFIDENCE]),
        ("yolo", [every_row(ALL, lambda fields: " ".join([fields[0], "0.87", *fields[1:]]))]),
        ("yolo", [every_row(ALL, as_polygon), CONFIDENCE]),
        ("yolo", [poses(), CONFIDENCE]),
        ("yolo", [poses("[17, 3]")]),
        ("yolo", [poses("[3, 2]")]),
        ("yolo", [poses("\n  - 17\n  - 3\nflip_idx:\n" + "".join(f"  - {i}\n" for i in range(17)))]),
        ("yolo", [b.config("nc: 3", "nc: 3\nkpt_shape: [17, 3]")]),
        *(("yolo", [joined(ALL, separator)]) for separator in ("", " ", "\\n")),
        *(("kitti", [joined("*/label_2/*", separator)]) for separator in ("", " ")),
        ("yolo", [CONFIDENCE, joined(ALL, " ")]),
        ("yolo", [every_row(ALL, in_pixels), CONFIDENCE]),
        ("yolo", [from_one(ALL)]),
        ("yolo", [from_one("labels/train/*")]),
        ("yolo", [from_one(ALL), CONFIDENCE]),
        ("coco", [each_annotation(lambda a: a.update(category_id=a["category_id"] - 1), ("train", "val"))]),
        ("coco", [as_corners(3)]),
    ],
)
def test_the_sound_dataset_comes_back(fmt, changes, tmp_path):
    source = b.build(fmt, tmp_path / "in", *changes)
    summary = dsguard.check(source).summary
    assert (summary.errors > 0, summary.fixable_unsafely > 0, summary.fixable_by_removal) == (True, True, 0)
    assert dsguard.fix(source, tmp_path / "out", unsafe=True).findings == []
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()


def test_one_stray_id_does_not_shift_the_others(tmp_path):
    unused_first = b.rewrite(ALL, lambda text: "".join(row for row in text.splitlines(True) if row[0] != "0"))
    source = b.build("yolo", tmp_path, unused_first, b.yolo("3 0.5 0.5 0.2 0.2"))
    assert [edit.action for edit in dsguard.fix(source, dry_run=True, unsafe=True).edits] == ["removed"]


def test_a_polygon_in_a_corner_is_not_taken_for_three_rows(tmp_path):
    row = "2 0.1 0.1 0.1 0.05 0 0.05 0.05 0.02 0.06 0 0.2 0.1 0.2 0.2"
    assert dsguard.check(b.build("yolo", tmp_path, every_row(ALL, as_polygon), b.yolo(row))).findings == []


@pytest.mark.parametrize("fmt", ["coco", "yolo"])
def test_exif_is_applied_to_the_pixels_of_the_copy_alone(fmt, tmp_path):
    source = b.build(fmt, tmp_path / "in", b.turn_by_exif((b.H, b.W)))
    before = b.snapshot(source)
    assert dsguard.fix(source, dry_run=True, unsafe=True).findings == []
    assert dsguard.fix(source, tmp_path / "out", unsafe=True).findings == []
    assert (Image.open(tmp_path / "out" / b.JPEG).size, b.snapshot(source)) == ((b.W, b.H), before)


@pytest.mark.parametrize("options", [{}, {"select": "empty-box"}, {"ignore": "broken-path"}])
def test_the_copy_never_leads_back_to_the_source(options, tmp_path):
    source = b.build("yolo", tmp_path / "in")
    b.put(source / "train.txt", "".join(f"{source}/images/train/img_{i:03d}.jpg\n" for i in range(6)))
    b.config("train: images/train", f"path: {source}\ntrain: train.txt")(source)
    b.put(source / "scripts/args.yaml", f"data: {source}/data.yaml\nproject: {source}-runs\n")
    report = dsguard.fix(source, tmp_path / "out", **options)
    assert {edit.file for edit in report.edits} == {"data.yaml", "train.txt", "scripts/args.yaml"}
    assert (
        tmp_path / "out/scripts/args.yaml"
    ).read_text() == f"data: {tmp_path}/out/data.yaml\nproject: {source}-runs\n"
    b.remove("in")(tmp_path)
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()
    assert dsguard.check(tmp_path / "out").findings == []
