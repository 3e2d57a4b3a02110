"""Comparing where the ranks stand, to find the one that the others wait for."""

import re
from collections.abc import Sequence

from dsguard.smoke.diagnosis.tracebacks import blamed_frame, is_plumbing
from dsguard.smoke.probe.status import Frame, Incident
from dsguard.smoke.running.state import Process

_COLLECTIVE = re.compile(r"/torch/distributed/(?!run\.py|launch|elastic)")
# DistributedDataParallel and sync batch norm wait inside these.
_WAITS = re.compile(r"/torch/(?:autograd/|nn/parallel/distributed|nn/modules/_functions)|/smoke/probe/sync_bn")
_TRACING = re.compile(r"/smoke/probe/(?!sync_bn)|/torch/overrides\.py")
FROM_A_COLLECTIVE = re.compile("gloo|nccl", re.IGNORECASE)


def last_seen(process: Process) -> Incident:
    """Where a process stands. One that lost its peer stands where it raised."""
    incidents = filter(None, (process.status.raised, process.status.crash))
    standing = Incident("", process.module, process.stack)
    return next((incident for incident in incidents if FROM_A_COLLECTIVE.search(incident.error)), standing)


def _stack(rank: Process) -> list[Frame]:
    return [frame for frame in last_seen(rank).frames if not _TRACING.search(frame.file)]


def _is_waiting(rank: Process) -> bool:
    if rank.status.done or last_seen(rank).error:
        return True
    return any(_COLLECTIVE.search(frame.file) or _WAITS.search(frame.file) for frame in _stack(rank)[-1:])


def _made_the_call_itself(rank: Process) -> bool:
    """Its collective is one that the model wrote, not one of DistributedDataParallel's."""
    stack = _stack(rank)
    callers = [frame for frame in stack if not _COLLECTIVE.search(frame.file)]
    return bool(callers) and callers[-1] != stack[-1] and not is_plumbing(callers[-1])


def out_of_step(ranks: Sequence[Process]) -> tuple[Process, bool]:
    """The rank most likely at fault, and whether all of them have stalled alike."""
    working = [rank for rank in ranks if not _is_waiting(rank)]
    if working:
        return working[0], len(working) == len(ranks) and all(rank.is_alive for rank in ranks)
    places = {(blamed_frame(_stack(rank)), rank.module, rank.status.steps) for rank in ranks}
    culprit = max(ranks, key=lambda rank: (_made_the_call_itself(rank), not rank.status.done))
    return culprit, len(places) == 1
