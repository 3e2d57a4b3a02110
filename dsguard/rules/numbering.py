"""Noticing that the boxes count their classes from 1 where the class list counts from 0, or the other way round."""

from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import Fix, SetClassId
from dsguard.rules.context import Context
from dsguard.rules.head import placeholder_classes
from dsguard.rules.misreading import label_groups


class Shift(NamedTuple):
    ids: Floats
    """Of every box, as written."""
    rows: BoolArray
    """The boxes whose id is off by one."""
    step: int
    first_id: int
    """Of the declared classes."""

    @property
    def hint(self) -> str:
        starts = f"from {self.first_id - self.step}, and the class list from {self.first_id}"
        return f"The boxes seem to count their classes {starts}: if so, every one of them has the wrong class."

    def fix(self, context: Context, found: Diagnostic) -> Fix:
        def edits(row: int) -> list[SetClassId]:
            rows = np.flatnonzero(self.rows).tolist() if row == found.rows[0] else [row]
            return [SetClassId(each, int(self.ids[each]) + self.step) for each in rows]

        return Fix(f"every class id {'raised' if self.step > 0 else 'lowered'} by 1", edits, is_safe=False)


def find_shift(context: Context, undeclared_ids: Floats) -> Shift | None:
    """One class at an end of the list is never used, and the id just past the other end is used like a class."""
    data, categories = context.data, context.data.categories
    declared = columns.floats(categories["id"])
    distinct = columns.distinct(declared)
    if not len(distinct) or not (np.diff(distinct) == 1).all() or np.isnan(distinct).any():
        return None
    ids = np.where(np.isnan(undeclared_ids), columns.lookup(declared, data.category_rows, np.nan), undeclared_ids)
    groups, unneeded = label_groups(data), placeholder_classes(context)
    for step, unused, past in ((-1, distinct[0], distinct[-1] + 1), (1, distinct[-1], distinct[0] - 1)):
        name = categories["name"][int(np.argmax(declared == unused))].as_py() or ""
        if past < 0 or name in unneeded or "background" in name.lower():
            continue
        uses_first, uses_past = (np.bincount(groups, ids == each)[groups] > 0 for each in (unused, past))
        # A split that lacks both ends counts as the others do, if they all count alike.
        rows = np.isin(ids + step, distinct) & ((uses_past & ~uses_first) | ~uses_first.any())
        count = int((rows & (ids == past)).sum())
        if count >= max(2, 0.1 * rows.sum() / len(distinct)):
            return Shift(ids, rows, step, int(distinct[0]))
    return None
