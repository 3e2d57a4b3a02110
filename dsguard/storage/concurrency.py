"""Reading files concurrently where each read waits for a network."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from dsguard.core.files import Storage

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_each(storage: Storage, read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`read(item)` for each item, in order."""
    return map(read, items) if storage.reads_at_once == 1 else _in_threads(storage.reads_at_once, read, items)


def _in_threads(count: int, read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    from concurrent.futures import Future, ThreadPoolExecutor

    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for item in items:
            running.append(threads.submit(read, item))
            if len(running) == count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
