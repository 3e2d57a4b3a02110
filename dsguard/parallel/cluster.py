"""Running tasks on a Dask cluster."""

import importlib
import pickle
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, cast

from dsguard import __version__
from dsguard.model.errors import UsageError
from dsguard.parallel.executor import Item, Result

_SECONDS_TO_CONNECT = 10
_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_WITHOUT_WORKERS = 120
"""Long enough for a cluster that scales up on demand, or that replaces a lost worker."""


def _entry() -> Callable[[str, bytes], Any]:
    """An inner function is sent by value, so that even a worker without dsguard can run it and say so."""

    def dsguard_task(version: str, work: bytes) -> Any:
        try:
            found = importlib.import_module("dsguard").__version__
        except ImportError:
            found = None
        if found != version:
            return (platform.node(), found), None
        task, item = pickle.loads(work)
        return None, task(item)

    return dsguard_task


class Cluster:
    """Dask runs a lost worker's tasks again, which is safe because tasks only read."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UsageError("--scheduler needs Dask: install dsguard with its [cluster] extra") from error
        self._address, self._dask = address, distributed
        try:
            self._client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        self._width = max(1, self._threads())

    def width(self) -> int:
        return self._width

    def submit(self, task: Callable[[Item], Result], item: Item) -> Callable[[], Result]:
        with self._lost_cluster():
            future = self._client.submit(_entry(), __version__, pickle.dumps((task, item)), pure=False)

        def wait() -> Result:
            with self._lost_cluster():
                stranger, result = self._outcome(future)
            if stranger:
                host, found = stranger
                has = f"has dsguard {found}" if found else "does not have dsguard"
                raise UsageError(f"the Dask worker on {host} {has}: install dsguard {__version__} on every worker")
            return cast(Result, result)

        return wait

    def close(self) -> None:
        with suppress(OSError):
            self._client.close()

    def _threads(self) -> int:
        with self._lost_cluster():
            return int(sum(self._client.nthreads().values()))

    def _outcome(self, future: Any) -> Any:
        waited = 0
        while waited < _SECONDS_WITHOUT_WORKERS:
            with suppress(TimeoutError):
                return future.result(timeout=_SECONDS_BETWEEN_LOOKS)
            threads = self._threads()
            self._width, waited = max(1, threads), 0 if threads else waited + _SECONDS_BETWEEN_LOOKS
        raise UsageError(f"the Dask scheduler at {self._address} has had no worker for {waited} s")

    @contextmanager
    def _lost_cluster(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise UsageError("one task ended several Dask workers in turn, perhaps for lack of memory") from error
        except (CancelledError, OSError, self._dask.client.ClosedClientError) as error:
            raise UsageError(f"the connection to the Dask scheduler at {self._address} was lost") from error
