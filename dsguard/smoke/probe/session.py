"""Setting the probe up in a process that has not imported torch yet."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING

from .imports import ImportWatcher
from .patching import surround
from .status import FOLDER_VARIABLE, STEPS_VARIABLE, Incident, Reporter, describe, frames_of

if TYPE_CHECKING:
    from .tracer import Tracer


class Session:
    def __init__(self) -> None:
        self.reporter = Reporter(os.environ[FOLDER_VARIABLE])
        self._tracer: Tracer | None = None
        ImportWatcher(self.reporter, self._trace_torch).attach()
        surround(sys, "excepthook", self._uncaught)
        atexit.register(self._exit)

    def _trace_torch(self) -> None:
        from .tracer import Tracer

        steps = os.environ.get(STEPS_VARIABLE)
        self._tracer = Tracer(self.reporter, int(steps) if steps else None)
        self._tracer.attach()

    def record_crash(self, error: BaseException) -> None:
        # Trainers wrap the real error in one of their own, and only its cause says what happened.
        reasons = [error]
        while reasons[-1].__cause__ is not None and reasons[-1].__cause__ not in reasons:
            reasons.append(reasons[-1].__cause__)
        first = reasons[-1]
        text = "\n".join(map(describe, reversed(reasons)))
        self.reporter.status.crash = Incident(text, frames=frames_of(first) or frames_of(error))
        if self._tracer is not None:
            self._tracer.measure_memory()
        self.reporter.save()

    def _uncaught(
        self,
        show: Callable[..., None],
        kind: type[BaseException],
        error: BaseException,
        trace: TracebackType | None,
    ) -> None:
        self.record_crash(error)
        show(kind, error, trace)

    def _exit(self) -> None:
        uncaught = getattr(sys, "last_value", None)  # set even when the program has its own excepthook
        if uncaught is not None and self.reporter.status.crash is None:
            self.record_crash(uncaught)
        self.reporter.status.exited = True
        self.reporter.save()
