"""`carried_over` lists a fault exactly when the output still has it."""

import pytest

import dsguard
from tests import builders as b
from tests.rules.cases import FIRES


def rules_of(findings):
    return {finding.rule for finding in findings if finding.severity != "note"}


@pytest.mark.parametrize(("to", "is_carried"), [("coco", True), ("kitti", True), ("yolo", False)])
def test_a_box_that_the_writer_clips(to, is_carried, tmp_path):
    b.build("coco", tmp_path / "data", b.annotation(bbox=[140, 63, 37, 33]))
    result = dsguard.convert(tmp_path / "data", tmp_path / "out", to=to)
    assert rules_of(result.carried_over) == ({"box-crosses-border"} if is_carried else set())


def test_a_fault_of_a_record_that_was_left_out(tmp_path):
    b.build("coco", tmp_path / "data", b.annotation(bbox=[140, 63, 37, 33]), b.remove(b.JPEG))
    assert dsguard.convert(tmp_path / "data", tmp_path / "out", to="coco", skip_invalid=True).carried_over == []


@pytest.mark.parametrize("to", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("rule", [rule for rule, cases in FIRES.items() if cases[0].severity == "warning"])
def test_a_check_of_the_output_finds_what_was_listed(rule, to, tmp_path):
    case = FIRES[rule][0]
    result = dsguard.convert(case.build(tmp_path / "data"), tmp_path / "out", to=to, skip_invalid=True)
    assert (rule in rules_of(result.carried_over)) == (rule in rules_of(dsguard.check(tmp_path / "out").findings))
