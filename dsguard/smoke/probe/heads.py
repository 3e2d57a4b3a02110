"""Seeing how many classes a detector's head has, and which labels it is given.

Only the heads of well-known packages are read: elsewhere, an attribute called `num_classes` could mean anything.
"""

from __future__ import annotations

import os
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .status import LARGEST_HEAD_VARIABLE, Head, Reporter

_LABEL_KEYS = {"labels", "gt_labels", "gt_classes", "class_labels", "cls"}
_NOT_A_BOX_HEAD = re.compile("backbone|rpn|proposal|mask|seg|semantic|panoptic|keypoint|teacher", re.IGNORECASE)


def _kinds(module: nn.Module) -> dict[str, str]:
    """The names of its classes, each with its Python module."""
    return {kind.__name__: kind.__module__ for kind in type(module).__mro__}


def _packages(module: nn.Module) -> set[str]:
    return {home.partition(".")[0] for home in _kinds(module).values()}


def _head(name: str, module: Any) -> Head | None:
    kinds, packages = _kinds(module), _packages(module)
    if _NOT_A_BOX_HEAD.search(name) or "RPN" in type(module).__name__:
        return None
    for package in packages & {"detectron2", "mmdet", "yolox"}:
        if isinstance(getattr(module, "num_classes", None), int):
            return Head(package, name, module.num_classes)
    if "ultralytics.nn.modules.head" in kinds.values() and hasattr(module, "nc"):
        return Head("ultralytics", name, int(module.nc))
    if "transformers" in packages and any(kind.endswith("ForObjectDetection") for kind in kinds):
        return Head("transformers", name, module.config.num_labels)
    return _torchvision_head(name, module) if "torchvision" in packages else None


def _torchvision_head(name: str, module: Any) -> Head | None:
    kinds = _kinds(module)
    if "FastRCNNPredictor" in kinds:
        return Head("torchvision", name, module.cls_score.out_features, counts_background=True)
    if kinds.keys() & {"SSDClassificationHead", "SSDLiteClassificationHead"}:
        return Head("torchvision", name, module.num_columns, counts_background=True)
    if kinds.keys() & {"RetinaNetClassificationHead", "FCOSClassificationHead"}:
        return Head("torchvision", name, module.num_classes)
    return None


def _labels_in(value: object, is_labels: bool = False, depth: int = 7) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield from [value] if is_labels and value.dim() and value.shape[1:] in ((), (1,)) else ()
    elif depth and isinstance(value, (list, tuple)):
        for item in value[:1000]:
            yield from _labels_in(item, is_labels, depth - 1)
    elif depth and not isinstance(value, (nn.Module, type)):
        for key, item in (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).items():
            if not re.search("ignore|proposal", str(key)):
                yield from _labels_in(item, key in _LABEL_KEYS, depth - 1)


class Heads:
    def __init__(self, reporter: Reporter, images_in_use: Callable[[], list[str]]) -> None:
        self._reporter, self._images_in_use = reporter, images_in_use
        self._detectors: weakref.WeakKeyDictionary[nn.Module, list[Head]] = weakref.WeakKeyDictionary()
        self._latest: list[Head] = []
        self._largest_needed = int(os.environ.get(LARGEST_HEAD_VARIABLE, 0))

    def search(self, model: nn.Module) -> None:
        """Find a model's heads, and for each the detector that takes the labels."""
        layers, found = dict(model.named_modules()), defaultdict(list)
        for name, layer in layers.items():
            head = _head(name, layer)
            if head and any(weight.requires_grad for weight in layer.parameters()):
                path = name.split(".")
                owners = (layers[".".join(path[:depth])] for depth in range(len(path) + 1))
                found[next(owner for owner in owners if head.package in _packages(owner))].append(head)
        self._detectors.update(found)
        self._latest = [head for heads in found.values() for head in heads] or self._latest

    def report(self, heads: list[Head] | None = None) -> None:
        """Only for a model that really trains: Ultralytics first builds and calls one with 80 classes."""
        known = self._reporter.status.heads
        known += [head for head in heads or self._latest if head not in known]

    def before(self, module: nn.Module, inputs: object) -> None:
        if not (module.training and module in self._detectors and (found := list(_labels_in(inputs)))):
            return
        self.report(self._detectors[module])
        seen = self._reporter.status.labels or {}
        labels = {int(label) for each in found for label in each.flatten().tolist()}.union(seen)
        extremes = {min(labels), max(labels)} if labels else set()
        self._reporter.status.labels = {label: seen.get(label) or self._images_in_use() for label in extremes}

    def after(self, module: nn.Module, output: object) -> None:
        """Make torchvision predict a spare class, which it may otherwise first do after hours, or for some seeds."""
        if module.training or module not in self._detectors or not isinstance(output, list):
            return
        head, found = self._detectors[module][0], output[0]
        if head.package == "torchvision" and 0 < self._largest_needed < head.size:
            found.update({key: torch.cat([rows, rows.new_ones(1, *rows.shape[1:])]) for key, rows in found.items()})
            found["boxes"][-1, :2] = 0
            found["labels"][-1] = head.size - 1

    def saw_operation(self, name: str, operands: list[Tensor]) -> None:
        if name == "cross_entropy" and operands and operands[0].dim() > 1:
            status = self._reporter.status
            status.widest_logits = max(status.widest_logits, operands[0].shape[1])
