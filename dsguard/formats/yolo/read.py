"""Finding and reading a YOLO dataset."""

import os
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dsguard.core import columns, limits
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.files import Storage, is_within, parent
from dsguard.core.roles import split_order
from dsguard.core.wording import listed
from dsguard.formats.base import Evidence, FormatMatch, Tree
from dsguard.formats.common import label_folders
from dsguard.formats.common.row_kinds import RowKind
from dsguard.formats.common.split_lists import assign_splits
from dsguard.formats.common.text import UnreadableError, read_text
from dsguard.formats.yolo import rows
from dsguard.formats.yolo.classes import read_classes
from dsguard.formats.yolo.config import Config, find_configs, is_config, label_twin, read_darknet
from dsguard.formats.yolo.layout import YoloFiles, read_layout
from dsguard.storage import DatasetPath

_NO_FOLDER = re.compile(r"(?!)")
_LABELS = re.compile(r"(.*/)?labels(/.*)?|(.*/)?obj_\w+_data")


def read_config(storage: Storage, path: str) -> Config:
    from dsguard.formats.yolo.yaml_config import read_yaml  # PyYAML is slow to import, and other formats need none

    config = Config(path)
    try:
        text = read_text(storage, path, config.faults, limits.CONFIG_BYTES)
        (read_darknet if config.is_darknet else read_yaml)(config, text)
    except UnreadableError as error:
        return Config(path, faults=[error.fault(path)])
    return config


def configured_folder(file: DatasetPath) -> DatasetPath | None:
    """The folder that holds all that a config's splits name, or the config's own if they lead nowhere."""
    own, name = file.parent.resolved(), file.path.name
    if not is_config(own.storage(), name):
        return None
    config, tops = read_config(own.storage(), name), []
    for stated in (stated.text for values in config.splits.values() for stated in values):
        base = config.base.text if config.base else ""
        starts = [os.path.join(up, base) for up in ("", "..", "../..")]
        tries = [os.path.join(start, stated) for start in (starts[0], "", *starts[1:])]
        places = (str((own / each).path) for each in (tries if base else [stated.removeprefix("../"), *tries]))
        if found := next((path for path in places if (own / path).exists() or (own / label_twin(path)).exists()), None):
            above_images = re.sub(r"^(.*)[\\/]images([\\/].*)?$", r"\1", found)
            tops.append(above_images or "/" if above_images != found else os.path.dirname(found))
    top = own / os.path.commonpath(tops) if tops else own
    return own if top.path.is_relative_to(own.path) else top


def detect(tree: Tree) -> FormatMatch:
    by_content, undecided, others = label_folders.sort_text_folders(tree, RowKind.YOLO)
    configs = find_configs(tree)
    if configs:  # with a config, folders of empty or broken files count too
        by_content |= {folder: paths for folder, paths in undecided.items() if _LABELS.fullmatch(folder)}
    found = label_folders.match_from(tree, by_content, undecided, _NO_FOLDER, {})
    if not configs:
        return found
    readings = [read_config(tree.storage, path) for path in configs]
    meanings = {
        repr(({i: name.text for i, name in c.names.items()}, [[s.text for s in v] for v in c.splits.values()]))
        for c in readings
    }
    has_other_labels = RowKind.KITTI in others.values()
    evidence = Evidence.CONTENT if found.files else Evidence.NONE if has_other_labels else Evidence.NAME
    rivals = f"{listed(configs)} are equally good YOLO configs: give one of them as the path"
    return replace(found, evidence=evidence, ambiguity=rivals if len(meanings) > 1 else None)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    paths = list(found.files)
    config = next((read_config(tree.storage, path) for path in find_configs(tree)), None)
    layout = read_layout(tree, config, paths) if config else None
    if config and layout and paths and not tree.config_file and not any(each.named for each in layout.lists):
        is_unrelated = not any(is_within(path, parent(config.path)) for path in paths)  # such as a cloned trainer's
        config, layout = (None, None) if is_unrelated else (config, layout)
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
    return data.with_source(load_details=rows.load_details, layout=YoloFiles(layout, splits.without_labels))
