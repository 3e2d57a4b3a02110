"""Comparing where the ranks stand, to find the one that the others wait for."""

import re
from collections.abc import Sequence

from dsguard.smoke.outcome import Process
from dsguard.smoke.probe.status import Frame
from dsguard.smoke.tracebacks import blamed_frame, is_plumbing

_COLLECTIVE = re.compile(r"/torch/distributed/(?!run\.py|launch|elastic)")
# DistributedDataParallel and sync batch norm wait inside these.
_WAITS = re.compile(r"/torch/(?:autograd/|nn/parallel/distributed|nn/modules/_functions)|/probe/sync_bn")
_PROBE = re.compile(r"/probe/(?!sync_bn)|/torch/overrides\.py")


def _stack(rank: Process) -> list[Frame]:
    """A rank that lost its peer stands where it raised."""
    incident = rank.status.crash or rank.status.raised
    return incident.frames if incident else rank.stack


def _is_waiting(rank: Process) -> bool:
    if rank.status.done:
        return True
    stack = [frame for frame in _stack(rank) if not _PROBE.search(frame.file)]
    return bool(stack) and bool(_COLLECTIVE.search(stack[-1].file) or _WAITS.search(stack[-1].file))


def _made_the_call_itself(rank: Process) -> bool:
    """Its collective is one that the model wrote, not one of DistributedDataParallel's."""
    stack = [frame for frame in _stack(rank) if not _PROBE.search(frame.file)]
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
