"""Finding and reading a YOLO dataset."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dsguard.core import columns
from dsguard.core.boxes import Convention
from dsguard.core.dataset import Dataset
from dsguard.core.files import is_within, parent
from dsguard.core.roles import split_order
from dsguard.formats.base import Evidence, FormatMatch, Tree
from dsguard.formats.common import label_folders
from dsguard.formats.common.row_kinds import RowKind
from dsguard.formats.common.split_lists import assign_splits
from dsguard.formats.yolo import rows
from dsguard.formats.yolo.classes import read_classes
from dsguard.formats.yolo.config import describe_rivals, find_configs, read_config
from dsguard.formats.yolo.layout import read_layout

_NO_FOLDER = re.compile(r"(?!)")
_LABELS = re.compile(r"(.*/)?labels(/.*)?|(.*/)?obj_\w+_data")


def detect(tree: Tree) -> FormatMatch:
    by_content, undecided, others = label_folders.sort_text_folders(tree, RowKind.YOLO)
    configs = find_configs(tree)
    if configs:  # the config vouches for folders whose files are all empty or broken
        by_content |= {folder: paths for folder, paths in undecided.items() if _LABELS.fullmatch(folder)}
    found = label_folders.detection_from(tree, by_content, undecided, _NO_FOLDER, {})
    if not configs:
        return found
    readings = [read_config(tree.storage, path) for path in configs]
    meanings = {
        repr(({i: name.text for i, name in c.names.items()}, [[s.text for s in v] for v in c.splits.values()]))
        for c in readings
    }
    has_other_labels = RowKind.KITTI in others.values()
    evidence = Evidence.CONTENT if found.files else Evidence.NONE if has_other_labels else Evidence.NAME
    return replace(found, evidence=evidence, ambiguity=describe_rivals(configs) if len(meanings) > 1 else None)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    paths = list(found.files)
    config = next((read_config(tree.storage, path) for path in find_configs(tree)), None)
    layout = read_layout(tree, config, paths) if config else None
    if config and layout and paths and not tree.config_file and not any(each.named for each in layout.lists):
        is_stranger = not any(is_within(path, parent(config.path)) for path in paths)  # such as a cloned trainer's
        config, layout = (None, None) if is_stranger else (config, layout)
    shape = config.keypoint_shape if config else None
    parts = label_folders.read_batches(tree, found, partial(rows.read_batch, tree.storage, shape), size=1000)
    splits = assign_splits(tree, paths, layout.lists if layout else ())

    numbers = pa.chunked_array([part.names for part in parts], pa.int64())
    counts = [
        columns.integers(p.annotations["keypoint_numbers"])
        for p in parts
        if "keypoint_numbers" in p.annotations.schema.names
    ]
    given = np.concatenate([np.empty(0, int), *counts])
    keypoints = shape[0] if shape else int(np.bincount(given[given > 0], minlength=1).argmax()) // 3
    used = np.sort(columns.integers(numbers.unique()))
    number_codes = np.searchsorted(used, columns.integers(numbers))
    parents = list(map(parent, paths))
    folders = {folder: code for code, folder in enumerate(sorted(set(parents), key=lambda f: (split_order(f), f)))}
    classes = read_classes(tree, layout, list(folders), used, keypoints)
    data = label_folders.join_batches("yolo", tree, found, parts, splits, classes.table)

    folder_codes = np.array([folders[folder] for folder in parents], np.int32)
    category = columns.row_numbers(classes.rows[folder_codes[data.image_rows], number_codes])
    joined = {"category": category}
    if category.null_count:
        unknown = pc.if_else(pc.is_null(category), numbers.cast(columns.TEXT), pa.nulls(len(numbers), columns.TEXT))
        joined["unknown_category"] = unknown
    data = replace(data, annotations=columns.with_columns(data.annotations, **joined))
    data = data.with_faults([*classes.faults, *(layout.faults if layout else ()), *(config.faults if config else ())])
    return data.with_source(
        convention=Convention.NORMALISED,
        has_unnamed_classes=classes.are_unnamed,
        load_details=rows.load_details,
        layout={"config": layout, "without_labels": splits.without_labels},
    )
