"""Worker processes on this machine.

Each has a pipe of its own and one task at a time. `concurrent.futures` shares one pipe among its workers, and
waits for ever on one that is killed while it sends.
"""

import multiprocessing
import pickle
import signal
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from dsguard.model.errors import UsageError
from dsguard.parallel.executor import Item, Result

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


class Processes:
    """Raises `OSError` if they cannot be started."""

    def __init__(self, width: int) -> None:
        self._workers: list[Any] = []
        self._idle: list[Connection] = []
        self._busy: dict[Connection, int] = {}
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._finished: dict[int, bytes] = {}
        self._tickets = count()
        try:
            for _ in range(width):
                self._start_worker()
        except BaseException:
            self.close()
            raise

    def _start_worker(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        self._idle.append(ours)
        worker = _context().Process(target=_serve, args=(theirs, self._idle if FORKS else ()), daemon=True)
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of other threads, whose locks no task uses
            worker.start()
        self._workers.append(worker)

    def width(self) -> int:
        return len(self._workers)

    def submit(self, task: Callable[[Item], Result], item: Item) -> Callable[[], Result]:
        ticket = next(self._tickets)
        self._waiting.append((ticket, pickle.dumps((task, item))))
        return lambda: cast(Result, self._result(ticket))

    def _result(self, ticket: int) -> Any:
        try:
            self._hand_out()
            while ticket not in self._finished:
                for pipe in cast(list[Connection], wait(list(self._busy))):
                    self._finished[self._busy[pipe]] = pipe.recv_bytes()
                    del self._busy[pipe]
                    self._idle.append(pipe)
                self._hand_out()
        except (EOFError, OSError) as error:
            raise UsageError("a worker process died, perhaps for lack of memory: try --jobs 1") from error
        raised, result = pickle.loads(self._finished.pop(ticket))
        if raised:
            raise raised
        return result

    def _hand_out(self) -> None:
        while self._idle and self._waiting:
            pipe = self._idle.pop()
            self._busy[pipe], work = self._waiting.popleft()
            pipe.send_bytes(work)

    def close(self) -> None:
        for pipe in (*self._idle, *self._busy):
            pipe.close()
        for worker in self._workers:
            # A forked worker that has only just started would handle SIGTERM as its host program does.
            worker.kill() if FORKS else worker.terminate()
        for worker in self._workers:
            worker.join()


def _serve(pipe: Connection, inherited: Sequence[Connection]) -> None:
    """Until the pipe closes, which it also does if the parent is killed."""
    for parents_end in inherited:
        parents_end.close()
    signal.set_wakeup_fd(-1)  # a forked worker has its host program's signal handling
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(_outcome(pipe.recv_bytes()))


def _outcome(work: bytes) -> bytes:
    try:
        task, item = pickle.loads(work)
        return pickle.dumps((None, task(item)), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((error, None))
