"""How much of an epoch a command has been through, on the small copy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from dsguard.core import columns
from dsguard.core.files import IMAGE_SUFFIXES, inside
from dsguard.smoke.planning.small_copy import Group, SmallCopy
from dsguard.smoke.probe.events import CHECKPOINT, EPOCH_END, EVALUATION, Loader
from dsguard.smoke.running.history import Training
from dsguard.smoke.running.state import RunState

_IDLE_EPOCHS = 5  # a loop may skip some batches, such as those with no boxes


@dataclass(frozen=True)
class WrittenCopy:
    """The small copy on disk."""

    plan: SmallCopy
    folder: str
    rows_by_path: dict[str, int]
    """With the source's files too, since a command may take only its labels from the copy."""
    source_folders: set[str]

    @classmethod
    def at(cls, plan: SmallCopy, folder: Path) -> Self:
        data, root, rows = plan.eligible.data, os.path.realpath(folder), sorted(plan.rows)
        by_path, sources = {}, set()
        for row, path in zip(
            rows, columns.take(data.images.select(["path"]), np.array(rows))["path"].to_pylist(), strict=True
        ):
            if path:
                by_path[os.path.join(root, inside(path))] = row
                if source := data.source.storage.real_path(path):
                    by_path[source] = row
                    sources.add(os.path.dirname(source))
        for file in folder.rglob("*"):  # a file that is read then gets a new access time, whatever reads it
            os.utime(file, ns=(0, file.stat().st_mtime_ns))
        return cls(plan, root, by_path, sources)

    def rows(self, paths: Iterable[str]) -> set[int]:
        return {self.rows_by_path[path] for path in paths if path in self.rows_by_path}

    def is_left_out(self, path: str) -> bool:
        """It is one of the source's images that were not copied."""
        return path not in self.rows_by_path and os.path.dirname(path) in self.source_folders

    def was_opened(self, run: RunState) -> bool:
        if any(path.startswith(self.folder + os.sep) for process in run.processes for path in process.history.opened):
            return True
        return any(file.is_file() and file.stat().st_atime_ns for file in Path(self.folder).rglob("*"))


@dataclass(frozen=True)
class Coverage:
    run: RunState
    copy: WrittenCopy

    @cached_property
    def loader(self) -> Loader | None:
        """The one that training draws on: the largest, if there are several."""
        loaders = [loader for rank in self.run.ranks for loader in rank.history.training]
        return max(loaders, key=lambda loader: loader.samples or 0, default=None)

    @cached_property
    def by_rank(self) -> list[Training]:
        histories = (rank.history.training for rank in self.run.ranks)
        return [training[self.loader] for training in histories if self.loader and self.loader in training]

    @cached_property
    def group(self) -> Group | None:
        """What that loader holds, if its length shows that."""
        return self.copy.plan.group_of(self.loader.samples, True, self.trained) if self.loader else None

    @cached_property
    def trained(self) -> set[int]:
        """Empty if batches are made without opening an image, as from a cache."""
        return self.copy.rows(path for rank in self.run.ranks for path in rank.history.trained_images)

    @cached_property
    def opened(self) -> set[int]:
        return self.copy.rows(path for process in self.run.processes for path in process.history.opened)

    @property
    def read(self) -> set[int]:
        """The images that reached the model or, where that cannot be seen, that were opened."""
        paths = (path for rank in self.run.ranks for path in (*rank.history.evaluated_images, *rank.images_in_use))
        return (self.trained | self.copy.rows(paths)) or self.opened

    @property
    def trains_on_the_source(self) -> bool:
        return any(self.copy.is_left_out(path) for rank in self.run.ranks for path in rank.history.trained_images)

    @property
    def has_other_labels(self) -> bool:
        """It looked in the copy for an image that only the source's labels name."""
        paths = (path for process in self.run.processes for path in process.history.opened)
        in_copy = {path for path in paths if path.startswith(self.copy.folder + os.sep)}
        is_absent = (path not in self.copy.rows_by_path for path in in_copy)
        return any(is_absent) and all(path.lower().endswith(IMAGE_SUFFIXES) for path in in_copy)

    @cached_property
    def untrained(self) -> set[int]:
        """The risky images that the loader may hold, and that have not been seen in a training batch."""
        risky = self.copy.plan.risky - self.trained
        return {row for row in risky if self.group is None or self.group.holds([row])}

    @cached_property
    def is_complete(self) -> bool:
        """Every risky image that the loader will ever give has been trained on."""
        images = self.copy.plan.count(self.copy.plan.training)
        if self.trained and not self.untrained:
            return True
        if self.loader is None:
            return self.run.steps >= images
        if indices := set[int]().union(*(training.indices for training in self.by_rank)):
            return len(indices) >= (self.loader.samples or images) or self.epochs_with_nothing_new > _IDLE_EPOCHS
        # A stream has given all that it has after two rounds, but may be holding an image back to fill a bucket.
        is_waiting = bool(self.trained and self.untrained & self.opened)
        return sum(training.samples for training in self.by_rank) >= 2 * images and not is_waiting

    @property
    def epochs(self) -> float:
        samples = sum(training.samples for training in self.by_rank) or self.run.steps
        return samples / ((self.loader and self.loader.samples) or self.copy.plan.count(self.copy.plan.training))

    @property
    def epochs_with_nothing_new(self) -> float:
        idle = min((each.steps - each.steps_at_last_new_index for each in self.by_rank), default=0)
        return idle / self.loader.batches if self.loader and self.loader.batches else 0

    @property
    def has_restarted(self) -> bool:
        return bool(self.by_rank) and all(training.has_restarted for training in self.by_rank)

    @property
    def is_past_last_batch(self) -> bool:
        """By the loader's length. An endless one has no last batch, and is past it once all has been seen."""
        if self.loader is None or self.loader.batches is None:
            return self.is_complete
        return self.has_restarted or all(training.steps > self.loader.batches for training in self.by_rank)

    def reached(self, ended_well: bool = False) -> set[str]:
        names = self.run.milestones(ended_well)
        has_exited = ended_well and not self.run.trained_enough
        has_saved_or_evaluated = bool(names & {EVALUATION, CHECKPOINT})
        if has_exited:
            has_ended = has_saved_or_evaluated or self.is_complete
        else:
            has_ended = has_saved_or_evaluated and self.is_past_last_batch
        if has_ended or self.has_restarted:
            names.add(EPOCH_END)
        return names
