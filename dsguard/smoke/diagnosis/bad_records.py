"""Tracing a failure to the annotation or the image that caused it, when the data is at fault."""

import re
from dataclasses import dataclass, replace

import numpy as np

from dsguard.core.columns import Rows
from dsguard.core.schemas import TableName
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import Verdict
from dsguard.smoke.planning.eligible import Pool

_BAD_INDEX = re.compile(r"(?:Target|index|label) (-?\d+) is out")


@dataclass(frozen=True)
class Culprit:
    table: TableName
    row: int
    what: str
    """What is wrong with it, or "" if the error says so."""


def unloadable(pool: Pool, image: int) -> Culprit:
    """The image that could not be loaded, or its bad mask."""
    rows = pool.boxes_in([image])
    bad = rows[pool.inspection.spoiled(TableName.ANNOTATIONS)[rows]]
    if len(bad) and not pool.inspection.spoiled(TableName.IMAGES)[image]:
        return Culprit(TableName.ANNOTATIONS, int(bad[0]), "")
    return Culprit(TableName.IMAGES, image, "")


def trace_to_data(
    verdict: Verdict, pool: Pool, images: list[int], labels_are_ours: bool
) -> tuple[Verdict, Culprit | None]:
    """`images` are those that the guilty rank had. A command gives its classes numbers of its own."""
    rows = pool.boxes_in(images)
    if not len(rows):
        return verdict, None
    cause = verdict.cause.name
    if cause == "backward-shape-mismatch" and (pool.labels[rows] < 0).any():
        # A head that samples by `label != 0` and assigns by `label > 0` fails only here.
        verdict = replace(verdict, cause=cause_named("label-out-of-range"))
        return verdict, _bad_label(pool, rows, -1, labels_are_ours)
    if cause == "label-out-of-range":
        stated = _BAD_INDEX.search(verdict.error)
        return verdict, _bad_label(pool, rows, int(stated[1]) if stated else None, labels_are_ours)
    if cause in ("degenerate-box", "non-finite-loss", "non-finite-box", "killed"):
        return verdict, _bad_box(pool, rows, verdict)
    return verdict, None


def _bad_label(pool: Pool, rows: Rows, stated: int | None, labels_are_ours: bool) -> Culprit | None:
    labels = pool.labels[rows]
    if labels.min() < 0 and (stated is None or stated < 0 or not labels_are_ours):
        row = int(rows[labels.argmin()])
        return Culprit(TableName.ANNOTATIONS, row, f"{_class_of(pool, row)} is not listed")
    row = int(rows[labels.argmax()])
    # An adapter may count from 0. Any other index that is out of bounds is no label of this batch.
    if labels_are_ours and (stated is None or np.isin(labels - stated, (0, 1)).any()):
        return Culprit(TableName.ANNOTATIONS, row, f"{_class_of(pool, row)} has label {labels.max()}")
    if not labels_are_ours and stated is not None:
        return _with_source_id(pool, rows, stated)
    return None


def _with_source_id(pool: Pool, rows: Rows, stated: int) -> Culprit | None:
    """Many loaders use the category's id as the label."""
    ids = pool.data.categories["id"].to_pylist()
    for row, category in zip(rows.tolist(), pool.data.category_rows[rows].tolist(), strict=True):
        if category >= 0 and ids[category] == stated:
            return Culprit(TableName.ANNOTATIONS, row, f"{_class_of(pool, row)} has id {stated}")
    return None


def _class_of(pool: Pool, row: int) -> str:
    position = pool.data.class_rows[row]
    return f"class {pool.data.class_names[position]}" if position >= 0 else "its class"


@np.errstate(all="ignore")
def _bad_box(pool: Pool, rows: Rows, verdict: Verdict) -> Culprit | None:
    x0, y0, x1, y1 = (side[rows].astype(np.float32) for side in pool.corners)
    shortest_side = np.minimum(x1 - x0, y1 - y0)
    non_finite = (pool.data.boxes.non_finite[rows], "the box is not finite")
    flat = (shortest_side <= 0, "the box has no positive width and height")
    # Under a pixel wide, a box can round to nothing when it is resized or flipped.
    thinnest = ((shortest_side < 1) & (shortest_side == np.fmin.reduce(shortest_side)), "the box collapses")
    suspects = {"degenerate-box": (flat, non_finite, thinnest), "non-finite-loss": (non_finite, flat)}
    for found, what in suspects.get(verdict.cause.name, (non_finite,)):
        if found.any():
            return Culprit(TableName.ANNOTATIONS, int(rows[found.argmax()]), what)
    return None
