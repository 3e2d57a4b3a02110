"""Watching imports: they show progress, reveal broken extensions, and say when torch has arrived."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from .patching import surround
from .status import Incident, Reporter, describe, frames_of

_BINARY_MISMATCH = re.compile("undefined symbol|symbol not found|version `[^']*' not found", re.IGNORECASE)


class ImportWatcher:
    """A finder that finds nothing by itself."""

    def __init__(self, reporter: Reporter, on_torch: Callable[[], None]) -> None:
        self._reporter = reporter
        self._on_torch = on_torch
        self._seen: set[str] = set()
        self._finding_torch = False

    def attach(self) -> None:
        sys.meta_path.insert(0, self)
        surround(ExtensionFileLoader, "create_module", self._load_extension)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._seen:  # a stuck loop may try the same absent module for ever
            self._seen.add(name)
            self._reporter.beat()
        if name != "torch" or self._finding_torch:
            return None
        self._finding_torch = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding_torch = False
        if spec is not None and spec.loader is not None:
            surround(spec.loader, "exec_module", self._load_torch)
        return spec

    def _load_torch(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self._set_loading(True)
        try:
            execute(module)
        finally:
            self._set_loading(False)
        self._on_torch()

    def _set_loading(self, loading: bool) -> None:
        self._reporter.status.loading_torch = loading
        self._reporter.advance()

    def _load_extension(self, create: Callable[..., Any], *args: Any) -> Any:
        try:
            return create(*args)
        except ImportError as error:
            # Libraries catch this, print it at most, and fall back on code that is rarely tested.
            if _BINARY_MISMATCH.search(str(error)):
                self._reporter.status.broken_extension = Incident(describe(error), frames=frames_of(error))
                self._reporter.save()
            raise
