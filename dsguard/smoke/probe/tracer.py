"""Tracing a training run: its ranks, its steps, and the clues that a failure will need."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from . import sync_bn
from .batches import Batches
from .collectives import Collectives
from .dry_runs import EmptyTensors
from .events import CHECKPOINT, EVALUATION, OPTIMIZER_STEP, Imported, Milestone, Step
from .heads import Heads
from .modules import ModuleCalls, start_of_forward, unwrapped
from .opened_files import OpenedFiles
from .operations import first_non_finite, is_finite, tensors_in
from .patching import wrap
from .status import EMPTY_HALF_BATCH, OUTPUT_VARIABLE, Incident, Reporter, describe, frames_above
from .updates import Updates

_MOST_DRY_RUNS = 20  # a tensor can be filled in ways that are not seen


class Tracer:
    """A step is a backward pass: with gradient accumulation, optimizer steps can be epochs apart."""

    def __init__(self, reporter: Reporter, files: OpenedFiles, stop_after: int | None) -> None:
        self._reporter = reporter
        self._stop_after = stop_after
        self._calls = ModuleCalls(reporter, self)
        self._operations = self._calls.operations
        self._batches = Batches(reporter, files)
        self._heads = Heads(reporter, lambda: self._batches.images_in_use)
        self._collectives = Collectives(reporter, self._calls.current)
        self._empty = EmptyTensors()
        self._parallel: weakref.WeakSet[DistributedDataParallel] = weakref.WeakSet()
        self._trained: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self._in_backward = self._is_dry_run = self._will_reduce = False
        self._dry_runs = 0

    def attach(self) -> None:
        wrap(nn.Module, "__call__", self._calls.call)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch, "save", self._save)
        self._calls.watch_this_thread()
        self._operations.watch_custom_functions()
        self._batches.attach()
        Updates(self._updated, self._scaler_stuck).attach()
        if dist.is_available():
            wrap(dist, "init_process_group", self._join_group)
            wrap(DistributedDataParallel, "forward", self._parallel_forward)
            self._collectives.attach()
            sync_bn.allow_on_cpu(self._statistics_mismatch)

    def measure_memory(self) -> None:
        with suppress(RuntimeError):  # after a device-side assert every CUDA call fails
            if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                devices = range(torch.cuda.device_count())
                self._reporter.status.peak_memory = max(map(torch.cuda.max_memory_allocated, devices))

    def _join_group(self, join: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = join(*args, **kwargs)
        self._reporter.status.rank, self._reporter.status.world_size = dist.get_rank(), dist.get_world_size()
        self._reporter.advance()
        return result

    def _parallel_forward(
        self, forward: Callable[..., Any], parallel: DistributedDataParallel, /, *args: Any, **kwargs: Any
    ) -> Any:
        self._parallel.add(parallel)
        self._will_reduce = parallel.require_backward_grad_sync
        return forward(parallel, *args, **kwargs)

    def saw_operation(self, name: str, operands: list[Tensor], result: object) -> None:
        self._batches.used(operands)
        self._empty.saw_operation(name, operands, result)
        self._heads.saw_operation(name, operands)

    def layer_called(self, layer: nn.Module, inputs: object) -> None:
        with suppress(Exception):  # the inputs may be anything
            self._heads.before(layer, inputs)

    def layer_returned(self, layer: nn.Module, output: object) -> None:
        with suppress(Exception):
            self._heads.after(layer, output)

    def model_called(self, model: nn.Module, part: nn.Module, inputs: object) -> None:
        parameter = next(model.parameters(), None)
        if parameter is None:  # a transform or a loss
            return
        status = self._reporter.status
        if part is model or next(part.parameters(), None) is not None:
            is_early = not status.steps and self._dry_runs < _MOST_DRY_RUNS
            self._is_dry_run = is_early and self._empty.any_of(tensors_in(inputs))
        if not self._is_dry_run:
            self._note_purpose(model, is_learning=part.training and torch.is_grad_enabled(), inputs=inputs)
        before = status.rank, status.device, status.sync_bn
        self._register_rank(parameter)
        kind = sync_bn.kind_of_sync(model, parameter.device.type)
        status.sync_bn = status.sync_bn if kind == "none" else kind
        if (status.rank, status.device, status.sync_bn) != before:
            self._reporter.save()

    def _note_purpose(self, model: nn.Module, is_learning: bool, inputs: object) -> None:
        status = self._reporter.status
        self._batches.used(tensors_in(inputs, depth=5))
        self._batches.model_called(is_learning)
        status.images_in_use = self._batches.images_in_use
        status.is_evaluating = bool(status.steps) and not (is_learning or model.training)
        if is_learning:
            self._trained.add(model)
            if not status.steps:
                with suppress(Exception):
                    self._heads.search(model)
        elif status.is_evaluating and model in self._trained:  # any other may be a teacher
            self._reporter.record(Milestone(EVALUATION))

    def _register_rank(self, tensor: Tensor) -> None:
        status = self._reporter.status
        status.device = tensor.device.type
        if status.rank is None:
            status.rank = _int_from_environment("LOCAL_RANK", 0)
            status.world_size = _int_from_environment("LOCAL_WORLD_SIZE", 1)

    def model_returned(self, output: object) -> None:
        """Some trainers test the loss themselves, and stop before the backward pass."""
        self._reporter.status.is_evaluating = False
        with suppress(Exception):
            losses = [tensor for tensor in tensors_in(output) if tensor.requires_grad and tensor.numel() == 1]
            if incident := self._non_finite(losses):
                self._reporter.status.clues["non-finite-loss"] = incident
                self._reporter.save()

    def _non_finite(self, losses: list[Tensor]) -> Incident | None:
        loss = next((loss for loss in losses if not is_finite(loss)), None)
        if loss is None:
            return None
        error = f"the loss is {loss.detach().sum().item()}"
        operation = first_non_finite(loss)
        return operation.incident(f"{error}, starting in `{operation.name}`") if operation else Incident(error)

    def _backward(self, backward: Callable[..., None], tensors: Any, *args: Any, **kwargs: Any) -> None:
        if self._in_backward:  # activation checkpointing
            return backward(tensors, *args, **kwargs)
        if self._is_dry_run:
            self._dry_runs += 1
            return backward(tensors, *args, **kwargs)
        self._stop_if_done()
        if self._will_reduce:
            self._collectives.reducing_gradients()
        losses = list(tensors_in(tensors))
        for loss in losses:
            self._register_rank(loss)
        if incident := self._non_finite(losses):
            self._reporter.fail("non-finite-loss", incident)
        self._in_backward = True
        self._operations.in_backward = self._operations.bad_gradient = None
        try:
            backward(tensors, *args, **kwargs)
        except Exception as error:
            self._backward_failed(error)
            raise
        finally:
            self._in_backward = False
        return self._step_taken()

    def _backward_failed(self, error: Exception) -> None:
        operation = self._operations.in_backward
        raised = self._calls.locate(error, operation.module if operation else None)
        if operation is not None:
            # The frames of a custom `backward` are the innermost; otherwise the forward line says most.
            start = max(i for i, frame in enumerate(raised.frames) if frame.file == __file__)
            raised.frames = operation.frames + raised.frames[start:]
        if overwriter := self._operations.overwriter(describe(error)):
            clue = overwriter.incident(f"`{overwriter.name}` overwrote a tensor")
            self._reporter.status.clues["inplace-needed-for-grad"] = clue
        self._reporter.record_raised(raised)

    def _step_taken(self) -> None:
        status = self._reporter.status
        if not status.steps:
            status.training_stack = frames_above(sys._getframe())
            self._reporter.record(Imported.so_far())
            self._heads.report()
        self._reporter.record(Step(self._batches.take_learned()))
        with suppress(OSError, KeyError):
            status.output_at_last_step = os.path.getsize(os.environ[OUTPUT_VARIABLE])
        status.steps += 1
        status.raised, status.times_raised, status.clues = None, 0, {}
        for parallel in self._parallel:
            if unused := _unused_parameters(parallel):
                status.clues["unused-parameters"] = unused
        self._calls.next_step()
        self.measure_memory()
        self._reporter.advance()

    def _save(self, save: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        save(*args, **kwargs)
        if isinstance(args[0] if args else kwargs["obj"], (Mapping, nn.Module)):  # pickle saves each tensor so too
            self._reporter.record(Milestone(CHECKPOINT))

    def _statistics_mismatch(self, error: str) -> None:
        self._reporter.fail(EMPTY_HALF_BATCH, Incident(error, self._calls.current(), frames_above(sys._getframe())))

    def _scaler_stuck(self, scale: float) -> None:
        error = f"the gradient scaler skips every step, even at a scale of {scale:.1g}"
        incident = Incident(error, frames=frames_above(sys._getframe()))
        if operation := self._operations.bad_gradient:
            incident = operation.incident(f"the gradient of `{operation.name}` is not finite, so {error}")
        self._reporter.fail("non-finite-loss", incident)

    def _updated(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        operation = self._operations.bad_gradient
        # Under a gradient scaler an overflow is routine, and never reaches the weights.
        if operation is not None and not all(map(is_finite, parameters)):
            error = f"the gradient of `{operation.name}` is not finite, and the update has corrupted the weights"
            self._reporter.fail("non-finite-loss", operation.incident(error))
        self._reporter.status.updates += 1
        self._reporter.record(Milestone(OPTIMIZER_STEP))
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self._stop_after is not None and self._reporter.status.steps >= self._stop_after:
            self._reporter.status.done = True
            self.measure_memory()
            self._reporter.halt()


def _int_from_environment(variable: str, default: int) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else default


def _unused_parameters(parallel: DistributedDataParallel) -> Incident | None:
    if parallel.find_unused_parameters or getattr(parallel, "static_graph", False):
        return None
    model = unwrapped(parallel)
    unused = [name for name, value in model.named_parameters() if value.requires_grad and value.grad is None]
    if not unused:
        return None
    path = unused[0].split(".")[:-1]
    owners = [model.get_submodule(".".join(path[:depth])) for depth in range(len(path) + 1)]
    more = f" and {len(unused) - 3} more" if len(unused) > 3 else ""
    error = f"no gradient reached {', '.join(unused[:3])}{more}"
    return Incident(error, ".".join(path) or None, [f for owner in owners for f in start_of_forward(owner)])
