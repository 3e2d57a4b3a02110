"""Round-robin."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TypeVar

Item = TypeVar("Item")


def round_robin(queues: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """The first of each, then the second of each, and so on."""
    return (item for turn in zip_longest(*queues) for item in turn if item is not None)
