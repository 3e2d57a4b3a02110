"""Listing each rank's collective calls. NCCL returns once a call is queued, so a stack does not show who waits."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch.distributed as dist

from .events import Collective
from .patching import wrap
from .status import Reporter, frames_above

_SAME_LINE = ("all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_object", "all_to_all", "reduce_scatter")
# The ranks often make these from the two branches of `if rank == 0`.
_ANY_LINE = ("barrier", "broadcast", "broadcast_object_list", "gather", "gather_object", "reduce", "scatter")


class Collectives:
    def __init__(self, reporter: Reporter, current_module: Callable[[], str | None]) -> None:
        self._reporter, self._current_module = reporter, current_module
        self._sites: set[str] = set()

    def attach(self) -> None:
        for name in (*_SAME_LINE, *_ANY_LINE):
            if hasattr(dist, name):
                wrap(dist, name, partial(self._call, name))

    def _call(self, name: str, collective: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        ranks = self._reporter.status.world_size
        groups = (value for value in (*args, *kwargs.values()) if isinstance(value, dist.ProcessGroup))
        if ranks > 1 and all(group.size() == ranks for group in groups):
            caller, module = sys._getframe(2), self._current_module()
            site = f"{name} {caller.f_code.co_filename}:{caller.f_lineno} {module}"
            frames = None if site in self._sites else frames_above(caller)
            self._sites.add(site)
            self._reporter.record(Collective(name if name in _ANY_LINE else site, site, module, frames))
        return collective(*args, **kwargs)

    def reducing_gradients(self) -> None:
        """DistributedDataParallel makes its calls in C++."""
        self._reporter.record(Collective("gradients", "gradients"))
