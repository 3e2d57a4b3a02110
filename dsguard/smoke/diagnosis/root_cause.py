"""From all that a run's processes left behind, the one failure that started it."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace

from dsguard.smoke.diagnosis.causes import cause_named, matches
from dsguard.smoke.diagnosis.desync import last_seen, out_of_step
from dsguard.smoke.diagnosis.failure import Verdict, read_incident
from dsguard.smoke.diagnosis.tracebacks import plain, tracebacks_in
from dsguard.smoke.probe.status import Incident
from dsguard.smoke.running.state import Outcome, Process

# How torchrun and torch.multiprocessing report a child's death. They send SIGTERM themselves.
_NAMED_SIGNAL = re.compile(r"(?:Signal \d+ \(|with signal )(SIG(?!TERM|INT)[A-Z]+)")
_LAUNCHERS_ERROR = "ChildFailedError"


def judge(outcome: Outcome) -> Verdict | None:
    """None if the run passed."""
    if _passed(outcome):
        return None
    errors = sorted(_errors_of_ranks(outcome), key=_order)
    # A rank that only lost its peer says nothing about why.
    own_errors = [verdict for verdict in errors if verdict.cause.name != "rank-desync"]
    return (
        next(iter(own_errors), None)
        or _death(outcome)
        or (_lost_peer(outcome, errors[0]) if errors else None)
        or _stall(outcome)
        or _error_outside_ranks(outcome)
        or _quiet_end(outcome)
    )


def _passed(outcome: Outcome) -> bool:
    if any(process.has_failed for process in outcome.processes):
        return False
    caught_an_error = any(process.status.raised for process in outcome.ranks)
    return outcome.trained_enough or (outcome.exit_status == 0 and outcome.steps > 0 and not caught_an_error)


def _order(verdict: Verdict) -> tuple[int, int]:
    return (verdict.status.steps, verdict.status.rank or 0) if verdict.status else (0, 0)


def _errors_of_ranks(outcome: Outcome) -> Iterator[Verdict]:
    """The model's error may arrive as it is, quoted in another, only printed, or caught again and again."""
    crashes = [process.status.crash.error for process in outcome.processes if process.status.crash]
    shown = " ".join(" ".join([*crashes, plain(outcome.log)]).split())
    for status in (process.status for process in outcome.ranks):
        raised, crash = status.raised, status.crash
        mattered = raised and (status.times_raised > 1 or " ".join(raised.error.split()) in shown)
        if crash and not (raised and raised.error in crash.error):
            verdict = read_incident(crash, status, outcome)
            earlier = read_incident(raised, status, outcome) if raised and mattered else verdict
            yield earlier if verdict.cause.name == "unknown" != earlier.cause.name else verdict
        elif raised and mattered:
            yield read_incident(raised, status, outcome)


def _signal_name(exit_status: int | None) -> str | None:
    """A shell passes a signal on as 128 more than its number."""
    number = -exit_status if exit_status and exit_status < 0 else (exit_status or 0) - 128
    return signal.Signals(number).name if number in set(signal.Signals) else None


def _first_death(outcome: Outcome) -> tuple[str | None, Process | None]:
    """The signal, or the status with which a worker left, and the process if that is known."""
    ended = {pid: code for process in outcome.processes for pid, code in process.status.children.items()}
    for process in outcome.ranks or outcome.processes:
        status = ended.get(process.status.pid)
        if name := process.fatal_signal or _signal_name(status):
            return name, process
        if status is not None:
            return f"its own exit with status {status}", process
    named = _NAMED_SIGNAL.search(outcome.log) if outcome.stalled_for is None else None
    vanished = [p for p in outcome.ranks or outcome.processes[::-1] if not (p.is_alive or p.status.exited)]
    first = min(vanished, key=lambda process: process.gone_at or 0, default=None)
    return _signal_name(outcome.exit_status) or (named[1] if named else None), first


def _death(outcome: Outcome) -> Verdict | None:
    killer, victim = _first_death(outcome)
    if killer is None:
        return None
    cause, error = "killed", f"{victim.name if victim else 'the command'} was killed by {killer}"
    if killer == "SIGKILL" and outcome.memory_ran_out:
        cause, error = "out-of-memory", f"{error} when the machine ran out of memory"
    elif killer == "SIGABRT":  # C++ prints its reason first
        reasons = {match.cause.name: match.sign for match in matches(outcome.log) if match.telling}
        if "rank-desync" in reasons:
            return _desync(outcome, f"the ranks made different collective calls, and {error}")
        if "out-of-memory" in reasons:
            cause, error = "out-of-memory", f"{error}: {reasons['out-of-memory']}"
    return _at(victim, cause, error)


def _at(process: Process | None, cause: str, error: str) -> Verdict:
    if process is None:
        return Verdict(cause_named(cause), error)
    return Verdict.of(cause, replace(last_seen(process), error=error), process.status)


def _lost_peer(outcome: Outcome, complaint: Verdict) -> Verdict:
    """The peer may have caught an error of its own, printed it and left."""
    for status in (process.status for process in outcome.ranks):
        if status.exited and not (status.crash or status.raised):
            for verdict in (read_incident(incident, status, outcome) for incident in _printed(outcome)):
                if verdict.cause.name != "rank-desync":
                    return verdict
    return _desync(outcome, complaint.error)


def _printed(outcome: Outcome) -> list[Incident]:
    return [incident for incident in tracebacks_in(outcome.log) if _LAUNCHERS_ERROR not in incident.error]


def _clue_to(cause: str, outcome: Outcome) -> Verdict | None:
    statuses = (process.status for process in outcome.ranks if cause in process.status.clues)
    return next((Verdict.of(cause, status.clues[cause], status) for status in statuses), None)


def _desync(outcome: Outcome, error: str) -> Verdict:
    culprit = out_of_step(outcome.ranks)[0] if outcome.ranks else None
    return _clue_to("unused-parameters", outcome) or _at(culprit, "rank-desync", error)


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
    if stuck and stuck.status.crash:  # it cannot exit, for a thread or a child that it waits for
        return read_incident(stuck.status.crash, stuck.status, outcome)
    return _at(stuck, "timeout", error)


def _error_outside_ranks(outcome: Outcome) -> Verdict | None:
    """The earliest, since a launcher only repeats that its child failed."""
    log = plain(outcome.log)
    crashes = [(p.status.crash, p.status) for p in outcome.processes if p.status.crash]
    # A helper whose output was captured had its failure dealt with.
    shown = [pair for pair in crashes if pair[0].error.partition("\n")[0] in log]
    if outcome.exit_status and crashes:
        crash, status = min(shown or crashes[:1], key=lambda pair: pair[0].time)
        if _LAUNCHERS_ERROR not in crash.error:
            return read_incident(crash, status, outcome)
    for printed in _printed(outcome)[-1:]:
        return read_incident(printed, next((process.status for process in outcome.ranks), None), outcome)
    caught = next((process.status for process in outcome.ranks if process.status.raised), None)
    return read_incident(caught.raised, caught, outcome) if caught and caught.raised else None


def _quiet_end(outcome: Outcome) -> Verdict:
    """It ended with no exception and no signal."""
    if verdict := _clue_to("non-finite-loss", outcome):
        return verdict
    error = f"the command ended with status {outcome.exit_status}"
    told = next((match for match in matches(outcome.log) if match.telling), None)
    if told and outcome.exit_status:
        return Verdict(told.cause, f"{error}: {told.quote}")
    if outcome.steps:
        return Verdict(cause_named("unknown"), error)
    return Verdict(cause_named("no-training-step"), f"{error} before any training step")
