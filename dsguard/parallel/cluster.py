"""Running tasks on a Dask cluster."""

import importlib
import logging
import pickle
import platform
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dsguard.core.errors import UsageError
from dsguard.core.version import VERSION
from dsguard.parallel.runner import Progress, no_progress

_CLIENT_LOG = "distributed.client"
_SECONDS_TO_CONNECT = 10
_POLL_SECONDS = 2
_SECONDS_WITHOUT_WORKERS = 120
"""Long enough for a cluster that scales up on demand, or that replaces a lost worker."""


def _entry() -> Callable[[str, bytes], Any]:
    """An inner function is sent by value, so that even a worker without dsguard can run it and say so."""

    def dsguard_task(version: str, work: bytes) -> Any:
        try:
            found = importlib.import_module("dsguard.core.version").VERSION
        except ImportError:
            found = None
        if found != version:
            has = f"has dsguard {found}" if found else "does not have dsguard"
            return f"the Dask worker on {platform.node()} {has}: install dsguard {version} on every worker", None
        try:
            task, item = pickle.loads(work)
            return None, task(item)
        except (importlib.import_module("dsguard.core.errors").UsageError, ImportError) as error:
            return f"the Dask worker on {platform.node()}: {error}", None

    return dsguard_task


class Cluster:
    """Dask runs a lost worker's tasks again, which is safe because tasks only read."""

    def __init__(self, address: str, progress: Progress = no_progress) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UsageError("--scheduler needs Dask: install dsguard with its [cluster] extra") from error
        self._address, self._dask = address, distributed
        try:
            self._client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        # Dask logs a lost scheduler with a long traceback, and the error that is raised here says it all.
        self._mute = lambda record: False
        logging.getLogger(_CLIENT_LOG).addFilter(self._mute)
        try:
            with progress("Waiting for a Dask worker", 0):
                self._await_workers()
        except BaseException:
            self.close()
            raise

    def submit(self, task: Callable[[Any], Any], item: object) -> Callable[[], Any]:
        with self._connection_errors():
            future = self._client.submit(_entry(), VERSION, pickle.dumps((task, item)), pure=False)
        return partial(self._result, future)

    def close(self) -> None:
        with suppress(OSError):
            self._client.close()
        logging.getLogger(_CLIENT_LOG).removeFilter(self._mute)

    def _await_workers(self) -> None:
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        with self._connection_errors():
            while not (threads := sum(self._client.nthreads().values())):
                if time.monotonic() > deadline:
                    raise UsageError(
                        f"the Dask scheduler at {self._address} has had no worker for {_SECONDS_WITHOUT_WORKERS} s"
                    )
                time.sleep(0.2)
        self.concurrency = int(threads)

    def _result(self, future: Any) -> Any:
        with self._connection_errors():
            while True:
                with suppress(TimeoutError):
                    problem, result = future.result(timeout=_POLL_SECONDS)
                    break
                self._await_workers()
        if problem:
            raise UsageError(problem)
        return result

    @contextmanager
    def _connection_errors(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise UsageError("one task ended several Dask workers in turn, perhaps for lack of memory") from error
        except (CancelledError, OSError, self._dask.client.ClosedClientError) as error:
            raise UsageError(f"the connection to the Dask scheduler at {self._address} was lost") from error
