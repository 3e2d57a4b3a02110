"""Every way in which a rule fires. The tests share one check of each case, so they run in one process."""

from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from dsguard.api import checks
from dsguard.checking.baseline import read_baseline
from dsguard.checking.inspection import run_rules
from dsguard.core.report import Report
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.trainers import TRAINERS
from tests import builders as b
from tests.baselines.stored import FINGERPRINTS, fingerprints_of
from tests.rules.cases import FIRING_CASES

pytestmark = pytest.mark.xdist_group("catalogue")


class Checked(NamedTuple):
    report: Report
    with_baseline: Report
    cases: set


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")

    @cache
    def check(name):
        (rule, case), inspections = FIRING_CASES[name], []
        with patch.object(checks, "run_rules", lambda *given: inspections.append(run_rules(*given)) or inspections[0]):
            report = case.check(case.build(folder / name / "data"))
        stored = FINGERPRINTS.get(name, {}).items()
        findings = [{"rule": rule, "severity": level, "fingerprint": key} for key, level in stored]
        baseline = {"schema_version": 1, "summary": {"known": 0}, "findings": findings, "truncated": False}
        [inspection] = inspections
        options = replace(inspection.options, baseline=read_baseline(b.put(folder / name / "known.json", baseline)))
        with_baseline = replace(inspection, context=Context(inspection.data, options)).report()
        return Checked(report, with_baseline, {each.found.case for each in inspection.violations})

    return check


@pytest.mark.parametrize("name", FIRING_CASES)
def test_one_cause_gives_one_finding_at_each_place(name, checked):
    (rule, case), report = FIRING_CASES[name], checked(name).report
    findings = [finding for finding in report.findings if finding.rule == rule]
    assert [(finding.severity, finding.place) for finding in findings] == [(case.severity, at) for at in case.places]
    for finding in findings:
        assert case.says in finding.message
        assert finding.hint
    assert {other.rule for other in report.findings if other.severity != "note"} <= {rule, *case.also}
    assert fingerprints_of(report, rule) == FINGERPRINTS.get(name), "see tests/baselines/stored.py"


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_stored_baseline_still_holds(name, checked):
    (rule, case), report = FIRING_CASES[name], checked(name).with_baseline
    assert (fingerprints_of(report, rule), report.summary.known) == ({}, len(case.places))


def test_every_case_is_really_emitted_and_trainers_know_no_others(checked):
    emitted = {RULES["smoke-failure"], RULES["merge-conflict"]}  # tests/smoke and tests/preparing fire these
    emitted |= {rule for rule in RULES.values() if rule.needs_audit}  # and tests/audit these
    emitted |= {case for name in FIRING_CASES for case in checked(name).cases}
    # A rule with cases may only stand for them all.
    assert [case for rule in RULES.values() for case in rule.cases[bool(rule.cases[1:]) :] if case not in emitted] == []
    reachable = emitted | {case.parent for case in emitted}
    for trainer in TRAINERS.values():
        tables = trainer.effects, *trainer.formats.values(), *trainer.tasks.values()
        assert [case for effects in tables for case in effects if case not in reachable] == [], trainer.name
