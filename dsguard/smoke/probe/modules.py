"""Tracing the calls of modules: which one is running, its name in the model, and which one returned None."""

from __future__ import annotations

import dis
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from types import FrameType
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from .operations import OperationTracer
from .status import NONE_IN_OUTPUT, Frame, Incident, Reporter, describe, frames_of


class _Thread(threading.local):
    """DataParallel runs each replica in a thread."""

    def __init__(self) -> None:
        self.running: list[tuple[str | None, list[Frame]]] = []
        self.names: dict[int, str] = {}
        self.raised: Incident | None = None
        self.returned_none = False
        self.is_watched = False


class Observer(Protocol):
    def model_called(self, model: nn.Module, part: nn.Module, inputs: object) -> None:
        """Before an outermost call, which is of `part`."""

    def model_returned(self, output: object) -> None: ...

    def layer_called(self, layer: nn.Module, inputs: object) -> None: ...

    def layer_returned(self, layer: nn.Module, output: object) -> None: ...

    def saw_operation(self, name: str, operands: list[Tensor], result: object) -> None: ...


class ModuleCalls:
    def __init__(self, reporter: Reporter, observer: Observer) -> None:
        self._reporter = reporter
        self._observer = observer
        self._thread = _Thread()
        self._called_this_step: set[tuple[type, str | None]] = set()
        self.operations = OperationTracer(self.current, reporter, observer.saw_operation)

    def current(self) -> str | None:
        return self._thread.running[-1][0] if self._thread.running else None

    def watch_this_thread(self) -> None:
        """Permanently, since losses are often computed outside any module."""
        self.operations.watching().__enter__()
        self._thread.is_watched = True

    def next_step(self) -> None:
        self._called_this_step.clear()

    def call(self, forward: Callable[..., Any], module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        thread = self._thread
        if thread.running:
            return self._call(forward, module, args, kwargs)
        model = whole_model(module, sys._getframe())
        thread.names = {id(layer): name.replace("_orig_mod.", "") for name, layer in model.named_modules()}
        thread.raised = None
        self._observer.model_called(model, module, (args, kwargs))
        try:
            with nullcontext() if thread.is_watched else self.operations.watching():
                output = self._call(forward, module, args, kwargs)
        except Exception:
            self._reporter.record_raised(thread.raised)
            raise
        self._observer.model_returned(output)
        return output

    def _call(self, forward: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        thread = self._thread
        name = thread.names.get(id(module), self.current()) or None
        if (type(module), name) not in self._called_this_step:  # a loop that never trains is no progress
            self._called_this_step.add((type(module), name))
            self._reporter.heartbeat()
        thread.running.append((name, start_of_forward(module)))
        thread.returned_none = False
        self._reporter.enter_module(*thread.running[-1])
        self._observer.layer_called(module, (args, kwargs))
        try:
            output = forward(module, *args, **kwargs)
        except Exception as error:
            if thread.raised is None or thread.raised.error != describe(error):
                thread.raised = self.locate(error, name)
            raise
        finally:
            thread.running.pop()
            self._reporter.enter_module(*(thread.running[-1] if thread.running else (None, [])))
        self._observer.layer_returned(module, output)
        passed_on = thread.returned_none or any(map(_has_none, args[:1]))
        thread.returned_none = _has_none(output) and not _result_is_discarded(sys._getframe())
        if thread.returned_none and not passed_on:
            self._add_none_clue(module, name, output)
        return output

    def locate(self, error: BaseException, module: str | None) -> Incident:
        """The error in the innermost module that it passed through, whether by `forward` or not."""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            module = self._thread.names.get(id(frame.f_locals.get("self"))) or module
        return Incident(describe(error), module, frames_of(error))

    def _add_none_clue(self, module: nn.Module, name: str | None, output: object) -> None:
        key, what = ("none-output", "None") if output is None else (NONE_IN_OUTPUT, "None in its output")
        error = f"{type(module).__name__}.forward returned {what}"
        self._reporter.status.clues[key] = Incident(error, name, start_of_forward(module))
        self._reporter.save()


def _has_none(value: object) -> bool:
    """A tuple's later items are often optional, as attention weights are."""
    if isinstance(value, tuple):
        return any(item is None for item in value[:1])
    if isinstance(value, (list, dict)):
        return any(item is None for item in (value.values() if isinstance(value, dict) else value))
    return value is None


def _result_is_discarded(frame: FrameType) -> bool:
    """The module was called as a statement, as meters and loggers are, so None is what its caller expects."""
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    after = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    return next((step.opname for step in after), None) == "POP_TOP"


class Wrapper(nn.Module):
    """Holds a model as `module`, and is no part of its layers' names."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module


def unwrapped(model: nn.Module) -> nn.Module:
    while isinstance(model, (Wrapper, DataParallel, DistributedDataParallel)):
        model = model.module
    return model


def whole_model(part: nn.Module, frame: FrameType) -> nn.Module:
    """The largest model that holds `part` and that a caller can see.

    Trainers call `model.loss(...)` or `model.backbone(...)`, so the outermost call is often only a part.
    """
    visible = {}
    for caller, _ in traceback.walk_stack(frame):
        for value in list(caller.f_locals.values()):
            if issubclass(type(value), nn.Module) and hasattr(value, "_modules"):
                visible[id(value)] = value
    whole = part
    for candidate in visible.values():
        if any(module is whole for module in candidate.modules()):
            whole = candidate
    return unwrapped(whole)


def start_of_forward(module: nn.Module) -> list[Frame]:
    """One frame, or none if `forward` is not written in Python."""
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    return [Frame(code.co_filename, code.co_firstlineno, code.co_name)] if code else []
