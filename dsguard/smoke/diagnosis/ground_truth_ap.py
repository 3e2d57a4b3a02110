"""Scoring the ground truth against itself. If that is not perfect, no model's score can be trusted."""

import contextlib
import io
from dataclasses import replace
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import Rows
from dsguard.core.schemas import TableName
from dsguard.rules.records import missing_field, unsafe_id, zero_annotation_id
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import BadRecord, Failure
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.probe.status import describe

_MOST_IN_ONE_IMAGE = 1000  # matching is quadratic, and in Python
# What pycocotools needs of an annotation, with the rules that warn of it.
_KEYS = {"id": {zero_annotation_id.name, unsafe_id.name}, "area": {missing_field.name}, "iscrowd": {missing_field.name}}
_CAUSE = replace(
    cause_named("broken-evaluation"),
    hint="pycocotools needs a valid box, `area`, `iscrowd` and a unique integer id from 1 in each annotation.",
)

Record = dict[str, Any]
Score = tuple[float | None, Failure | None]
"""The AP, and the failure if it is not perfect."""


def score_against_itself(eligible: EligibleRows, image_rows: list[int]) -> Score:
    """The worst score among the label files, since ids need only be unique within one."""
    data = eligible.data
    rows = eligible.boxes_in(image_rows)
    owners = data.image_rows[rows]
    rows = np.sort(np.concatenate([rows[owners == image][:_MOST_IN_ONE_IMAGE] for image in image_rows]))
    has_own_ids = data.source.format.links_by_id
    files = columns.codes(data.annotations["file"])[0][rows] if has_own_ids else np.zeros(len(rows))
    groups = (rows[files == file] for file in np.unique(files))
    scores = (_score(_records(eligible, group, has_own_ids), group) for group in groups)
    return min(scores, key=lambda score: score[0] or 0, default=(None, None))


def _records(eligible: EligibleRows, rows: Rows, has_own_ids: bool) -> list[Record]:
    """A COCO source's own ids and fields, faults and all. For other formats, what `convert` would write."""
    data = eligible.data
    # A user who ignores a rule has an evaluator that does not mind.
    own_keys = [key for key, rules in _KEYS.items() if has_own_ids and not rules & eligible.inspection.options.hidden]
    stated = columns.take(data.annotations.select([*_KEYS, "text_id"]), rows).to_pylist()
    corners = np.stack([side[rows] for side in data.corners], axis=1).tolist()
    records = []
    for row, own, (x0, y0, x1, y1) in zip(rows.tolist(), stated, corners, strict=True):
        if own["id"] is None:
            own["id"] = own["text_id"]
        fields = {"id": row + 1, "area": (x1 - x0) * (y1 - y0), "iscrowd": 0} | {key: own[key] for key in own_keys}
        record = {key: value for key, value in fields.items() if value is not None}
        place = {"image_id": int(data.image_rows[row]), "category_id": int(eligible.labels[row])}
        records.append(record | place | {"bbox": [x0, y0, x1 - x0, y1 - y0]})
    return records


def _score(records: list[Record], rows: Rows) -> Score:
    try:
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            evaluation = _evaluate(records)
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        odd = (not (set(_KEYS) <= set(record) and isinstance(record["id"], int)) for record in records)
        bad = (BadRecord(TableName.ANNOTATIONS, int(row)) for row, is_odd in zip(rows, odd, strict=True) if is_odd)
        text = f"pycocotools cannot score these labels: {describe(error)}"
        return None, Failure(_CAUSE, text, record=next(bad, None))
    precision = evaluation.eval["precision"]
    counted = precision[precision > -1]
    ap = round(float(counted.mean()), 6) if counted.size else None
    missed = [
        int(detection) - 1
        for image in filter(None, evaluation.evalImgs)
        for detection, match, ignored in zip(image["dtIds"], image["dtMatches"][0], image["dtIgnore"][0], strict=True)
        if not (match or ignored)
    ]
    if not missed:
        return ap, None
    why = ", because it takes id 0 for no match" if records[min(missed)]["id"] == 0 else ""
    text = f"the labels score AP {ap or 0:.4g} against themselves: pycocotools counts this box as a miss{why}"
    return ap, Failure(_CAUSE, text, record=BadRecord(TableName.ANNOTATIONS, int(rows[min(missed)])))


def _evaluate(records: list[Record]) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in {record["image_id"] for record in records}],
        "categories": [{"id": label} for label in {record["category_id"] for record in records}],
        "annotations": [dict(record) for record in records],
    }
    truth.createIndex()
    # Distinct scores, so that a miss lowers precision wherever it falls.
    detections = [
        {key: record[key] for key in ("image_id", "category_id", "bbox")} | {"score": 1 / (position + 1)}
        for position, record in enumerate(records)
    ]
    evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
    parameters = evaluation.params
    parameters.maxDets = [len(records)]  # at the usual 100, a valid image with 381 boxes scores 0.27
    parameters.iouThrs = np.array([0.95])  # what passes the strictest threshold passes the others
    parameters.areaRng, parameters.areaRngLbl = parameters.areaRng[:1], parameters.areaRngLbl[:1]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation
