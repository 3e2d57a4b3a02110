"""What the workers are asked to do. It reaches them as a pickle, in the run's private folder."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

Step = list[list[int]]
"""The image rows of each rank."""


@dataclass(frozen=True)
class Sample:
    path: str | None
    """None with `--labels-only`, when noise replaces the image."""
    width: int | None
    height: int | None
    boxes: npt.NDArray[np.float64]
    labels: npt.NDArray[np.int64]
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
    amp: bool
    find_unused_parameters: bool
    seed: int
    import_path: list[str]
