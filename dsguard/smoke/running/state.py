"""What is known about a run's processes, read from the files that the probe keeps."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dsguard.smoke.diagnosis.tracebacks import dumped_stack, fatal_signal
from dsguard.smoke.probe.status import Frame, Status


@dataclass(frozen=True)
class Process:
    status: Status
    gone_at: float | None = None
    module: str | None = None
    """The module that was running at the end."""
    stack: list[Frame] = field(default_factory=list)
    """Where it stood at the end, or failing that the start of the module's `forward`."""
    fatal_signal: str | None = None

    @property
    def is_alive(self) -> bool:
        return self.gone_at is None

    @property
    def has_failed(self) -> bool:
        """A helper that never touched a model may crash without harm."""
        status = self.status
        crashed = status.crash is not None and status.rank is not None
        return crashed or status.refusal is not None or bool(status.children)

    @property
    def name(self) -> str:
        return f"rank {self.status.rank}" if self.status.ranks > 1 else "the process"


@dataclass(frozen=True)
class Outcome:
    processes: list[Process]
    """In the order in which they started."""
    exit_status: int | None
    """Negative for a signal; None if the command was still running."""
    stalled_for: float | None = None
    log: str = ""
    memory_ran_out: bool = False

    @property
    def ranks(self) -> list[Process]:
        ranks = [process for process in self.processes if process.status.rank is not None]
        return sorted(ranks, key=lambda process: process.status.rank or 0)

    @property
    def world_size(self) -> int:
        return max((process.status.ranks for process in self.ranks), default=1)

    @property
    def steps(self) -> int:
        """The steps that every rank has completed."""
        counts = sorted((process.status.steps for process in self.ranks), reverse=True)
        return counts[: self.world_size][-1] if counts else 0

    @property
    def beats(self) -> int:
        return sum(process.status.beats for process in self.processes)

    @property
    def trained_enough(self) -> bool:
        return sum(process.status.done for process in self.processes) >= self.world_size

    @property
    def every_rank_failed(self) -> bool:
        return sum(process.status.crash is not None for process in self.ranks) >= self.world_size

    @property
    def refusal(self) -> str | None:
        return next((p.status.refusal for p in self.processes if p.status.refusal), None)


class ProcessFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Process] = {}

    def look(self) -> list[Process]:
        for path in self._folder.glob("*.json"):
            known = self._known.get(path.stem)
            if known is None or known.is_alive:
                gone_at = None if _exists(int(path.stem)) else time.monotonic()
                with suppress(OSError, ValueError):
                    # Not msgspec's parser, which refuses the half surrogates that a message may hold.
                    status = msgspec.convert(json.loads(path.read_text()), Status, str_keys=True)
                    self._known[path.stem] = Process(status, gone_at)
        return sorted(self._known.values(), key=lambda process: process.status.started)

    def has_stack(self, process: Process) -> bool:
        return bool(self._read(process, "stack"))

    def with_last_words(self, process: Process) -> Process:
        module, forward = None, []
        with suppress(ValueError):
            module, forward = json.loads(self._read(process, "module").partition("\n")[0])
        dump = self._read(process, "stack")
        stack = dumped_stack(dump) or [Frame(*frame) for frame in forward]
        return replace(process, module=module, stack=stack, fatal_signal=fatal_signal(dump))

    def _read(self, process: Process, kind: str) -> str:
        try:
            return (self._folder / f"{process.status.pid}.{kind}").read_text(errors="replace")
        except OSError:
            return ""


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
