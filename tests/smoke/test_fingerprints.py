"""A failed run keeps its fingerprint from one release to the next. Those with a module or a file are in test_blame."""

import sys
from pathlib import Path

import pytest

import dsguard
from tests.smoke.support import FINGERPRINTS, failure

MESSAGES = [line.split("\t") for line in Path(__file__).with_name("messages.tsv").read_text().splitlines()]
SCRIPTS = {cause: f"raise SystemExit({message!r})" for cause, message in reversed(MESSAGES)}
SCRIPTS["no-training-step"] = "pass"


@pytest.mark.parametrize("cause", FINGERPRINTS["commands"])
def test_a_command_that_fails(cause, data):
    report = dsguard.smoke_train(data, command=[sys.executable, "-c", SCRIPTS[cause]], device="cpu")
    assert (report.smoke.cause, failure(report).fingerprint) == (cause, FINGERPRINTS["commands"][cause])
