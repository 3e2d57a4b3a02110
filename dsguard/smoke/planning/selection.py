"""Choosing the batches. Sixteen random images hold a given bad one of 3,712 only 0.4% of the time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.report import Severity
from dsguard.core.round_robin import round_robin
from dsguard.core.schemas import TableName
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.plan import Step

_FEWEST_STEPS = 2
_FLAGGED_IMAGES = 12


@dataclass(frozen=True)
class Schedule:
    steps: list[Step]
    left_out: int
    """Risky images that `--steps` left no room for."""

    @property
    def images(self) -> list[int]:
        return sorted({row for step in self.steps for batch in step for row in batch})


def riskiest(eligible: EligibleRows, among: BoolArray | None = None) -> list[int]:
    """Image rows, the likeliest to break a model first."""
    among = eligible.images if among is None else among
    candidates = (eligible.box_counts > 0) | eligible.backgrounds
    if eligible.raw:
        candidates |= eligible.inspection.invalid(TableName.IMAGES)
    flagged = _with_findings(eligible, candidates & among)
    rows = itertools.chain(flagged, _by_boxes(eligible, among), _by_images(eligible, among))
    return list(dict.fromkeys(map(int, rows)))


def _with_findings(eligible: EligibleRows, candidates: BoolArray) -> Iterator[int]:
    """From each rule in turn, so that a common finding cannot crowd out a rare one."""
    by_rule = []
    for found, severity, _ in eligible.inspection.violations:
        if severity is not Severity.NOTE and len(found.rows):
            rows = found.rows[eligible.records[found.rows]] if found.table is TableName.ANNOTATIONS else found.rows
            owners = eligible.data.owner_rows(found.table, rows)
            by_rule.append(np.unique(owners[columns.lookup(candidates, owners, False)]))
    return itertools.islice(round_robin(by_rule), max(_FLAGGED_IMAGES, len(by_rule)))


def _extremes(values: Floats | Rows, among: BoolArray) -> list[int]:
    """The rows of the highest and the lowest value."""
    rows = np.flatnonzero(among & np.isfinite(values))
    return [int(rows[values[rows].argmax()]), int(rows[values[rows].argmin()])] if len(rows) else []


def _one_of_each(kinds: Rows, among: BoolArray) -> list[int]:
    rows = np.flatnonzero(among & (kinds != NO_ROW))
    return list(map(int, rows[np.unique(kinds[rows], return_index=True)[1]]))


@np.errstate(all="ignore")
def _by_boxes(eligible: EligibleRows, among: BoolArray) -> list[int]:
    data, boxes = eligible.data, eligible.data.boxes
    fed = eligible.boxes & eligible.inspection.context.of_images(among)
    x0, y0, x1, y1 = boxes.corners
    scale = eligible.inspection.options.train_size.scale(boxes.image_width, boxes.image_height)
    shortest_side = np.minimum(x1 - x0, y1 - y0) * np.nan_to_num(scale, nan=1)
    labels = _extremes(eligible.labels, fed)
    others = [
        *_extremes(shortest_side, fed)[1:],
        *_extremes((x1 - x0) / (y1 - y0), fed),
        *_one_of_each(columns.integers(data.annotations["mask_type"]), fed),
        *_extremes(columns.floats(data.annotations["keypoint_numbers"]), fed)[:1],
    ]
    most_crowded = _extremes(eligible.box_counts, among & (eligible.box_counts > 0))[:1]
    return [*data.image_rows[labels], *most_crowded, *data.image_rows[others]]


@np.errstate(all="ignore")
def _by_images(eligible: EligibleRows, among: BoolArray) -> list[int]:
    images = eligible.data.images
    width, height = columns.floats(images["width"]), columns.floats(images["height"])
    labelled = among & (eligible.box_counts > 0)
    modes = columns.codes(images["mode"])[0]
    only_in_backgrounds = among & eligible.backgrounds & ~np.isin(modes, modes[labelled])
    return [*_extremes(width / height, labelled), *_one_of_each(modes, labelled | only_in_backgrounds)]


def shuffled(rows: Rows, seed: int, count: int = 1000) -> list[int]:
    return list(map(int, np.random.default_rng(seed).permutation(rows)[:count]))


def _last_batch_size(eligible: EligibleRows, options: SmokeOptions) -> int:
    """As `DistributedSampler` gives it, which pads the ranks to one length. 0 if the last batch is full."""
    return math.ceil(int(eligible.training.sum()) / options.ranks) % options.batch_size


def schedule(eligible: EligibleRows, options: SmokeOptions) -> Schedule:
    """Full steps, then those in which the last rank has no boxes, then the epoch's short last one."""
    ranks, size = options.ranks, options.batch_size
    risky = riskiest(eligible)
    labelled = [row for row in risky if eligible.box_counts[row]]
    empty = [row for row in risky if not eligible.box_counts[row]]
    empty = empty or shuffled(np.flatnonzero(eligible.backgrounds), options.seed)[:size]

    # Each entry: the size of a rank's batch, and the last rank's images if it has no boxes.
    special = [(size, empty[start : start + size]) for start in range(0, len(empty), size)]
    if not options.drop_last and (last := _last_batch_size(eligible, options)):
        special.append((last, []))
    room = sum(count * (ranks - bool(fixed)) for count, fixed in special)
    needed = max(1, math.ceil((len(labelled) - room) / (ranks * size))) + len(special)
    total = options.steps or max(needed, _FEWEST_STEPS)
    special = special[-(total - 1) :]
    shapes: list[tuple[int, list[int]]] = [(size, [])] * (total - len(special)) + special

    filling = shuffled(np.flatnonzero(eligible.box_counts), options.seed)
    supply = itertools.cycle(dict.fromkeys(labelled + filling))
    steps = []
    for count, fixed in shapes:
        step = [list(itertools.islice(supply, count)) for _ in range(ranks - bool(fixed))]
        steps.append([*step, list(itertools.islice(itertools.cycle(fixed), count))] if fixed else step)
    fed = {row for step in steps for batch in step for row in batch}
    return Schedule(steps, left_out=len({*risky, *empty} - fed))
