"""Finding the root cause among the errors, signals and timeouts of a run's processes."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace

from dsguard.smoke.diagnosis.causes import cause_named, matches
from dsguard.smoke.diagnosis.desync import find_desynced_rank, find_odd_collective, last_position
from dsguard.smoke.diagnosis.failure import Failure, classify
from dsguard.smoke.diagnosis.tracebacks import clean_log, tracebacks_in
from dsguard.smoke.probe.status import Incident
from dsguard.smoke.running.state import Process, RunState

# How torchrun and torch.multiprocessing report a child's death. They send SIGTERM themselves.
_NAMED_SIGNAL = re.compile(r"(?:Signal \d+ \(|with signal )(SIG(?!TERM|INT)[A-Z]+)")
_LAUNCHER_ERROR = "ChildFailedError"
_IGNORED_AT_EXIT = re.compile(r"Exception ignored .*\n.*Traceback")


def diagnose(run: RunState) -> Failure | None:
    """None if the run passed."""
    if _passed(run):
        return None
    errors = sorted(_errors_of_ranks(run), key=_order)
    # A rank that only lost its peer says nothing about why.
    own_errors = [failure for failure in errors if failure.cause.name != "rank-desync"]
    return (
        next(iter(own_errors), None)
        or _killed(run)
        or (_connection_lost(run, errors[0]) if errors else None)
        or _timed_out(run)
        or _error_outside_ranks(run)
        or _silent_exit(run)
    )


def _passed(run: RunState) -> bool:
    if any(process.has_failed for process in run.processes):
        return False
    caught_an_error = any(process.raised for process in run.ranks)
    ended_well = run.exit_status == 0 and run.steps > 0 and not (caught_an_error or _printed_at_the_end(run))
    return run.trained_enough or ended_well


def _printed_at_the_end(run: RunState) -> list[Incident]:
    """Some trainers print their error and exit 0. A traceback that training went on after was harmless."""
    return tracebacks_in(_IGNORED_AT_EXIT.sub("", clean_log(run.log_since_last_step)) + "\n")


def _order(failure: Failure) -> tuple[int, int]:
    return (failure.process.steps, failure.process.rank or 0) if failure.process else (0, 0)


def _errors_of_ranks(run: RunState) -> Iterator[Failure]:
    """The model's error may arrive as it is, quoted in another, only printed, or caught again and again."""
    crashes = [process.crash.error for process in run.processes if process.crash]
    shown = " ".join(" ".join([*crashes, clean_log(run.log)]).split())
    for process in run.ranks:
        raised, crash = process.raised, process.crash
        mattered = raised and (process.times_raised > 1 or " ".join(raised.error.split()) in shown)
        if crash and not (raised and raised.error in crash.error):
            failure = classify(crash, process, run)
            earlier = classify(raised, process, run) if raised and mattered else failure
            yield earlier if failure.cause.name == "unknown" != earlier.cause.name else failure
        elif raised and mattered:
            yield classify(raised, process, run)


def _signal_name(exit_status: int | None) -> str | None:
    """A shell passes a signal on as 128 more than its number."""
    number = -exit_status if exit_status and exit_status < 0 else (exit_status or 0) - 128
    return signal.Signals(number).name if number in set(signal.Signals) else None


def _first_killed(run: RunState) -> tuple[str | None, Process | None]:
    """The signal or exit status that ended a process, and the process if that is known."""
    ended = {pid: code for process in run.processes for pid, code in process.children.items()}
    for process in run.ranks or run.processes:
        status = ended.get(process.pid)
        if name := process.fatal_signal or _signal_name(status):
            return name, process
        if status is not None:
            return f"its own exit with status {status}", process
    named = _NAMED_SIGNAL.search(run.log) if run.timed_out_after is None else None
    vanished = [p for p in run.ranks or run.processes[::-1] if not (p.is_alive or p.exited)]
    first = min(vanished, key=lambda process: process.gone_at or 0, default=None)
    return _signal_name(run.exit_status) or (named[1] if named else None), first


def _killed(run: RunState) -> Failure | None:
    reason, process = _first_killed(run)
    if reason is None:
        return None
    cause, error = "killed", f"{process.name if process else 'the command'} was killed by {reason}"
    if reason == "SIGKILL" and run.oom_killed:
        cause, error = "out-of-memory", f"{error} when the machine ran out of memory"
    elif reason == "SIGABRT":  # C++ prints its reason first
        messages = {match.cause.name: match.message for match in matches(run.log) if match.specific}
        if "rank-desync" in messages:
            return _desync(run, f"the ranks made different collective calls, and {error}")
        if "out-of-memory" in messages:
            cause, error = "out-of-memory", f"{error}: {messages['out-of-memory']}"
    return _failure_at(process, cause, error)


def _failure_at(process: Process | None, cause: str, error: str) -> Failure:
    if process is None:
        return Failure(cause_named(cause), error)
    return Failure.of(cause, replace(last_position(process), error=error), process)


def _connection_lost(run: RunState, lost_connection: Failure) -> Failure:
    """The peer may have caught an error of its own, printed it and left."""
    for process in run.ranks:
        if process.exited and not (process.crash or process.raised):
            for failure in (classify(incident, process, run) for incident in _printed(run)):
                if failure.cause.name != "rank-desync":
                    return failure
    return _desync(run, lost_connection.error)


def _printed(run: RunState) -> list[Incident]:
    return [incident for incident in tracebacks_in(run.log) if _LAUNCHER_ERROR not in incident.error]


def _from_clue(cause: str, run: RunState) -> Failure | None:
    return next((Failure.of(cause, rank.clues[cause], rank) for rank in run.ranks if cause in rank.clues), None)


def _desync(run: RunState, error: str) -> Failure:
    if unused := _from_clue("unused-parameters", run):
        return unused
    if odd := find_odd_collective(run.ranks):
        return Failure.of("rank-desync", Incident(error, odd[1].module, odd[1].frames or []), odd[0])
    return _failure_at(find_desynced_rank(run.ranks)[0] if run.ranks else None, "rank-desync", error)


def _timed_out(run: RunState) -> Failure | None:
    if run.timed_out_after is None:
        return None
    error = f"no progress for {run.timed_out_after:g} s"
    if len(run.ranks) > 1:
        odd = find_odd_collective(run.ranks)
        suspect, alike = (odd[0], False) if odd else find_desynced_rank(run.ranks)
        if not alike:
            return _desync(run, f"{error}: {suspect.name} is out of step with the others")
    # With no rank to look at, the newest process is the one that its launchers wait for.
    stuck = next((p for p in [*run.ranks, *run.processes[::-1]] if p.is_alive), None)
    if stuck and stuck.crash:  # it cannot exit, since it waits for a thread or a child
        return classify(stuck.crash, stuck, run)
    return _failure_at(stuck, "timeout", error)


def _error_outside_ranks(run: RunState) -> Failure | None:
    """The earliest, since a launcher only repeats that its child failed."""
    log = clean_log(run.log)
    crashes = [(process.crash, process) for process in run.processes if process.crash]
    # A subprocess whose output was captured had its failure handled.
    shown = [pair for pair in crashes if pair[0].error.partition("\n")[0] in log]
    if run.exit_status and crashes:
        crash, process = min(shown or crashes[:1], key=lambda pair: pair[0].time)
        if _LAUNCHER_ERROR not in crash.error:
            return classify(crash, process, run)
    for printed in (_printed_at_the_end(run) if run.exit_status == 0 else [])[-1:] or _printed(run)[-1:]:
        return classify(printed, next(iter(run.ranks), None), run)
    return next((classify(rank.raised, rank, run) for rank in run.ranks if rank.raised), None)


def _silent_exit(run: RunState) -> Failure:
    """It ended with no exception and no signal."""
    if failure := _from_clue("non-finite-loss", run):
        return failure
    error = f"the command ended with status {run.exit_status}"
    known = next((match for match in matches(run.log) if match.specific), None)
    if known and run.exit_status:
        return Failure(known.cause, f"{error}: {known.quote}")
    if run.steps:
        return Failure(cause_named("unknown"), error)
    return Failure(cause_named("no-training-step"), f"{error} before any training step")
