"""Comparing the ranks' stacks and collective calls, to find the one that the others wait for."""

import re
from collections.abc import Sequence

from dsguard.smoke.diagnosis.tracebacks import blamed_frame, is_internal
from dsguard.smoke.probe.events import Collective
from dsguard.smoke.probe.status import Frame, Incident
from dsguard.smoke.running.state import Process

_COLLECTIVE = re.compile(r"/torch/distributed/(?!run\.py|launch|elastic)")
# DistributedDataParallel and sync batch norm wait inside these.
_WAITS = re.compile(r"/torch/(?:autograd/|nn/parallel/distributed|nn/modules/_functions)|/smoke/probe/sync_bn")
_TRACING = re.compile(r"/smoke/probe/(?!sync_bn)|/torch/overrides\.py")
FROM_A_COLLECTIVE = re.compile("gloo|nccl", re.IGNORECASE)


def last_position(process: Process) -> Incident:
    """A process's final stack, or where it raised if it lost its connection to a peer."""
    incidents = filter(None, (process.raised, process.crash))
    final = Incident("", process.module, process.stack)
    return next((incident for incident in incidents if FROM_A_COLLECTIVE.search(incident.error)), final)


def _stack(rank: Process) -> list[Frame]:
    return [frame for frame in last_position(rank).frames if not _TRACING.search(frame.file)]


def _is_waiting(rank: Process) -> bool:
    if rank.done or last_position(rank).error:
        return True
    return any(_COLLECTIVE.search(frame.file) or _WAITS.search(frame.file) for frame in _stack(rank)[-1:])


def _is_in_own_collective(rank: Process) -> bool:
    """Its collective is one that the model wrote, not one of DistributedDataParallel's."""
    stack = _stack(rank)
    callers = [frame for frame in stack if not _COLLECTIVE.search(frame.file)]
    return bool(callers) and callers[-1] != stack[-1] and not is_internal(callers[-1])


def find_odd_collective(ranks: Sequence[Process]) -> tuple[Process, Collective] | None:
    """Where the ranks' calls first differ, the one that the user's code made, or else the rarest."""
    for calls in zip(*(rank.history.collectives for rank in ranks), strict=False):
        names = [call.name for call in calls]
        if len(set(names)) > 1:
            pairs = zip(ranks, calls, strict=True)
            return min(pairs, key=lambda pair: (not _is_own(pair[1]), names.count(pair[1].name)))
    return None


def _is_own(call: Collective) -> bool:
    return bool(call.frames and not is_internal(call.frames[-1]))


def find_desynced_rank(ranks: Sequence[Process]) -> tuple[Process, bool]:
    """The rank most likely at fault, and whether all of them have stalled in the same way."""
    # A rank that has queued a call which another has not made is waiting, wherever it stands.
    fewest = min(len(rank.history.collectives) for rank in ranks)
    working = [rank for rank in ranks if not _is_waiting(rank) and len(rank.history.collectives) == fewest]
    if working:
        return working[0], len(working) == len(ranks) and all(rank.is_alive for rank in ranks)
    places = {(blamed_frame(_stack(rank)), rank.module, rank.steps) for rank in ranks}
    suspect = max(ranks, key=lambda rank: (_is_in_own_collective(rank), not rank.done))
    return suspect, len(places) == 1
