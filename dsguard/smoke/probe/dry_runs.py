"""Telling a dry run from training. To choose a batch size, Ultralytics runs the model on `torch.empty`."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from torch import Tensor

_CONVERSIONS = {"to", "cuda", "half", "float", "contiguous"}
_WAYS_TO_FILL = {"numpy", "__array__", "data_ptr"}  # these leave the tensor's version at 0


class EmptyTensors:
    """The tensors that nothing has been written to."""

    def __init__(self) -> None:
        self._empty: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def saw_operation(self, name: str, operands: list[Tensor], result: object) -> None:
        if name == "empty" or (name in _CONVERSIONS and self.any_of(operands[:1])):
            if isinstance(result, Tensor) and result.numel():
                self._empty[id(result)] = result
        elif name in _WAYS_TO_FILL:
            self._empty.pop(id(operands[0]), None)

    def any_of(self, tensors: Iterable[Tensor]) -> bool:
        return any(id(each) in self._empty and not each.is_inference() and not each._version for each in tensors)
