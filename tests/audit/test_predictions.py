import json
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

import dsguard
from dsguard.auditing.readings import READINGS
from dsguard.rules import RULES
from tests import builders as b
from tests.audit import scenes as s
from tests.cli.support import run
from tests.test_schemas import validator

pytest.importorskip("sklearn")


@pytest.fixture
def audit(tmp_path):
    def audit(*changes, predicted=lambda record: record, **keywords):
        found = s.predictions(tmp_path / "found.json", predicted)
        return s.audit(s.build(tmp_path / "data", *changes), predictions=found, **keywords)

    return audit


def test_sound_labels_are_quiet(audit):
    report = audit()
    assert report.findings == []
    assert "audited 30 images, where the predictions find 100% of the boxes" in report.dataset.remarks


def test_each_fault_is_named_once_with_the_right_label(audit):
    report, right = audit(s.FOUR_FAULTS), s.records(range(20))
    assert sorted(s.suspects(report)) == sorted(s.PLACES.items())
    for rule, row in (("suspect-class", 4), ("suspect-box", 20), ("suspect-missing-box", 59)):
        suggestion = s.first(report, rule).suggestion
        assert (suggestion.class_name, list(suggestion.bbox)) == (
            s.NAMES[right[row]["category_id"] - 1],
            right[row]["bbox"],
        )
    assert report.ok
    validator("report").validate(json.loads(report.to_json()))


def test_fingerprints_stay_as_users_stored_them(audit):
    dark = b.add("images/train/07.png", b"P5 160 112 255 " + bytes(range(16)) * 1120)  # no encoder can change its bytes
    findings = [*audit(s.FOUR_FAULTS, dark).findings, *audit(s.RENUMBERED).findings]
    assert {each.rule: each.fingerprint for each in findings if RULES[each.rule].needs_audit} == {
        "labels-miss-objects": "54c970654794eee82e955cb6c5e31b23",
        "poor-image": "ad3226a50dcc015ef56107f31b9e1798",
        "suspect-box": "2721f91e885263e346566fc40677d1fe",
        "suspect-class": "ad7da12bd3081d16d5cbc99877aed4d2",
        "suspect-missing-box": "a500027560fda6abd47dcfe80f24855a",
        "suspect-pairing": "9f6c3cc0ea1dbc8182b7eee43aebf5ce",
    }


def test_applied_suggestions_restore_the_labels(audit, tmp_path):
    findings = json.loads(audit(s.FOUR_FAULTS).to_json())["findings"]
    marks = [each | {"decision": "keep" if each["rule"] == "suspect-pairing" else "apply"} for each in findings]
    b.put(tmp_path / "marks.json", {"schema_version": 1, "decisions": [m for m in marks if "suspect" in m["rule"]]})
    dsguard.fix(tmp_path / "data", tmp_path / "fixed", decisions=tmp_path / "marks.json", config=False)
    assert s.suspects(s.audit(tmp_path / "fixed", predictions=tmp_path / "found.json")) == [
        ("suspect-pairing", "/images/12")
    ]


def test_findings_are_ranked_and_cut_at_the_least_score(audit):
    def less_sure(record):
        return record | {"score": {1: 0.4, 2: 0.99, 3: 0.8}.get(record["id"], 0.95)}

    wrong = s.each_record(lambda each: each["id"] <= 3 and each.update(category_id=each["category_id"] % 3 + 1))
    found = {least: s.suspects(audit(wrong, predicted=less_sure, min_score=least)) for least in (None, 0.3, 0.9)}
    assert {least: [int(pointer[-1]) for _, pointer in each] for least, each in found.items()} == {
        None: [1, 2],
        0.3: [1, 2, 0],
        0.9: [1],
    }


def test_hidden_pairing_hides_nothing_else(audit):
    assert ("suspect-missing-box", "/images/12") in s.suspects(audit(s.FOUR_FAULTS, ignore=["suspect-pairing"]))


def test_an_image_may_lack_several_boxes(audit):
    report = audit(b.edit_json(lambda document: document["annotations"].__delitem__(slice(3))))
    assert s.suspects(report) == [("suspect-missing-box", "/images/0")] * 3
    assert len({each.fingerprint for each in report.findings}) == len(report.findings)


@pytest.mark.parametrize(
    ("change", "keywords"),
    [
        (b.annotation(iscrowd=1), {}),
        (lambda root: None, {"map": {"ball": "DontCare"}}),
        (lambda root: None, {"classes": ["cone", "ball"], "drop_unlisted": True}),
    ],
)
def test_what_is_not_trained_is_not_missing(audit, change, keywords):
    assert s.suspects(audit(change, **keywords)) == []


def test_suggestion_has_the_name_in_the_files(audit):
    report = audit(b.edit_json(lambda document: document["annotations"].pop()), map=dict.fromkeys(s.NAMES, "thing"))
    assert s.first(report, "suspect-missing-box").suggestion.class_name in s.NAMES


@pytest.mark.parametrize(
    ("misread", "named"),
    [
        (lambda x, y, w, h: [x, s.H - y - h, w, h], "upside down"),
        (lambda x, y, w, h: [s.W - x - w, y, w, h], "mirrored"),
        (lambda x, y, w, h: [y * s.W / s.H, x * s.H / s.W, h * s.W / s.H, w * s.H / s.W], "x and y are exchanged"),
        (lambda x, y, w, h: [x, y * s.H / s.W, w, h * s.H / s.W], "y is taken as a fraction of the image's width"),
    ],
)
def test_misread_split_is_one_error(audit, misread, named):
    report = audit(s.each_record(lambda each: each.update(bbox=misread(*each["bbox"]), area=1), ["val"]))
    assert [("of val" in each, named in each) for each in s.messages(report)] == [(True, True)]
    assert (report.ok, s.suspects(report)) == (False, [])


def test_readings_differ_from_each_other():
    box = np.array([[0.1, 0.2, 0.45, 0.7]])
    found = {way.name: way.boxes(box, 2.0)[0].round(6).tolist() for way in READINGS}
    assert found["their xywh numbers are read as cxcywh"] == [-0.075, -0.05, 0.275, 0.45]
    assert found["turned a quarter clockwise"] == [0.3, 0.1, 0.8, 0.45]
    assert len({(way.step, *way.boxes(box, 1.5).round(6).ravel()) for way in READINGS}) == len(READINGS)


def test_renumbered_split_is_one_error(audit):
    report = audit(s.RENUMBERED)
    assert ["crate looks like ball" in each and "of val" in each for each in s.messages(report)] == [True]
    assert any(each.startswith("not audited one by one: the labels of val") for each in report.dataset.remarks)
    assert s.suspects(report) == []


def blurred(name):
    return repainted(name, lambda image: image.filter(ImageFilter.GaussianBlur(5)))


def repainted(name, paint):
    return lambda root: paint(Image.open(root / "images" / name)).save(root / "images" / name)


def test_poor_images(audit):
    dark, bright = (lambda image: image.point(lambda v: v // 8)), (lambda image: image.point(lambda v: 224 + v // 8))
    report = audit(blurred("train/03.png"), repainted("train/04.png", dark), repainted("val/25.png", bright))
    assert sorted(
        (each.image[-6:], each.message.split(" is ")[1].split(":")[0])
        for each in report.findings
        if each.rule == "poor-image"
    ) == [("03.png", "blurred"), ("04.png", "dark"), ("25.png", "bright")]


def yolo_rows(folder, outline=False, confidence=" 0.9"):
    for number in range(30):
        rows = []
        for label, x, y, w, h in s.objects(number):
            numbers = [x, y, x + w, y, x + w, y + h, x, y + h] if outline else [x + w / 2, y + h / 2, w, h]
            rows.append(
                f"{label} {' '.join(str(v / (s.W, s.H)[at % 2]) for at, v in enumerate(numbers))}{confidence}\r\n"
            )
        b.put(folder / f"labels/{number:02d}.txt", "".join(rows))
    return folder


@pytest.mark.parametrize(("to", "outline"), [("coco", True), ("yolo", False), ("voc", False), ("kitti", False)])
def test_yolo_rows_fit_every_format(to, outline, tmp_path):
    dsguard.convert(s.build(tmp_path / "coco", s.FOUR_FAULTS), tmp_path / "data", to=to, config=False)
    rows, classes = yolo_rows(tmp_path / "found", outline), s.NAMES
    assert sorted(
        rule for rule, _ in s.suspects(s.audit(tmp_path / "data", predictions=rows, classes=classes))
    ) == sorted(s.PLACES)


def test_ultralytics_results_name_images_by_stem_and_count_classes_from_1(tmp_path):
    dsguard.convert(s.build(tmp_path / "coco"), tmp_path / "data", to="yolo", config=False)
    found = s.predictions(tmp_path / "found.json", lambda each: each | {"image_id": each["image_id"] - 1})
    report = s.audit(tmp_path / "data", predictions=found)
    assert s.suspects(report) == []
    assert any("read as positions from 1" in each for each in report.dataset.remarks)


def test_class_numbers_from_0_are_followed_and_named(audit):
    report = audit(predicted=lambda each: each | {"category_id": each["category_id"] - 1})
    assert s.suspects(report) == []
    assert any("read as positions from 0, which fits 60 of 60" in each for each in report.dataset.remarks)


def test_it_says_where_it_did_not_look(audit):
    def elsewhere(record):
        return record | {"image_id": record["image_id"] + 100 * (record["image_id"] > 20)}

    remarks = audit(b.annotation(bbox=[1, 2]), predicted=elsewhere).dataset.remarks
    assert "not audited: 10 images with no prediction" in remarks
    assert "not audited: 1 image with unreadable or misread labels" in remarks
    assert any("names 10 images that the dataset lacks" in each for each in remarks)


def test_split_with_no_labels_is_not_all_missing(audit):
    report = audit(b.edit_json(lambda document: document["annotations"].clear(), ["val"]))
    assert s.suspects(report) == []
    assert "not audited: 10 images in val, with no boxes at all" in report.dataset.remarks


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda each: {key: each[key] for key in each if key != "score"}, "missing required field `score`"),
        (lambda each: each | {"score": 95}, "has the confidence 95"),
        (lambda each: each | {"image_id": each["image_id"] + 100}, "none that it has"),
        (lambda each: each | {"bbox": [v / 4 for v in each["bbox"]]}, "finds almost none"),
        (lambda each: each | {"category_id": 70}, "finds almost none"),
        (
            lambda each: each | {"bbox": [*each["bbox"][:2], *np.add(each["bbox"][:2], each["bbox"][2:]).tolist()]},
            "seem to be xyxy",
        ),
    ],
)
def test_wrong_predictions_are_not_blamed_on_the_labels(audit, change, said):
    with pytest.raises(dsguard.UsageError, match=said):
        audit(predicted=change)


def test_ids_that_repeat_across_splits_are_refused(audit):
    def from_1(document):
        for record in document["images"]:
            record["id"] -= 20
        for record in document["annotations"]:
            record["image_id"] -= 20

    with pytest.raises(dsguard.UsageError, match=r"could be images/train/00\.png or images/val/20\.png"):
        audit(b.edit_json(from_1, ["val"]))


def test_command_line(tmp_path):
    root = s.build(tmp_path / "data", s.FOUR_FAULTS)
    done = run("audit", root, "--predictions", s.predictions(tmp_path / "found.json"), "--strict")
    assert done.exit_code == 1
    assert f"0.95  {s.FILES['train']}#/annotations/4" in done.stdout
    done = run("audit", root, "--predictions", yolo_rows(tmp_path / "rows", confidence=""))
    assert (done.exit_code, "save_conf=True" in done.stderr) == (2, True)


def test_terminal_leads_to_the_page_and_to_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    s.build(tmp_path / "data", s.FOUR_FAULTS)
    flags = ["--predictions", s.predictions(tmp_path / "found.json").name, "--map", "ball=orb"]
    to_page, to_fix = re.findall(r"`dsguard (.*)`", run("audit", "data", *flags).stdout)
    assert to_page == "audit data --map ball=orb --predictions found.json --html data-review.html"
    assert to_fix == "fix data data-fixed --map ball=orb --decisions decisions.json"
    assert "Open data-review.html" in run(*shlex.split(to_page)).stdout
    assert "suspect-class" in (tmp_path / "data-review.html").read_text()
    assert "--decisions" not in run("audit", s.build(tmp_path / "sound"), *flags).stdout


def test_detector_with_another_class_list_is_not_blamed_on_training(audit):
    with pytest.raises(dsguard.UsageError, match="another class list"):
        audit(predicted=lambda each: each | {"category_id": {1: 2, 2: 1, 3: 3}[each["category_id"]]})


def test_detector_may_number_the_classes_as_the_files_do(tmp_path):
    report = s.audit(s.build(tmp_path / "data"), predictions=yolo_rows(tmp_path / "rows"), classes=s.NAMES[::-1])
    assert s.suspects(report) == []
    assert any("before --classes and --map, which fits 60 of 60" in each for each in report.dataset.remarks)


def test_id_does_not_lead_an_unknown_file_to_another_image(audit):
    def named(record):
        return record | {"file_name": f"{record['image_id'] - 1:02d}.png" if record["image_id"] > 1 else "other.png"}

    assert "--predictions names 1 image that the dataset lacks (other.png)" in audit(predicted=named).dataset.remarks


def test_folds_that_share_pictures_share_their_predictions(audit):
    def val_as_test(root):
        shutil.copytree(root / "images/val", root / "images/test", dirs_exist_ok=True)
        shutil.copy(root / s.FILES["val"], root / "annotations/instances_test.json")

    remarks = audit(val_as_test).dataset.remarks
    assert "audited 40 images, where the predictions find 100% of the boxes" in remarks


def test_rotated_results_have_an_outline_and_no_box(audit):
    def rotated(record):
        x, y, w, h = record.pop("bbox")
        return record | {"poly": [x + w / 2, y, x + w, y + h / 2, x + w / 2, y + h, x, y + h / 2]}

    assert sorted(s.suspects(audit(s.FOUR_FAULTS, predicted=rotated))) == sorted(s.PLACES.items())


def test_rows_with_keypoints(tmp_path):
    root = s.build(tmp_path / "data", s.each_record(lambda each: each.update(keypoints=[*each["bbox"][:2], 2] * 3)))
    points = " 0.5 0.5 0.8" * 3
    report = s.audit(root, predictions=yolo_rows(tmp_path / "rows", confidence=f"{points} 0.9"))
    assert "only upright boxes are audited, and not keypoints" in report.dataset.remarks
    assert s.suspects(report) == []
    with pytest.raises(dsguard.UsageError, match="has no confidence"):
        s.audit(root, predictions=yolo_rows(tmp_path / "rows", confidence=points))


def test_it_says_what_it_left_out_of_the_predictions(audit, monkeypatch):
    monkeypatch.setattr("dsguard.auditing.predictions._MOST_IN_AN_IMAGE", 2)
    remarks = audit(labels_only=True).dataset.remarks
    assert "in 30 images, only the 2 most confident predictions are used" in remarks
    assert any(each.startswith("poor-image did not look") for each in remarks)
