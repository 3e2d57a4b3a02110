"""`fix --decisions` makes the repairs that an audit suggested."""

import json

import pytest

import dsguard
from dsguard.formats.coco.edit import CocoEditor
from tests import builders as b
from tests.repair.deciding import FREE_BOX, accepted, audit, marked, saved, suspect

ADD = suspect("suspect-missing-box", "car", FREE_BOX)
RELABEL = suspect("suspect-class", "person")
MOVE = suspect("suspect-box", "bicycle", (100, 60, 30, 30))
POLYGON = "2 0.58125 0.525 0.8125 0.525 0.8125 0.8 0.6 0.7"
MASK = [[93, 63, 130, 63, 130, 96, 93, 96]]


def fixed(root, *suspects, **options):
    return dsguard.fix(root, root.parent / "out", decisions=accepted(root, *suspects), **options)


def refusal(root, decisions, **options):
    with pytest.raises(dsguard.UsageError) as raised:
        dsguard.fix(root, root.parent / "out", decisions=decisions, **options)
    assert {path.name for path in root.parent.iterdir()} == {"in", "decisions.json"}
    return str(raised.value)


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_every_kind_is_applied_in_every_format(fmt, tmp_path):
    root = b.build(fmt, tmp_path / "in")
    suspects = (
        *(ADD, RELABEL, MOVE, suspect("suspect-box", position=0)),
        suspect("suspect-missing-box", "person", (0, 100, 20, 20)),
        *(suspect("suspect-pairing", image="img_001"), suspect("poor-image", image="img_004")),
    )
    report = fixed(root, *suspects)
    untouched = [each for each in b.expected_boxes() if each[1] not in ("img_001", "img_003", "img_004")]
    new = [("car", 60, 70, 80, 95), ("person", 0, 100, 20, 120), ("person", 100, 60, 130, 90)]
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == sorted([*untouched, *(("train", "img_003", *n) for n in new)])
    assert (len(report.edits), report.dataset.images, report.findings) == (len(suspects), 6, [])
    assert not list(tmp_path.glob("out/**/img_001.*"))


def test_a_suggestion_that_was_edited_is_honoured(tmp_path):
    root = b.build("voc", tmp_path / "in")
    [entry] = marked(audit(root, MOVE), "apply")
    entry["suggestion"] = {"class": "car", "bbox": [99.6, 60.2, 60.9, 30]}
    [edit] = dsguard.fix(root, tmp_path / "out", decisions=saved(tmp_path, entry)).edits
    assert b.voc_object("car", (101, 61, 160, 90)) in (tmp_path / "out" / b.XML).read_text()
    assert (edit.place, edit.action) == (f"{b.XML}:7", "moved, and class set to car")


def test_rows_may_be_reordered_and_the_place_decides_between_equals(tmp_path):
    root = b.build("kitti", tmp_path / "in", b.line(b.KITTI, 2, lambda row: row + row.replace("0.00 0", "0.50 1")))
    decisions = accepted(root, suspect("suspect-class", "car", position=2), suspect("suspect-box", image="img_002"))
    b.rewrite("train/label_2/img_002.txt", lambda text: "".join(reversed(text.splitlines(True))))(root)
    dsguard.fix(root, tmp_path / "out", decisions=decisions)
    rows = [row.split()[:2] for row in (tmp_path / "out" / b.KITTI).read_text().splitlines()]
    assert rows == [["car", "0.00"], ["bicycle", "0.00"], ["car", "0.50"]]
    assert (tmp_path / "out/train/label_2/img_002.txt").read_text() == b.kitti_file(2).splitlines(True)[0]


def test_coco_gets_a_new_id_and_its_own_files_category(tmp_path):
    def without_bicycles(document):
        document["categories"] = [{"id": 3, "name": "car"}]
        document["annotations"] = [{**document["annotations"][0], "category_id": 3, "segmentation": []}]

    root = b.build("coco", tmp_path / "in", b.edit_json(without_bicycles, ["val"]))
    fixed(
        root,
        *(
            suspect("suspect-missing-box", name, (x, 90, 9, 10.5), "img_007")
            for name, x in (("car", 5), ("bicycle", 50))
        ),
    )
    document = json.loads((tmp_path / "out" / b.VAL_JSON).read_text())
    assert [(each["id"], each["name"]) for each in document["categories"]] == [(3, "car"), (1, "bicycle")]
    common = {"image_id": 107, "area": 94.5, "iscrowd": 0, "segmentation": []}
    assert document["annotations"][1:] == [
        {"id": 9013, "category_id": 1, "bbox": [50, 90, 9, 10.5], **common},
        {"id": 9014, "category_id": 3, "bbox": [5, 90, 9, 10.5], **common},
    ]


def test_a_kitti_row_goes_before_the_ignore_regions(tmp_path):
    region = b.kitti_row("DontCare", (0, 0, 9, 9))
    root = b.build("kitti", tmp_path / "in", b.add(b.KITTI, (b.kitti_file(3) + region).replace("\n", "\r\n").strip()))
    fixed(root, ADD)
    new = "car 0.00 0 -10 60.00 70.00 80.00 95.00 -1 -1 -1 -1000 -1000 -1000 -10\n"
    assert (tmp_path / "out" / b.KITTI).read_bytes().decode() == (b.kitti_file(3) + new + region).replace("\n", "\r\n")


def test_a_yolo_background_gets_a_label_file_with_unlabelled_keypoints(tmp_path):
    with_points = b.rewrite("labels/*/*.txt", lambda text: text.replace("\n", " 0.5 0.5 2\n"))
    root = b.build("yolo", tmp_path / "in", with_points, b.config("nc:", "kpt_shape: [1, 3]\nnc:"), b.remove(b.YOLO))
    fixed(root, ADD)
    assert (tmp_path / "out" / b.YOLO).read_text() == "1 0.437500 0.687500 0.125000 0.208333 0 0 0\n"


def test_a_box_may_move_to_its_mask(tmp_path):
    root = b.build("coco", tmp_path / "in", b.annotation(segmentation=MASK, bbox=[60, 63, 37, 33]))
    fixed(root, suspect("suspect-box", "bicycle"))
    assert b.boxes_of(dsguard.load(tmp_path / "out")) == b.expected_boxes()


def test_a_removal_overtakes_the_edits_of_what_it_removes(tmp_path):
    report = fixed(b.build("coco", tmp_path / "in"), ADD, RELABEL, suspect("suspect-pairing"))
    assert report.changes == {"suspect-pairing": 1}
    assert "2 decisions are about what another removes" in report.dataset.remarks


@pytest.mark.parametrize(
    ("fmt", "change", "found", "why"),
    [
        ("coco", None, suspect("suspect-class", "cars"), "no class 'cars' (is it car?)"),
        ("coco", None, suspect("suspect-class"), "it has no suggestion"),
        ("kitti", None, suspect("suspect-missing-box", "car", (150, 9, 20, 20)), "is not inside the 160x120 image"),
        ("voc", None, suspect("suspect-box", "car", (50, 9, -5, 20)), "has no area"),
        ("coco", b.annotation(segmentation=MASK), MOVE, "would stay behind"),
        ("yolo", b.yolo(POLYGON), MOVE, "would stay behind"),
        ("yolo", b.yolo(POLYGON), ADD, "the rows are outlines"),
    ],
)
def test_what_has_no_repair_is_not_offered_and_is_refused(fmt, change, found, why, tmp_path):
    root = b.build(fmt, tmp_path / "in", *filter(None, [change]))
    report = audit(root, found)
    assert [each.repairs for each in report.sections if each.rule.startswith("suspect")] == [[None]]
    assert why in refusal(root, saved(tmp_path, *marked(report, "apply", "suspect")))


@pytest.mark.parametrize(
    ("suspects", "change", "why"),
    [
        ([RELABEL], b.annotation(bbox=[94, 63, 37, 33]), "Entry 1 (apply suspect-class at annotations/"),
        ([RELABEL], b.annotation(category_id=1), "its record has changed or is gone"),
        ([ADD], b.image(file_name="img_005.jpg"), "its record has changed or is gone"),
        ([suspect("suspect-pairing")], b.annotation(bbox=[9, 63, 37, 33]), "its record has changed"),
        ([suspect("poor-image")], b.add(b.JPEG, b.picture(11)), "its record has changed"),
        ([ADD], b.annotation(category_id=2, bbox=[61, 70, 20, 25]), "its box is already there"),
        ([ADD, suspect("suspect-box", "car", FREE_BOX)], None, "another decision puts it there"),
        ([RELABEL, suspect("suspect-box", "car", FREE_BOX)], None, "it contradicts apply suspect-class"),
    ],
)
def test_what_no_longer_fits_is_refused(suspects, change, why, tmp_path):
    decisions = accepted(root := b.build("coco", tmp_path / "in"), *suspects)
    if change:
        change(root)
    assert why in refusal(root, decisions)


def test_a_box_is_not_removed_for_want_of_the_field(tmp_path):
    [entry] = marked(audit(root := b.build("coco", tmp_path / "in"), MOVE), "apply")
    del entry["suggestion"]
    assert "it has no suggestion" in refusal(root, saved(tmp_path, entry))


def test_an_edit_that_did_not_reach_the_copy_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(CocoEditor, "save", lambda self: None)
    root = b.build("coco", tmp_path / "in")
    decisions = accepted(root, ADD, suspect("suspect-class", "car"), suspect("suspect-box", position=0))
    assert refusal(root, decisions).count("the copy does not read back") == 3


def test_a_kept_missing_box_is_known_by_where_it_is(tmp_path):
    root, other = b.build("coco", tmp_path / "in"), suspect("suspect-missing-box", "car", (0, 100, 20, 20))
    kept = marked(audit(root, ADD, RELABEL), "keep")
    again = suspect("suspect-missing-box", "person", (62, 72, 20, 25))
    report = audit(root, other, again, RELABEL, decisions=saved(tmp_path, *kept))
    [new] = report.findings
    assert (new.suggestion.bbox, report.summary.known) == ((0, 100, 20, 20), 2)
    assert new.fingerprint not in {each["fingerprint"] for each in kept}


def test_a_kept_finding_that_a_repair_ends_is_not_called_outdated(tmp_path):
    report = audit(root := b.build("coco", tmp_path / "in"), RELABEL, suspect("suspect-pairing"))
    decisions = saved(tmp_path, *marked(report, "keep", "suspect-class"), *marked(report, "apply", "suspect-pairing"))
    assert dsguard.fix(root, dry_run=True, decisions=decisions).dataset.remarks == []


def test_a_check_does_not_speak_for_the_audit(tmp_path):
    report = audit(root := b.build("coco", tmp_path / "in"), RELABEL)
    assert [each.repairs for each in report.sections] == [["class set to person"]]
    baseline, decisions = b.put(tmp_path / "baseline.json", report.to_json()), saved(tmp_path, *marked(report, "keep"))
    assert dsguard.check(root, baseline=baseline).dataset.remarks == []
    report = dsguard.check(root, select="suspect-box,empty-box", decisions=decisions)
    assert report.dataset.remarks == ["only `dsguard audit` looks for suspect-box"]
    with pytest.raises(dsguard.UsageError, match="nothing would be checked"):
        dsguard.check(root, select="suspect-box")
