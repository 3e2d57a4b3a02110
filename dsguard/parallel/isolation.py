"""Running C code that may crash or hang in a process of its own."""

import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar, cast

Result = TypeVar("Result")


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
