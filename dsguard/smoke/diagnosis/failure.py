"""Reading one exception, together with the probe's clues, as a cause and a place."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from dsguard.smoke.diagnosis.causes import Cause, cause_named, matches
from dsguard.smoke.diagnosis.causes.training import BAD_INDEX, DEVICE_ASSERT
from dsguard.smoke.diagnosis.desync import FROM_A_COLLECTIVE
from dsguard.smoke.diagnosis.tracebacks import plain, tracebacks_in
from dsguard.smoke.probe.status import NONE_IN_OUTPUT, Frame, Incident, Status
from dsguard.smoke.running.state import Outcome

_BROKEN_LIBRARY = re.compile(r"^.*(?:undefined symbol:|Symbol not found: _).*$", re.MULTILINE)
# What code raises when it uses an extension whose import failed.
_MISSING_PART = re.compile(r"NameError|ImportError|NotImplementedError|AttributeError|NoneType")
_NOT_ABOUT_THE_PHASE = ("out-of-memory", "broken-extension", "rank-desync")


@dataclass(frozen=True)
class Verdict:
    cause: Cause
    error: str
    module: str | None = None
    frames: list[Frame] = field(default_factory=list)
    status: Status | None = None
    """Of the guilty process, if one is."""

    @classmethod
    def of(cls, cause: str, incident: Incident, status: Status | None) -> Self:
        return cls(cause_named(cause), incident.error, incident.module, incident.frames, status)


def broken_extension(outcome: Outcome) -> Incident | None:
    """A compiled library that failed to load, even if that was only printed."""
    seen = (process.status.broken_extension for process in outcome.processes)
    printed = _BROKEN_LIBRARY.search(plain(outcome.log))
    return next(filter(None, seen), Incident(printed[0].strip()) if printed else None)


def read_incident(incident: Incident, status: Status | None, outcome: Outcome) -> Verdict:
    for quoted in tracebacks_in(incident.error + "\n")[-1:]:  # from a replica, a loader or a spawned rank
        incident = replace(quoted, module=incident.module, frames=incident.frames + quoted.frames)
    known = status or Status(pid=0)
    # CUDA prints the reason for an assert, and raises only that there was one.
    told = outcome.log + incident.error if DEVICE_ASSERT in incident.error else incident.error
    cause = incident.cause or _cause_of(told, known)
    verdict = Verdict.of(cause, incident, status)
    clue = known.clues.get(cause) or (known.clues.get(NONE_IN_OUTPUT) if cause == "none-output" else None)
    if clue:
        error = incident.error if clue.error in incident.error else f"{clue.error}, then {incident.error}"
        verdict = replace(verdict, error=error, module=clue.module, frames=clue.frames or incident.frames)
    elif cause in ("unknown", "none-output") and _MISSING_PART.search(told) and broken_extension(outcome):
        verdict = replace(verdict, cause=cause_named("broken-extension"))
    if known.phase == "evaluate" and verdict.cause.name not in _NOT_ABOUT_THE_PHASE:
        return replace(verdict, cause=cause_named("broken-evaluation"))
    return verdict


def _cause_of(error: str, status: Status) -> str:
    """A vague message counts only with more evidence."""
    for match in matches(error):
        name = match.cause.name
        if match.sign == BAD_INDEX and status.failed_without_labels:
            continue
        if match.telling or name in status.clues or (name == "rank-desync" and FROM_A_COLLECTIVE.search(error)):
            return name
    if "none-output" in status.clues and re.search(r"\bNone|^AssertionError$", error):
        return "none-output"
    return "non-finite-loss" if "non-finite-loss" in status.clues else "unknown"
