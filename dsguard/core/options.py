"""A run's options. The names match the command line's flags."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsIndex

from msgspec import Struct, field

from dsguard.core.boxes import BoxFormat, TrainSize
from dsguard.core.classes import ClassChoice
from dsguard.core.decisions import Decisions
from dsguard.core.errors import UsageError
from dsguard.core.report import KnownFinding, Severity
from dsguard.core.task import Task
from dsguard.core.trainer import Trainer
from dsguard.core.trainer_config import LabelSource, TrainerConfig
from dsguard.core.wording import nearest

PathLike = str | os.PathLike[str]

DEVICES = ("auto", "cpu", "cuda")
MAX_FINDINGS = 1000


class ReadOptions(Struct, frozen=True):
    format: str = "auto"
    images: PathLike | None = None
    labels_only: bool = False
    voc_origin: int | None = None
    """None: decide from the data."""
    cache: bool = True
    encoding: str | None = None
    """Of the files that are not Unicode. None: guess."""
    target: Trainer | None = None
    """Where the labels are there in several formats, one that this trainer reads is preferred."""
    sources: Sequence[LabelSource] | None = None
    """The labels to read, in `format`, if a trainer's config has named them."""
    lists_whole_root: bool = True
    """False where the root is only the folder that those have in common, and may hold much else."""
    box_layout: BoxFormat | None = None
    """Where the format does not fix it. None: decide from the data."""

    def __post_init__(self) -> None:
        if self.labels_only and self.images is not None:
            raise UsageError("--images and --labels-only contradict each other: pass one of them")


class CheckOptions(Struct, frozen=True):
    classes: ClassChoice = field(default_factory=ClassChoice)
    num_classes: int | None = None
    train_size: TrainSize = field(default_factory=TrainSize)
    strict: bool = False
    max_findings: int | None = None
    """For each rule; 0 for all, and None for `MAX_FINDINGS`."""
    target: Trainer | None = None
    task: Task | None = None
    trainer_config: TrainerConfig | None = None
    """Without what a flag has overridden."""
    hidden: frozenset[str] = frozenset()
    """The rules that `--select` and `--ignore` leave out of the report."""
    selected: frozenset[str] | None = None
    """Those that `--select` names. A few others are reported all the same, and none is fixed."""
    severities: Mapping[str, Severity] = field(default_factory=dict)
    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    config_file: str | None = None
    baseline: Mapping[str, KnownFinding] = field(default_factory=dict)
    """By fingerprint."""
    decisions: Decisions | None = None


class WriteOptions(Struct, frozen=True):
    format: str
    skip_invalid: bool = False
    overwrite: bool = False
    ignore_regions: str = "keep"
    image_mode: str = "copy"
    image_size: tuple[int, int] | None = None
    voc_origin: int = 1
    shapes: str = "box"
    has_folds: bool = False
    """The splits are those of cross-validation, and share one copy of each image."""


def one_of(flag: str, value: object, valid: Iterable[str]) -> str:
    choices = list(valid)
    text = str(value).lower()
    if text in choices:
        return text
    guess = nearest(text, choices)
    advice = f"did you mean {guess}?" if guess else f"choose from {', '.join(choices)}"
    raise UsageError(f"{flag} cannot be {str(value)!r}: {advice}")


def at_least(flag: str, value: int | None, minimum: int) -> int | None:
    if value is not None and not (isinstance(value, SupportsIndex) and value >= minimum):
        raise UsageError(f"{flag} must be a whole number, {minimum} or more, not {value!r}")
    return value
