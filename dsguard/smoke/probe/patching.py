"""Putting a function of ours around one of Python's or torch's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def surround(owner: object, name: str, around: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `around(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def surrounded(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    setattr(owner, name, surrounded)
