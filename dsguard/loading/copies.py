"""Comparing a dataset's labels with a copy of them in another format, such as the YOLO that was made from VOC."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from dsguard.core import columns, kernels
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import folded, stem
from dsguard.core.roles import role_of
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted
from dsguard.rules.paths import label_copies_differ, unread_labels

# Converters round, and differ by a pixel on VOC's origin. Some write only three decimals.
_PIXELS, _FRACTION = 2.01, 0.001


class _Side(NamedTuple):
    data: Dataset
    images: Rows
    """Of each pair."""
    corners: Floats
    """Of every annotation, in the pixels that the two sides share. NaN if it cannot be compared."""
    is_optional: BoolArray

    def rows(self, pair: int) -> list[int]:
        rows: list[int] = self.data.rows_by_image[self.images[pair]].tolist()
        return rows


def _pairs(ours: Dataset, theirs: Dataset) -> tuple[Rows, Rows, list[int]]:
    """The image rows that have one name, within a split where it repeats. Then the copy's others."""

    def by_name(data: Dataset) -> defaultdict[str, list[int]]:
        found = defaultdict(list)
        for row, name in enumerate(data.image_names()):
            found[folded(stem(name))].append(row)
        return found

    def by_role(splits: list[str | None], rows: list[int]) -> dict[object, int]:
        roles = [role_of(splits[row] or "") for row in rows]
        counts = Counter(roles)
        return {role: row for role, row in zip(roles, rows, strict=True) if counts[role] == 1}

    names, pairs, others = by_name(ours), [], []
    our_splits, their_splits = (data.images["split"].to_pylist() for data in (ours, theirs))
    for name, rows in by_name(theirs).items():
        if name not in names:
            others += rows
        elif len(rows) == len(names[name]) == 1:
            pairs.append((names[name][0], rows[0]))
        else:
            own, other = by_role(our_splits, names[name]), by_role(their_splits, rows)
            pairs += [(own[role], other[role]) for role in own if role in other]
    first, second = np.array(sorted(pairs), int).reshape(-1, 2).T
    is_read = ~columns.flags(ours.images["malformed"])[first] & ~columns.flags(theirs.images["malformed"])[second]
    return first[is_read], second[is_read], others


def _sizes(data: Dataset, rows: Rows, kind: str = "") -> Floats:
    sizes = np.column_stack([columns.floats(data.images[kind + side])[rows] for side in ("width", "height")])
    return np.where(sizes > 0, sizes, np.nan)


def _side(data: Dataset, images: Rows, own_sizes: Floats, sizes: Floats) -> _Side:
    """`sizes` are the shared ones. A copy may have been made for resized images."""
    box_format, by_image = data.source.box_format, np.full((2, len(data.images) + 1, 2), np.nan)
    by_image[0, images] = sizes if box_format.normalised else np.nan_to_num(sizes / own_sizes, nan=1)
    by_image[1, images] = sizes
    scale, limit = np.tile(by_image[:, data.image_rows], 2)
    corners = np.column_stack(box_format.to_corners(data.stated_boxes)) * scale
    corners = np.where(np.isnan(corners), np.nan, np.fmin(corners.clip(0), limit))
    # Converters leave these out, or not.
    is_difficult = columns.flags(kernels.contains(data.annotations["extra"], '"difficult":true'))
    is_empty = (corners[:, 2:] - corners[:, :2] < 1).any(axis=1)
    return _Side(data, images, corners, data.is_region | data.is_crowd | is_difficult | is_empty)


def _matches(
    ours: _Side, theirs: _Side, pair: int, tolerance: float
) -> tuple[list[tuple[int, int]], list[int], list[int]]:
    """The rows that have the same box, then each side's others."""
    rows, others = ours.rows(pair), theirs.rows(pair)
    boxes, other_boxes = ours.corners[rows], theirs.corners[others]
    if len(rows) == len(others) and not (np.abs(boxes - other_boxes) > tolerance).any():
        return list(zip(rows, others, strict=True)), [], []
    # By the square of a grid in which they start, so that a box meets only its neighbours.
    free = defaultdict[tuple[float, ...], dict[int, list[float]]](dict)
    for other, box in zip(others, np.nan_to_num(other_boxes).tolist(), strict=True):
        free[box[0] // (2 * tolerance), box[1] // (2 * tolerance)][other] = box
    matched, alone = [], []
    for row, box in zip(rows, np.nan_to_num(boxes).tolist(), strict=True):
        squares = product(
            *([(start + step) // (2 * tolerance) for step in (-tolerance, tolerance)] for start in box[:2])
        )
        near = ((each, other, square) for square in squares for other, each in free.get(square, {}).items())
        gaps = ((max(abs(a - b) for a, b in zip(box, each[0], strict=True)), *each) for each in near)
        if (best := min(gaps, default=None)) and best[0] <= tolerance:
            _, _, other, square = best
            matched.append((row, other))
            del free[square][other]
        else:
            alone.append(row)
    return matched, alone, [row for left in free.values() for row in left]


def _class_pairs(ours: Dataset, theirs: Dataset, matched: Rows) -> dict[int, int]:
    """For each of our classes that the copy has, the copy's: by name, or else the one that most of its boxes got."""
    votes = Counter(
        zip(ours.class_rows[matched[:, 0]].tolist(), theirs.class_rows[matched[:, 1]].tolist(), strict=True)
    )
    found = dict(pair for pair, _ in reversed(votes.most_common()))
    if not (ours.has_unnamed_classes or theirs.has_unnamed_classes):
        positions = {name: at for at, name in enumerate(theirs.class_names)}
        found |= {at: positions[name] for at, name in enumerate(ours.class_names) if name in positions}
    return found


@np.errstate(all="ignore")
def compare(data: Dataset, copy: Dataset) -> Iterator[Diagnostic]:
    """One finding for each image whose labels differ, and one for the images that only the copy labels."""
    first, second, others = _pairs(data, copy)
    own_sizes, copy_sizes = _sizes(data, first), _sizes(copy, second, "declared_")
    sizes = np.where(np.isnan(own_sizes), copy_sizes, own_sizes)
    ours, theirs = _side(data, first, own_sizes, sizes), _side(copy, second, copy_sizes, sizes)
    tolerances = np.fmax(_PIXELS, _FRACTION * sizes.max(axis=1, initial=0)).tolist()
    results = [_matches(ours, theirs, pair, tolerance) for pair, tolerance in enumerate(tolerances)]
    classes = _class_pairs(
        data, copy, np.array([each for matched, *_ in results for each in matched], int).reshape(-1, 2)
    )
    own_classes, copy_classes, shared = data.class_rows.tolist(), copy.class_rows.tolist(), set(classes.values())

    differences = {}
    for pair, (matched, only_here, only_there) in enumerate(results):
        # A class that one side lacks altogether was left out on purpose.
        counts = {
            "{box is|boxes are} not in the copy": sum(
                not ours.is_optional[row] and (own_classes[row] in classes or not classes) for row in only_here
            ),
            "{box is|boxes are} only in the copy": sum(
                not theirs.is_optional[row] and (copy_classes[row] in shared or not data.source.format.boxes.normalised)
                for row in only_there
            ),
            "{box has|boxes have} another class there": sum(
                classes[own_classes[row]] != copy_classes[other] and not ours.is_optional[row] for row, other in matched
            ),
        }
        if any(counts.values()):
            differences[pair] = ", ".join(counted(count, text) for text, count in counts.items() if count)

    places = (side.data.locations(TableName.IMAGES, side.images[list(differences)]) for side in (ours, theirs))
    names, has_many_images = data.images["file_name"].to_pylist(), data.source.format.states_image_paths
    for (pair, how), here, there in zip(differences.items(), *places, strict=True):
        line, name = (here.line, names[first[pair]]) if has_many_images else (None, "")
        message, key = f"it differs from its copy in {there.file}: {how}", f"{copy.format} {name}"
        yield label_copies_differ.in_file(message, here.file or here.image, line, here.pointer, here.image, key=key)

    if labelled := [row for row in others if len(copy.rows_by_image[row])]:
        images = counted(len(labelled), f"{{image has|images have}} labels as {copy.format}, and none as {data.format}")
        yield unread_labels.in_file(images, copy.images["file"][labelled[0]].as_py())
