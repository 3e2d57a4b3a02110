"""VisDrone: `annotations/` with a file for each image (DET), or for each folder of `sequences/` (VID and MOT)."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns, limits, schemas
from dsguard.core.boxes import XYWH
from dsguard.core.dataset import Dataset
from dsguard.core.files import Storage, base_name, folded, stem
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, PassedOver, Tree
from dsguard.formats.common import fixed_columns, label_folders, sequences, split_lists
from dsguard.formats.common.fixed_columns import Layout, Numbers, Records
from dsguard.formats.common.json_columns import as_extra, as_text, one_of
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.sequences import Clip

_BOX, _LEVELS = ("left", "top", "width", "height"), ("truncation", "occlusion")
_COLUMNS, _WHOLE = (*_BOX, "score", "category", *_LEVELS), ("frame", "track", "category", *_LEVELS)
_IMAGE = Layout("VisDrone", _COLUMNS, 8, _BOX, _WHOLE)
_SEQUENCE = Layout("VisDrone", ("frame", "track", *_COLUMNS), 10, _BOX, _WHOLE, limit=limits.WHOLE_FILE_BYTES)
_CATEGORIES = (
    *("ignored region", "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle"),
    *("bus", "motor", "others"),
)
_CLASSES = _CATEGORIES[1:-1]
"""The toolkits score no detection that falls on the first or the last category."""
_IMAGES, _SEQUENCES, _RESULTS = "images", "sequences", "results"


def _kind(head: bytes) -> str:
    def fits(layout: Layout, levels: Sequence[int], row: Numbers) -> bool:
        if not layout.fits(row):
            return False
        score, category, truncation, occlusion = row[-4:]
        is_scored = 0 <= (score or 0) <= 1 if -1 in levels else score in (0, 1)
        return is_scored and category in range(len(_CATEGORIES)) and truncation in levels and occlusion in levels

    for kind, layout in ((_IMAGES, _IMAGE), (_SEQUENCES, _SEQUENCE)):
        for found, levels in ((kind, (0, 1, 2)), (_RESULTS, (-1,))):
            if fixed_columns.mostly(head, partial(fits, layout, levels)):
                return found
    return ""


def detect(tree: Tree) -> FormatMatch:
    by_kind, undecided = fixed_columns.sort_folders(tree, _kind)
    results = PassedOver("a model's output in VisDrone's columns", holds_labels=False)
    passed_over = {tree.only_file or folder: results for folder in by_kind.get(_RESULTS, ())}
    images, clips = by_kind.get(_IMAGES, {}), by_kind.get(_SEQUENCES, {})
    # Rows that were moved into MOTChallenge's folders are read as MOT.
    clips = {folder: paths for folder, paths in clips.items() if folded(base_name(folder) or tree.root_name) != "gt"}
    found = label_folders.match_from(tree, images | clips, undecided, None, passed_over)
    if images and clips:
        both = f"{min(images)} labels images and {min(clips)} labels sequences"
        return replace(found, ambiguity=f"{both}, which are two VisDrone datasets: give the folder of one as the path")
    return replace(found, evidence=Evidence.CONTENT) if clips else found


def read(tree: Tree, found: FormatMatch) -> Dataset:
    plain, paths = fixed_columns.without_guessing(tree), list(found.files)
    kinds = label_folders.sample_kinds(tree, paths, lambda head: _kind(head) or None)
    if kinds.count(_SEQUENCES) > kinds.count(_IMAGES):
        clips = [Clip(path, stem(path), 1, 7, ".jpg") for path in paths]
        data = sequences.read_clips(replace(plain, format=_FOR_SEQUENCES), clips, _read_clip, _CLASSES)
    else:
        parts = label_folders.read_batches(tree, found, partial(_read_batch, plain.storage), size=1000)
        splits, categories = (
            split_lists.assign_splits(plain, paths),
            columns.make_table(schemas.CATEGORIES, name=_CLASSES),
        )
        data = label_folders.join_batches(tree, found, parts, splits, categories)
        data = data.with_diagnostics(split_lists.missing_label_files(splits))
    return data.with_source(storage=tree.storage).with_corners()


def _read_batch(storage: Storage, paths: Sequence[str]) -> Batch:
    text = fixed_columns.read_text_rows(storage, paths, _IMAGE)
    records, annotations, names = _objects(fixed_columns.read_records(text, _IMAGE))
    annotations |= {"image": text.file[records.rows], "line": records.lines}
    images = columns.partial_table(schemas.IMAGES, {"malformed": text.unreadable})
    return Batch(images, columns.partial_table(schemas.ANNOTATIONS, annotations), names, text.faults())


def _read_clip(storage: Storage, clip: Clip) -> Batch:
    return sequences.batch_of(*_objects(sequences.read_clip(storage, clip, _SEQUENCE)))


def _objects(records: Records) -> tuple[Records, dict[str, Any], pa.Array]:
    """The rows that are left, their columns, and their classes."""
    records = records.within("category", 0, len(_CATEGORIES) - 1, f"and VisDrone's are 0 to {len(_CATEGORIES) - 1}")
    category, score = records["category"].astype(int), records["score"]
    is_region, is_score = (score == 0) | (category < 1) | (category > len(_CLASSES)), ~np.isin(score, (0, 1))
    attributes = {"track_id": sequences.track_texts(records)} if "track" in records.values else {}
    attributes |= {name: as_text(records[name], records[name] != -1) for name in _LEVELS}
    attributes["class"] = one_of(list(map(json.dumps, _CATEGORIES)), category, is_region & (category > 0))
    attributes["score"] = as_text(score, is_score)
    annotations: dict[str, Any] = dict(zip(schemas.STATED, map(records.values.get, _BOX), strict=True))
    annotations |= {"ignore_region": is_region, "extra": as_extra(attributes)}
    annotations["score"] = columns.nullable(score, ~is_score)
    annotations["category"] = columns.row_numbers(np.where(is_region, columns.NO_ROW, category - 1))
    return records, annotations, one_of(_CATEGORIES, category, ~is_region)


VISDRONE = Format(
    "visdrone",
    XYWH,
    detect=detect,
    read=read,
    add_images=sequences.name_missing_frames,
    holds=Holds.IGNORE_REGIONS | Holds.TRACKS | Holds.ATTRIBUTES,
    has_no_loader=True,
)
_FOR_SEQUENCES = replace(VISDRONE, stated_images=lambda storage, path: (), numbers_frames=True)
"""A sequence's file labels many images, which is a trait of the format to the code that pairs and names them."""
