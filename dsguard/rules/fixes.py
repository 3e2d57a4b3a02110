"""Which findings can be repaired, how, and whether that is safe.

A safe fix changes no label's meaning. An unsafe one loses or reinterprets data.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.edits import Edits
from dsguard.core.faults import Fault
from dsguard.core.files import base_name
from dsguard.core.roles import Role, role_of
from dsguard.core.schemas import TableName
from dsguard.rules.classes import rarer_spellings
from dsguard.rules.context import Context
from dsguard.rules.misreading import PIXELS, corrected_corners
from dsguard.rules.registry import Hits

EDITABLE_FORMATS = ("coco", "kitti", "voc", "yolo")


class Fix(NamedTuple):
    action: str
    """What is done, in the past tense."""
    is_safe: bool
    apply: Callable[[Edits], None]
    removes: bool = False


def _setting(action: str, hits: Hits, values: Callable[[int], dict[str, Any]], is_safe: bool = True) -> Fix:
    def apply(edits: Edits) -> None:
        changed = edits.images if hits.table is TableName.IMAGES else edits.annotations
        for row in hits.affected_rows.tolist():
            changed.setdefault(row, {}).update(values(row))

    return Fix(action, is_safe, apply)


def _removing(context: Context, hits: Hits, is_safe: bool = False) -> Fix | None:
    if hits.table is TableName.CATEGORIES:
        return None

    def apply(edits: Edits) -> None:
        dropped = edits.dropped_images if hits.table is TableName.IMAGES else edits.dropped_annotations
        dropped.update(hits.affected_rows.tolist())

    return Fix("removed with its labels" if hits.table is TableName.IMAGES else "removed", is_safe, apply, True)


def _by_reader(action: str, fault: Fault, is_safe: bool = True, removes: bool = False) -> Fix:
    return Fix(action, is_safe, lambda edits: edits.faults.append(fault), removes)


def _corners(context: Context, row: int) -> list[float]:
    return [float(side[row]) for side in context.boxes.corners]


def _swapped(context: Context, hits: Hits) -> Fix:
    offset = int(context.data.source.convention.counts_from_one)

    def values(row: int) -> dict[str, Any]:
        x0, y0, x1, y1 = _corners(context, row)
        (x0, x1), (y0, y1) = sorted((x0 + offset, x1)), sorted((y0 + offset, y1))
        return {"corners": (x0 - offset, y0 - offset, x1, y1)}

    return _setting("corners swapped", hits, values)


def _clipped(context: Context, hits: Hits) -> Fix:
    clipped = cache(context.boxes.clipped)
    return _setting("clipped", hits, lambda row: {"corners": tuple(float(side[row]) for side in clipped())})


def _renumbered(context: Context, hits: Hits) -> Fix | None:
    if hits.table is TableName.ANNOTATIONS or (hits.table is TableName.IMAGES and hits.kind == "large"):
        return _setting("renumbered", hits, lambda row: {"id": None})
    return _removing(context, hits)


def _filled(context: Context, hits: Hits) -> Fix:
    key = "iscrowd" if hits.kind == "iscrowd" else "area"
    return _setting(f"{key} worked out" if key == "area" else "iscrowd set to 0", hits, lambda row: {key: None})


def _measured(context: Context, hits: Hits) -> Fix | None:
    width, height = context.image_sizes("actual")
    if hits.kind == "impossible":
        return _setting("size measured", hits, lambda row: {"size": (int(width[row]), int(height[row]))})
    return _removing(context, hits) if context.data.source.has_images else None


def _reconverted(context: Context, hits: Hits) -> Fix | None:
    misreading = next(each for each in context.misreadings if each.rows[0] == hits.rows[0])
    corners = corrected_corners(context.data, misreading)
    if np.isnan(corners).any():  # it takes the images' sizes
        return None
    by_row = dict(zip(misreading.rows.tolist(), corners.T.tolist(), strict=True))
    return _setting(
        f"read as {misreading.held}",
        hits,
        lambda row: {"corners": by_row[row], "was_in_pixels": misreading.held == PIXELS},
        is_safe=False,
    )


def _merged(context: Context, hits: Hits) -> Fix | None:
    names, known = context.labelling.names, set(context.data.class_names)
    merges = {names[rare]: names[usual] for rare, usual in rarer_spellings(context).items()}
    if hits.kind == "equal" or not known >= {*merges, *merges.values()}:
        return None
    return Fix("merged", False, lambda edits: edits.merged_classes.update(merges))


def _taken_out_of_evaluation(context: Context, hits: Hits) -> Fix:
    def apply(edits: Edits) -> None:
        evaluation = {name for name in context.data.splits if role_of(name) in (Role.VALIDATION, Role.TEST)}
        is_trained = context.images_with_role(Role.TRAIN)
        for row in hits.rows.tolist():
            if is_trained[row]:
                edits.unlisted_images[row] = evaluation
            else:
                edits.dropped_images.add(row)

    return Fix("removed from evaluation", False, apply, True)


def _missing(context: Context, hits: Hits) -> Fix | None:
    """When no image at all can be opened, the fault is in the command or the download, and not in the labels."""
    return _removing(context, hits) if columns.present(context.data.images["actual_width"]).any() else None


def _renamed(context: Context, hits: Hits) -> Fix:
    paths = context.data.images["path"]
    return _setting("corrected", hits, lambda row: {"file_name": base_name(paths[row].as_py())})


def _from_one(context: Context, hits: Hits) -> Fix | None:
    fix = Fix("every box counted from 1", False, lambda edits: setattr(edits, "counts_from_one", True))
    return fix if context.data.source.is_origin_guessed else None


_FOR_HITS: dict[str, Callable[[Context, Hits], Fix | None]] = {
    **dict.fromkeys(("duplicate-id", "zero-annotation-id", "unsafe-id"), _renumbered),
    **dict.fromkeys(("missing-field", "bad-area"), _filled),
    **dict.fromkeys(("orphan-annotation", "empty-box", "non-finite-box", "box-outside-image"), _removing),
    **dict.fromkeys(("bad-polygon", "bad-rle", "bad-keypoints", "duplicate-image"), _removing),
    "split-leak": _taken_out_of_evaluation,  # a near copy is a judgement, and is left to a person
    "degenerate-roi": lambda context, hits: _removing(context, hits) if hits.kind else None,
    "label-out-of-range": lambda context, hits: _removing(context, hits) if hits.kind else None,
    "duplicate-box": lambda context, hits: _removing(context, hits, is_safe=hits.kind != "near"),
    "inverted-box": _swapped,
    "box-crosses-border": _clipped,
    "size-mismatch": _measured,
    **dict.fromkeys(("missing-image", "corrupt-image"), _missing),
    "filename-mismatch": _renamed,
    "wrong-box-convention": _reconverted,
    "similar-class-names": _merged,
    "voc-zero-based": _from_one,
}


def _for_fault(context: Context, fault: Fault) -> Fix | None:
    data = context.data
    match fault.rule:
        case "missing-field":
            return _by_reader("filled in", fault)
        case "unsafe-id" if fault.kind != TableName.CATEGORIES:
            return _by_reader("renumbered", fault)
        case "class-order-mismatch" if data.format == "coco":
            return _by_reader("renumbered by name, as the first split has them", fault)
        case "broken-path":
            return _by_reader("corrected", fault)
        case "malformed-record" if fault.mendable:
            can_measure = data.source.has_images or "/annotations/" in (fault.pointer or "")
            return _by_reader("filled in", fault) if can_measure else None
        case "malformed-record" if fault.line or (fault.pointer or "").count("/") == 2:
            return None if "/categories/" in (fault.pointer or "") else _by_reader("removed", fault, False, True)
        case "missing-label-file" if fault.line:
            return _by_reader("taken off the list", fault, False, True)
        case "unreadable-file" if fault.file in context.label_file_rows and context.has_sound_label_file:
            row = context.label_file_rows[fault.file]
            return Fix("removed with its image", False, lambda edits: edits.dropped_images.add(row), True)
    return None


def fix_for(context: Context, rule: str, found: Hits | Fault) -> Fix | None:
    if context.data.format not in EDITABLE_FORMATS:
        return None
    if isinstance(found, Fault):
        return _for_fault(context, found)
    return _FOR_HITS[rule](context, found) if rule in _FOR_HITS else None
