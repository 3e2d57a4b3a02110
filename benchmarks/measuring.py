"""Timing whole processes, and sampling the memory of everything that they start."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    status: int = 0
    """The exit status that shows that it did its work."""
    writes: Path | None = None
    """A folder that is removed before each run."""

    def run(self, sample_memory: bool = False) -> tuple[float, int]:
        """Seconds, and the peak of its resident bytes and of those that its workers do not share with it."""
        if self.writes:
            shutil.rmtree(self.writes, ignore_errors=True)
        with tempfile.TemporaryFile() as output:
            started, peak = time.perf_counter(), 0
            process = subprocess.Popen(self.words, stdout=output, stderr=subprocess.STDOUT)
            while sample_memory and process.poll() is None:
                with suppress(psutil.Error):
                    top = psutil.Process(process.pid)
                    workers = sum(each.memory_full_info().uss for each in top.children(recursive=True))
                    peak = max(peak, top.memory_info().rss + workers)
                time.sleep(0.005)
            status = process.wait()
            seconds = time.perf_counter() - started
            if status != self.status:
                output.seek(0)
                raise SystemExit(f"{self.words} exited with {status}:\n{output.read().decode()[-2000:]}")
        return seconds, peak


def median_seconds(commands: Mapping[str, Command], repeats: int) -> dict[str, float]:
    """The commands take turns, so that a change in the machine's load falls on all of them."""
    rounds = [{name: command.run()[0] for name, command in commands.items()} for _ in range(repeats)]
    return {name: statistics.median(times[name] for times in rounds) for name in commands}


def median_wall_and_cpu_seconds(commands: Mapping[str, Command], repeats: int) -> dict[str, tuple[float, float]]:
    """CPU seconds include those of a command's workers, and depend less on what else the machine is doing."""

    def timed(command: Command) -> tuple[float, float]:
        before, seconds, after = os.times(), command.run()[0], os.times()
        return seconds, after.children_user + after.children_system - before.children_user - before.children_system

    rounds = [{name: timed(command) for name, command in commands.items()} for _ in range(repeats)]
    return {
        name: tuple(map(statistics.median, zip(*(times[name] for times in rounds), strict=True))) for name in commands
    }


def peak_megabytes(command: Command) -> float:
    """In a run of its own, because sampling takes time from the command."""
    return command.run(sample_memory=True)[1] / 1e6
