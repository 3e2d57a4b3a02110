"""What a traced process adds to its journal. The status file holds its present state, and the journal its past."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

from .status import Frame

BACKWARD, OPTIMIZER_STEP, EPOCH_END, EVALUATION, CHECKPOINT = MILESTONES = (
    "backward",
    "optimizer-step",
    "epoch-end",
    "evaluation",
    "checkpoint",
)


@dataclass(frozen=True)
class Loader:
    """A `DataLoader`. Two that are alike count as one, since some scripts make a new one for each epoch."""

    samples: int | None
    batch_size: int | None
    drop_last: bool
    batches: int | None = None
    """Known once it is iterated, unless it is endless."""


@dataclass
class Batch:
    loader: Loader
    starts_epoch: bool
    indices: list[int | None] = field(default_factory=list)
    """One for each sample: None if the dataset is a stream."""
    images: list[str] = field(default_factory=list)
    """The files that were opened to make it."""


@dataclass
class Step:
    """A backward pass, with the batches that it learned from."""

    batches: list[Batch]


@dataclass
class Milestone:
    name: str
    images: list[str] = field(default_factory=list)


@dataclass
class Opened:
    path: str


@dataclass
class Imported:
    packages: list[str]

    @classmethod
    def so_far(cls) -> Imported:
        return cls([name for name in list(sys.modules) if "." not in name])


@dataclass
class Collective:
    """A call that every rank must make. Its place is given only the first time."""

    name: str
    """The same in every rank that makes the matching call."""
    site: str
    module: str | None = None
    frames: list[Frame] | None = None
