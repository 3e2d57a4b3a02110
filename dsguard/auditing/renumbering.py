"""Classes that have other numbers in one split than in training."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dsguard.auditing.findings import Misfit
from dsguard.core.columns import Rows
from dsguard.core.wording import listed

_LEAST_BOXES = 8
_LEAST_AGREEMENT, _MOST_AGREEMENT_NOW = 0.6, 0.15


def renumbering(split: str, stated: Rows, seen: Rows, names: list[str], seer: str) -> Misfit | None:
    """From the label of each of the split's boxes, and the class of the `seer` that it looks like."""
    classes, codes = np.unique(np.concatenate([stated, seen]), return_inverse=True)
    confusion, own = np.zeros((len(classes),) * 2), np.arange(len(classes))
    np.add.at(confusion, tuple(codes.reshape(2, -1)), 1)
    _, meant = linear_sum_assignment(confusion + np.eye(len(classes)) / 2, maximize=True)  # in a tie, a class stays
    count, cycles = connected_components(coo_array((np.ones(len(own)), (own, meant)), confusion.shape))
    boxes, then, now = (
        np.bincount(cycles, each, count) for each in (confusion.sum(axis=1), confusion[own, meant], confusion[own, own])
    )
    is_clear = (boxes >= _LEAST_BOXES) & (then >= _LEAST_AGREEMENT * boxes) & (now <= _MOST_AGREEMENT_NOW * boxes)
    if not is_clear.any():
        return None
    moved = [at for at in np.argsort(-confusion[own, meant]) if is_clear[cycles[at]] and confusion[at, meant[at]]]
    pairs = listed([f"{names[classes[at]]} looks like {names[classes[meant[at]]]}" for at in moved], 4)
    total, fitting, fitting_now = (int(each[is_clear].sum()) for each in (boxes, then, now))
    return Misfit(
        split,
        "classes",
        f"the classes of {split} are numbered differently from {seer}: its {pairs}. "
        f"That fits {fitting:,} of those {total:,} boxes, and their labels fit {fitting_now:,}",
        fitting / total,
    )
