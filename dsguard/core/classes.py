"""Which of a source's classes are trained, under what name and in what order."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, field

from dsguard.core.columns import NO_ROW, BoolArray, Rows, lookup
from dsguard.core.dataset import Dataset

DONT_CARE = "DontCare"
_COMMENT = re.compile(r"(#+|//)(\s+\S|[^\W\d]{2})")
_HEADER = re.compile(
    r"(class(es)?|categories|labels|names|(class|category|label)[ _]?(names?|list)):?|[^\W\d][\w ]+:", re.I
)


def class_lines(lines: Sequence[str]) -> dict[int, str]:
    """The names in a class list by their line, without comments and a title. `#`, `name` and `label` can be classes."""
    found = {line: text.strip() for line, text in enumerate(lines, 1) if text.strip()}
    found = {line: text for line, text in found.items() if not _COMMENT.match(text)} or found
    first = min(found, default=0)
    return {
        line: text for line, text in found.items() if line > first or len(found) == 1 or not _HEADER.fullmatch(text)
    }


class Labelling(Struct, frozen=True, eq=False):
    """A `ClassChoice` applied to a dataset. The arrays have one entry for each annotation."""

    names: list[str]
    """The trained classes, in label order."""
    labels: Rows
    """Position in `names`, or `NO_ROW` for an ignore region and for an unlisted or unknown class."""
    unlisted: BoolArray
    dropped: BoolArray
    """Not trained on: unlisted, where the user has said to leave those out, or one of `regions`."""
    regions: BoolArray
    """Mapped to DontCare, and so ignore regions."""


class ClassChoice(Struct, frozen=True):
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
        is_region = [self.makes_regions(renames.get(name, "")) for name in data.class_names]
        trained = (name for name, is_left_out in zip(renamed, is_region, strict=True) if not is_left_out)
        names = list(dict.fromkeys(trained) if self.listed is None else self.listed)
        position = {name: label for label, name in enumerate(names)}
        by_class = np.array([position.get(name, NO_ROW) for name in renamed], np.int32)
        labels = lookup(by_class, data.class_rows, NO_ROW)
        regions = lookup(np.array(is_region, bool), data.class_rows, False)
        labels[regions] = NO_ROW
        unlisted = (labels == NO_ROW) & (data.class_rows != NO_ROW) & ~regions
        return Labelling(names, labels, unlisted, (unlisted & self.drop_unlisted) | regions, regions)

    def makes_regions(self, new_name: str) -> bool:
        """Unless the user lists DontCare as a class."""
        return new_name.lower() == DONT_CARE.lower() and new_name not in (self.listed or ())
