"""Monkey-patching a function of Python's or torch's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def wrap(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `replacement(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)
