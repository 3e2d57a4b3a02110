"""The labels that a training command may have given to the classes."""

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.trainer import Labels, Trainer
from dsguard.rules.context import Context
from dsguard.rules.head import head_of
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.running.state import RunState
from dsguard.trainers import TRAINERS


def trainer_of(eligible: EligibleRows, run: RunState) -> Trainer | None:
    """The target, or else the trainer whose head was trained, or whose package was imported."""
    if target := eligible.inspection.context.target:
        return target
    heads = {head.package for rank in run.ranks for head in rank.heads}
    return next((each for each in TRAINERS.values() if each.package in (heads or run.packages)), None)


def their_numberings(eligible: EligibleRows, run: RunState) -> list[Rows]:
    """Each annotation's label, in each way that the command could number them. Empty if any way is possible."""
    data, context = eligible.data, eligible.inspection.context
    if not (data.has_category_ids or context.format.numbers_classes or context.options.classes.listed):
        return []  # the order is in the user's own code
    trainer = trainer_of(eligible, run)
    has_head = any(rank.heads for rank in run.ranks)
    # A model that takes raw ids comes without a loader, so using it says nothing about the labels.
    if trainer and (context.target or (has_head and trainer.labels is not Labels.RAW_ID)):
        return [head_of(Context(data, replace(context.options, target=trainer))).labels]
    from_zero = [context.labelling.labels]
    ids = columns.lookup(columns.integers(data.categories["id"]), data.category_rows, NO_ROW)
    if data.has_category_ids:
        from_zero += [ids - 1, np.searchsorted(np.unique(columns.integers(data.categories["id"])), ids)]
    return [*from_zero, *(labels + 1 for labels in from_zero)]
