"""What is known about a run's processes, read from the files that the probe keeps."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dsguard.smoke.probe.events import BACKWARD, Loader
from dsguard.smoke.probe.status import Frame, Status, frames_in
from dsguard.smoke.running.history import History

_THREAD = re.compile(r"^(?=Current thread|Thread 0x|Stack \()", re.MULTILINE)
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}


@dataclass
class Process(Status):
    """What a process reported, and what the supervisor saw of it."""

    gone_at: float | None = None
    module: str | None = None
    """The module that was running at the end."""
    stack: list[Frame] = field(default_factory=list)
    """Its stack at the end, or failing that the start of the module's `forward`."""
    fatal_signal: str | None = None
    history: History = field(default_factory=History)

    @property
    def is_alive(self) -> bool:
        return self.gone_at is None

    @property
    def has_failed(self) -> bool:
        """A helper that never touched a model may crash without harm."""
        crashed = self.crash is not None and self.rank is not None
        return crashed or self.usage_error is not None or bool(self.children)

    @property
    def name(self) -> str:
        return f"rank {self.rank}" if self.world_size > 1 else "the process"


@dataclass(frozen=True)
class RunState:
    processes: list[Process]
    """In the order in which they started."""
    exit_status: int | None
    """Negative for a signal; None if the command was still running."""
    timed_out_after: float | None = None
    log: str = ""
    oom_killed: bool = False
    was_stopped: bool = False
    """dsguard had seen enough."""
    log_since_last_step: str = ""

    @property
    def ranks(self) -> list[Process]:
        ranks = [process for process in self.processes if process.rank is not None]
        return sorted(ranks, key=lambda process: process.rank or 0)

    @property
    def world_size(self) -> int:
        return max((process.world_size for process in self.ranks), default=1)

    @property
    def steps(self) -> int:
        """The steps that every rank has completed."""
        counts = sorted((process.steps for process in self.ranks), reverse=True)
        return counts[: self.world_size][-1] if counts else 0

    @property
    def heartbeats(self) -> int:
        return sum(process.heartbeats for process in self.processes)

    @property
    def trained_enough(self) -> bool:
        return self.was_stopped or sum(process.done for process in self.processes) >= self.world_size

    @property
    def packages(self) -> set[str]:
        return {name for process in self.processes for name in process.history.packages}

    @property
    def loaders(self) -> list[Loader]:
        """Every one that was made, whether or not it gave a batch."""
        return [loader for process in self.processes for loader in process.history.loaders]

    def milestones(self, ended_well: bool) -> set[str]:
        """Those that any rank got past. The end of an epoch is not among them, since it takes the data to tell."""
        histories = [rank.history for rank in self.ranks]
        is_over = ended_well and not self.was_stopped
        names = {name for each in histories for name in each.reached | (each.begun if is_over else set())}
        return names | {BACKWARD} if self.steps else set()

    @property
    def every_rank_failed(self) -> bool:
        return sum(process.crash is not None for process in self.ranks) >= self.world_size


class ProcessFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Process] = {}
        self._bytes_read: dict[int, int] = {}

    def poll(self) -> list[Process]:
        for path in self._folder.glob("*.json"):
            known = self._known.get(path.stem)
            if known is None or known.is_alive:
                gone_at = None if _exists(int(path.stem)) else time.monotonic()
                with suppress(OSError, ValueError):
                    # Not msgspec's parser, which refuses the lone surrogates that a message may hold.
                    status = json.loads(path.read_text()) | {"gone_at": gone_at}
                    process = self._known[path.stem] = msgspec.convert(status, Process, str_keys=True)
                    process.history = known.history if known else process.history
                    self._read_journal(process)
        return sorted(self._known.values(), key=lambda process: process.started)

    def _read_journal(self, process: Process) -> None:
        with open(self._folder / f"{process.pid}.journal", "rb") as file:
            file.seek(self._bytes_read.get(process.pid, 0))
            for line in file:
                if line.endswith(b"\n"):  # or else it is still being written
                    self._bytes_read[process.pid] = file.tell()
                    process.history.read(line)

    def with_final_stack(self, process: Process) -> Process:
        module, forward = None, []
        with suppress(ValueError):
            module, forward = json.loads(self.read(process, "module").partition("\n")[0])
        dump = self.read(process, "stack")
        fatal_signal = next((name for text, name in _SIGNALS.items() if f"Fatal Python error: {text}" in dump), None)
        stack = _dumped_stack(dump, fatal_signal) or [Frame(*frame) for frame in forward]
        return replace(process, module=module, stack=stack, fatal_signal=fatal_signal)

    def read(self, process: Process, kind: str) -> str:
        try:
            return (self._folder / f"{process.pid}.{kind}").read_text(errors="replace")
        except OSError:
            return ""


def _dumped_stack(dump: str, fatal_signal: str | None) -> list[Frame]:
    """From faulthandler's dump, the thread that crashed, else one inside a model, else the main thread."""
    # faulthandler escapes every character that is not ASCII.
    threads = _THREAD.split(dump.encode("ascii", "replace").decode("unicode_escape", "replace"))
    stacks = [(text, stack) for text in threads if (stack := frames_in(text)[::-1])]
    crashed = [stack for text, stack in stacks if text.startswith("Current") and fatal_signal]
    in_model = [stack for _, stack in stacks if any(frame.function == "forward" for frame in stack)]
    return (crashed or in_model or [stack for _, stack in stacks[-1:]] or [[]])[0]


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
