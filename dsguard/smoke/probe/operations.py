"""Remembering where each tensor operation was written, to trace a later failure back to its line.

torch reports an overwritten tensor, a NaN or a wrong gradient long after the fact, far from the line at fault.
Nothing here changes a value or a graph: `register_full_backward_hook` would, and breaks in-place ReLU.
"""

from __future__ import annotations

import inspect
import itertools
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .status import Frame, Incident, Reporter, frames_above

_METADATA_KEY = "dsguard"
_MOST_WRITES = 20_000
_OVERWRITTEN = re.compile(r"\[\S+ \[([\d, ]*)\]\].*expected version (\d+)", re.DOTALL)


class TensorVersion(NamedTuple):
    """A tensor's content at one moment, without keeping the tensor alive."""

    address: int
    version: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor, version: int) -> TensorVersion:
        return cls(tensor.untyped_storage().data_ptr(), version, tuple(tensor.shape))


@dataclass
class Operation:
    """One operation of a forward pass."""

    name: str
    module: str | None
    frames: list[Frame]
    order: int
    values: list[TensorVersion]
    finite: bool

    def incident(self, error: str) -> Incident:
        return Incident(error, self.module, self.frames)


def tensors_in(value: object, depth: int = 3) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, (list, tuple, Mapping)):
        items = value.values() if isinstance(value, Mapping) else value
        for item in itertools.islice(items, 1000):  # a longer list is data on its way into a tensor
            yield from tensors_in(item, depth - 1)


def is_finite(tensor: Tensor) -> bool:
    if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.device.type == "meta":
        return True
    values = tensor.detach()
    return bool(values.sum().isfinite() or values.isfinite().all())  # the sum is quick, but may overflow


class OperationTracer:
    def __init__(
        self,
        current_module: Callable[[], str | None],
        reporter: Reporter,
        on_operation: Callable[[str, list[Tensor], object], None],
    ) -> None:
        """`on_operation(name, operands, result)` comes after each one."""
        self._reporter = reporter
        self._on_operation = on_operation
        self._current_module = current_module
        self._order = itertools.count()
        self._writes: deque[tuple[TensorVersion, Operation]] = deque(maxlen=_MOST_WRITES)
        self.in_backward: Operation | None = None
        """The operation whose gradient is being computed."""
        self.bad_gradient: Operation | None = None
        """The first operation of this backward pass to give a gradient that is not finite."""

    def watching(self) -> AbstractContextManager[Any]:
        """A context in which this thread's operations are seen."""
        if not hasattr(Tensor, "untyped_storage"):  # before torch 2
            return nullcontext()
        run = self.run

        class Watching(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                return run(func, getattr(func, "__name__", ""), args, kwargs or {})

        return Watching()

    def watch_custom_functions(self) -> None:
        """A mode does not see `autograd.Function.apply`."""
        stock = inspect.getattr_static(torch.autograd.Function, "apply")

        def apply(kind: type, /, *args: Any, **kwargs: Any) -> Any:
            return self.run(stock.__get__(None, kind), kind.__name__, args, kwargs)

        torch.autograd.Function.apply = classmethod(apply)

    def run(self, function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name in ("__get__", "backward"):
            return function(*args, **kwargs)
        tensors: list[Tensor] = []
        operands: list[tuple[Tensor, int]] = []
        with suppress(Exception):  # lazy, sparse and inference tensors refuse some of these questions
            tensors = list(tensors_in((args, kwargs)))
            operands = [(tensor, tensor._version) for tensor in tensors]
        try:
            result = function(*args, **kwargs)
        except Exception:
            is_integer = (tensor.dtype in (torch.int64, torch.int32) for tensor, _ in operands)
            self._reporter.status.failed_without_integers = not any(is_integer)
            raise
        with suppress(Exception):
            self._on_operation(name, tensors, result)
        with suppress(Exception):
            self._record(name, operands, result)
        return result

    def _record(self, name: str, operands: list[tuple[Tensor, int]], result: object) -> None:
        written = [(tensor, version) for tensor, version in operands if tensor._version != version]
        outputs = list(tensors_in(result)) or [tensor for tensor, _ in written]
        nodes = [tensor.grad_fn for tensor in outputs if tensor.grad_fn is not None]
        nodes = [node for node in nodes if _METADATA_KEY not in node.metadata]  # type: ignore[operator]
        if not (nodes or written):
            return
        values = [TensorVersion.of(*operand) for operand in operands if operand[0].layout == torch.strided]
        values += [TensorVersion.of(tensor, tensor._version) for tensor in outputs]
        finite = not nodes or all(map(is_finite, outputs))
        frames = frames_above(sys._getframe())
        operation = Operation(name.strip("_"), self._current_module(), frames, next(self._order), values, finite)
        self._writes.extend((TensorVersion.of(*write), operation) for write in written)
        self._label(nodes, operation)

    def _label(self, nodes: list[Any], operation: Operation) -> None:
        while nodes:
            node = nodes.pop()
            if node is None or hasattr(node, "variable") or _METADATA_KEY in node.metadata:
                continue
            node.metadata[_METADATA_KEY] = operation
            node.register_prehook(partial(self._before_gradient, operation))
            node.register_hook(partial(self._after_gradient, operation))
            nodes.extend(earlier for earlier, _ in node.next_functions)

    def _before_gradient(self, operation: Operation, incoming: object) -> None:
        self.in_backward = operation
        self._reporter.heartbeat()

    def _after_gradient(self, operation: Operation, outgoing: object, incoming: object) -> None:
        self.in_backward = None
        with suppress(Exception):
            if self.bad_gradient is None and not all(map(is_finite, tensors_in(outgoing))):
                self.bad_gradient = operation

    def overwriter(self, error: str) -> Operation | None:
        """The operation that changed a tensor which the failing gradient needed."""
        stated, failed = _OVERWRITTEN.search(error), self.in_backward
        if stated is None or failed is None:
            return None
        shape = tuple(int(side) for side in stated[1].split(",") if side)
        suspects = [value for value in failed.values if value.version == int(stated[2])]
        # What was saved may be a reshaped view of the operand, so the shape only narrows the choice.
        needed = {value[:2] for value in [value for value in suspects if value.shape == shape] or suspects}
        later = (op for value, op in list(self._writes) if op.order > failed.order and value[:2] in needed)
        return next(later, None)


def first_non_finite(tensor: Tensor) -> Operation | None:
    """Where the NaN or infinity in `tensor` began. Those that a later step absorbed are passed over."""
    node: Any = tensor.grad_fn
    origin = None
    while node is not None:
        origin = node.metadata.get(_METADATA_KEY, origin)
        earlier = (source for source, _ in node.next_functions if source is not None)
        node = next((n for n in earlier if _METADATA_KEY in n.metadata and not n.metadata[_METADATA_KEY].finite), None)
    return origin
