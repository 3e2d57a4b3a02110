import pytest

import dsguard
from dsguard.rules import RULES
from tests import builders as b
from tests.rules.cases import FIRES, QUIET, QUIET_CASES


@pytest.mark.parametrize("name", QUIET_CASES)
def test_near_miss_is_quiet(name, tmp_path):
    rule, case = QUIET_CASES[name]
    report = case.check(case.build(tmp_path))
    assert [f for f in report.findings if f.rule == rule or (f.severity != "note" and f.rule not in case.also)] == []


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_sound_data_is_quiet(fmt, tmp_path):
    assert dsguard.check(b.build(fmt, tmp_path)).findings == []


@pytest.mark.parametrize("name", RULES)
def test_rule_is_documented_and_tested(name):
    rule = RULES[name]
    assert all(text.endswith((".", '."')) for text in (rule.summary, rule.consequence, rule.hint))
    assert rule.doc.split("\n\n")[2].lstrip().startswith("Fix: ")
    # tests/audit, tests/smoke and tests/preparing fire the others
    if not RULES[name].needs_audit and name not in ("smoke-failure", "merge-conflict"):
        assert FIRES[name]
        assert QUIET[name]


def test_every_fault_is_reported_in_one_run(tmp_path):
    def spoil(document):
        document["annotations"][0]["bbox"] = [1, 2]
        document["annotations"][1].update(id=9000, category_id=-1, bbox=[5, 5, -1, 4])
        document["annotations"][2].update(image_id=1, segmentation=[[1, 2]])

    b.build("coco", tmp_path, b.edit_json(spoil), b.truncate(b.VAL_JSON), b.remove(b.JPEG))
    assert {f.rule for f in dsguard.check(tmp_path).findings if f.severity == "error"} == {
        *("unreadable-file", "malformed-record", "duplicate-id", "label-out-of-range", "inverted-box"),
        *("orphan-annotation", "bad-polygon", "missing-image"),
    }


def test_a_slip_in_a_class_name_suggests_the_map(tmp_path):
    report = dsguard.check(b.build("voc", tmp_path, b.voc(name="Bi cycle")), classes=b.NAMES)
    assert "--map 'Bi cycle=bicycle'" in report.findings[0].hint
