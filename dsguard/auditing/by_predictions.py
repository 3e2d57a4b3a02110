"""An audit by a detector's predictions."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dsguard.auditing import readings
from dsguard.auditing.arrays import Array, best, ious
from dsguard.auditing.findings import Outcome, Suspicion
from dsguard.auditing.placing import SAME_OBJECT, Judge
from dsguard.auditing.predictions import Detections, Numbering, by_image, numberings
from dsguard.auditing.renumbering import renumbering
from dsguard.auditing.samples import Sample, by_split, spread, teachers_among, without_splits
from dsguard.auditing.sights import Sight
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.wording import counted
from dsguard.formats.predictions import read_predictions
from dsguard.parallel import Progress
from dsguard.rules.context import Context
from dsguard.rules.suspicions import suspect_class

_IMAGES_TO_COMPARE = 500
_CLEAR_LEAD = 0.2
_LEAST_FIT = 0.05

ByRow = Mapping[int, Detections]


def _support(found: Detections, boxes: Array) -> Array:
    """The confidence of a prediction that fits each box closely, and of one that fits it loosely."""
    overlaps = ious(boxes, found.boxes)
    return np.column_stack(
        [best(np.interp(overlaps, span, (0, 1)) * found.confidences) for span in ((0.3, 0.8), (0, 0.5))]
    )


def _fit(found: Detections, boxes: Array) -> float:
    """The share of the boxes that the image's more confident predictions fit."""
    confident = found.boxes[found.confidences >= found.confidences.max(initial=0) / 3]
    return float(np.interp(best(ious(boxes, confident)), (0.3, 0.8), (0, 1)).sum() / max(len(boxes), 1))


def _pairs(samples: Sequence[Sample], found: ByRow) -> tuple[Rows, Rows]:
    """The label of each box that is predicted, and the class number of its most confident prediction."""
    labels, numbers = [np.empty(0, int)], [np.empty(0, int)]
    for sample in spread(samples, _IMAGES_TO_COMPARE):
        if len((own := found[sample.row]).boxes):
            is_same = ious(sample.boxes, own.boxes) >= SAME_OBJECT
            labels.append(sample.labels[is_same.any(axis=1)])
            numbers.append(own.numbers[is_same.argmax(axis=1)[is_same.any(axis=1)]])
    return np.concatenate(labels), np.concatenate(numbers)


def _numbering(
    context: Context, samples: Sequence[Sample], found: ByRow, is_from_rows: bool, remarks: list[str]
) -> Numbering:
    """By the training images if it can, so that a split with other numbers still stands out."""
    labels, numbers = _pairs([each for each in samples if context.training_images[each.row]] or samples, found)
    agreeing = [(int((each(numbers) == labels).sum()), each) for each in numberings(context, is_from_rows)]
    (usual_count, usual), (count, chosen) = agreeing[0], max(agreeing, key=lambda pair: pair[0])
    if count - usual_count <= _CLEAR_LEAD * len(labels):
        return usual
    remarks.append(
        f"the predictions' class numbers are read as {chosen.name}, which fits {count:,} of {len(labels):,} boxes: "
        f"as {usual.name} they fit {usual_count:,}"
    )
    return chosen


def _require_xywh(samples: Sequence[Sample], found: ByRow) -> None:
    """Many detectors give corners, and the labels must not be blamed for that."""
    as_stated = as_corners = 0.0
    for sample in spread(samples, _IMAGES_TO_COMPARE):
        own = found[sample.row]
        as_stated += _fit(own, sample.boxes)
        as_corners += _fit(own, np.hstack([sample.boxes[:, :2], sample.boxes[:, :2] + sample.boxes[:, 2:]]).clip(0, 1))
    if as_corners > 2 * as_stated + 1:
        raise UsageError(
            "the boxes of --predictions seem to be xyxy, where COCO results have x, y, width and height. If they are "
            "right, the labels have widths and heights in the place of corners"
        )


def _wrong_classes(sample: Sample, sight: Sight) -> Iterator[Suspicion]:
    overlaps, is_alike = ious(sample.boxes, sight.boxes), sample.labels[:, None] == sight.labels
    own = best(np.interp(overlaps, (0.3, 0.6), (0, 1)) * is_alike * sight.confidences)
    # A rider's box overlaps the bicycle's prediction, which has a label of its own.
    is_taken = best((overlaps * is_alike).T) >= np.maximum(overlaps - 0.1, SAME_OBJECT)
    others = np.interp(overlaps, (0.3, 0.7), (0, 1)) * (~is_alike & ~is_taken) * sight.confidences
    for at in np.flatnonzero(best(others)):
        yield Suspicion(
            suspect_class, sample.objects[at], others[at].max() * (1 - own[at]), sight.labels[others[at].argmax()]
        )


def _judge_splits(
    context: Context, samples: list[Sample], found: ByRow, numbering: Numbering, outcome: Outcome
) -> None:
    for name, split in by_split(context, samples, outcome.remarks).items():
        chosen = spread([at for at, each in enumerate(split) if len(each.boxes)], readings.MOST_IMAGES)
        fits = [[_fit(found[split[at].row], boxes) for boxes in readings.read_each_way(split, at)] for at in chosen]
        labels, numbers = _pairs(split, found)
        is_known = (seen := numbering(numbers)) != NO_ROW
        misfit = readings.misfit(name, np.array(fits), "the predictions")
        misfit = misfit or renumbering(
            name, labels[is_known], seen[is_known], context.labelling.names, "the predictions"
        )
        if misfit and misfit.kind == "classes" and all(context.training_images[each.row] for each in split):
            raise UsageError(f"--predictions seem to be of a detector with another class list: {misfit.message}")
        outcome.add_misfit(misfit, "labels")


def audit_by_predictions(
    context: Context, samples: list[Sample], path: PathLike, outcome: Outcome, progress: Progress
) -> None:
    data = context.data
    with progress("Reading the predictions", 0):
        keypoints = np.unique(columns.integers(data.annotations["keypoint_numbers"])) // 3
        stated = read_predictions(path, keypoints[keypoints > 0])
        found = by_image(data, stated, outcome.remarks)
    if unnamed := sum(each.row not in found for each in samples):
        outcome.remarks.append(f"not audited: {counted(unnamed, '{image|images}')} with no prediction")
    samples = [each for each in samples if each.row in found]
    if not stated.is_normalised:
        _require_xywh(samples, found)
    numbering = _numbering(context, samples, found, stated.is_normalised, outcome.remarks)
    if strays := int((numbering(stated.classes) == NO_ROW).sum()):
        outcome.remarks.append(counted(strays, "{prediction has|predictions have} a class that is not trained here"))
    _judge_splits(context, samples, found, numbering, outcome)
    samples = without_splits(context, samples, [each.split for each in outcome.misfits])
    if outcome.misfits and not any(len(each.boxes) for each in samples):
        return

    def look(sample: Sample) -> Sight:
        labels = numbering(found[sample.row].numbers)
        own = Detections(*(column[labels != NO_ROW] for column in found[sample.row]))
        return Sight(own.boxes, own.confidences, labels[labels != NO_ROW], lambda boxes: _support(own, boxes))

    teachers = teachers_among(samples)
    judge = Judge(teachers, look) if teachers else None
    if judge is None or judge.recall < _LEAST_FIT:
        raise UsageError(
            "--predictions finds almost none of the labelled boxes: they must be of this dataset's images and "
            "classes, at the images' own size"
        )
    outcome.remarks.append(judge.remark(len(samples), "the predictions"))
    with progress("Comparing labels with predictions", len(samples)) as advance:
        for sample in samples:
            outcome.add_of_image([*judge.suspicions(sample), *_wrong_classes(sample, look(sample))])
            advance(1)
