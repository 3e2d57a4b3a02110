"""What the workers are asked to do. It reaches them as a pickle, and under `--python` they have only torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import List

WORKER_SCRIPT = str(Path(__file__).parents[1] / "worker" / "__main__.py")
Step = List[List[int]]
"""The image rows of each rank."""


def names_a_file(source: str) -> bool:
    """Whether the `source` of `source:function` is a file, and not a module."""
    return source.endswith(".py") or not all(part.isidentifier() for part in source.split("."))


@dataclass(frozen=True)
class Sample:
    path: str | None
    """None with `--labels-only`, when noise replaces the image."""
    width: int | None
    height: int | None
    boxes: list[list[float]]
    labels: list[int]
    """From 1. With `--raw`, -1 for a class that is not listed."""
    segmentations: list[str | None]
    keypoints: list[str | None]
    """Like `segmentations`, COCO's JSON for each box."""


@dataclass(frozen=True)
class Job:
    """What every kind of run shares."""

    device: str
    ranks: int


@dataclass(frozen=True)
class Plan(Job):
    samples: dict[int, Sample]
    steps: list[Step]
    num_classes: int
    """Including background."""
    has_masks: bool
    num_keypoints: int
    train_size: tuple[int, int]
    model: str | bytes | None
    """A function's name, or the function pickled. None for the built-in detector."""
    step: str | bytes | None
    amp: str | None
    """The type that autocast uses on CPU, or None for no mixed precision. On CUDA it is always float16."""
    find_unused_parameters: bool
    seed: int
    import_path: list[str]
    decoder: list[str] | None = None
    """Under `--python`, the command that decodes an image in dsguard's own interpreter."""
