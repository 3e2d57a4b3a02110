"""The evaluation pass. Code that runs only in eval mode is otherwise first reached after an epoch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dsguard.smoke.probe.modules import start_of_forward
from dsguard.smoke.probe.status import Incident, Reporter
from dsguard.smoke.worker.samples import Target


@torch.no_grad()
def evaluate(
    model: nn.Module,
    step: Callable[..., Any] | None,
    images: list[Tensor],
    targets: list[Target],
    num_classes: int,
    reporter: Reporter,
) -> None:
    model.eval()
    if step is not None:
        # Only the adapter knows how to call the model, and it expects losses, so its own errors do not count.
        try:
            step(model, images, targets)
        except Exception:
            if reporter.status.raised is not None:  # it came from inside the model
                raise
        return
    try:
        output = model(images)
    except TypeError as error:
        if "NoneType" not in str(error) and "required positional argument" not in str(error):
            raise
        reporter.status.raised = None
        output = model(images, targets)
        reporter.note("The model cannot be called without targets, so it was evaluated with them.")
    if problem := _problem_with(output, len(images)):
        reporter.fail("broken-evaluation", Incident(problem, frames=start_of_forward(model)))
    highest = max((int(found["labels"].max()) for found in _detections(output) if len(found["labels"])), default=0)
    if highest >= num_classes:
        reporter.note(f"The model predicted label {highest}, but the classes end at {num_classes - 1}.")


def _detections(output: object) -> list[Mapping[str, Tensor]]:
    """Only detections in torchvision's format are checked."""
    items = output if isinstance(output, (list, tuple)) else []
    keys = ("boxes", "labels", "scores")
    return [i for i in items if isinstance(i, Mapping) and all(isinstance(i.get(key), Tensor) for key in keys)]


def _problem_with(output: object, images: int) -> str | None:
    if output is None:
        return "in eval mode the model returns None"
    detections = _detections(output)
    if detections and len(detections) != images:
        return f"in eval mode the model returns detections for {len(detections)} of {images} images"
    for found in detections:
        boxes, labels, scores = found["boxes"], found["labels"], found["scores"]
        if boxes.numel() and (boxes.shape[1:] != (4,) or not len(boxes) == labels.numel() == scores.numel()):
            shapes = ", ".join(f"{key} {list(found[key].shape)}" for key in ("boxes", "labels", "scores"))
            return f"the detections' shapes do not fit each other: {shapes}"
        if not (boxes.isfinite().all() and scores.isfinite().all()):
            return "the model predicts boxes or scores that are not finite"
    return None
