"""Seeing the optimizer step, or a gradient scaler skip it."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch.optim import Optimizer

from .patching import wrap

# No sound gradient overflows at this scale.
_LOWEST_SCALE = 2.0**-10
# A scaler only halves its scale, which would take 26 skipped steps to get there.
_FASTER_BACKOFF = 16


class Updates:
    def __init__(self, on_step: Callable[[Optimizer], None], on_stuck: Callable[[float], None]) -> None:
        """`on_stuck(scale)` is called when the scaler has skipped every step down to the lowest scale."""
        self._on_step, self._on_stuck = on_step, on_stuck
        self._has_stepped = self._has_skipped = False
        self._wrapped: set[type] = set()

    def attach(self) -> None:
        optimizers = import_module("torch.optim.optimizer")
        if hasattr(optimizers, "register_optimizer_step_post_hook"):
            optimizers.register_optimizer_step_post_hook(lambda optimizer, args, kwargs: self._stepped(optimizer))
        else:  # before torch 2
            wrap(Optimizer, "__init__", self._make_optimizer)
        wrap(getattr(torch, "GradScaler", torch.cuda.amp.GradScaler), "update", self._update_scale)

    def _make_optimizer(self, make: Callable[..., None], optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        make(optimizer, *args, **kwargs)
        if type(optimizer) not in self._wrapped:
            self._wrapped.add(type(optimizer))
            wrap(type(optimizer), "step", self._step)

    def _step(self, step: Callable[..., Any], optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        result = step(optimizer, *args, **kwargs)
        self._stepped(optimizer)
        return result

    def _stepped(self, optimizer: Optimizer) -> None:
        if not getattr(optimizer, "found_inf", None):  # a fused optimizer is called, and does the skipping itself
            self._has_stepped = True
            self._on_step(optimizer)

    def _update_scale(self, update: Callable[..., None], scaler: Any, /, *args: Any, **kwargs: Any) -> None:
        scale = scaler.get_scale()
        update(scaler, *args, **kwargs)
        is_skipped = not self._has_stepped and scaler.get_scale() < scale
        if is_skipped and scale <= _LOWEST_SCALE:
            self._on_stuck(scale)
        if is_skipped and self._has_skipped:
            update(scaler, scaler.get_scale() / _FASTER_BACKOFF)
        self._has_stepped, self._has_skipped = False, is_skipped
