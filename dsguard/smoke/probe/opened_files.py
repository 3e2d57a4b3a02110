"""Seeing which of the dataset's files a process opens."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .events import Opened
from .status import COPY_VARIABLE, IMAGE_SUFFIXES_VARIABLE, Reporter


class OpenedFiles:
    """Any file of the small copy is reported, and any image elsewhere."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._copy = os.environ.get(COPY_VARIABLE)
        self._image_suffixes = tuple(os.environ.get(IMAGE_SUFFIXES_VARIABLE, "").split())
        self._seen: set[str] = set()
        self._collected: list[str] | None = None
        if self._copy:
            sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not args[2] & os.O_WRONLY:
            self._opened(args[0])

    def read_natively(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Compiled code opens its file without telling Python."""
        self._opened(args[0] if args else kwargs.get("filename", kwargs.get("path")))
        return read(*args, **kwargs)

    def _opened(self, file: Any) -> None:
        with suppress(TypeError, ValueError, OSError):  # a descriptor, or no valid path
            name = os.fsdecode(file)
            if not self._copy or name.endswith((".py", ".pyc")):
                return
            path, is_image = os.path.realpath(name), name.lower().endswith(self._image_suffixes)
            if is_image and self._collected is not None:
                self._collected.append(path)
            if (is_image or path.startswith(self._copy + os.sep)) and path not in self._seen:
                self._seen.add(path)
                self._reporter.record(Opened(path))
                self._reporter.heartbeat()

    @contextmanager
    def collecting_images(self) -> Iterator[list[str]]:
        outer, self._collected = self._collected, []
        try:
            yield self._collected
        finally:
            self._collected = outer
