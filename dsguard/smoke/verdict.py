"""From all that a run's processes left behind, the one failure that started it."""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dsguard.smoke.causes import Cause, cause_named, matches
from dsguard.smoke.outcome import Outcome, Process
from dsguard.smoke.probe.status import Frame, Incident, Status
from dsguard.smoke.stalls import out_of_step
from dsguard.smoke.tracebacks import last_traceback, plain

_NAMED_SIGNAL = re.compile(r"(?:Signal \d+ \(|with signal )(SIG(?!TERM|INT)[A-Z]+)")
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


def judge(outcome: Outcome) -> Verdict | None:
    """None if the run passed."""
    finished = outcome.trained_enough or (outcome.exit_status == 0 and _all_trained(outcome))
    if finished and not any(process.has_failed for process in outcome.processes):
        return None
    errors = sorted(_errors_of_ranks(outcome), key=_order)
    # A rank that only lost its peer says nothing about why.
    own_errors = [verdict for verdict in errors if verdict.cause.name != "rank-desync"]
    return (
        next(iter(own_errors), None)
        or _death(outcome)
        or (_desync(outcome, errors[0].error) if errors else None)
        or _stall(outcome)
        or _error_outside_ranks(outcome)
        or _quiet_end(outcome)
    )


def broken_extension(outcome: Outcome) -> Incident | None:
    """A compiled library that failed to load, even if that was only printed."""
    seen = (process.status.broken_extension for process in outcome.processes)
    printed = _BROKEN_LIBRARY.search(plain(outcome.log))
    return next(filter(None, seen), Incident(printed[0].strip()) if printed else None)


def _all_trained(outcome: Outcome) -> bool:
    """A run that caught an error and then left with status 0 has not passed."""
    return outcome.steps > 0 and not any(process.status.raised for process in outcome.ranks)


def _order(verdict: Verdict) -> tuple[int, int]:
    return (verdict.status.steps, verdict.status.rank or 0) if verdict.status else (0, 0)


def _errors_of_ranks(outcome: Outcome) -> Iterator[Verdict]:
    """A replica's or a spawned rank's error arrives quoted in another, or only printed."""
    crashes = [process.status.crash.error for process in outcome.processes if process.status.crash]
    shown = " ".join(" ".join([*crashes, plain(outcome.log)]).split())
    for process in outcome.ranks:
        status = process.status
        raised, crash = status.raised, status.crash
        if raised and crash:
            yield _explain(raised if raised.error in crash.error else crash, status, outcome)
        elif crash:
            yield _explain(crash, status, outcome)
        elif raised and (status.times_raised > 1 or " ".join(raised.error.split()) in shown):
            yield _explain(raised, status, outcome)


def _explain(incident: Incident, status: Status | None, outcome: Outcome) -> Verdict:
    if quoted := last_traceback(incident.error):
        incident = replace(quoted, module=incident.module, frames=incident.frames + quoted.frames)
    clues = status.clues if status else {}
    cause = cause_named(incident.cause) if incident.cause else _cause_of(incident.error, status)
    verdict = Verdict(cause, incident.error, incident.module, incident.frames, status)
    extension = broken_extension(outcome)
    if clue := clues.get(cause.name):
        error = incident.error if clue.error in incident.error else f"{clue.error}: {incident.error}"
        verdict = Verdict(cause, error, clue.module, clue.frames or incident.frames, status)
    elif extension and cause.name in ("unknown", "none-output") and _MISSING_PART.search(incident.error):
        verdict = replace(verdict, cause=cause_named("broken-extension"))
    if status and status.phase == "evaluate" and verdict.cause.name not in _NOT_ABOUT_THE_PHASE:
        return replace(verdict, cause=cause_named("broken-evaluation"))
    return verdict


def _cause_of(error: str, status: Status | None) -> Cause:
    """A vague message counts only with a clue from the probe."""
    clues = status.clues if status else {}
    for match in matches(error):
        name = match.cause.name
        if name == "label-out-of-range" and status and status.failed_without_labels:
            continue
        if match.telling or name in clues or (name == "rank-desync" and status and status.ranks > 1):
            return match.cause
    if "none-output" in clues and re.search(r"\bNone|^AssertionError$", error):
        return cause_named("none-output")
    return cause_named("non-finite-loss" if "non-finite-loss" in clues else "unknown")


def _signal_name(exit_status: int | None) -> str | None:
    """A shell passes a signal on as 128 more than its number."""
    number = -exit_status if exit_status and exit_status < 0 else (exit_status or 0) - 128
    return signal.Signals(number).name if number in set(signal.Signals) else None


def _signal_and_victim(outcome: Outcome) -> tuple[str | None, Process | None]:
    ended = {pid: code for process in outcome.processes for pid, code in process.status.children.items()}
    for process in outcome.ranks or outcome.processes:
        if name := process.fatal_signal or _signal_name(ended.get(process.status.pid)):
            return name, process
    named = _NAMED_SIGNAL.search(outcome.log) if outcome.stalled_for is None else None
    vanished = [p for p in outcome.ranks or outcome.processes[::-1] if not (p.is_alive or p.status.exited)]
    first = min(vanished, key=lambda process: process.gone_at or 0, default=None)
    return _signal_name(outcome.exit_status) or (named[1] if named else None), first


def _death(outcome: Outcome) -> Verdict | None:
    name, victim = _signal_and_victim(outcome)
    if name is None:
        return None
    error = f"{victim.name if victim else 'the command'} was killed by {name}"
    cause = cause_named("killed")
    if name == "SIGKILL" and outcome.memory_ran_out:
        cause, error = cause_named("out-of-memory"), f"{error} when the machine ran out of memory"
    elif name == "SIGABRT":  # C++ prints its reason first
        reasons = (m for m in matches(outcome.log) if m.telling)
        reason = next((m for m in reasons if m.cause.name in ("rank-desync", "out-of-memory")), None)
        if reason and reason.cause.name == "rank-desync":
            return _desync(outcome, f"{error}, because the ranks made different collective calls")
        if reason:
            cause, error = reason.cause, f"{error}: {reason.message}"
    if victim is None:
        return Verdict(cause, error)
    return Verdict(cause, error, victim.module, victim.stack, victim.status)


def _desync(outcome: Outcome, error: str) -> Verdict:
    for process in outcome.ranks:
        if clue := process.status.clues.get("unused-parameters"):
            return Verdict(cause_named("unused-parameters"), clue.error, clue.module, clue.frames, process.status)
    culprit, _ = out_of_step(outcome.ranks)
    raised = culprit.status.raised
    module = raised.module if raised else culprit.module
    frames = (raised or culprit.status.crash or Incident("", frames=culprit.stack)).frames
    return Verdict(cause_named("rank-desync"), error, module, frames, culprit.status)


def _stall(outcome: Outcome) -> Verdict | None:
    if outcome.stalled_for is None:
        return None
    error = f"no progress for {outcome.stalled_for:g} s"
    if len(outcome.ranks) > 1:
        culprit, alike = out_of_step(outcome.ranks)
        if not alike:
            return _desync(outcome, f"{error}: {culprit.name} is out of step with the others")
    # With no rank to look at, the newest process is the one that its launchers wait for.
    stuck = next((p for p in [*outcome.ranks, *outcome.processes[::-1]] if p.is_alive), None)
    if stuck is None:
        return Verdict(cause_named("timeout"), error)
    if stuck.status.crash:  # it cannot exit, for a thread or a child that it waits for
        return _explain(stuck.status.crash, stuck.status, outcome)
    return Verdict(cause_named("timeout"), error, stuck.module, stuck.stack, stuck.status)


def _error_outside_ranks(outcome: Outcome) -> Verdict | None:
    """The earliest, since a launcher only repeats that its child failed."""
    log = plain(outcome.log)
    crashes = [(p.status.crash, p.status) for p in outcome.processes if p.status.crash]
    # A helper whose output was captured had its failure dealt with.
    shown = [pair for pair in crashes if pair[0].error.partition("\n")[0] in log]
    if outcome.exit_status and (shown or crashes):
        return _explain(*min(shown or crashes[:1], key=lambda pair: pair[0].time), outcome)
    if printed := last_traceback(log):
        status = next((process.status for process in outcome.ranks), None)
        return _explain(printed, status, outcome)
    caught = next((process.status for process in outcome.ranks if process.status.raised), None)
    return _explain(caught.raised, caught, outcome) if caught and caught.raised else None


def _quiet_end(outcome: Outcome) -> Verdict:
    """It ended with no exception and no signal."""
    left = next((item for process in outcome.processes for item in process.status.children.items()), None)
    if left is not None:
        process = next(process for process in outcome.processes if process.status.pid == left[0])
        error = f"{process.name} ended with status {left[1]} before its work was done"
        return Verdict(cause_named("killed"), error, process.module, process.stack, process.status)
    for process in outcome.ranks:
        if clue := process.status.clues.get("non-finite-loss"):
            return Verdict(cause_named("non-finite-loss"), clue.error, clue.module, clue.frames, process.status)
    error = f"the command ended with status {outcome.exit_status}"
    told = next((match for match in matches(outcome.log) if match.telling), None)
    if told and outcome.exit_status:
        return Verdict(told.cause, f"{error}: {told.message}")
    if outcome.steps:
        return Verdict(cause_named("unknown"), error)
    return Verdict(cause_named("no-training-step"), f"{error} before any training step")
