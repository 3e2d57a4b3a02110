"""`--decisions` about the findings of `check`."""

import json

import pytest

import dsguard
from dsguard.checking.decisions import read_decisions
from tests import builders as b
from tests.repair.deciding import marked, saved
from tests.rules.changes import each_annotation
from tests.test_schemas import validator

EMPTY = b.kitti_row("car", (50, 20, 50, 40))
CROSSING = b.kitti_row("car", (140, 20, 163, 40))


def with_rows(folder, *rows):
    return b.build("kitti", folder / "in", b.add(b.KITTI, "".join(rows) + b.kitti_file(3)))


def rows_of(folder):
    return (folder / "out" / b.KITTI).read_text().removesuffix(b.kitti_file(3))


def test_only_what_is_marked_is_repaired(tmp_path):
    root = with_rows(tmp_path, EMPTY, CROSSING)
    report = dsguard.check(root)
    assert [each.repairs for each in report.sections] == [["removed"], ["clipped"]]
    decisions = saved(tmp_path, *marked(report, "apply", "empty-box"))
    validator("decisions").validate(json.loads(decisions.read_text()))
    report = dsguard.fix(root, tmp_path / "out", decisions=decisions)
    assert (report.changes, rows_of(tmp_path)) == ({"empty-box": 1}, CROSSING)
    assert (report.summary.fixable, report.summary.fixable_unsafely) == (0, 1)
    report = dsguard.fix(root, decisions=decisions, dry_run=True, unsafe=True)
    assert report.changes == {"empty-box": 1, "box-crosses-border": 1}


def test_one_of_a_run_of_malformed_records_is_kept(tmp_path):
    root = b.build("coco", tmp_path / "in", each_annotation(lambda record: record["bbox"].pop()))
    before = dsguard.check(root)
    first, second, *others = marked(before, "keep", "malformed-record")
    after = dsguard.check(root, decisions=saved(tmp_path, second))
    left = [each["pointer"] for each in marked(after, "keep", "malformed-record")]
    assert left == [each["pointer"] for each in (first, *others)]


def test_a_withheld_repair_is_made(tmp_path):
    root = with_rows(tmp_path, *[EMPTY.replace("car", "bus")] * 2)
    decisions = saved(tmp_path, *marked(dsguard.check(root), "apply", "empty-box"))
    assert dsguard.fix(root, dry_run=True, unsafe=True).changes == {}
    assert dsguard.fix(root, dry_run=True, decisions=decisions).changes == {"empty-box": 2}


def test_the_second_of_two_equal_findings_is_kept(tmp_path):
    root = with_rows(tmp_path, EMPTY, second := EMPTY.replace("0.00 0", "0.50 1"))
    first, kept = marked(dsguard.check(root), "keep")
    report = dsguard.check(root, decisions=(decisions := saved(tmp_path, kept)))
    assert ([each.fingerprint for each in report.findings], report.summary.known) == ([first["fingerprint"]], 1)
    report = dsguard.fix(root, tmp_path / "out", unsafe=True, decisions=decisions)
    assert (rows_of(tmp_path), report.findings, report.summary.known) == (second, [], 1)


def test_a_kept_finding_is_followed_when_another_repair_changes_its_record(tmp_path):
    root = with_rows(tmp_path, "bad row\n", EMPTY.replace("20.00", "21.00"), EMPTY.replace("car", "Car"))
    entries = marked(dsguard.check(root), "keep", "empty-box")[1:]
    report = dsguard.fix(root, tmp_path / "out", unsafe=True, decisions=saved(tmp_path, *entries))
    assert report.changes == {"similar-class-names": 1, "malformed-record": 1, "empty-box": 1}
    assert (rows_of(tmp_path), report.findings, report.summary.known) == (EMPTY, [], 1)


def test_a_repair_of_every_box_is_not_made_if_one_is_kept(tmp_path):
    root = b.build(
        "voc", tmp_path / "in", b.voc(box=(0, 64, 30, 96)), b.line(b.XML, 6, b.voc_object("car", (0, 5, 9, 19)))
    )
    kept, other = marked(dsguard.check(root), "keep", "voc-zero-based")
    assert dsguard.fix(root, dry_run=True, unsafe=True, decisions=saved(tmp_path, kept)).changes == {}
    with pytest.raises(dsguard.UsageError, match=r"Entry 2 \(apply .*\): it contradicts keep voc-zero-based"):
        dsguard.fix(root, dry_run=True, decisions=saved(tmp_path, kept, other | {"decision": "apply"}))


def test_decisions_and_a_baseline_add_up_and_count_a_finding_once(tmp_path):
    root = with_rows(tmp_path, EMPTY, CROSSING)
    baseline = b.put(tmp_path / "baseline.json", dsguard.check(root).to_json())
    b.line(b.KITTI, 1, EMPTY * 2)(root)
    entries = [*marked(dsguard.check(root, baseline=baseline), "keep"), *marked(dsguard.check(root), "keep", "box-")]
    report = dsguard.check(root, baseline=baseline, decisions=saved(tmp_path, *entries))
    assert (report.findings, report.summary.known, report.dataset.remarks) == ([], 3, [])


def test_a_finding_that_has_become_worse_is_not_known(tmp_path):
    [entry] = marked(dsguard.check(root := with_rows(tmp_path, EMPTY)), "keep")
    assert not dsguard.check(root, decisions=saved(tmp_path, entry | {"severity": "note"})).ok


def test_a_stale_keep_stops_only_a_run_that_could_harm_its_record(tmp_path):
    decisions = saved(tmp_path, *marked(dsguard.check(root := with_rows(tmp_path, EMPTY)), "keep"))
    b.line(b.KITTI, 1, EMPTY.replace("20.00", "21.00"))(root)
    report = dsguard.fix(root, dry_run=True, decisions=decisions)
    assert report.dataset.remarks == [f"1 decision no longer matches the data: keep empty-box at {b.KITTI}:1"]
    with pytest.raises(dsguard.UsageError, match="--unsafe might change what was to be kept"):
        dsguard.fix(root, dry_run=True, unsafe=True, decisions=decisions)


def test_apply_needs_a_repair(tmp_path):
    root = with_rows(tmp_path, b.kitti_row("car", (93, 63, 130, 96)))
    report = dsguard.check(root)
    assert [each.repairs for each in report.sections] == [[None]]
    with pytest.raises(dsguard.UsageError, match=r"conflicting-labels .* dsguard has no repair for it"):
        dsguard.fix(root, dry_run=True, decisions=saved(tmp_path, *marked(report, "apply")))


ENTRY = {"rule": "empty-box", "fingerprint": "0", "decision": "keep"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(encoding, tmp_path):
    entry = ENTRY | {"decision": "Keep ", "note": "café"}
    text = json.dumps({"schema_version": 1, "decisions": [entry]}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    decisions = read_decisions(b.put(tmp_path / "decisions.json", text.encode(encoding)))
    assert (decisions.entries, decisions.marks[0].is_kept) == ([entry], True)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (None, "cannot be read: no such file"),
        ("", "is empty"),
        ('{"schema_version": 1, "decisions": [', "truncated"),
        ({"schema_version": 1, "findings": []}, "missing required field `decisions`"),
        ({"schema_version": 2, "decisions": []}, "schema version 2"),
        ([ENTRY, ENTRY | {"decision": "yes"}], "the decision 'yes' in entry 2"),
        ([ENTRY | {"suggestion": {"class": "car", "bbox": [1, 2]}}], "entry 1: Expected `array` of length 4"),
        ([ENTRY | {"rule": "no-box"}], "a rule that dsguard does not have in entry 1"),
        ([ENTRY, ENTRY, ENTRY | {"decision": "apply"}], "entry 1 is keep empty-box, and entry 3 is apply empty-box"),
    ],
)
def test_a_bad_file_is_refused(content, why, tmp_path):
    if content is not None:
        saved(tmp_path, *content) if isinstance(content, list) else b.put(tmp_path / "decisions.json", content)
    with pytest.raises(dsguard.UsageError, match=why):
        dsguard.check(tmp_path, decisions=tmp_path / "decisions.json")
