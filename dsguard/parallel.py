"""Mapping pure tasks over batches: in this process while that is quick, then in worker processes."""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, NoReturn, Protocol, Self, TypeVar, cast

from dsguard.model.errors import UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting workers takes about half a second, so less work than this is quicker without them.
_SECONDS_WORTH_A_POOL = 2.0
_SECONDS_TO_MEASURE = 0.1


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

    def __init__(self, jobs: int | None = None, progress: Progress = no_progress) -> None:
        self.progress = progress
        self._jobs = 1 if multiprocessing.current_process().daemon else jobs  # a daemon may have no children
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)  # type: ignore[call-arg]
            self._pool = None

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> Generator[Result, None, None]:
        """`task(item)` for each item, in order. Both must pickle. Close the generator to drop the rest."""
        with self.progress(label, len(items)) as advance:
            done, spent = 0, 0.0
            while done < len(items) and not self._pool_pays(spent, done, len(items) - done):
                started = time.perf_counter()
                result = task(items[done])
                done, spent = done + 1, spent + time.perf_counter() - started
                advance(1)
                yield result
            if done < len(items):
                for result in self._map_in_pool(task, items[done:]):
                    advance(1)
                    yield result

    def _pool_pays(self, spent: float, done: int, left: int) -> bool:
        if self._jobs == 1 or left < 2 or spent < _SECONDS_TO_MEASURE:
            return False
        if self._pool is None and spent / done * left > _SECONDS_WORTH_A_POOL:
            self._start_pool()
        return self._pool is not None

    def _start_pool(self) -> None:
        # loky's workers neither fork nor import `__main__`, so notebooks and unguarded scripts work.
        import loky

        self._jobs = self._jobs or loky.cpu_count()
        if self._jobs > 1:
            self._pool = loky.ProcessPoolExecutor(self._jobs, initializer=_follow_parent, initargs=(os.getpid(),))

    def _map_in_pool(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        assert self._pool is not None
        ahead = 2 * (self._jobs or 1)  # enough to keep workers busy, without holding every result
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(self._pool.submit(task, item))
                if len(running) > ahead:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            raise UsageError("a worker process died, perhaps for lack of memory: try --jobs 1") from error


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


class CrashError(Exception):
    """What an isolated task did in place of returning: "crash (SIGSEGV)" or "hang"."""


def isolated(task: Callable[[], Result], seconds: int) -> Result:
    """Run a task that must not raise in a forked child, which costs milliseconds. Only Linux forks safely."""
    if sys.platform != "linux":
        return task()
    reading, writing = os.pipe()
    with open(reading, "rb") as results, open(writing, "wb") as sink:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of other threads, whose locks the child does not use
                child = os.fork()
        except OSError:  # no room for another process
            return task()
        if child == 0:
            _run_as_child(task, seconds, sink)
        try:
            sink.close()
            content = results.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = 0
            with suppress(ChildProcessError):  # the host program may ignore its children
                status = os.waitpid(child, 0)[1]
    if status == 0 and content:
        return cast(Result, pickle.loads(content))
    ended_by = signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
    raise CrashError("hang" if ended_by is signal.SIGALRM else f"crash ({ended_by.name})" if ended_by else "crash")


def _run_as_child(task: Callable[[], object], seconds: int, sink: BinaryIO) -> NoReturn:
    try:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # libtiff writes its complaints there
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        pickle.dump(task(), sink)
        sink.flush()
        os._exit(0)
    finally:
        os._exit(1)
