"""Counting easy, moderate and hard objects."""

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.difficulty import EASY, HARD, MODERATE
from dsguard.core.statistics import Difficulties, Difficulty
from dsguard.operations.stats.measuring import Measurements
from dsguard.rules.context import Context


@np.errstate(all="ignore")
def difficulties(context: Context, measured: Measurements) -> Difficulties | None:
    """As the devkit does, it takes the height of the box as it is stated, unclipped."""
    if not context.format.grades_difficulty:
        return None
    data, names = context.data, measured.class_names
    rows, labels = measured.boxes.index.to_numpy(), measured.boxes.label.to_numpy()
    positions = np.full(len(data.annotations), NO_ROW)
    positions[rows] = np.arange(len(rows))
    occluded, truncated = (columns.floats(data.annotations[name])[rows] for name in ("occluded", "truncated"))
    levels = [each.includes(data.boxes.stated_height[rows], occluded, truncated) for each in (EASY, MODERATE, HARD)]
    levels.append(~levels[-1])

    def by_class(among: Rows) -> dict[str, Difficulty]:
        among = among[among != NO_ROW]
        counts = np.array([np.bincount(labels[among[level[among]]], minlength=len(names)) for level in levels])
        return {name: Difficulty(*own) for name, own in zip(names, counts.T.tolist(), strict=True)}

    return Difficulties(
        total=Difficulty(*(int(level.sum()) for level in levels)),
        classes=by_class(positions),
        splits={name: by_class(positions[data.rows_of_split(name)]) for name in data.splits},
    )
