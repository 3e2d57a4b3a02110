"""Which of a source's classes are trained, under what name and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dsguard.core.columns import NO_ROW, BoolArray, Rows, lookup
from dsguard.core.dataset import Dataset


@dataclass(frozen=True)
class Labelling:
    """A `ClassChoice` applied to a dataset. The arrays have one entry for each annotation."""

    names: list[str]
    """The trained classes, in label order."""
    labels: Rows
    """Position in `names`, or `NO_ROW` for an ignore region and for an unlisted or unknown class."""
    unlisted: BoolArray
    dropped: BoolArray
    """Unlisted, and the user has said to leave those out."""


@dataclass(frozen=True)
class ClassChoice:
    """The user's `--classes`, `--map` and `--drop-unlisted`."""

    listed: Sequence[str] | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    drop_unlisted: bool = False

    def renames_for(self, data: Dataset) -> Mapping[str, str]:
        """Where the classes are only numbers, a list that has none of those gives them their names."""
        if data.has_unnamed_classes and self.listed and not (self.renames or set(self.listed) & set(data.class_names)):
            return dict(zip(data.class_names, self.listed, strict=False))
        return self.renames

    def apply(self, data: Dataset) -> Labelling:
        renames = self.renames_for(data)
        renamed = [renames.get(name, name) for name in data.class_names]
        names = list(dict.fromkeys(renamed) if self.listed is None else self.listed)
        position = {name: label for label, name in enumerate(names)}
        by_class = np.array([position.get(name, NO_ROW) for name in renamed], np.int32)
        labels = lookup(by_class, data.class_rows, NO_ROW)
        unlisted = (labels == NO_ROW) & (data.class_rows != NO_ROW)
        return Labelling(names, labels, unlisted, dropped=unlisted & self.drop_unlisted)
