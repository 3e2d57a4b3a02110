"""What a trainer's own config says of the data and the model."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from dsguard.core.boxes import TrainSize
from dsguard.core.diagnostics import Case, Diagnostic
from dsguard.core.source import FormatTraits
from dsguard.core.task import Task
from dsguard.core.trainer import Trainer

Value = TypeVar("Value")
New = TypeVar("New")


class Origin(NamedTuple):
    file: str
    """From the working directory."""
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Setting(NamedTuple, Generic[Value]):
    value: Value
    key: str
    origin: Origin
    is_default: bool = False
    """No file sets it."""

    def holding(self, value: New) -> "Setting[New]":
        return Setting(value, self.key, self.origin, self.is_default)

    def fault(self, case: Case[Any], message: str, hint: str | None = None) -> Diagnostic:
        """Its file is the origin's, until `Context.at_config` makes that relative to the dataset."""
        return case.in_file(message, *self.origin, key=self.key, hint=hint)


class LabelSource(NamedTuple):
    """Labels that a config names. The paths start from the dataset's root."""

    split: str
    labels: str
    """A file that holds them, or a list of the frames whose files are in `label_folder`."""
    images: str | None
    """None if that folder is not there, or is not to be used."""
    label_folder: str | None = None


class ConfiguredSplit(Struct, frozen=True):
    """One of a config's datasets."""

    split: str
    format: FormatTraits
    labels: Setting[str]
    images: Setting[str]
    label_folder: str | None = None
    root: Setting[str] | None = None
    """The folder that the other paths were joined to."""
    classes: Setting[Sequence[str]] | None = None
    source: LabelSource | None = None
    """Once it has been found."""


class Unreadable(NamedTuple):
    """A value that matters, and that only running the config would give."""

    flag: str
    """What can stand in for it."""
    message: str


class TrainerConfig(Struct, frozen=True):
    path: str
    trainer: Trainer
    """With the filters and the numbering that the config chooses."""
    task: Setting[Task] | None = None
    splits: Sequence[ConfiguredSplit] = ()
    are_splits_stock: bool = False
    """They are the trainer's built-in datasets, which a training script usually replaces."""
    dataset: Setting[str] | None = None
    """A dataset's own config, which names its splits."""
    evaluated: Sequence[Setting[str]] = ()
    """The label files that its evaluators read for themselves."""
    heads: Sequence[Setting[int]] = ()
    keypoints: Setting[int] | None = None
    sigmas: Setting[int] | None = None
    """How many the evaluator has."""
    mask_format: Setting[str] | None = None
    numbering: Setting[bool] | None = None
    """What chose the trainer's `label_ids`."""
    train_size: TrainSize | None = None
    batch_size: int | None = None
    is_batch_shared: bool = False
    """`batch_size` is that of all ranks together."""
    drop_last: bool = False
    unreadable: Sequence[Unreadable] = ()
    faults: Sequence[Diagnostic] = ()
    remarks: Sequence[str] = ()

    @property
    def classes(self) -> Setting[Sequence[str]] | None:
        return next((each.classes for each in self.splits), None)
