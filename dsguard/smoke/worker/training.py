"""One rank's work: build the model, train on the planned batches, and evaluate once."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dsguard.smoke.planning.plan import Plan
from dsguard.smoke.probe.modules import Wrapper, start_of_forward
from dsguard.smoke.probe.operations import tensors_in
from dsguard.smoke.probe.status import Incident, Reporter
from dsguard.smoke.worker import group
from dsguard.smoke.worker.evaluation import evaluate
from dsguard.smoke.worker.samples import Target, load_sample
from dsguard.smoke.worker.user_code import load_function

# Small enough, with clipping, that a valid model with random weights cannot diverge in a few steps.
_LEARNING_RATE = 1e-4


class Stepper(Wrapper):
    """The step runs inside DistributedDataParallel, so it gets the bare model and may call any method."""

    def __init__(self, model: nn.Module, step: Callable[..., Any] | None) -> None:
        super().__init__(model)
        self.step = step

    def forward(self, images: list[Tensor], targets: list[Target]) -> Any:
        return self.step(self.module, images, targets) if self.step else self.module(images, targets)


def run(plan: Plan, scratch: Path, reporter: Reporter) -> None:
    device, backend = group.select_device(plan, reporter)
    group.join(plan, backend, scratch, reporter)
    random.seed(plan.seed)
    with suppress(ImportError):
        import_module("numpy.random").seed(plan.seed)
    torch.manual_seed(plan.seed)
    stepper = _build(plan, reporter).to(device)
    reporter.advance()
    rank = Rank(plan, stepper, device, reporter)
    rank.train()
    reporter.status.phase = "evaluate"
    evaluate(stepper.module, stepper.step, *rank.load(0), plan.num_classes, reporter)


def _build(plan: Plan, reporter: Reporter) -> Stepper:
    if plan.model is None:
        from dsguard.smoke.worker.detector import build_detector  # here, since --model needs no torchvision

        model = build_detector(plan.num_classes, plan.has_masks, plan.num_keypoints, plan.train_size)
        return Stepper(model, None)
    sys.path[:] = dict.fromkeys([*plan.import_path, *sys.path])
    sys.argv[1:] = []  # a file may parse its arguments when it is imported
    build = load_function("--model", plan.model, reporter)
    model = build if isinstance(build, nn.Module) else build(plan.num_classes)
    if not isinstance(model, nn.Module):
        reporter.refuse(f"the function that --model names must return an nn.Module, not {type(model).__name__}")
    return Stepper(model, None if plan.step is None else load_function("--step", plan.step, reporter))


class Rank:
    def __init__(self, plan: Plan, stepper: Stepper, device: torch.device, reporter: Reporter) -> None:
        self._plan, self._stepper, self._device, self._reporter = plan, stepper, device, reporter
        self._masks = self._masks_to_load()

    def _masks_to_load(self) -> str:
        if self._plan.model is None:
            return "cropped" if self._plan.has_masks else "none"
        if self._plan.has_masks:
            return "whole"
        if any("mask" in name.lower() for name, _ in self._stepper.named_modules()):
            self._reporter.note("The model has a mask head and the data no masks, so each box was used as a mask.")
            return "whole"
        return "none"

    def load(self, batch: int) -> tuple[list[Tensor], list[Target]]:
        plan, status = self._plan, self._reporter.status
        images, targets = [], []
        status.batch = batch
        for row in plan.steps[batch][status.rank or 0]:
            status.image = row
            self._reporter.advance()
            image, target = load_sample(plan, row, self._masks, self._reporter)
            images.append(image.to(self._device))
            targets.append({key: value.to(self._device) for key, value in target.items()})
        status.image = None
        self._reporter.advance()
        return images, targets

    def train(self) -> None:
        plan, device = self._plan, self._device
        model: nn.Module = self._stepper.train()
        if any(isinstance(weight, nn.UninitializedParameter) for weight in model.parameters()):
            with torch.no_grad():  # lazy layers get their weights in a first call
                model(*self.load(0))
        weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if not weights:
            self._reporter.refuse("the model that --model builds has no parameter to train")
        if plan.ranks > 1:
            model = DistributedDataParallel(
                model,
                device_ids=[device] if device.type == "cuda" else None,
                find_unused_parameters=plan.find_unused_parameters,
            )
        optimizer = torch.optim.SGD(weights, lr=_LEARNING_RATE)
        scaler = _scaler(device, enabled=plan.amp == "float16" or bool(plan.amp and device.type == "cuda"))
        for batch in range(len(plan.steps)):
            images, targets = self.load(batch)
            self._step(model, optimizer, scaler, images, targets)
        # A scaler skips its first steps. Every rank skips the same ones, and the probe ends a run that never moves.
        while not self._reporter.status.updates:
            self._step(model, optimizer, scaler, *self.load(0))

    def _step(
        self, model: nn.Module, optimizer: torch.optim.SGD, scaler: Any, images: list[Tensor], targets: list[Target]
    ) -> None:
        amp = self._plan.amp and ("float16" if self._device.type == "cuda" else self._plan.amp)
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(self._device.type, getattr(torch, amp)) if amp else nullcontext():
            loss = self._total_loss(model(images, targets))
        scaler.scale(loss).backward()
        # DistributedDataParallel itself would say so only in the next step, or hang.
        if unused := self._reporter.status.clues.get("unused-parameters"):
            self._reporter.fail("unused-parameters", unused)
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
        scaler.step(optimizer)
        scaler.update()

    def _total_loss(self, output: object) -> Tensor:
        losses = _named_losses(output)
        if missing := [name for name, value in losses.items() if value is None]:
            own = Incident(f"{missing[0]} is None", frames=start_of_forward(self._stepper.module))
            self._reporter.fail("none-output", own)
        # An entry may be a list of losses, or one for each box, of which there may be none.
        means = [part.float().sum() / max(1, part.numel()) for part in tensors_in(losses)]
        if not means:
            who = "--step" if self._stepper.step else "in training mode the model"
            advice = "" if self._stepper.step else ", or be adapted with --step file.py:function"
            kind = type(output).__name__
            self._reporter.refuse(f"{who} returned {kind}: it must return a loss or a dict of losses{advice}")
        return sum(means[1:], means[0])


def _scaler(device: torch.device, enabled: bool) -> Any:
    if hasattr(torch, "GradScaler"):
        return torch.GradScaler(device.type, enabled=enabled)
    return torch.cuda.amp.GradScaler(enabled=enabled)  # before torch 2.3


def _named_losses(output: object) -> dict[str, object]:
    """Beside entries called losses, a dict may hold predictions, as those of transformers do."""
    if not isinstance(output, Mapping):
        return {"the loss": output} if output is None or isinstance(output, Tensor) else {}
    entries = {str(name): value for name, value in output.items()}
    if not any("loss" in name.lower() for name in entries):
        return entries
    return {name: value for name, value in entries.items() if "loss" in name.lower() or _is_scalar(value)}


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and value.dim() == 0
