"""The one table of known crashes, which both the smoke stage and `dsguard explain` read."""

from dsguard.smoke.diagnosis.causes.cause import Cause, Log, Match
from dsguard.smoke.diagnosis.causes.data import DATA_CAUSES
from dsguard.smoke.diagnosis.causes.training import TRAINING_CAUSES

__all__ = ["CAUSES", "Cause", "Match", "cause_named", "matches"]

CAUSES = (*TRAINING_CAUSES, *DATA_CAUSES)


def cause_named(name: str) -> Cause:
    return next(cause for cause in CAUSES if cause.name == name)


def matches(text: str) -> list[Match]:
    """The causes that a log or an error shows, one for each name, the likeliest first.

    A telling message beats a vague one. Between equals the later wins, since it is what ended the run.
    """
    log = Log(text)
    found = [match for cause in CAUSES if (match := cause.find_in(log))]
    best: dict[str, Match] = {}
    for match in sorted(found, key=lambda match: (not match.telling, -match.end)):
        best.setdefault(match.cause.name, match)
    return list(best.values())
