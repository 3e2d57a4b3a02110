"""The one table of known crashes, which both the smoke stage and `dsguard explain` read."""

import re

from dsguard.smoke.diagnosis.causes.cause import Cause, Match, normalised
from dsguard.smoke.diagnosis.causes.data import DATA_CAUSES
from dsguard.smoke.diagnosis.causes.training import CUBLAS_FAILED, TRAINING_CAUSES
from dsguard.smoke.diagnosis.tracebacks import clean_log

__all__ = ["CAUSES", "Cause", "Match", "cause_named", "matches"]

CAUSES = (*TRAINING_CAUSES, *DATA_CAUSES)
_ASSERTION = re.compile(r"thread:\[[\d,]+\]assertion")


def cause_named(name: str) -> Cause:
    return next(cause for cause in CAUSES if cause.name == name)


def matches(text: str) -> list[Match]:
    """The causes that a log or an error shows, one for each name, the likeliest first.

    A specific message beats an ambiguous one. Between equals the later wins, since it is what ended the run.
    """
    text = clean_log(text)
    without_noise = normalised(text)
    if _ASSERTION.search(without_noise):  # cuBLAS is only the next call to fail
        without_noise = without_noise.replace(normalised(CUBLAS_FAILED), "")
    found = [match for cause in CAUSES if (match := cause.find_in(text, without_noise))]
    best: dict[str, Match] = {}
    for match in sorted(found, key=lambda match: (not match.specific, -match.end)):
        best.setdefault(match.cause.name, match)
    return list(best.values())
