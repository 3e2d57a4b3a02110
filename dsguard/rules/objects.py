"""How an image's boxes relate to each other, and to what the trainer makes of them."""

import json
import re
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.diagnostics import Diagnostics
from dsguard.core.report import Severity
from dsguard.core.schemas import STATED, TableName
from dsguard.core.wording import counted
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.overlaps import are_one_object, earlier_overlapping
from dsguard.rules.repeats import first_of_each, first_with_same, shared

_REGION_NAME = re.compile(r"[\W_]*(don.?t[\W_]?care|ignored?([\W_]?(region|area)s?)?)[\W_]*", re.IGNORECASE)
_LEAST_IOU = 0.1
_SHAPES, _FIELDS = ["segmentation", "keypoints"], ["category", *STATED, "area", "iscrowd", "extra"]


def _place_of(context: Context, row: int) -> str:
    annotations = context.data.annotations
    line = annotations["line"][row].as_py()
    return f"line {line}" if line else f"/annotations/{annotations['index'][row].as_py()}"


def _first_with_same_label(context: Context) -> Rows:
    """Among the boxes that share their place with another."""
    first_box, data = context.first_with_same_box, context.data
    rows = np.flatnonzero(shared(first_box) & (context.labelling.labels != NO_ROW))
    leaders = np.where(first_box[rows] == NO_ROW, rows, first_box[rows])
    # Two masks can have one box, as two crossed skis do. Their areas tell them apart.
    has_mask = data.has_mask[rows]
    areas = np.where(has_mask, np.nan_to_num(columns.floats(data.annotations["area"])[rows]), 0).round().clip(0, 2**62)
    return first_with_same(len(first_box), rows, [leaders, context.labelling.labels[rows], areas])


@rule(
    "duplicate-box",
    Severity.WARNING,
    "{box repeats|boxes repeat} another",
    tallies_classes=True,
    fix=lambda context, found: remove(context, found)._replace(is_safe=True),
)
def duplicate_box(context: Context) -> Diagnostics:
    """An image has the same box twice, with the same class.

    One of the two can never be matched, so it counts as a miss, and DETR learns to predict the object twice.

    Fix: Remove the repeat.
    """
    first = _first_with_same_label(context)
    values = {"other": lambda row: _place_of(context, int(first[row]))}
    message, repeats = "{who} at {box} repeats {other}", first != NO_ROW
    if not repeats.any():
        return
    # It may say something that the first does not.
    details = context.data.select(annotations=shared(first)).with_details().annotations
    rows, same = np.flatnonzero(shared(first)).tolist(), []
    for fields in (_SHAPES, _FIELDS):
        records = dict(zip(rows, details.select(fields).to_pylist(), strict=True))
        is_same = [_is_equal(records[row], records[first[row]]) for row in np.flatnonzero(repeats).tolist()]
        same.append(columns.chosen(np.flatnonzero(repeats)[is_same], len(first)))
    is_plain, is_exact = same
    yield duplicate_box.annotations(is_plain & is_exact, message, values=values, partners=first)
    yield OTHER_FIELDS.annotations(
        is_plain & ~is_exact, f"{message}, though not in every field", values=values, partners=first
    )
    message += ", with another mask or other keypoints"
    yield OTHER_SHAPE.annotations(repeats & ~is_plain, message, values=values, partners=first)


def _is_equal(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """The order of the keys in `extra` means nothing."""
    extras = [json.loads(each.get("extra") or "{}") for each in (one, other)] if one != other else [None, None]
    return extras[0] == extras[1] and one | {"extra": None} == other | {"extra": None}


OTHER_SHAPE = duplicate_box.case("with another mask", fix=remove)
OTHER_FIELDS = duplicate_box.case("with other fields", fix=remove)


@rule(
    "near-duplicate-box",
    Severity.WARNING,
    "{box nearly repeats|boxes nearly repeat} another",
    thresholds={"min-iou": 0.9},
    tallies_classes=True,
    is_slow=True,
    fix=remove,
)
def near_duplicate_box(context: Context) -> Diagnostics:
    """Two boxes of one class in an image have an IoU of `min-iou` or more. They are taken for two objects if their
    tracks, 3D positions, masks or keypoints differ.

    The object was probably drawn twice. Suppression leaves one detection for both, so the other counts as a miss.

    Fix: Look at the picture, and remove the worse of the two.
    """
    data, boxes, labels = context.data, context.boxes, context.labelling.labels
    judged = boxes.usable & context.objects & (labels != NO_ROW) & (data.image_rows != NO_ROW)
    if (context.first_with_same_box != NO_ROW).any():
        judged &= _first_with_same_label(context) == NO_ROW
    groups = data.image_rows.astype(np.int64) * len(context.labelling.names) + labels
    least = min(max(context.thresholds(near_duplicate_box)["min-iou"], _LEAST_IOU), 1)
    first = earlier_overlapping(boxes.corners, groups, judged, least)
    if not len(rows := np.flatnonzero(first != NO_ROW)):
        return

    def overlap(row: int) -> str:
        return f"{iou(*(np.array([side[each] for side in boxes.corners]) for each in (row, first[row]))):.2f}"

    values = {"other": lambda row: _place_of(context, int(first[row])), "iou": overlap}
    rows = rows[are_one_object(data, rows, first[rows])]
    message, doubt = "{who} at {box} overlaps {other} with an IoU of {iou}", "the later box may be the better one"
    yield near_duplicate_box.in_rows(TableName.ANNOTATIONS, rows, message, values=values, partners=first, doubt=doubt)


@rule(
    "conflicting-labels",
    Severity.WARNING,
    "{box is|boxes are} labelled with two classes",
    identity=[identity.file, identity.image, identity.box],
    recheck_on_write=True,
)
def conflicting_labels(context: Context) -> Diagnostics:
    """An image has the same box twice, with different classes.

    An anchor gets only one of them, so the two classes teach against each other.

    Fix: Keep the right one. If objects do have several labels, ignore this rule.
    """
    first, labels, names = context.first_with_same_box, context.labelling.labels, context.labelling.names
    if not (first != NO_ROW).any():
        return
    other = columns.lookup(labels, first, NO_ROW)
    conflicts = context.objects & (labels != NO_ROW) & (other != NO_ROW) & (other != labels)
    values = {"other": lambda row: f"{names[other[row]]} at {_place_of(context, int(first[row]))}"}
    conflicts &= _first_with_same_label(context) == NO_ROW
    yield conflicting_labels.annotations(conflicts, "{who} at {box} is also {other}", values=values, partners=first)


@rule(
    "too-many-boxes", Severity.NOTE, "{image has|images have} more boxes than are kept", thresholds={"max-boxes": 100}
)
def too_many_boxes(context: Context) -> Diagnostics:
    """An image has more than `max-boxes` boxes, which is as many detections as COCO evaluation counts.

    Recall on it is capped whatever the model does, and the most crowded image sets the peak of GPU memory.

    Fix: Raise the evaluator's maxDets and the model's own limit, or tile the images.
    """
    counts, limit = context.per_image(context.objects), context.thresholds(too_many_boxes)["max-boxes"]
    yield too_many_boxes.images(
        counts > limit, f"{{name}} has {{count}} boxes, over {limit:g}", values={"count": counts}, whole_file=True
    )


@rule(
    "suspicious-crowd",
    Severity.WARNING,
    "{class is|classes are} mostly crowds",
    thresholds={"max-share": 0.5},
    identity=[identity.trained_class],
    recheck_on_write=True,
)
def suspicious_crowd(context: Context) -> Diagnostics:
    """More than `max-share` of a class's annotations are `iscrowd`. Some exporters set it on every RLE mask.

    Crowds are never trained on, and never count as found or missed.

    Fix: Set `iscrowd` to 0 on single objects, whatever the form of their mask.
    """
    if not (context.data.is_crowd.any() and context.objects.any()):
        return
    labels, size = context.labelling.labels, len(context.labelling.names)
    # One box that is a crowd of several classes is an ignore region, and is meant.
    crowds: BoolArray = context.data.is_crowd & (labels != NO_ROW) & ~shared(context.first_with_same_box)
    crowded, single = (np.bincount(labels[m], minlength=size) for m in (crowds, context.objects & (labels != NO_ROW)))
    is_suspect = (crowded > 1) & (crowded > context.thresholds(suspicious_crowd)["max-share"] * (crowded + single))
    values = {"crowds": lambda row: crowded[labels[row]], "all": lambda row: (crowded + single)[labels[row]]}
    firsts = first_of_each(labels, crowds & columns.lookup(is_suspect, labels, False))
    yield suspicious_crowd.annotations(firsts, "{crowds} of the {all} annotations of {class} are crowds", values=values)


@rule("no-usable-boxes", Severity.WARNING, "labelled {image is|images are} left with no box", recheck_on_write=True)
def no_usable_boxes(context: Context) -> Diagnostics:
    """A training image has annotations, and the trainer's filters leave none: they are invalid, thin, or `difficult`
    for a target that leaves those out. It is a note if they are crowds, or of classes that are dropped. An image with
    no annotations is deliberate background, and fine.

    It is trained on as background, although it shows objects. Some loaders crash on it.

    Fix: Correct its boxes, or take the image out.
    """
    data, boxes = context.data, context.boxes
    filtered = data.is_crowd | context.filtered_as_thin | (boxes.known & ~boxes.usable) | context.left_out_as_difficult
    if context.config:  # a stock config's limit is only assumed
        filtered |= context.ignored_as_small
    labelled = context.per_image(~data.is_region) > 0
    if not context.objects.any():
        return
    is_empty = labelled & context.training_images & (context.per_image(context.objects & ~filtered) == 0)
    has_faulty_box = context.per_image(context.objects & filtered) > 0
    yield no_usable_boxes.images(
        is_empty & has_faulty_box, "{name} has only boxes that are filtered out", whole_file=True
    )
    message = "{name} has only crowds, or classes that are dropped"
    yield ONLY_CROWDS.images(is_empty & ~has_faulty_box, message, whole_file=True)


ONLY_CROWDS = no_usable_boxes.case("only crowds or dropped classes", severity=Severity.NOTE)


@rule(
    "trained-ignore-region",
    Severity.ERROR,
    "{set|sets} of ignore regions would be trained as objects",
    is_dataset_wide=True,
    identity=[identity.trained_class],
)
def trained_ignore_region(context: Context) -> Diagnostics:
    """The target would train on ignore regions: a class called DontCare or `ignored regions`, or a box that is a crowd
    of every class where the target trains on crowds.

    The model learns to detect the places that nobody labelled, and is scored on them.

    Fix: Convert the dataset with --map DontCare=DontCare, which makes ignore regions of them, or leave the class out.
    """
    if not context.target:
        return
    data, labels, names = context.data, context.labelling.labels, context.labelling.names
    trained = context.of_images(context.training_images) & (labels != NO_ROW)
    trained &= np.isin(labels, context.target.trained_labels or labels) & ~context.left_out_as_difficult
    is_named = np.isin(labels, [at for at, name in enumerate(names) if _REGION_NAME.fullmatch(name)])
    named = trained & is_named & (context.target.trains_on_crowds | ~data.is_crowd)
    counts = np.bincount(labels[named], minlength=len(names))
    values = {"boxes": lambda row: counted(int(counts[labels[row]]), "training {box|boxes}")}
    message = "{class} is a class like the others, with {boxes}"
    yield trained_ignore_region.annotations(first_of_each(labels, named), message, values=values)
    if context.target.trains_on_crowds and data.is_crowd.any() and len(names) > 1:
        first = context.first_with_same_box
        copies = np.bincount(first[(first != NO_ROW) & data.is_crowd], minlength=len(first))
        if len(rows := np.flatnonzero(trained & ~is_named & (copies >= len(names) - 1))):
            message = f"{counted(len(rows), '{box is a crowd|boxes are crowds}')} of every class, first {{who}}"
            hint = "Drop crowds in the loader, or convert the source again without --ignore-regions crowd."
            yield trained_ignore_region.in_rows(TableName.ANNOTATIONS, rows[:1], message, hint=hint)
