"""Which of a trainer's effects each diagnostic has. That can depend on whether its split is trained on or evaluated."""

from collections.abc import Iterator

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import BoolArray
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.roles import UNLISTED_SPLIT, Role, role_of
from dsguard.core.schemas import TableName
from dsguard.core.trainer import Effect, Outcome
from dsguard.rules.context import Context
from dsguard.rules.images import corrupt_image, missing_image

_UNREAD = Effect(
    Outcome.PASSES, "never comes to it: it is in no split, or is an image that is dropped for having no box"
)
_ON_OPENING = missing_image, corrupt_image


def _uses(context: Context, found: Diagnostic) -> tuple[BoolArray, BoolArray]:
    """For each of its rows, or for its file: whether that is trained on, and whether it is evaluated."""
    data, rows = context.data, found.affected_rows
    if not len(rows) and found.file in context.label_file_rows:
        owners = np.array([context.label_file_rows[found.file]])
    elif len(rows) and found.table is not TableName.CATEGORIES:
        owners = data.owner_rows(found.table, rows)
    else:
        split = getattr(data.source.label_files.get(found.file or ""), "split", None)
        is_trained = split is None or context.trains_on(split)
        is_evaluated = split is None or (role_of(split) is not Role.TRAIN and split != UNLISTED_SPLIT)
        return np.array([is_trained]), np.array([is_evaluated])
    trained, evaluated = (
        columns.lookup(images, owners, True) for images in (context.training_images, context.evaluated_images)
    )
    if found.case.rule in _ON_OPENING:
        trained &= ~columns.lookup(context.dropped_as_empty, owners, False)
    return trained, evaluated


def with_effects(context: Context, found: Diagnostic) -> Iterator[tuple[Diagnostic, Effect | None]]:
    """In parts, if its rows have different effects."""
    effect = context.effect(found.case)
    may_be_unread = UNLISTED_SPLIT in context.data.splits or found.case.rule in _ON_OPENING
    if effect is None or not (effect.in_evaluation or may_be_unread):
        yield found, effect
        return
    (trained, evaluated), later = _uses(context, found), effect.in_evaluation or effect
    is_later_worse = later.outcome.value < effect.outcome.value
    by_later = evaluated & (~trained | is_later_worse)
    parts = [(effect, trained & ~by_later), (later, by_later), (_UNREAD, ~trained & ~evaluated)]
    parts = [(each, rows) for each, rows in parts if rows.any()]
    if len(parts) == 1 or found.key is not None or found.affected is not None:
        yield found, min((each for each, _ in parts), key=lambda each: each.outcome.value)
    else:
        yield from ((found.only(rows), each) for each, rows in parts)
