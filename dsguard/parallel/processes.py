"""Worker processes on this machine.

Each has a pipe of its own and one task at a time. `concurrent.futures` shares one pipe among its workers, and
waits for ever on one that is killed while it sends.
"""

import multiprocessing
import pickle
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, cast

from dsguard.core.errors import UsageError
from dsguard.parallel.isolation import pickled_outcome, result_of, set_retried_on_crash

FORKS = sys.platform == "linux"
"""A forked worker is ready in milliseconds. Only Linux forks safely; elsewhere each imports dsguard again."""


def usable_cores() -> int:
    """Within the limits that `taskset`, Slurm or a container set."""
    import loky

    return int(loky.cpu_count())


def _context() -> Any:
    if FORKS:
        return multiprocessing.get_context("fork")
    # Unlike the standard library's, loky's processes do not import `__main__`, which may have no guard.
    from loky.backend import get_context

    return get_context("loky")


class _Job(NamedTuple):
    task_id: int
    work: bytes
    is_first_try: bool = True


class Processes:
    """A worker that dies is replaced, and its task is tried once more. Raises `OSError` if they cannot be started."""

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self._workers: dict[Connection, Any] = {}
        self._busy: dict[Connection, _Job] = {}
        self._waiting: deque[_Job] = deque()
        self._finished: dict[int, bytes] = {}
        self._task_ids = count()
        try:
            for _ in range(concurrency):
                self._start_worker()
        except BaseException:
            self.close()
            raise

    def submit(self, task: Callable[[Any], Any], item: object) -> Callable[[], Any]:
        task_id = next(self._task_ids)
        self._waiting.append(_Job(task_id, pickle.dumps((task, item))))
        return lambda: self._result(task_id)

    def close(self) -> None:
        for pipe in list(self._workers):
            self._end_worker(pipe)

    def _start_worker(self) -> None:
        parent_end, child_end = multiprocessing.Pipe()
        inherited = [parent_end, *self._workers] if FORKS else []
        worker = _context().Process(target=_serve, args=(child_end, inherited), daemon=True)
        # Python warns of forking beside other threads, whose locks no task uses.
        with child_end, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            worker.start()
        self._workers[parent_end] = worker

    def _end_worker(self, pipe: Connection) -> None:
        worker = self._workers.pop(pipe)
        pipe.close()
        # A forked worker that has only just started would handle SIGTERM as its host program does.
        worker.kill() if FORKS else worker.terminate()
        worker.join()

    def _result(self, task_id: int) -> Any:
        self._dispatch()
        while task_id not in self._finished:
            for pipe in cast(list[Connection], wait(list(self._busy))):
                job = self._busy.pop(pipe)
                try:
                    self._finished[job.task_id] = pipe.recv_bytes()
                except (EOFError, OSError):
                    self._replace(pipe, job)
            self._dispatch()
        return result_of(self._finished.pop(task_id))

    def _dispatch(self) -> None:
        for pipe in self._workers:
            if self._waiting and pipe not in self._busy:
                job = self._busy[pipe] = self._waiting.popleft()
                with suppress(OSError):  # the worker is dead, which shows when its result is awaited
                    pipe.send(job)

    def _replace(self, pipe: Connection, job: _Job) -> None:
        self._end_worker(pipe)
        if job.is_first_try:
            with suppress(OSError):
                self._start_worker()
                self._waiting.appendleft(job._replace(is_first_try=False))
                return
        raise UsageError("a worker process died, perhaps for lack of memory: try --jobs 1")


def _serve(pipe: Connection, inherited: Sequence[Connection]) -> None:
    """Until the pipe closes, which it also does if the parent is killed."""
    for pipe_end in inherited:
        pipe_end.close()
    signal.set_wakeup_fd(-1)  # a forked worker has its host program's signal handling
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for name in ("SIGINT", "SIGHUP"):  # these reach the whole process group, and are the parent's to handle
        signal.signal(getattr(signal, name, signal.SIGINT), signal.SIG_IGN)
    with suppress(EOFError, OSError):
        while True:
            job = pipe.recv()
            set_retried_on_crash(job.is_first_try)
            pipe.send_bytes(pickled_outcome(partial(_run, job.work)))


def _run(work: bytes) -> object:
    task, item = pickle.loads(work)
    return task(item)
