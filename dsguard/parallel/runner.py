"""Deciding where tasks run, and giving their results in order."""

import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Protocol, Self, TypeVar

from dsguard.parallel import processes

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_MEASURE = 0.015
# Less work than this is done sooner without the workers, which take a while to start.
_SECONDS_WORTH_A_POOL = 0.15 if processes.FORKS else 2.0
_BYTES_KEPT = 24 << 20


class Executor(Protocol):
    """A process pool or a cluster."""

    concurrency: int

    def submit(self, task: Callable[[Any], Any], item: object) -> Callable[[], Any]:
        """Start `task(item)`, and return a function that waits for its result. Workers that fail are a UsageError."""

    def close(self) -> None:
        """Drop whatever is still running."""


class Progress(Protocol):
    def __call__(self, label: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
        """Show one piece of work for as long as the context lasts. The context gives a way to advance it."""


@contextmanager
def no_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    yield lambda done: None


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Runner:
    """Runs tasks and shows their progress. Use it as a context manager, which ends its workers."""

    def __init__(
        self, jobs: int | None = None, progress: Progress = no_progress, cluster: Executor | None = None
    ) -> None:
        self.progress = progress
        self._jobs = 1 if multiprocessing.current_process().daemon else jobs  # a daemon may have no children
        self._cluster = cluster
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_pool()
        self.leave_cluster()

    def leave_cluster(self) -> None:
        """Run later tasks on this machine, because they write files or read what was written here."""
        if self._cluster is not None:
            self._cluster.close()
            self._cluster = None

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> Generator[Result, None, None]:
        """`task(item)` for each item, in order. Both must pickle. Close the generator to drop the rest."""
        with self.progress(label, len(items)) as advance:
            try:
                for result in _map_on(self._cluster, task, items) if self._cluster else self._map_here(task, items):
                    advance(1)
                    yield result
            finally:
                if processes.FORKS:  # quick to start again, and meanwhile they would only hold memory
                    self._close_pool()

    def _map_here(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """In this process, until the first tasks show that the rest are worth a pool."""
        _keep_freed_memory()
        spent = 0.0
        for done, item in enumerate(items):
            if spent >= _SECONDS_TO_MEASURE and (pool := self._pool_for(len(items) - done, spent / done)):
                yield from _map_on(pool, task, items[done:])
                return
            started = time.perf_counter()
            result = task(item)
            spent += time.perf_counter() - started
            yield result

    def _pool_for(self, tasks: int, seconds_each: float) -> Executor | None:
        if self._pool is None and tasks > 1 and tasks * seconds_each > _SECONDS_WORTH_A_POOL:
            self._jobs = self._jobs or processes.usable_cores()
            try:
                if self._jobs > 1:
                    self._pool = processes.Processes(min(self._jobs, tasks) if processes.FORKS else self._jobs)
            except OSError:  # no room for more processes
                self._jobs = 1
        return self._pool

    def _close_pool(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None


@cache
def _keep_freed_memory() -> None:
    """Freeing one large block teaches glibc to keep that much, here and in forked workers.

    Else it returns each task's memory to the system, and fetching it again takes a third of the time of reading COCO.
    """
    bytes(_BYTES_KEPT)


def _map_on(executor: Executor, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    running: deque[Callable[[], Result]] = deque()
    for item in items:
        running.append(executor.submit(task, item))
        while len(running) > 4 * executor.concurrency:  # keeps workers busy, without holding every result
            yield running.popleft()()
    while running:
        yield running.popleft()()
