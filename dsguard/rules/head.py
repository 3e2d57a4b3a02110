"""The label that each box gets in training, and the size of the head that those need."""

from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.trainer import Labels
from dsguard.rules.context import Context


class Head(NamedTuple):
    labels: Rows
    """For each annotation; `NO_ROW` if it has no class, or an unlisted one."""
    size: int
    largest_valid_size: int
    is_raw: bool = False
    """The labels are the source's own ids."""
    why: str = ""


def placeholder_classes(context: Context) -> set[str]:
    """Unused classes that are only the parent of others, as Roboflow declares one."""
    data = context.data
    names, parents = (data.categories[name].to_pylist() for name in ("name", "supercategory"))
    others_parents = {parent for name, parent in zip(names, parents, strict=True) if parent != name}
    own_parents = {name for name, parent in zip(names, parents, strict=True) if parent == name}
    used = {data.class_names[at] for at in np.unique(data.class_rows[data.class_rows != NO_ROW])}
    return others_parents.intersection(names) - own_parents - used


def head_of(context: Context) -> Head:
    data, target, labelling, choice = context.data, context.target, context.labelling, context.options.classes
    names, is_labelled = labelling.names, labelling.labels != NO_ROW
    # With --classes or --map the user's own loader numbers the classes, and other formats have no ids to use.
    uses_ids = data.has_category_ids and choice.listed is None and not choice.renames
    ids = columns.integers(data.categories["id"])
    if target and uses_ids and len(ids):
        own_ids = np.where(is_labelled, columns.lookup(ids, data.category_rows, NO_ROW), NO_ROW)
        if target.labels is Labels.RAW_ID:
            size = int(ids.max()) + 1
            return Head(
                own_ids, size, size, True, f", one more than the largest id, which {target.title} uses as the label"
            )
        if target.labels is Labels.SORTED_ID:
            distinct = np.unique(ids)
            return Head(np.where(is_labelled, np.searchsorted(distinct, own_ids), NO_ROW), len(distinct), len(distinct))

    unneeded = placeholder_classes(context) if choice.listed is None else set()
    background = int(bool(target and target.counts_background))
    positions = np.cumsum([name not in unneeded for name in names], dtype=np.int64) - 1 + background
    labels = columns.lookup(positions, labelling.labels, NO_ROW)
    why = ", which counts the background" if background else ""
    return Head(labels, len(names) - len(unneeded) + background, len(names) + background, why=why)
