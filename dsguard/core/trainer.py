"""How a trainer is described: how it makes labels, what it filters out, and what each fault does to it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from dsguard.core.boxes import TrainSize
from dsguard.core.diagnostics import Case
from dsguard.core.source import FormatTraits


class Labels(Enum):
    RAW_ID = auto()
    SORTED_ID = auto()  # the rank of the category id
    DECLARED_ORDER = auto()


class Outcome(Enum):
    STOPS = auto()
    REFUSES_IMAGE = auto()
    CORRUPTS = auto()
    DROPS_IMAGE = auto()
    DROPS_BOX = auto()
    PASSES = auto()
    FILTERS_BOX = auto()  # by design
    HANDLES = auto()  # by design

    @property
    def is_error(self) -> bool:
        return self in (Outcome.STOPS, Outcome.REFUSES_IMAGE, Outcome.CORRUPTS)

    @property
    def is_by_design(self) -> bool:
        return self in (Outcome.FILTERS_BOX, Outcome.HANDLES)


class Effect(NamedTuple):
    outcome: Outcome
    text: str = ""
    """What follows the trainer's name. Where it drops something, dsguard counts that and no text is needed."""


Effects = Mapping[Case[Any], Effect]


@dataclass(frozen=True)
class Trainer:
    name: str
    title: str
    formats: Mapping[FormatTraits, Effects]
    """Those that it reads, its usual one first, each with the effects that only that loader has."""
    labels: Labels
    train_size: TrainSize
    _: KW_ONLY
    effects: Effects = field(default_factory=dict)
    counts_background: bool = False
    """Label 0 is the background, and `num_classes` includes it."""
    min_side: float = 0
    """It drops a box with a side under this, as given."""
    min_resized_side: float = 0
    """It drops a box with a side of at most this, at the training size."""
    min_image_side: int = 0
    max_boxes: int | None = None
    trains_on_crowds: bool = False
    drops_empty_images: bool = False
    drops_difficult_in: tuple[FormatTraits, ...] = ()
    needs_both_splits: bool = False
    """Its config must name a training split and a validation split."""
    package: str = ""
    """What a training command imports to use it."""
    stops_on_spare_classes_in: tuple[FormatTraits, ...] = ()
    """Where its evaluation stops when the model predicts a class that the dataset lacks."""
    passing_data: str = ""
    """How a training command is made to read `{data}`."""
    shortening: str = ""
    """How it is made to evaluate and save within a few steps."""

    def effect(self, dataset_format: FormatTraits, case: Case[Any]) -> Effect | None:
        """That of the case, or else of the nearest wider one."""
        found = self.formats.get(dataset_format, {}).get(case) or self.effects.get(case)
        return self.effect(dataset_format, case.parent) if found is None and case.parent else found
