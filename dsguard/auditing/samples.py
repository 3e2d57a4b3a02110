"""The images that an audit can judge, each with its labels."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec import Struct

from dsguard.auditing.arrays import Array, areas
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.wording import counted, listed
from dsguard.rules.context import Context

Item = TypeVar("Item")
_MOST_TEACHERS = 300
LEAST_IN_A_SPLIT = 5


class Sample(Struct, frozen=True):
    row: int
    """In the table of images."""
    objects: Rows
    """In the table of annotations."""
    boxes: Array
    unclipped: Array
    labels: Rows
    ignored: Array
    """Crowds, ignore regions and boxes of classes that are not trained. They are neither objects nor background."""
    aspect: float
    """The image's width over its height."""


class Samples:
    def __init__(self, context: Context, needs_pixels: bool) -> None:
        self._context, self._needs_pixels = context, needs_pixels

    @cached_property
    def all(self) -> list[Sample]:
        context, boxes = self._context, self._context.boxes
        frames = np.column_stack([boxes.image_width, boxes.image_height] * 2)
        fractions = (whole := np.column_stack(boxes.corners) / frames).clip(0, 1)
        has_area = boxes.usable & (areas(fractions) > 0)
        labels = context.labelling.labels
        is_object = has_area & context.objects & (labels != NO_ROW)
        is_left_out = np.logical_or.reduce(list(self._left_out.values()))
        width, height = context.data.image_sizes()
        found = []
        for row in np.flatnonzero(~is_left_out).tolist():
            own = context.data.rows_by_image[row]
            objects, others = own[is_object[own]], own[has_area[own] & ~is_object[own]]
            shapes, aspect = (fractions[objects], whole[objects]), width[row] / height[row]
            found.append(Sample(row, objects, *shapes, labels[objects], fractions[others], aspect))
        return found

    @cached_property
    def _unlabelled_splits(self) -> list[str]:
        counts = self._context.per_image(self._context.objects)
        return [name for name, rows in self._context.data.splits.items() if len(rows) and not counts[rows].any()]

    @cached_property
    def _left_out(self) -> dict[str, BoolArray]:
        """By reason. `check` reports the faults among these."""
        context, data = self._context, self._context.data
        is_unread = ~context.boxes.known & context.kept & ~context.lacks_2d_box
        has_no_frame = ~(np.minimum(*data.image_sizes()) > 0)
        reasons = {
            f"in {listed(self._unlabelled_splits)}, with no boxes at all": context.images_of(self._unlabelled_splits),
            "with unreadable or misread labels": columns.flags(data.images["malformed"])
            | (context.per_image(is_unread) > 0),
            "of a wrong or unknown size": context.wrong_size | has_no_frame,
        }
        if not self._needs_pixels:
            return reasons
        return {"missing, damaged or too large to decode": ~has_pixels(context)} | reasons

    def remarks(self) -> Iterator[str]:
        is_told = np.zeros(len(self._context.data.images), bool)
        for reason, images in self._left_out.items():
            if count := int((images & ~is_told).sum()):
                yield f"not audited: {counted(count, '{image|images}')} {reason}"
            is_told |= images
        data = self._context.data
        shapes = {
            "masks and outlines": data.has_mask,
            "rotation": data.is_rotated & (columns.floats(data.annotations["rotation"]) != 0),
            "keypoints": columns.integers(data.annotations["keypoint_numbers"]) > 0,
        }
        if unjudged := [name for name, rows in shapes.items() if rows.any()]:
            yield f"only upright boxes are audited, and not {listed(unjudged)}"


def has_pixels(context: Context) -> BoolArray:
    """The images that the scan decoded in full."""
    images = context.data.images
    return columns.present(images["digest"]) & ~columns.present(images["damage"])


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At even steps, if there are more."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def teachers_among(samples: Sequence[Sample]) -> list[Sample]:
    """Those that the probes are fitted on: a few of each class, some with no boxes, and the rest at even steps."""
    if len(samples) <= _MOST_TEACHERS:
        return list(samples)
    of_class: dict[int, list[Sample]] = {}
    for sample in samples:
        for label in set(sample.labels.tolist()) or [NO_ROW]:
            of_class.setdefault(label, []).append(sample)
    share = max(1, _MOST_TEACHERS // 2 // len(of_class))
    chosen = spread([each for members in of_class.values() for each in spread(members, share)], _MOST_TEACHERS // 2)
    chosen += spread([each for each in samples if len(each.boxes)], _MOST_TEACHERS - len(chosen))
    return list({each.row: each for each in chosen}.values())


def by_split(context: Context, samples: Sequence[Sample], remarks: list[str]) -> dict[str, list[Sample]]:
    """The splits that are large enough to be judged as a whole, largest first. The others go into a remark."""
    by_row = {each.row: each for each in samples}
    splits = {
        name: [by_row[row] for row in rows.tolist() if row in by_row] for name, rows in context.data.splits.items()
    }
    sizes = {name: sum(len(each.boxes) > 0 for each in members) for name, members in splits.items() if members}
    if small := [name for name, size in sizes.items() if size < LEAST_IN_A_SPLIT]:
        remarks.append(f"too few labelled images to try other readings of {listed(small)}")
    return {name: splits[name] for name in sorted(sizes, key=lambda name: -sizes[name]) if name not in small}


def without_splits(context: Context, samples: Sequence[Sample], names: Collection[str]) -> list[Sample]:
    is_inside = context.images_of(names)
    return [each for each in samples if not is_inside[each.row]]
