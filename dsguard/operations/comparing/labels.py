"""What differs between the labels of paired images. What one side's format has no place for is not a difference."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.masks import mask_iou
from dsguard.formats.base import Holds, format_of
from dsguard.formats.common.adapting import ATTRIBUTES, attributes_of
from dsguard.operations.comparing.boxes import match_boxes

_SAME_MASK = 0.9
"""The IoU that a mask keeps with itself when it is traced, or its parts are joined."""


def with_comparable_details(sides: list[Dataset], are_drawn: bool) -> list[Dataset]:
    """Masks are most of a dataset and seldom change, so where both sides can give hashes, those stand in for them."""
    loaders = [each.source.load_digests for each in sides if each.source.load_digests and not are_drawn]
    if len(loaders) < len(sides):
        return [each.with_details() for each in sides]
    return [load(each) for load, each in zip(loaders, sides, strict=True)]


def _texts_at(data: Dataset, column: str, rows: Rows) -> list[str | None]:
    if data.source.load_digests and column == "segmentation":
        chosen, rows = np.unique(rows, return_inverse=True)
        data = data.select(data.image_rows[chosen], chosen).with_details()
    return columns.to_list(columns.take(data.annotations.select([column]), rows)[column])


class LabelChanges:
    """For datasets with their details. Its arrays are positions in the sides of `matching`, or in its matches."""

    def __init__(self, old: Dataset, new: Dataset, old_images: Rows, new_images: Rows) -> None:
        self._datasets, self._is_converted = (old, new), old.format != new.format
        self.matching = matching = match_boxes(old, new, old_images, new_images)
        self.old_rows, self.new_rows = matching.old.rows[matching.first], matching.new.rows[matching.second]
        self.not_compared: list[str] = []
        if matching.has_other_origin:
            self.not_compared.append("one pixel in most boxes, since the converter took VOC's first pixel for 0")
        old_unheld, new_unheld = self._unheld(old, new), self._unheld(new, old)
        self.removed = matching.removed[~old_unheld[matching.old.rows[matching.removed]]]
        self.added = matching.added[~new_unheld[matching.new.rows[matching.added]]]
        self._unmatched_regions = len(matching.added) - len(self.added)
        self.old_classes, self.new_classes = matching.old.classes[matching.first], matching.new.classes[matching.second]
        is_held = ~old_unheld[self.old_rows] & ~new_unheld[self.new_rows]
        self.relabelled = np.flatnonzero((self.old_classes != self.new_classes) & is_held)
        self.moved = np.flatnonzero(matching.is_moved)

    @property
    def changed_pairs(self) -> Rows:
        old, new, matches = self.matching.old, self.matching.new, [*self.relabelled, *self.moved, *self.edited]
        return np.unique(
            np.concatenate([old.pairs[self.removed], new.pairs[self.added], old.pairs[self.matching.first[matches]]])
        )

    @property
    def only_in_new(self) -> dict[str, int]:
        """What is no difference, and would be lost with the new side all the same."""
        old, new = (data.annotations for data in self._datasets)
        found = {"ignore-regions-and-crowds": self._unmatched_regions}
        for noun, column in (("masks", "mask_type"), ("keypoints", "keypoint_numbers")):
            had, has = (
                columns.integers(old[column])[self.old_rows] > 0,
                columns.integers(new[column])[self.new_rows] > 0,
            )
            found[noun] = int((has & ~had).sum())
        return found

    def _holds(self, data: Dataset, what: Holds) -> bool:
        own = format_of(data)
        return not (self._is_converted and own and what not in own.holds)

    def _skips(self, noun: str, count: int, other: Dataset) -> None:
        self.not_compared += [f"{noun} ({count:,}), which the {other.format} side has no place for"] if count else []

    def _unheld(self, data: Dataset, other: Dataset) -> BoolArray:
        """The annotations that a conversion to the other's format leaves out, or makes something else of."""
        unheld = np.zeros(len(data.annotations), bool)
        kinds = ("ignore regions", Holds.IGNORE_REGIONS, data.is_region), ("crowds", Holds.CROWDS, data.is_crowd)
        for noun, what, rows in kinds:
            if not self._holds(other, what):
                unheld |= rows
                self._skips(noun, int(rows.sum()), other)
        return unheld

    @cached_property
    def edited(self) -> dict[int, list[str]]:
        """By match, the names of what else has changed."""
        found: dict[int, list[str]] = {}
        for match, name in (*self._crowds(), *self._shapes(), *self._fields()):
            found.setdefault(match, []).append(name)
        return dict(sorted(found.items()))

    def _crowds(self) -> Iterator[tuple[int, str]]:
        old, new = self._datasets
        if self._holds(old, Holds.CROWDS) and self._holds(new, Holds.CROWDS):
            differs = old.is_crowd[self.old_rows] != new.is_crowd[self.new_rows]
            yield from ((match, "iscrowd") for match in np.flatnonzero(differs).tolist())

    def _differing(self, column: str) -> Iterator[tuple[int, str | None, str | None]]:
        """The matches whose text in a column is not the same."""
        old, new = (
            data.annotations[column]
            if np.array_equal(rows, np.arange(len(data.annotations)))  # masks are too large to copy for nothing
            else columns.take(data.annotations.select([column]), rows)[column]
            for data, rows in zip(self._datasets, (self.old_rows, self.new_rows), strict=True)
        )
        matches = np.flatnonzero(~columns.flags(pc.equal(old, new)) & (columns.present(old) | columns.present(new)))
        if not len(matches):
            return iter(())
        sides = zip(self._datasets, (self.old_rows, self.new_rows), strict=True)
        texts = (_texts_at(data, column, rows[matches]) for data, rows in sides)
        return zip(matches.tolist(), *texts, strict=True)

    def _shapes(self) -> Iterator[tuple[int, str]]:
        kinds: dict[tuple[str, str], Callable[[int, Any, Any], bool]] = {
            ("mask", "segmentation"): self._is_same_mask,
            ("keypoints", "keypoints"): self._are_same_keypoints,
        }
        for (name, column), is_same in kinds.items():
            counts = [len(data.annotations) - data.annotations[column].null_count for data in self._datasets]
            if self._is_converted and not all(counts):  # a format that can hold them is often written without
                noun = "masks" if name == "mask" else name
                self.not_compared += [f"{noun} ({max(counts):,}), which only one side has"] if any(counts) else []
                continue
            for match, *texts in self._differing(column):
                old, new = (msgspec.json.decode(text) if text else None for text in texts)
                if (old or new) and not (old and new and is_same(match, old, new)):
                    yield match, name

    def _are_close(self, match: int, old: Any, new: Any) -> bool:
        """Two lists of x and y."""
        matching = self.matching
        at, other = matching.first[match], matching.second[match]
        try:
            one, two = (np.array(points, float).reshape(-1, 2) for points in (old, new))
        except (TypeError, ValueError):
            return bool(old == new)
        if one.shape != two.shape:
            return False
        gaps: Floats = np.abs(one * matching.old.scale[:, at] - two * matching.new.scale[:, other])
        return bool((gaps <= matching.tolerances[matching.old.pairs[at]]).all())

    def _is_same_mask(self, match: int, old: Any, new: Any) -> bool:
        are_polygons = isinstance(old, list) and isinstance(new, list)
        if are_polygons and len(old) == len(new) and all(map(self._are_close, [match] * len(old), old, new)):
            return True
        if are_polygons and not self._is_converted:
            return False
        data, row = self._datasets[0], self.old_rows[match]
        size = data.boxes.image_width[row], data.boxes.image_height[row]
        return bool(old == new or mask_iou(old, new, *size) >= (_SAME_MASK if self._is_converted else 1))

    def _are_same_keypoints(self, match: int, old: Any, new: Any) -> bool:
        if not (isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and old[2::3] == new[2::3]):
            return False
        labelled = [3 * at for at, visibility in enumerate(old[2::3]) if visibility]
        return self._are_close(match, *([points[at : at + 2] for at in labelled] for points in (old, new)))

    def _fields(self) -> Iterator[tuple[int, str]]:
        @cache
        def changed(old_text: str | None, new_text: str | None) -> list[str]:
            old, new = _flat(old_text), _flat(new_text)
            if not self._is_converted:
                return [name for name in old | new if (old.get(name) or None) != (new.get(name) or None)]
            shared = [name for name in old if name in new and _kind(old[name]) is _kind(new[name])]
            return [name for name in shared if old[name] != new[name]]

        for match, old, new in self._differing("extra"):
            yield from ((match, name) for name in changed(old, new))


def _flat(extra: str | None) -> dict[str, Any]:
    fields = msgspec.json.decode(extra) if extra else {}
    return {name: value for name, value in fields.items() if name != ATTRIBUTES} | attributes_of(fields)


def _kind(value: Any) -> type:
    """One format's flag is another's fraction, and the two cannot be compared."""
    return float if type(value) is int else type(value)
