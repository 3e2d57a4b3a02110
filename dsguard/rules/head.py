"""The label that each box gets in training, and the size of the head that those need."""

import re
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.trainer import Labels
from dsguard.rules.context import Context

_BACKGROUND = re.compile(r"[\W_]*(background|bg)[\W_]*", re.IGNORECASE)


class Head(NamedTuple):
    labels: Rows
    """For each annotation; `NO_ROW` if it has no class, or an unlisted one."""
    size: int
    largest_valid_size: int
    is_raw: bool = False
    """The labels are the source's own ids."""
    why: str = ""


def _used_classes(context: Context) -> set[str]:
    data = context.data
    return {data.class_names[at] for at in columns.distinct(data.class_rows[data.class_rows != NO_ROW])}


def unused_backgrounds(context: Context) -> list[str]:
    """Declared as classes, though the trainer adds a background of its own."""
    named = [name for name in context.labelling.names if _BACKGROUND.fullmatch(name)]
    if not named or (context.target and context.target.counts_background and context.data.has_category_ids):
        return []
    return [name for name in named if name not in _used_classes(context)]


def placeholder_classes(context: Context) -> set[str]:
    """Unused classes that are only the parent of others, as Roboflow declares one."""
    data = context.data
    names, parents = (data.categories[name].to_pylist() for name in ("name", "supercategory"))
    others_parents = {parent for name, parent in zip(names, parents, strict=True) if parent != name}
    own_parents = {name for name, parent in zip(names, parents, strict=True) if parent == name}
    return others_parents.intersection(names) - own_parents - _used_classes(context)


def declared_for_training(context: Context) -> BoolArray:
    """The categories from which the trainer makes its labels."""
    files = context.data.source.label_files
    own = {path for path, file in files.items() if context.trains_on(file.split)}
    codes, paths = columns.codes(context.data.categories["file"])
    is_own: BoolArray = columns.lookup(np.array([path in own for path in paths], bool), codes, False)
    return is_own if is_own.any() else ~is_own


def head_advice(context: Context, head: Head, key: str = "num_classes") -> str:
    """A sentence without its full stop."""
    if not (backgrounds := unused_backgrounds(context)):
        return f"Make {key} {head.size}{head.why}"
    removal = f"Remove the class {backgrounds[0]}, which has no boxes and which the trainer adds by itself"
    return f"{removal}{', number the others from 0' * head.is_raw}, and have {key} at {head.size - len(backgrounds)}"


def head_of(context: Context) -> Head:
    data, target, labelling, choice = context.data, context.target, context.labelling, context.options.classes
    names, is_labelled = labelling.names, labelling.labels != NO_ROW
    # With --classes or --map the user's own loader numbers the classes, and other formats have no ids to use.
    uses_ids = data.has_category_ids and choice.listed is None and not choice.renames
    ids = columns.integers(data.categories["id"])
    if target and uses_ids and len(ids):
        own_ids = np.where(is_labelled, columns.lookup(ids, data.category_rows, NO_ROW), NO_ROW)
        if target.label_ids:
            known = np.isin(own_ids, target.label_ids)
            labels = np.where(known, np.searchsorted(target.label_ids, own_ids), NO_ROW)
            size = min(int(np.searchsorted(target.label_ids, ids.max(), side="right")), len(target.label_ids))
            return Head(labels, size, len(target.label_ids))
        if target.labels is Labels.RAW_ID:
            size = int(ids.max()) + 1
            return Head(
                own_ids, size, size, True, f", one more than the largest id, which {target.title} uses as the label"
            )
        if target.labels is Labels.SORTED_ID:
            skipped = placeholder_classes(context) if target.skips_placeholders else set()
            counts = ~np.isin(data.categories["name"].to_pylist(), list(skipped))
            distinct = columns.distinct(ids[declared_for_training(context) & counts])
            labels = np.where(is_labelled & np.isin(own_ids, distinct), np.searchsorted(distinct, own_ids), NO_ROW)
            return Head(labels, len(distinct), len(distinct))

    unneeded = placeholder_classes(context) if choice.listed is None else set()
    background = int(bool(target and target.counts_background))
    positions = np.cumsum([name not in unneeded for name in names], dtype=np.int64) - 1 + background
    labels = columns.lookup(positions, labelling.labels, NO_ROW)
    why = ", which counts the background" if background else ""
    return Head(labels, len(names) - len(unneeded) + background, len(names) + background, why=why)
