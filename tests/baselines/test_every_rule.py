"""Fingerprints are stored for every way in which a rule fires. tests/rules/test_catalogue.py holds them to the code."""

import json
import subprocess
import sys

from dsguard.rules import RULES
from tests.baselines.stored import FINGERPRINTS
from tests.rules.cases import FIRING_CASES
from tests.smoke.support import FINGERPRINTS as SMOKE_FINGERPRINTS


def test_every_case_has_its_fingerprints_stored():
    assert [name for name in FIRING_CASES if name not in FINGERPRINTS] == [], "run python -m tests.baselines.stored"


def test_every_rule_has_a_stored_fingerprint():
    listing = json.loads(subprocess.check_output([sys.executable, "-m", "dsguard", "rules", "--output", "json"]))
    stored = {rule for name, (rule, _) in FIRING_CASES.items() if FINGERPRINTS.get(name)}
    stored |= {"smoke-failure"} if SMOKE_FINGERPRINTS else set()
    audited = {name for name, rule in RULES.items() if rule.needs_audit}  # tests/audit holds their fingerprints
    assert {rule["name"] for rule in listing["rules"]} == stored | audited | {"merge-conflict"}  # it takes no baseline
