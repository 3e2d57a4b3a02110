"""Running C code that may crash or hang in a process that can be spared."""

import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar, cast

from dsguard.core.errors import UsageError

Result = TypeVar("Result")

_is_expendable = False


class CrashError(Exception):
    """What an isolated task did in place of returning: "crash (SIGSEGV)" or "hang"."""


def set_expendable(is_expendable: bool) -> None:
    """A worker whose task will be run again if it dies needs no child, and forks are a sixth of an image scan."""
    global _is_expendable
    _is_expendable = is_expendable


def isolated(task: Callable[[], Result], seconds: int) -> Result:
    """Run a task in a forked child. Only Linux forks safely."""
    if sys.platform != "linux":
        return task()
    if _is_expendable:
        return _run_at_own_risk(task, seconds)
    reading, writing = os.pipe()
    with open(reading, "rb") as results, open(writing, "wb") as sink:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of other threads, whose locks the child does not use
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
    return cast(Result, _result_of(content, status))


def _result_of(content: bytes, status: int) -> object:
    if status == 0 and content:
        raised, result = pickle.loads(content)
        if raised:
            raise raised
        return result
    ended_by = signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None
    if ended_by is signal.SIGKILL:  # no fault of the input
        raise UsageError("a worker process was killed, perhaps for lack of memory: try --jobs 1")
    raise CrashError("hang" if ended_by is signal.SIGALRM else f"crash ({ended_by.name})" if ended_by else "crash")


def _run_at_own_risk(task: Callable[[], Result], seconds: int) -> Result:
    faulthandler.disable()
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)  # libtiff writes its complaints there
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(seconds)
    try:
        return task()
    finally:
        signal.alarm(0)


def _run_as_child(task: Callable[[], object], seconds: int, results: BinaryIO, sink: BinaryIO) -> NoReturn:
    try:
        results.close()  # or with the parent gone, writing would wait for a reader that is this process itself
        try:
            pickle.dump((None, _run_at_own_risk(task, seconds)), sink)
        except Exception as error:
            pickle.dump((error, None), sink)
        sink.flush()
        os._exit(0)
    finally:
        os._exit(1)
