"""Running C code that may crash or hang in a process of its own."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar, cast

from dsguard.core.errors import UsageError

Result = TypeVar("Result")

_is_retried_on_crash = False


class CrashError(Exception):
    """What an isolated task did in place of returning: "crash (SIGSEGV)" or "hang"."""


def set_retried_on_crash(is_retried: bool) -> None:
    """A worker whose task will be run again if it dies needs no child, and forks are a sixth of an image scan."""
    global _is_retried_on_crash
    _is_retried_on_crash = is_retried


def pickled_outcome(task: Callable[[], object]) -> bytes:
    """A task's result or exception, for `result_of` in the parent process."""
    try:
        return pickle.dumps((None, task()), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((error, None))


def result_of(outcome: bytes) -> object:
    raised, result = pickle.loads(outcome)
    if raised:
        raise raised
    return result


def isolated(task: Callable[[], Result], seconds: int) -> Result:
    """Run a task in a forked child. Only Linux forks safely."""
    if sys.platform != "linux":
        return task()
    if _is_retried_on_crash:
        return _run_with_alarm(task, seconds)
    reading, writing = os.pipe()
    with open(reading, "rb") as results, open(writing, "wb") as sink:
        try:
            with warnings.catch_warnings(action="ignore"):  # of other threads, whose locks the child does not use
                child = os.fork()
        except OSError:  # no room for another process
            return task()
        if child == 0:
            _run_as_child(task, seconds, results, sink)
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
        return cast(Result, result_of(content))
    ended_by = signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
    if ended_by is signal.SIGKILL:  # no fault of the input
        raise UsageError("a worker process was killed, perhaps for lack of memory: try --jobs 1")
    raise CrashError("hang" if ended_by is signal.SIGALRM else f"crash ({ended_by.name})" if ended_by else "crash")


def _run_with_alarm(task: Callable[[], Result], seconds: int) -> Result:
    faulthandler.disable()
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)  # libtiff writes its warnings there
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(seconds)
    try:
        return task()
    finally:
        signal.alarm(0)


def _run_as_child(task: Callable[[], object], seconds: int, results: BinaryIO, sink: BinaryIO) -> NoReturn:
    try:
        results.close()  # or with the parent gone, writing would wait for a reader that is this process itself
        sink.write(pickled_outcome(lambda: _run_with_alarm(task, seconds)))
        sink.flush()
        os._exit(0)
    finally:
        os._exit(1)
