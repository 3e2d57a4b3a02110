"""Tracing a failure to the annotation or the image that caused it, when the data is at fault."""

import re
from dataclasses import replace

import numpy as np

from dsguard.core.columns import Rows
from dsguard.core.schemas import TableName
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import BadRecord, Failure
from dsguard.smoke.planning.eligible import EligibleRows

_BAD_INDEX = re.compile(r"(?:Target|index|label) (-?\d+) is out")


def unloadable_record(eligible: EligibleRows, image: int) -> BadRecord:
    """The image that could not be loaded, or its bad mask."""
    rows = eligible.boxes_in([image])
    bad = rows[eligible.inspection.invalid(TableName.ANNOTATIONS)[rows]]
    if len(bad) and not eligible.inspection.invalid(TableName.IMAGES)[image]:
        return BadRecord(TableName.ANNOTATIONS, int(bad[0]))
    return BadRecord(TableName.IMAGES, image)


def with_bad_record(
    failure: Failure, eligible: EligibleRows, images: list[int], numberings: list[Rows] | None = None
) -> Failure:
    """`images` are those that the failed rank had. `numberings` are a command's, which does not use our labels."""
    rows, cause = eligible.boxes_in(images), failure.cause.name
    if not len(rows):
        return failure
    if cause == "backward-shape-mismatch" and (eligible.labels[rows] < 0).any():
        # A head that samples by `label != 0` and assigns by `label > 0` fails only here.
        record = _unlisted(eligible, rows)
        return replace(failure, cause=cause_named("label-out-of-range"), record=record)
    if cause == "label-out-of-range":
        stated = _BAD_INDEX.search(failure.error)
        label = int(stated[1]) if stated and failure.label is None else failure.label
        if label is not None and label >= 0 and numberings is not None:
            return replace(failure, record=_with_their_label(eligible, rows, label, numberings))
        record = _unlisted(eligible, rows) if label is None or label < 0 else None
        return replace(failure, record=record or (_highest(eligible, rows, label) if numberings is None else None))
    if cause in ("degenerate-box", "non-finite-loss", "non-finite-box", "killed"):
        return replace(failure, record=_bad_box(eligible, rows, cause))
    return failure


def _unlisted(eligible: EligibleRows, rows: Rows) -> BadRecord | None:
    row = int(rows[eligible.labels[rows].argmin()])
    is_unlisted = eligible.labels[row] < 0
    return BadRecord(TableName.ANNOTATIONS, row, f"{_class_of(eligible, row)} is not listed") if is_unlisted else None


def _highest(eligible: EligibleRows, rows: Rows, stated: int | None) -> BadRecord | None:
    labels = eligible.labels[rows]
    # An adapter may count from 0. Any other index that is out of bounds is no label of this batch.
    if stated is not None and not np.isin(labels - stated, (0, 1)).any():
        return None
    row = int(rows[labels.argmax()])
    return BadRecord(TableName.ANNOTATIONS, row, f"{_class_of(eligible, row)} has label {labels.max()}")


def _with_their_label(eligible: EligibleRows, rows: Rows, label: int, numberings: list[Rows]) -> BadRecord | None:
    """A box of the one class in these rows that could have the label."""
    suspects = rows[np.any([labels[rows] == label for labels in numberings], axis=0)] if numberings else rows
    if not len(suspects):
        return _unlisted(eligible, rows)
    if len(np.unique(eligible.labels[suspects])) > 1:
        return None
    row = int(suspects[0])
    return BadRecord(TableName.ANNOTATIONS, row, f"{_class_of(eligible, row)} has label {label}")


def _class_of(eligible: EligibleRows, row: int) -> str:
    position = eligible.data.class_rows[row]
    return f"class {eligible.data.class_names[position]}" if position >= 0 else "its class"


@np.errstate(all="ignore")
def _bad_box(eligible: EligibleRows, rows: Rows, cause: str) -> BadRecord | None:
    x0, y0, x1, y1 = (side[rows].astype(np.float32) for side in eligible.corners)
    shortest_side = np.minimum(x1 - x0, y1 - y0)
    non_finite = (eligible.data.boxes.non_finite[rows], "the box is not finite")
    degenerate = (shortest_side <= 0, "the box has no positive width and height")
    # Under a pixel wide, a box can round to nothing when it is resized or flipped.
    thinnest = ((shortest_side < 1) & (shortest_side == np.fmin.reduce(shortest_side)), "the box collapses")
    suspects = {"degenerate-box": (degenerate, non_finite, thinnest), "non-finite-loss": (non_finite, degenerate)}
    for found, problem in suspects.get(cause, (non_finite,)):
        if found.any():
            return BadRecord(TableName.ANNOTATIONS, int(rows[found.argmax()]), problem)
    return None
