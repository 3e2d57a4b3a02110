import json
import shutil
from functools import partial

import pytest

import dsguard
from dsguard.checking.baseline import read_baseline
from dsguard.core.options import CheckOptions
from dsguard.core.schemas import TableName
from dsguard.rules.smoke import smoke_failure
from tests import builders as b
from tests.inspecting import inspect_dataset

INVERTED = b.kitti(box=(130, 63, 93, 96))
CROSSING = b.kitti(box=(150, 63, 170, 96))


@pytest.fixture
def accept(tmp_path):
    """Builds a dataset, and stores its report. Returns the paths of both."""

    def build(fmt, *changes, **options):
        root = b.build(fmt, tmp_path / "data", *changes)
        report = dsguard.check(root, **{"max_findings": 0} | options)
        assert report.findings
        return root, b.put(tmp_path / "known.json", report.to_json())

    return build


def test_known_findings_are_in_one_count_only(accept):
    root, known = accept("kitti", INVERTED)
    assert dsguard.check(root).summary.known == 0
    b.line(b.KITTI, 1, lambda row: row + b.kitti_row("car", (50, 50, 70, 70)))(root)
    report = dsguard.check(root, baseline=known)
    summary = report.summary
    assert (report.ok, report.findings, report.truncated, report.dataset.remarks) == (True, [], False, [])
    assert (summary.known, summary.errors, summary.by_rule, summary.fixable) == (1, 0, {}, 0)


def test_a_second_identical_fault_is_new(accept):
    root, known = accept("kitti", INVERTED)
    b.line(b.KITTI, 2, lambda row: row * 2)(root)
    report = dsguard.check(root, baseline=known)
    assert (report.summary.known, report.summary.fixable) == (1, 1)
    assert report.findings == dsguard.check(root).findings[1:]


def test_it_is_exact_past_the_cap(accept):
    root, known = accept("kitti", classes=["car"])
    b.line("val/label_2/img_007.txt", 1, lambda row: row + b.kitti_row("tram", (50, 50, 70, 70)))(root)
    report = dsguard.check(root, classes=["car"], baseline=known, max_findings=1)
    assert ([f.message for f in report.findings], report.summary.known) == (["tram is not listed"], 11)
    assert report.sections[0].tally == {"tram": 1}
    assert [subject.row for subject in report.sections[0].subjects] == [15]


def test_a_finding_is_new_when_it_gets_worse_and_not_when_it_gets_milder(accept, tmp_path):
    def config(severity):
        return b.put(tmp_path / "dsguard.toml", f'[rules.box-crosses-border]\nseverity = "{severity}"\n')

    root, known = accept("kitti", CROSSING)
    worse = dsguard.check(root, baseline=known, config=config("error"))
    assert (worse.ok, worse.summary.known) == (False, 0)
    assert not any("no longer" in remark for remark in worse.dataset.remarks)
    assert dsguard.check(root, baseline=known, config=config("note")).summary.known == 1
    assert dsguard.check(root, baseline=known, strict=True).ok


def text_id_of_an_image(root):
    b.annotation(id=9007)(root)
    b.rewrite(b.JSON, lambda text: text.replace(": 103,", ': "x",'))(root)


def pixels_in(number):
    return b.line(f"labels/train/img_00{number}.txt", 2, "0 90 60 30 30\n")


@pytest.mark.parametrize(
    ("fmt", "before", "after", "rule"),
    [
        ("coco", b.without("annotations", "area"), b.annotation(area=1221, iscrowd=None), "missing-field"),
        ("coco", b.image(width=5), b.image(width=500), "size-mismatch"),
        ("coco", b.annotation(area=5000), b.annotation(area=9000), "bad-area"),
        ("coco", b.remove(b.JPEG), b.remove("images/train/img_004.jpg"), "missing-image"),
        ("coco", b.annotation(id="a"), text_id_of_an_image, "unsafe-id"),
        ("yolo", b.rewrite(b.YOLO, "\ufeff{}".format), b.yolo("2 0,5 0,5 0,2 0,2"), "nonstandard-syntax"),
        ("kitti", b.kitti(box=(130, 63, 93, 96)), b.kitti(box=(131, 63, 93, 96)), "inverted-box"),
        ("yolo", pixels_in(3), pixels_in(4), "wrong-box-convention"),
    ],
)
def test_another_fault_is_not_taken_for_the_known_one(accept, fmt, before, after, rule):
    root, known = accept(fmt, before)
    after(root)
    assert dsguard.check(root, baseline=known).summary.by_rule == {rule: 1}


def test_it_does_not_matter_where_the_images_lie_or_that_the_labels_are_zipped(tmp_path):
    root = b.build(
        "voc", tmp_path / "data", b.voc(box=(5, 5, 5, 5)), b.copy("JPEGImages/img_001.jpg", "JPEGImages/x.jpg")
    )
    images = (root / "JPEGImages").rename(tmp_path / "JPEGImages")
    known = b.put(tmp_path / "known.json", dsguard.check(root, images=images).to_json())
    report = dsguard.check(shutil.make_archive(root, "zip", root), images=images, baseline=known)
    assert (report.findings, report.summary.known) == ([], 2)


def test_mended_findings_are_pointed_out_unless_their_rule_did_not_run(accept):
    root, known = accept("kitti", INVERTED, b.remove("val/image_2/img_006.png"))
    hidden = dsguard.check(root, baseline=known, ignore="inverted-box", labels_only=True)
    assert (hidden.dataset.remarks, hidden.summary.known) == ([], 0)
    b.kitti()(root)
    assert dsguard.check(root, baseline=known).dataset.remarks == ["1 finding of the baseline no longer occurs"]


def test_an_unread_record_does_not_pass_in_silence(accept):
    root, known = accept("kitti", b.line(b.KITTI, 2, "car 1 2\n"))
    report = dsguard.check(root, baseline=known)
    assert (report.ok, report.dataset.remarks) == (
        True,
        ["1 file or record could not be read, already in the baseline"],
    )


def test_a_known_fault_is_not_trained_on_and_a_failed_run_is_never_known(accept):
    root, known = accept("kitti", INVERTED)
    crash = [smoke_failure.in_file("it crashed", None)]
    b.put(known, inspect_dataset(root).report(failures=crash).to_json())
    inspection = inspect_dataset(root, options=CheckOptions(baseline=read_baseline(known)))
    assert inspection.invalid(TableName.ANNOTATIONS).nonzero()[0].tolist() == [7]
    assert inspection.report(failures=crash).summary.by_rule == {"smoke-failure": 1}


def test_fix_mends_known_faults_and_judges_the_copy_by_the_baseline(accept, tmp_path):
    root, known = accept("kitti", INVERTED, b.remove("val/image_2/img_006.png"))
    report = dsguard.fix(root, tmp_path / "copy", baseline=known)
    assert (report.ok, report.changes, report.summary.known) == (True, {"inverted-box": 1}, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_that_powershell_wrote(accept, encoding):
    root, known = accept("kitti", INVERTED)
    known.write_text(known.read_text(), encoding=encoding)
    assert dsguard.check(root, baseline=known).ok


def test_text_that_utf8_cannot_hold(accept):
    root, known = accept(
        "coco", b.annotation(bbox="\ud800"), b.edit_json(lambda d: d["categories"][0].update(name="\udc00"))
    )
    assert dsguard.check(root, baseline=known).findings == []


def report_with(**fields):
    return json.dumps({"schema_version": 1, "summary": {}, "findings": [], "truncated": False} | fields)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: no such file"),
        ("", "is empty"),
        (report_with()[:-9], "not a dsguard report"),
        (b"\xff\xfe\x00\xd8", "not a dsguard report"),
        ('{"x": ' + "[" * 100_000, "not a dsguard report"),
        (b.coco_file([0]), "not a dsguard report"),
        (report_with(findings=[{"rule": "empty-box", "severity": "error"}]), "fingerprint"),
        (report_with(schema_version=2, findings=None), "schema version 2"),
        (report_with(truncated=True), "is capped.*--max-findings 0"),
        (report_with(summary={"known": 3}), "made with a baseline.*--no-baseline"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("command", [dsguard.check, partial(dsguard.fix, dry_run=True)], ids=["check", "fix"])
def test_a_bad_baseline_is_refused_before_the_dataset_is_opened(command, content, message, tmp_path):
    if content is not None:
        b.put(tmp_path / "known.json", content)
    with pytest.raises(dsguard.UsageError, match=message):
        command(tmp_path / "absent", baseline=tmp_path / "known.json")
