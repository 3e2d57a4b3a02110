"""Deciding what a box's four numbers mean, where its format leaves that open."""

from collections.abc import Sequence

import numpy as np

from dsguard.core.boxes import CXCYWH, NOMINAL_SIDE, XYWH, XYXY, BoxFormat
from dsguard.core.columns import Floats, Rows
from dsguard.rules.telltales import telltale_layout

ANY_LAYOUT = (XYWH, CXCYWH, XYXY)
FLAG = "--box-layout"
READ_AS_FRACTIONS = "boxes are read as fractions of the image's size, because their numbers are within 0 to 1"
_NEARLY_ALL = 0.95
_ENOUGH_BOXES = 8
_LEAST_MISFITS, _LEAST_SHARE, _LEAD = 3, 0.005, 4
"""A few faulty boxes must not change how all the others are read."""


def are_fractions(stated: Floats) -> bool:
    """Whole numbers within 1 are a placeholder or one pixel, and no sign of fractions."""
    sample = stated[:, :: stated.shape[1] // 20_000 + 1]
    small = sample[:, (np.abs(sample) <= 1.5).all(axis=0)]
    return small.shape[1] * 2 > sample.shape[1] and bool((small % 1).any())


def _misfits(corners: Floats, sizes: Floats) -> int:
    near, far = corners[:2], corners[2:]
    return int(((near < -1) | (far > sizes + 1) | (far <= near)).any(axis=0).sum())


@np.errstate(all="ignore")
def choose_layout(
    layouts: Sequence[BoxFormat], stated: Floats, sizes: Floats, areas: Floats, owners: Rows, normalised: bool
) -> tuple[BoxFormat, str]:
    """The layout, and a remark that gives the evidence or says that there is none.

    `stated` and `sizes` have a column for each box. Sizes and areas are NaN where they are not known.
    `owners` are their images.
    """
    if normalised:
        stated, sizes = stated * NOMINAL_SIDE, np.full_like(sizes, NOMINAL_SIDE)
    a, b, c, d = stated
    corners = {each: np.array(each.to_corners((a, b, c, d))) for each in layouts}
    matching = {
        each: own
        for each, own in corners.items()
        if (np.abs((own[2:] - own[:2]).prod(axis=0) - areas) <= 0.01 * areas + 1).mean() >= _NEARLY_ALL
    }
    misfits = {each: _misfits(own, sizes) for each, own in (matching or corners).items()}
    count, usual = len(a), CXCYWH if normalised else XYWH
    chosen = usual if usual in misfits else XYXY
    for other in (each for each in (XYWH, CXCYWH) if each in misfits):
        least = max(_LEAST_MISFITS, _LEAST_SHARE * count, _LEAD * misfits[other])
        chosen = other if misfits[chosen] >= least or (misfits[chosen] == count > 1 and not misfits[other]) else chosen
    # Sizes are seldom all larger than positions, as the far corner must be.
    if XYXY in misfits and ((c > a) & (d > b)).mean() >= _NEARLY_ALL:
        if np.isnan(sizes[0]).all() and count >= _ENOUGH_BOXES:
            return XYXY, _remark(XYXY, "the last two numbers of nearly all are larger than the first two")
        chosen = XYXY if misfits[XYXY] < misfits[chosen] else chosen
    others = [each for each in misfits if each != chosen]
    if telltale := telltale_layout(stated, sizes, owners, chosen, others):
        return telltale[0], _remark(*telltale)
    if rivals := [each.layout for each in others if misfits[each] <= misfits[chosen]]:
        doubt = f"but they fit {' and '.join(rivals)} as well: if that is theirs, pass {FLAG} {rivals[0]}"
        return chosen, f"boxes are read as {chosen.layout}, {doubt}"
    against = [
        f"{misfits[each]:,} of {count:,} {'does' if misfits[each] == 1 else 'do'} not fit as {each.layout}"
        if each in misfits
        else f"their areas do not fit {each.layout}"
        for each in layouts
        if each != chosen
    ]
    return chosen, _remark(chosen, ", and ".join(against))


def _remark(chosen: BoxFormat, evidence: str) -> str:
    return f"boxes are read as {chosen.layout}, because {evidence} ({FLAG} overrides this)"


def restated(stated: Floats, old: BoxFormat, new: BoxFormat) -> Floats:
    """For a file whose columns differ from the others'."""
    a, b, c, d = stated
    return stated if old == new else np.round(new.from_corners(old.to_corners((a, b, c, d))), 10)
