"""Installing the probe's hooks in a process that has not imported torch yet."""

from __future__ import annotations

import atexit
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from .events import Imported
from .opened_files import OpenedFiles
from .patching import wrap
from .status import FOLDER_VARIABLE, STEPS_VARIABLE, Incident, Reporter, describe, frames_of

_BINARY_MISMATCH = re.compile("undefined symbol|symbol not found|version `[^']*' not found", re.IGNORECASE)


class Session:
    """Records crashes, and watches imports: they show progress, broken extensions, and when torch has loaded."""

    def __init__(self) -> None:
        self.reporter = Reporter(os.environ[FOLDER_VARIABLE])
        self._measure_memory: Callable[[], None] = lambda: None  # until torch has loaded
        self._imported: set[str] = set()
        self._files = OpenedFiles(self.reporter)
        self._finding: set[str] = set()
        self._loaders: dict[str, Callable[..., None]] = {
            "torch": self._load_torch,
            "cv2": partial(self._load_reader, "imread"),
            "torchvision.io.image": partial(self._load_reader, "read_file"),
        }
        sys.meta_path.insert(0, self)
        wrap(ExtensionFileLoader, "create_module", self._load_extension)
        wrap(sys, "excepthook", self._uncaught)
        atexit.register(self._exit)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """The import hook. It finds nothing by itself."""
        if name not in self._imported:  # a stuck loop may try the same absent module for ever
            self._imported.add(name)
            self.reporter.heartbeat()
        if name not in self._loaders or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and spec.loader is not None:
            wrap(spec.loader, "exec_module", self._loaders[name])
        return spec

    def _load_reader(self, function: str, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        if hasattr(module, function):
            wrap(module, function, self._files.read_natively)

    def _load_torch(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self._set_loading(True)
        try:
            execute(module)
        finally:
            self._set_loading(False)
        from .tracer import Tracer

        steps = os.environ.get(STEPS_VARIABLE)
        tracer = Tracer(self.reporter, self._files, int(steps) if steps else None)
        self._measure_memory = tracer.measure_memory
        tracer.attach()

    def _set_loading(self, loading: bool) -> None:
        self.reporter.status.loading_torch = loading
        self.reporter.advance()

    def _load_extension(self, create: Callable[..., Any], *args: Any) -> Any:
        try:
            return create(*args)
        except ImportError as error:
            # Libraries catch this, print it at most, and fall back on code that is rarely tested.
            if _BINARY_MISMATCH.search(str(error)):
                self.reporter.status.broken_extension = Incident(describe(error), frames=frames_of(error))
                self.reporter.save()
            raise

    def record_crash(self, error: BaseException) -> None:
        # Trainers wrap the real error in one of their own, and only its cause says what happened.
        chain = [error]
        while chain[-1].__cause__ is not None and chain[-1].__cause__ not in chain:
            chain.append(chain[-1].__cause__)
        text = "\n".join(map(describe, reversed(chain)))
        self.reporter.status.crash = Incident(text, frames=frames_of(chain[-1]) or frames_of(error))
        self._measure_memory()
        self.reporter.record(Imported.so_far())
        self.reporter.save()

    def _uncaught(self, excepthook: Callable[..., None], kind: type, error: BaseException, trace: object) -> None:
        self.record_crash(error)
        excepthook(kind, error, trace)

    def _exit(self) -> None:
        uncaught = getattr(sys, "last_value", None)  # set even when the program has its own excepthook
        if uncaught is not None and self.reporter.status.crash is None:
            self.record_crash(uncaught)
        self.reporter.record(Imported.so_far())
        self.reporter.status.exited = True
        self.reporter.save()
