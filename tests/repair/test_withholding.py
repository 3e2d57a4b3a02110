"""A repair is withheld where it could hide a larger fault, change a label's meaning or empty a split or a class."""

import errno

import pytest
from PIL import Image

import dsguard
from dsguard.storage import LocalStorage
from tests import builders as b
from tests.rules.changes import declare, each_annotation, every_row, renumbered

PNG = "train/image_2/img_003.png"


def as_corners(count, *, keeps_area=True):
    def edit(document):
        for each in document["annotations"][1 : 2 * count : 2]:
            x, y, w, h = each["bbox"]
            each.update(bbox=[x, y, x + w, y + h], area=w * h if keeps_area else (x + w) * (y + h))

    return b.edit_json(edit)


def oriented(fields):
    x, y = map(float, fields[1:3])
    return f"{fields[0]} {x - 0.1} {y} {x} {y - 0.1} {x + 0.1} {y} {x} {y + 0.1}"


def every_image_shrunk(root):
    for i, path in enumerate(root.rglob("*.png")):
        b.put(path, b.picture(i).resize((100, 75)))


def labels(root):
    return {path: text for path, text in b.snapshot(root).items() if path.endswith((".txt", ".xml", "train.json"))}


@pytest.mark.parametrize("unsafe", [False, True])
@pytest.mark.parametrize(
    ("fmt", "changes", "rule", "why"),
    [
        ("coco", [as_corners(1)], "box-crosses-border", "as xyxy"),
        ("coco", [as_corners(2, keeps_area=False)], "box-crosses-border", "as xyxy"),
        ("kitti", [b.add(PNG, b.picture(3).resize((120, 90)))], "box-crosses-border", "resized"),
        ("kitti", [b.add(PNG, b.picture(3).resize((80, 60)))], "box-outside-image", "resized"),
        ("coco", [b.annotation(bbox=[140, 9, 19, 90], attributes={"rotation": 45})], "box-crosses-border", "rotated"),
        (
            "yolo",
            [every_row("labels/*/*", oriented), b.yolo("2 0.85 0.5 0.95 0.4 1.05 0.5 0.95 0.6")],
            "box-crosses-border",
            "rotated",
        ),
        ("coco", [renumbered([2, 1, 3], ("val",)), declare(id=4, name="car")], "class-order-mismatch", "merge"),
        ("kitti", [every_row("val/label_2/*", lambda f: " ".join(f[:9]))], "malformed-record", "no box in val"),
        ("yolo", [b.rewrite("labels/*/*", lambda t: t.replace("2 0.", "bike 0."))], "malformed-record", "class bike"),
        (
            "coco",
            [each_annotation(lambda a: a["category_id"] == 2 and a.update(bbox=[5, 5, 0, 9]))],
            "empty-box",
            "class car",
        ),
        ("kitti", [every_image_shrunk], "box-crosses-border", "resized"),
        ("yolo", [every_row("labels/*/*", lambda f: " ".join([*f, "0.5", "3"]))], "box-crosses-border", "most boxes"),
        ("coco", [each_annotation(lambda a: a.update(image_id=7), ("val",))], "orphan-annotation", "no box in val"),
        ("voc", [b.add("ImageSets/Main/val.txt", "a\nb\n")], "missing-label-file", "no box in val"),
        ("coco", [b.remove("images/val")], "missing-image", "no box in val"),
    ],
)
def test_the_labels_are_left_and_the_reason_is_given(fmt, changes, rule, why, unsafe, tmp_path):
    source = b.build(fmt, tmp_path / "in", *changes)
    report, summary = dsguard.fix(source, tmp_path / "out", unsafe=unsafe), dsguard.check(source).summary
    assert (report.changes, labels(tmp_path / "out")) == ({}, labels(source))
    assert (rule in report.summary.by_rule, summary.fixable, summary.fixable_unsafely) == (True, 0, 0)
    if unsafe:
        [remark] = (remark for remark in report.dataset.remarks if f"--unsafe --select {rule}" in remark)
        assert why in remark
        assert rule in dsguard.fix(source, tmp_path / "forced", unsafe=True, select=rule).changes


def test_no_box_is_clipped_to_an_image_that_exif_turns(tmp_path):
    source = b.build("kitti", tmp_path / "in", b.remove(PNG), b.turn_by_exif((b.W, b.H), path=PNG[:-3] + "jpg"))
    assert dsguard.fix(source, tmp_path / "safe").changes == {}
    assert dsguard.fix(source, tmp_path / "out", unsafe=True).changes == {"exif-rotation": 1}
    assert labels(tmp_path / "out") == labels(source)


def test_renumbering_does_not_adopt_an_undeclared_id(tmp_path):
    stray = b.edit_json(lambda document: document["annotations"][0].update(category_id=3), ("val",))
    source = b.build("coco", tmp_path / "in", renumbered([0, 1, 2], ("val",)), stray)
    assert dsguard.fix(source, tmp_path / "safe").summary.by_rule["label-out-of-range"] == 1
    report = dsguard.fix(source, tmp_path / "out", unsafe=True)
    assert (report.findings, report.dataset.annotations) == ([], 15)
    assert set(b.boxes_of(dsguard.load(tmp_path / "out"))) < set(b.expected_boxes())


@pytest.mark.parametrize(
    ("fmt", "change", "options"),
    [
        ("voc", b.line(b.XML, 7, lambda row: row + row.replace("<difficult>0", "<difficult>1")), {}),
        ("kitti", b.line(b.KITTI, 2, lambda row: row + row.replace("20.50", "35.00")), {}),
        ("kitti", b.line(b.KITTI, 2, lambda row: row + row.replace("bicycle", "car")), {"map": {"car": "bicycle"}}),
    ],
)
def test_a_repeat_is_exact_only_if_every_field_is(fmt, change, options, tmp_path):
    source = b.build(fmt, tmp_path / "in", change)
    assert dsguard.fix(source, dry_run=True, **options).changes == {}
    assert dsguard.fix(source, dry_run=True, unsafe=True, **options).changes == {"duplicate-box": 1}


def test_an_image_that_may_not_be_read_does_not_lose_its_labels(tmp_path, monkeypatch):
    source, read = b.build("coco", tmp_path / "in"), LocalStorage.read

    def refuse(storage, path, *span):
        if path == b.JPEG:
            raise PermissionError(errno.EACCES, "Permission denied")
        return read(storage, path, *span)

    monkeypatch.setattr(LocalStorage, "read", refuse)
    with pytest.raises(dsguard.UsageError, match="permission denied"):
        dsguard.fix(source, tmp_path / "out", unsafe=True, jobs=1)
    assert not (tmp_path / "out").exists()


def test_a_check_says_how_many_fixes_are_removals(tmp_path):
    source = b.build("kitti", tmp_path, b.kitti(box=(130, 63, 93, 96)), b.line(b.KITTI, 1, "car 1 2\n"))
    summary = dsguard.check(source).summary
    assert (summary.fixable, summary.fixable_unsafely, summary.fixable_by_removal) == (1, 1, 1)


@pytest.mark.parametrize("rule", ["blank-image", "near-duplicate-box"])
def test_what_takes_a_look_at_the_picture_is_removed_only_when_asked(rule, tmp_path):
    second = b.line(b.KITTI, 2, lambda row: row + b.kitti_row("bicycle", (94, 63, 131, 96)))
    root = b.build("kitti", tmp_path / "in", second, b.add("train/image_2/img_001.png", Image.new("RGB", (b.W, b.H))))
    assert dsguard.fix(root, dry_run=True, unsafe=True).changes == {}
    assert dsguard.fix(root, dry_run=True, unsafe=True, select=[rule]).changes == {rule: 1}
