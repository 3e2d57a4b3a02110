import json
import xml.etree.ElementTree as ET

import pytest

import dsguard
from dsguard.formats.kitti.edit import KittiEditor
from tests import builders as b
from tests.rules.cases import FIRES, LFS, SQUARE, as_polygon, every_mask, every_row, poses, renumbered, text_image_ids

CASES = [pytest.param(rule, case, id=f"{rule}-{at}") for rule, cases in FIRES.items() for at, case in enumerate(cases)]


def fix(tmp_path, fmt, *changes, **options):
    return dsguard.fix(b.build(fmt, tmp_path / "in", *changes), tmp_path / "out", **options)


@pytest.mark.parametrize(("rule", "case"), CASES)
def test_what_check_calls_fixable_is_fixed_once_and_for_all(rule, case, tmp_path):
    source = b.build(case.format, tmp_path / "in", *case.changes)
    before, summary = (
        b.snapshot(source),
        dsguard.check(
            source, select=rule, ignore={"unreadable-file", "malformed-record"} - {rule}, **case.options
        ).summary,
    )
    report = dsguard.fix(source, tmp_path / "out", unsafe=True, **case.options)
    assert (rule in report.changes) == bool(summary.fixable + summary.fixable_unsafely)
    assert (rule in report.summary.by_rule) == (rule not in report.changes) or rule == "no-usable-boxes"
    assert report.summary.errors <= dsguard.check(source, **case.options).summary.errors
    assert dsguard.fix(tmp_path / "out", tmp_path / "again", unsafe=True, **case.options).changes == {}
    assert b.snapshot(tmp_path / "again") == b.snapshot(tmp_path / "out")
    assert b.snapshot(source) == before


@pytest.mark.parametrize(
    ("fmt", "change"),
    [
        ("coco", b.annotation(id=9000)),
        ("coco", b.edit_json(text_image_ids)),
        ("coco", renumbered([2, 1, 3], ("val",))),
        ("coco", b.annotation(bbox=[130, 96, -37, -33])),
        ("coco", b.image(file_name="C:\\data\\img_003.jpg")),
        ("coco", b.image(width=0)),
        ("coco", b.edit_json(lambda d: d["annotations"].append({**d["annotations"][7], "id": 1}))),
        ("voc", b.voc(box=(130, 96, 94, 64))),
        ("voc", b.line(b.XML, 4, "\n")),
        ("voc", b.line(b.XML, 7, lambda text: text.strip() + text)),
        ("kitti", b.kitti(box=(130, 63, 93, 96))),
        ("yolo", b.yolo("2 0.696875 0.6625 -0.23125 0.275")),
        ("yolo", b.config("images/", "C:\\my set\\images\\")),
    ],
)
def test_safe_fixes_restore_the_sound_dataset(fmt, change, tmp_path):
    report = fix(tmp_path, fmt, change)
    assert (report.findings, len(report.changes)) == ([], 1)
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()
    assert b.snapshot(tmp_path / "out").keys() == {*b.snapshot(tmp_path / "in"), ".dsguard.json"}


@pytest.mark.parametrize(
    "case", FIRES["wrong-box-convention"][:5] + FIRES["wrong-box-convention"][6:] + FIRES["similar-class-names"][:3]
)
def test_unsafe_fixes_wait_to_be_asked_for(case, tmp_path):
    assert fix(tmp_path, case.format, *case.changes).changes == {}
    dsguard.fix(tmp_path / "in", tmp_path / "out", unsafe=True, overwrite=True)
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()


def test_one_fix_leads_to_the_next_and_lines_stay_the_sources(tmp_path):
    rows = (
        b.kitti_row("car", (9, 9, 9, 9)) + b.kitti_row("car", (170, 63, 93, 96)) + b.kitti_row("car", (93, 63, 160, 96))
    )
    report = fix(tmp_path, "kitti", b.add(b.KITTI, rows), unsafe=True)
    assert [(change.rule, change.line) for change in report.edits] == [
        *[("inverted-box", 2), ("box-crosses-border", 2), ("empty-box", 1), ("duplicate-box", 3)]
    ]
    assert (tmp_path / "out" / b.KITTI).read_text() == b.kitti_row("car", (93, 63, 160, 96))
    assert len(json.loads((tmp_path / "out/.dsguard.json").read_text())["edits"]) == 4


def test_all_else_is_kept_as_it_is(tmp_path):
    fix(tmp_path, "voc", b.voc(box=(94, 64, 170, 96), more="<note a='1'>kept</note>"), b.add("README.md", "mine"))
    before, after = b.snapshot(tmp_path / "in"), b.snapshot(tmp_path / "out")
    assert {path for path in before if before[path] != after[path]} == {b.XML}
    element = ET.parse(tmp_path / "out" / b.XML).findall("object")[1]
    assert (element.findtext("bndbox/xmax"), element.findtext("note"), element.find("note").attrib) == (
        "160",
        "kept",
        {"a": "1"},
    )


@pytest.mark.parametrize(("changes", "area"), [([], 67 * 33), ([every_mask([SQUARE])], 80 * 33)])
def test_an_area_follows_its_clipped_box_unless_it_is_a_masks(changes, area, tmp_path):
    fix(tmp_path, "coco", *changes, b.annotation(bbox=[93, 63, 80, 33], area=80 * 33))
    record = json.loads((tmp_path / "out" / b.JSON).read_text())["annotations"][7]
    assert (record["bbox"], record["area"]) == ([93, 63, 67, 33], area)


def test_a_repeat_with_another_mask_is_not_safe_to_drop(tmp_path):
    twin = b.edit_json(
        lambda d: d["annotations"].append({**d["annotations"][7], "id": 1, "segmentation": [SQUARE[2:]]})
    )
    assert fix(tmp_path, "coco", every_mask([SQUARE[:6]]), twin).changes == {}


def test_a_polygon_is_cut_at_the_border(tmp_path):
    fix(tmp_path, "yolo", every_row("labels/*/*", as_polygon), b.yolo("2 0.5 0.5 1.2 0.5 0.9 0.9"))
    row = (tmp_path / "out" / b.YOLO).read_text().splitlines()[1]
    assert row == "2 0.500000 0.500000 1.000000 0.500000 1.000000 0.766667 0.900000 0.900000"


def test_removing_the_only_zero_does_not_shift_the_other_boxes(tmp_path):
    fix(tmp_path, "voc", b.voc(box=(0, 64, 0, 96)), unsafe=True)
    assert b.boxes_of(dsguard.load(tmp_path / "out"))[0] == b.boxes_of(dsguard.load(tmp_path / "in"))[0]


def test_a_leak_leaves_evaluation_and_stays_in_training(tmp_path):
    lists = (
        b.add("ImageSets/Main/val.txt", "img_003\nimg_006\nimg_007\n"),
        b.add("ImageSets/Main/car_val.txt", "img_003 1\n"),
    )
    fix(tmp_path, "voc", *lists, unsafe=True)
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()
    assert (tmp_path / "out/ImageSets/Main/car_val.txt").read_text() == ""


def test_images_outside_the_dataset_are_never_removed(tmp_path):
    b.build("voc", tmp_path / "in", b.truncate("JPEGImages/img_003.jpg"), b.move("JPEGImages", "../pictures"))
    before = b.snapshot(tmp_path / "pictures")
    assert dsguard.fix(tmp_path / "in", tmp_path / "out", unsafe=True, images=tmp_path / "pictures").dataset.images == 7
    assert b.snapshot(tmp_path / "pictures") == before


@pytest.mark.parametrize("change", [b.remove("JPEGImages"), b.rewrite("Annotations/*", lambda text: LFS)])
def test_a_download_that_failed_is_not_mended_by_removing_everything(change, tmp_path):
    assert fix(tmp_path, "voc", change, unsafe=True).changes == {}


def test_a_dry_run_lists_the_same_and_writes_nothing(tmp_path):
    source = b.build("coco", tmp_path / "in", b.truncate(b.JPEG), b.annotation(id=0))
    before, dry = b.snapshot(tmp_path), dsguard.fix(source, tmp_path / "out", unsafe=True, dry_run=True)
    assert b.snapshot(tmp_path) == before
    assert dry.to_json() == dsguard.fix(source, tmp_path / "out", unsafe=True).to_json()


def test_a_format_that_is_only_read_is_refused(tmp_path):
    b.put(tmp_path / "in/a.json", {"shapes": [], "imagePath": "a.jpg"})
    with pytest.raises(dsguard.UsageError, match="convert it"):
        dsguard.fix(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize(
    ("shapes", "row", "expected"),
    [
        (every_row("labels/*/*", as_polygon), "2 80 60 160 60 120 90", [2, 0.5, 0.5, 1, 0.5, 0.75, 0.75]),
        (poses(), "2 80 60 40 30 80 60 2 0 0 0", [2, 0.5, 0.5, 0.25, 0.25, 0.5, 0.5, 2, 0, 0, 0]),
    ],
)
def test_a_shape_in_pixels_is_normalised_whole(shapes, row, expected, tmp_path):
    fix(tmp_path, "yolo", shapes, b.yolo(row), unsafe=True)
    assert list(map(float, (tmp_path / "out" / b.YOLO).read_text().splitlines()[1].split())) == expected


def test_a_copied_config_leads_to_the_copy(tmp_path):
    source = b.build("yolo", tmp_path / "in", b.config("nc: 3", f"path: {tmp_path / 'in'}"), b.yolo("2 .7 .6 -.2 .2"))
    assert dsguard.fix(source / "data.yaml", tmp_path / "out").findings == []
    assert dsguard.load(tmp_path / "out/data.yaml").root == str(tmp_path / "out")


@pytest.mark.parametrize(("fmt", "label"), [("coco", b.VAL_JSON), ("kitti", b.KITTI), ("voc", b.XML), ("yolo", b.YOLO)])
def test_a_label_file_that_cannot_be_copied_still_fails(fmt, label, tmp_path):
    root = b.build(fmt, tmp_path / "in", b.remove(label))
    (root / label).symlink_to("nowhere")
    report = dsguard.fix(root, tmp_path / "out")
    assert ("unreadable-file", label) in [
        (each.rule, each.file) for each in report.findings if each.severity == "error"
    ]


def test_only_the_selected_rules_are_fixed(tmp_path):
    root = b.build("kitti", tmp_path / "in", b.kitti(box=(130, 63, 93, 96)), b.add("train/label_2/img_001.txt", b"\0"))
    report = dsguard.fix(root, tmp_path / "out", unsafe=True, select="inverted-box")
    assert (report.changes, report.summary.by_rule) == ({"inverted-box": 1}, {"unreadable-file": 1})


def test_a_copy_without_its_images_says_so_and_keeps_empty_folders(tmp_path):
    root = b.build("voc", tmp_path / "in")
    images = (root / "JPEGImages").rename(tmp_path / "pictures")
    (root / "SegmentationClass").mkdir()
    remarks = dsguard.fix(root, tmp_path / "out", images=images).dataset.remarks
    assert remarks == ["8 images lie outside the dataset, and not in the copy"]
    assert (tmp_path / "out/SegmentationClass").is_dir()


def test_an_edit_that_the_editor_skips_is_not_reported(tmp_path, monkeypatch):
    b.build("kitti", tmp_path / "data", b.kitti(box=(130, 63, 93, 96)))
    monkeypatch.setattr(KittiEditor, "with_box", lambda self, edit, fields: fields)
    report = dsguard.fix(tmp_path / "data", tmp_path / "out")
    assert (report.changes, report.edits, report.summary.by_rule) == ({}, [], {"inverted-box": 1})


def test_a_record_that_cannot_be_removed_is_not_reported_as_removed(tmp_path):
    b.build("coco", tmp_path / "data", b.image(ignore_regions="none"))
    report = dsguard.fix(tmp_path / "data", tmp_path / "out", unsafe=True)
    assert (report.changes, report.summary.by_rule) == ({}, {"malformed-record": 1})
    assert b.snapshot(tmp_path / "data").items() <= b.snapshot(tmp_path / "out").items()


def test_a_misspelt_name_in_a_yolo_list_is_corrected(tmp_path):
    entries = "".join(f"./images/train/img_00{number}.jpg\n" for number in range(6))
    misspelt = b.add("train.txt", entries.replace("img_003.jpg", "IMG_003.JPG"))
    b.build("yolo", tmp_path / "data", misspelt, b.config("images/train", "train.txt"))
    report = dsguard.fix(tmp_path / "data", tmp_path / "out")
    assert (report.changes, report.findings) == ({"broken-path": 1}, [])
    assert (tmp_path / "out/train.txt").read_text() == entries
