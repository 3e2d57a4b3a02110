"""The search for boxes that nearly repeat another, against comparing all pairs."""

import numpy as np
import pytest

from dsguard.core.boxes import iou
from dsguard.core.columns import NO_ROW
from dsguard.rules import overlaps


def scattered(count, field, seed=0):
    """Boxes of every size, and as many again that lie close to them."""
    rng = np.random.default_rng(seed)
    starts, sides = rng.uniform(0, field, (2, count)), np.exp(rng.uniform(0, 6, (2, count)))
    boxes = np.vstack([starts, starts + sides])
    moved = boxes + rng.normal(0, 1, boxes.shape) * np.tile(sides, (2, 1)) * rng.choice([0.002, 0.03, 0.1], count)
    return rng.permutation(np.hstack([boxes, moved]), axis=1)


def search(boxes, groups, least):
    return overlaps.earlier_overlapping(tuple(boxes), groups, np.ones(len(groups), bool), least)


@pytest.mark.parametrize("least", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("field", [50, 5000])
def test_it_finds_what_comparing_all_pairs_finds(least, field):
    boxes, groups = scattered(400, field), np.arange(800) % 2
    are_close = (
        (iou(boxes[:, :, None], boxes[:, None, :]) >= least)
        & (groups[:, None] == groups)
        & np.tri(800, k=-1, dtype=bool)
    )
    partners = search(boxes, groups, least)
    rows = np.flatnonzero(partners != NO_ROW)
    assert rows.tolist() == np.flatnonzero(are_close.any(axis=1)).tolist() != []
    assert are_close[rows, partners[rows]].all()


@pytest.mark.parametrize("shape", ["crowd", "pile", "column"])
def test_one_crowded_image_takes_few_comparisons_for_each_box(shape, monkeypatch):
    compared, at = [], np.arange(20_000)
    monkeypatch.setattr(overlaps, "iou", lambda one, other: compared.append(one.shape[1]) or iou(one, other))
    boxes = {
        "crowd": scattered(10_000, 4000),
        "pile": np.array([[0], [0], [500], [500]]) + at / 10_000,
        "column": np.array([0 * at, at * 10, 0 * at + 50, at * 10 + 50], float),
    }[shape]
    search(boxes, 0 * at, 0.9)
    assert sum(compared) < 10 * len(at)
