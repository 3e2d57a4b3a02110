"""The seam between the runner and whatever runs its tasks elsewhere."""

from collections.abc import Callable
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    def width(self) -> int:
        """How many tasks can run at once."""

    def submit(self, task: Callable[[Item], Result], item: Item) -> Callable[[], Result]:
        """Start `task(item)`, and return a function that waits for its result. Workers that fail are a UsageError."""

    def close(self) -> None:
        """Drop whatever is still running."""
