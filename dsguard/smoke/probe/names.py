"""Naming a module as its owner knows it, and finding where it is written."""

from __future__ import annotations

import inspect
from types import FrameType

from torch import nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from .status import Frame


class Wrapper(nn.Module):
    """Holds a model as `module`, and is no part of its layers' names."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module


def unwrapped(model: nn.Module) -> nn.Module:
    while isinstance(model, (Wrapper, DataParallel, DistributedDataParallel)):
        model = model.module
    return model


def whole_model(part: nn.Module, frame: FrameType | None) -> nn.Module:
    """The largest model that holds `part` and that a caller can see.

    Trainers call `model.loss(...)` or `model.backbone(...)`, so the outermost call is often only a part.
    """
    visible = {}
    while frame is not None:
        for value in list(frame.f_locals.values()):
            if issubclass(type(value), nn.Module) and hasattr(value, "_modules"):
                visible[id(value)] = value
        frame = frame.f_back
    whole = part
    for candidate in visible.values():
        if any(module is whole for module in candidate.modules()):
            whole = candidate
    return unwrapped(whole)


def names_in(model: nn.Module) -> dict[int, str]:
    """The dotted name of each module, by `id`."""
    return {id(module): name.replace("_orig_mod.", "") for name, module in model.named_modules()}


def start_of_forward(module: nn.Module) -> list[Frame]:
    """One frame, or none if `forward` is not written in Python."""
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    return [Frame(code.co_filename, code.co_firstlineno, code.co_name)] if code else []
