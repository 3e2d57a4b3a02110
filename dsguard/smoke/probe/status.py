"""What a traced process tells the supervisor. It goes through files, which outlive a crash."""

from __future__ import annotations

import faulthandler
import json
import os
import re
import signal
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from types import FrameType
from typing import Any, NamedTuple, NoReturn

FOLDER_VARIABLE = "DSGUARD_STATUS_FOLDER"
OUTPUT_VARIABLE = "DSGUARD_OUTPUT_FILE"
STEPS_VARIABLE = "DSGUARD_STEPS"
COPY_VARIABLE = "DSGUARD_COPY"
IMAGE_SUFFIXES_VARIABLE = "DSGUARD_IMAGE_SUFFIXES"
LARGEST_HEAD_VARIABLE = "DSGUARD_LARGEST_HEAD"
# Ignored by default, so it is safe to send to any process. Trainers checkpoint on SIGUSR1 and SIGUSR2.
STACK_SIGNAL = "SIGURG"
NONE_IN_OUTPUT = "none-in-output"
"""A weaker clue to `none-output`, since many valid layers leave a part of their output empty."""
EMPTY_HALF_BATCH = "empty-half-batch"
"""A kind of `rank-desync` with a remedy of its own."""
_SECONDS_BETWEEN_HEARTBEATS = 0.1
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+),? in (.*)$', re.MULTILINE)


class Frame(NamedTuple):
    file: str
    line: int
    function: str


@dataclass
class Incident:
    """Something that went wrong, and where. The innermost frame is last."""

    error: str
    module: str | None = None
    frames: list[Frame] = field(default_factory=list)
    cause: str | None = None
    """Set when the process knows it; otherwise the supervisor reads it from `error`."""
    time: float = field(default_factory=time.time)


@dataclass
class Head:
    package: str
    module: str
    size: int
    """Its `num_classes`."""
    counts_background: bool = False


@dataclass
class Status:
    pid: int
    started: float = field(default_factory=time.time)
    heartbeats: int = 0
    """Rises whenever the process does something new."""
    loading_torch: bool = False
    phase: str = "start"
    rank: int | None = None
    """None in a process that has neither run a model nor joined a process group."""
    world_size: int = 1
    device: str | None = None
    sync_bn: str = "none"
    peak_memory: int | None = None
    steps: int = 0
    updates: int = 0
    """The optimizer's steps."""
    batch: int | None = None
    image: int | None = None
    """The row of the image that is being loaded."""
    images_in_use: list[str] = field(default_factory=list)
    """The files of the batch that a command's model was last given."""
    heads: list[Head] = field(default_factory=list)
    labels: dict[int, list[str]] | None = None
    """The lowest and the highest label given to a known head, each with its batch's files. None if unseen."""
    widest_logits: int = 0
    """The most classes that `cross_entropy` was given."""
    training_stack: list[Frame] = field(default_factory=list)
    """Where the first backward pass was called."""
    is_evaluating: bool = False
    """A model is being called without learning, after some training."""
    output_at_last_step: int = 0
    """How many bytes the run had printed by then."""
    done: bool = False
    exited: bool = False
    raised: Incident | None = None
    """The last exception to leave the model or a backward pass. The program may have caught it."""
    times_raised: int = 0
    crash: Incident | None = None
    failed_without_integers: bool = False
    """The last operation to fail was given no integer tensor, so its index was no label."""
    clues: dict[str, Incident] = field(default_factory=dict)
    """By cause, where this step went wrong if that turns out to be the cause."""
    broken_extension: Incident | None = None
    children: dict[int, int] = field(default_factory=dict)
    """The exit status of the ranks that this process started."""
    usage_error: str | None = None
    """Why the run cannot be made with the options given."""
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str | None] = field(default_factory=dict)
    gpus: list[str] = field(default_factory=list)
    trials: dict[str, str | None] = field(default_factory=dict)
    """The doctor's trials, each with its error."""


class Reporter:
    """Keeps this process's files up to date: PID.json, PID.journal, PID.module and PID.stack."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._start()
        os.register_at_fork(after_in_child=self._start_in_child)

    def _start(self) -> None:
        self.status = Status(os.getpid())
        self._lock = threading.RLock()
        self._path = os.path.join(self.folder, str(self.status.pid))
        self._module_file = os.open(f"{self._path}.module", os.O_WRONLY | os.O_CREAT)
        self._journal = os.open(f"{self._path}.journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        stack_file = os.open(f"{self._path}.stack", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        faulthandler.enable(stack_file)
        faulthandler.register(getattr(signal, STACK_SIGNAL), stack_file)
        self.advance()

    def _start_in_child(self) -> None:
        inherited = self.status.broken_extension
        self._start()
        self.status.broken_extension = inherited

    def save(self) -> None:
        with self._lock, suppress(OSError):  # the supervisor may have gone, with its folder
            with open(f"{self._path}.new", "w") as file:
                json.dump(asdict(self.status), file)
            os.replace(f"{self._path}.new", f"{self._path}.json")

    def advance(self) -> None:
        """Save, and count it as progress."""
        self._advanced = time.monotonic()
        self.status.heartbeats += 1
        self.save()

    def heartbeat(self) -> None:
        """`advance`, for callers that come thousands of times a second."""
        if time.monotonic() - self._advanced > _SECONDS_BETWEEN_HEARTBEATS:
            self.advance()

    def record(self, event: Any) -> None:
        with suppress(OSError):
            os.write(self._journal, json.dumps([type(event).__name__, asdict(event)]).encode() + b"\n")

    def record_raised(self, incident: Incident | None) -> None:
        self.status.raised = incident
        self.status.times_raised += 1
        self.save()

    def note(self, text: str) -> None:
        if text not in self.status.notes:
            self.status.notes.append(text)
            self.save()

    def enter_module(self, name: str | None, forward: list[Frame]) -> None:
        """A hang or a segfault leaves no chance to say afterwards which module was running."""
        with suppress(OSError):
            os.pwrite(self._module_file, json.dumps([name, forward]).encode() + b"\n", 0)

    def fail(self, cause: str | None, incident: Incident) -> NoReturn:
        """End the run for a fault that raises no exception."""
        self.status.crash = replace(incident, cause=cause)
        self.halt()

    def refuse(self, reason: str) -> NoReturn:
        """End a run that cannot be made with the options given."""
        self.status.usage_error = reason
        self.halt()

    def halt(self) -> NoReturn:
        """Wait to be killed. Exiting would run the program's clean-up, and break its peers' connections."""
        self.save()
        while True:
            time.sleep(60)


def describe(error: BaseException) -> str:
    """The exception as a traceback's last lines show it."""
    lines = traceback.format_exception_only(type(error), error)
    if isinstance(error, SyntaxError):  # the lines before quote the source
        lines = lines[-1:]
    return "".join(lines).strip()


def _frames(walked: Iterable[tuple[FrameType, int]]) -> list[Frame]:
    return [Frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in walked]


def frames_above(frame: FrameType | None) -> list[Frame]:
    return _frames(traceback.walk_stack(frame))[::-1] if frame else []


def frames_in(text: str) -> list[Frame]:
    """The frames of a printed traceback or stack dump."""
    return [Frame(file, int(line), function) for file, line, function in _FRAME.findall(text)]


def frames_of(error: BaseException) -> list[Frame]:
    """The whole stack at the moment of raising, including the callers of the function that caught it."""
    trace = error.__traceback__
    frames = frames_above(trace.tb_frame.f_back if trace else None) + _frames(traceback.walk_tb(trace))
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append(Frame(error.filename, error.lineno, "<module>"))
    return frames
