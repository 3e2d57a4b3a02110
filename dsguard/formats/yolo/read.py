"""Finding and reading a YOLO dataset."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.files import is_within, parent
from dsguard.core.roles import split_order
from dsguard.core.wording import listed
from dsguard.formats.base import Evidence, FormatMatch, Tree
from dsguard.formats.common import label_folders
from dsguard.formats.common.row_kinds import RowKind
from dsguard.formats.common.split_lists import assign_splits
from dsguard.formats.yolo import mending, rows
from dsguard.formats.yolo.classes import read_classes
from dsguard.formats.yolo.finding import find_configs
from dsguard.formats.yolo.layout import YoloFiles, read_layout
from dsguard.formats.yolo.lookup import layout_of
from dsguard.rules.context import Context

_LABELS = re.compile(r"(.*/)?labels(/.*)?|(.*/)?obj_\w+_data")


def detect(tree: Tree) -> FormatMatch:
    by_content, undecided, others = label_folders.sort_text_folders(tree, RowKind.YOLO)
    configs = find_configs(tree, [path for paths in by_content.values() for path in paths])
    if configs:  # with a config, folders of empty or broken files count too
        by_content |= {folder: paths for folder, paths in undecided.items() if _LABELS.fullmatch(folder)}
    found = label_folders.match_from(tree, by_content, undecided, None, {})
    if not configs:
        return found
    meanings = {
        repr(({i: name.text for i, name in c.names.items()}, [[s.text for s in v] for v in c.splits.values()]))
        for c in configs
    }
    has_other_labels = RowKind.KITTI in others.values()
    evidence = Evidence.CONTENT if found.files else Evidence.NONE if has_other_labels else Evidence.NAME
    rivals = (
        f"{listed([config.path for config in configs])} are equally good YOLO configs: give one of them as the path"
    )
    return replace(found, evidence=evidence, ambiguity=rivals if len(meanings) > 1 else None)


def with_causes(context: Context, found: Diagnostic) -> Diagnostics:
    config = layout.config if (layout := layout_of(context.data)) else None
    return mending.with_causes(context, config, found) if found.key is None else [found]


def read(tree: Tree, found: FormatMatch) -> Dataset:
    paths = list(found.files)
    config = next(iter(find_configs(tree, paths)), None)
    layout = read_layout(tree, config, paths) if config else None
    if config and layout and paths and not tree.config_file and not any(each.named for each in layout.lists):
        is_unrelated = not any(is_within(path, parent(config.path)) for path in paths)  # such as a cloned trainer's
        config, layout = (None, None) if is_unrelated else (config, layout)
    if layout:
        tree.used.update([layout.config.path, *(each.path for each in layout.lists)])
    shape = config.keypoint_shape if config else None
    parts = label_folders.read_batches(tree, found, partial(rows.read_batch, tree.storage, shape), size=1000)
    splits = assign_splits(tree, paths, layout.lists if layout else ())

    numbers = pa.chunked_array([part.names for part in parts], pa.int64())
    poses = [part.annotations for part in parts if "keypoint_numbers" in part.annotations.schema.names]
    given = np.concatenate([np.empty(0, int), *(columns.integers(table["keypoint_numbers"]) for table in poses)])
    keypoints = shape[0] if shape else int(np.bincount(given[given > 0], minlength=1).argmax()) // 3
    used = np.sort(columns.integers(numbers.unique()))
    number_codes = np.searchsorted(used, columns.integers(numbers))
    parents = list(map(parent, paths))
    folders = {folder: code for code, folder in enumerate(sorted(set(parents), key=lambda f: (split_order(f), f)))}
    classes = read_classes(tree, layout, list(folders), used, keypoints)
    data = label_folders.join_batches(tree, found, parts, splits, classes.table)

    folder_codes = np.array([folders[folder] for folder in parents], np.int32)
    category = classes.rows[folder_codes[data.image_rows], number_codes]
    data = data.with_annotations(category=columns.row_numbers(category))
    if (is_unknown := category == NO_ROW).any():
        data = data.with_annotations(unknown_category=columns.only_where(is_unknown, numbers.cast(columns.TEXT)))
    data = data.with_diagnostics([*classes.faults, *(layout.faults + layout.config.faults if layout else ())])
    data = data.with_remarks(*classes.remarks)
    return data.with_source(load_details=rows.load_details, layout=YoloFiles(layout, splits.without_labels))
