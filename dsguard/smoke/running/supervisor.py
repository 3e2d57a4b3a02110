"""Starting a run, and watching it until it has trained enough, failed or stalled."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from dsguard.core.errors import UsageError
from dsguard.smoke.probe.status import FOLDER_VARIABLE, OUTPUT_VARIABLE, STACK_SIGNAL
from dsguard.smoke.running import reaper
from dsguard.smoke.running.state import Process, ProcessFiles, RunState

_POLL_SECONDS = 0.05
# A healthy rank's "connection reset" can arrive before the error of the rank that caused it.
_SECONDS_FOR_OTHER_RANKS = 2.0
_SECONDS_FOR_STACKS = 1.0
# From a cold or network disk, torch's libraries load for minutes with no heartbeat.
_SECONDS_TO_LOAD_TORCH = 600.0
_LOG_END = 1 << 18

_ENVIRONMENT = {
    "TORCH_NCCL_BLOCKING_WAIT": "1",  # before torch 2.8, a rank that waits then shows its collective in its stack
    "PYTHONUNBUFFERED": "1",
    "TORCHDYNAMO_DISABLE": "1",  # compiling takes minutes, and hides lines and modules
    "TORCH_COMPILE_DISABLE": "1",
}


class Supervisor:
    """One supervised run. When the context ends, its processes and its scratch folder are gone."""

    def __enter__(self) -> Self:
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for dsguard, which then shuts the run down cleanly
        )
        assert self._reaper.stdin is not None
        assert self._reaper.stdout is not None
        self._requests, self._answers = self._reaper.stdin, self._reaper.stdout
        if not (answer := self._answers.readline()):
            self.__exit__()
            raise UsageError("cannot make a temporary folder: set TMPDIR to one that can be written")
        self.scratch = Path(json.loads(answer))
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self._requests.write("\n")  # a fork of this process may hold the pipe open
        with suppress(OSError):
            self._requests.close()
        self._reaper.wait()
        self._answers.close()

    def folder(self, name: str) -> Path:
        path = self.scratch / name
        path.mkdir(exist_ok=True)
        return path

    def start(self, command: Sequence[str], variables: Mapping[str, str], device: str) -> None:
        own = {FOLDER_VARIABLE: str(self.folder("status")), "TMPDIR": str(self.folder("t"))}
        own[OUTPUT_VARIABLE] = str(self.scratch / reaper.LOG)
        gpus = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
        environment = os.environ | _ENVIRONMENT | own | gpus | dict(variables)
        environment.pop("TORCH_DISTRIBUTED_DEBUG", None)  # DETAIL makes DDP over gloo segfault
        self._oom_kills = _oom_kills()
        print(json.dumps([list(command), environment]), file=self._requests, flush=True)
        if problem := self._answers.readline().strip():
            raise UsageError(f"cannot run {command[0]}: {problem[:1].lower()}{problem[1:]}")

    def watch(
        self, timeout: float, advance: Callable[[int], None], until: Callable[[RunState], bool] | None = None
    ) -> RunState:
        """Wait for the end, or `until`. `timeout` is in seconds without progress; `advance` is told of new steps."""
        files = ProcessFiles(self.folder("status"))
        run, progressed, first_failure = RunState([], None), time.monotonic(), None
        while True:
            exit_status = self._exit_status()  # first, so that the statuses below are the final ones
            now, before, run = time.monotonic(), run, RunState(files.poll(), exit_status)
            advance(run.steps - before.steps)
            if run.heartbeats != before.heartbeats:
                progressed = now
            if first_failure is None and any(process.has_failed for process in run.processes):
                first_failure = now
            loading = any(p.loading_torch and p.is_alive for p in run.processes)
            stalled = now - progressed > (max(timeout, _SECONDS_TO_LOAD_TORCH) if loading else timeout)
            if first_failure is not None:
                stalled = False
                if run.every_rank_failed or now - first_failure > _SECONDS_FOR_OTHER_RANKS:
                    break
            elif until and exit_status is None and until(run):
                run, stalled = replace(run, was_stopped=True), False
            if stalled or exit_status is not None or run.trained_enough:
                break
            time.sleep(_POLL_SECONDS)
        if not run.trained_enough:
            _ask_for_stacks(run.processes, files)
        return RunState(
            [files.with_final_stack(process) for process in run.processes],
            exit_status,
            timed_out_after=timeout if stalled and exit_status is None else None,
            log=self._log(),
            oom_killed=_oom_kills() > self._oom_kills,
            was_stopped=run.was_stopped,
            log_since_last_step=self._log(max((rank.output_at_last_step for rank in run.ranks), default=0)),
        )

    def _exit_status(self) -> int | None:
        try:
            return int((self.scratch / reaper.EXIT_STATUS).read_text())
        except (OSError, ValueError):
            return None

    def _log(self, offset: int = 0) -> str:
        """The run's output. Of a long one, the start, where imports warn, and the end."""
        with suppress(OSError), open(self.scratch / reaper.LOG, "rb") as file:
            file.seek(offset)
            start = file.read(_LOG_END)
            file.seek(max(file.tell(), os.fstat(file.fileno()).st_size - _LOG_END))
            return (start + file.read(_LOG_END)).decode(errors="replace")
        return ""


def _ask_for_stacks(processes: Sequence[Process], files: ProcessFiles) -> None:
    asked = [process for process in processes if process.is_alive and not process.exited]
    for process in asked:
        with suppress(OSError):
            os.kill(process.pid, getattr(signal, STACK_SIGNAL))
    deadline = time.monotonic() + _SECONDS_FOR_STACKS
    while time.monotonic() < deadline and not all(files.read(process, "stack") for process in asked):
        time.sleep(_POLL_SECONDS)
    time.sleep(_POLL_SECONDS if asked else 0)  # for the last of them to finish writing


def _oom_kills() -> int:
    """How often Linux has killed a process for lack of memory: in this container, or else anywhere."""
    for path in ("/sys/fs/cgroup/memory.events", "/proc/vmstat"):
        with suppress(OSError, KeyError, ValueError):
            return int(dict(line.split() for line in Path(path).read_text().splitlines())["oom_kill"])
    return 0
