"""How a trainer is described: how it makes labels, what it filters out, and what each fault does to it."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core.boxes import TrainSize
from dsguard.core.diagnostics import Case, Diagnostics
from dsguard.core.source import FormatTraits
from dsguard.core.task import Task


class Labels(Enum):
    RAW_ID = auto()
    SORTED_ID = auto()  # the rank of the category id
    DECLARED_ORDER = auto()


class Outcome(Enum):
    """The worst comes first."""

    STOPS = auto()
    MAY_STOP = auto()  # it depends on a detail that dsguard does not tell apart
    REFUSES_IMAGE = auto()
    MISSES_LABELS = auto()  # the image is trained on as background
    CORRUPTS = auto()
    DROPS_IMAGE = auto()
    DROPS_BOX = auto()
    PASSES = auto()
    FILTERS_BOX = auto()  # by design
    HANDLES = auto()  # by design

    @property
    def is_error(self) -> bool:
        return self.value <= Outcome.CORRUPTS.value

    @property
    def is_by_design(self) -> bool:
        return self in (Outcome.FILTERS_BOX, Outcome.HANDLES)


class Effect(Struct, frozen=True):
    outcome: Outcome
    text: str = ""
    """What follows the trainer's name. Where it drops something, dsguard counts that and no text is needed."""
    in_evaluation: "Effect | None" = None
    """If it is another for a fault in an evaluated split."""
    is_early: bool = False
    """The box is dropped before the trainer looks for images with no box."""


Effects = Mapping[Case[Any], Effect]


class Trainer(Struct, frozen=True):
    name: str
    title: str
    formats: Mapping[FormatTraits, Effects]
    """Those that it reads, its usual one first, each with the effects that only that loader has."""
    labels: Labels
    train_size: TrainSize
    effects: Effects = field(default_factory=dict)
    tasks: Mapping[Task, Effects] = field(default_factory=dict)
    """Those that it is known to train beside detection, each with the effects that only it has."""
    configured: Effects = field(default_factory=dict)
    """Those that the user's config brings about."""
    check: Callable[[Any], Diagnostics] | None = None
    """Finds the cases of a rule that only this trainer's way of finding and reading files can have."""
    label_ids: Sequence[int] = ()
    """If it has a fixed table: the category id of each label."""
    counts_background: bool = False
    """Label 0 is the background, and `num_classes` includes it."""
    skips_placeholders: bool = False
    """It gives no label to an unused class that is the parent of others."""
    selects_classes_in: tuple[FormatTraits, ...] = ()
    """Where its class list only chooses among the declared classes, which keep their own order."""
    min_side: float = 0
    """It drops a box with a side under this, as given."""
    min_resized_side: float = 0
    """It drops a box with a side of at most this, at the training size."""
    ignores_under: Mapping[FormatTraits, float] = field(default_factory=dict)
    """By design, it does not train on a box with a side under this."""
    min_image_side: int = 0
    trusts_declared_size: bool = False
    """It filters images and boxes by the size that the labels state."""
    max_boxes: int | None = None
    trained_labels: Sequence[int] | None = None
    """If it leaves out the boxes of the other labels."""
    has_one_class: bool = False
    trains_on_crowds: bool = False
    drops_empty_images: bool = False
    """It decides before it filters boxes, so an image may stay and have none."""
    keeps_images_of_crowds: bool = False
    min_keypoints: int = 0
    """For keypoints, it drops an image that has fewer labelled ones."""
    needs_polygons: bool = False
    needs_sigmas: bool = False
    """Its keypoint evaluation has one sigma for each of COCO's keypoints, unless it is given others."""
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

    def effect(self, dataset_format: FormatTraits, case: Case[Any], task: Task | None = None) -> Effect | None:
        """That of the case, or else of the nearest wider one."""
        own = self.formats.get(dataset_format, {})
        tables = self.configured, self.tasks.get(task, {}) if task else {}, own, self.effects
        found = next((table[case] for table in tables if case in table), None)
        return self.effect(dataset_format, case.parent, task) if found is None and case.parent else found

    def with_effects(self, effects: Effects) -> "Trainer":
        return replace(self, configured={**self.configured, **effects})
