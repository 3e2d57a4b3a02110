"""What one process has done so far, summed up from its journal."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from dsguard.smoke.probe.events import OPTIMIZER_STEP, Collective, Imported, Loader, Milestone, Opened, Step

_EVENTS: dict[str, Any] = {kind.__name__: kind for kind in (Collective, Imported, Loader, Milestone, Opened, Step)}


@dataclass
class Training:
    """What was learned from one loader."""

    steps: int = 0
    samples: int = 0
    indices: set[int] = field(default_factory=set)
    steps_at_last_new_index: int = 0
    has_restarted: bool = False


@dataclass
class History:
    loaders: list[Loader] = field(default_factory=list)
    training: defaultdict[Loader, Training] = field(default_factory=lambda: defaultdict(Training))
    opened: set[str] = field(default_factory=set)
    trained_images: set[str] = field(default_factory=set)
    evaluated_images: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    collectives: list[Collective] = field(default_factory=list)
    steps: int = 0
    reached: set[str] = field(default_factory=set)
    begun: set[str] = field(default_factory=set)
    """Milestones since the last step. They count once the run has got past them."""
    _sites: dict[str, Collective] = field(default_factory=dict)

    def read(self, line: bytes) -> None:
        kind, fields = json.loads(line)
        match event := msgspec.convert(fields, _EVENTS[kind]):
            case Loader() if event not in self.loaders:
                self.loaders.append(event)
            case Opened():
                self.opened.add(event.path)
            case Imported():
                self.packages.update(event.packages)
            case Collective():
                self.collectives.append(self._sites.setdefault(event.site, event))
            case Milestone() if self.steps:  # what comes before training is not an epoch's end
                (self.reached if event.name == OPTIMIZER_STEP else self.begun).add(event.name)
                self.evaluated_images.update(event.images)
            case Step():
                self._add_step(event)

    def _add_step(self, step: Step) -> None:
        self.steps += 1
        self.reached |= self.begun
        self.begun = set()
        for batch in step.batches:
            training, indices = self.training[batch.loader], {index for index in batch.indices if index is not None}
            training.has_restarted |= batch.starts_epoch and training.steps > 0
            training.samples += len(batch.indices)
            if not indices <= training.indices:
                training.indices |= indices
                training.steps_at_last_new_index = training.steps
            self.trained_images.update(batch.images)
        for loader in {batch.loader for batch in step.batches}:
            self.training[loader].steps += 1
