"""Finding a YOLO dataset's own config, among those that a cloned trainer brings."""

import os
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from dsguard.core import limits
from dsguard.core.files import Storage, by_folder_above, parent, stem
from dsguard.formats.base import Tree
from dsguard.formats.common.text import UnreadableError, read_text
from dsguard.formats.yolo.config import SUFFIXES, USUAL_NAMES, Config, is_config, label_twin, read_darknet
from dsguard.formats.yolo.layout import PathFinder, starts_of
from dsguard.storage import DatasetPath


class _Reach(NamedTuple):
    """Where a config's splits lead."""

    label_files: int
    is_as_written: bool
    is_above_labels: bool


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
        base = config.base_path
        starts = [os.path.join(up, base) for up in ("", "..", "../..")]
        tries = [os.path.join(start, stated) for start in (starts[0], "", *starts[1:])]
        places = (str((own / each).path) for each in (tries if base else [stated.removeprefix("../"), *tries]))
        if found := next((path for path in places if (own / path).exists() or (own / label_twin(path)).exists()), None):
            above_images = re.sub(r"^(.*)[\\/]images([\\/].*)?$", r"\1", found)
            tops.append(above_images or "/" if above_images != found else os.path.dirname(found))
    top = own / os.path.commonpath(tops) if tops else own
    return own if top.path.is_relative_to(own.path) else top


def find_configs(tree: Tree, label_files: Collection[str]) -> list[Config]:
    """The configs that are equally likely to be the dataset's: of those that lead to its labels, the topmost."""
    if tree.config_file or tree.only_file:
        return [read_config(tree.storage, tree.config_file)] if tree.config_file else []
    paths = tree.listing.files(*SUFFIXES)
    configs = [read_config(tree.storage, path) for path in paths if is_config(tree.storage, path)]
    if label_files and (configs[1:] or any(config.is_stock for config in configs)):
        configs = _leading_to(tree, configs, Counter(map(parent, label_files)))

    def rank(config: Config) -> tuple[int, bool, bool]:
        return config.path.count("/"), config.is_darknet, stem(config.path).lower() not in USUAL_NAMES

    best = min(map(rank, configs), default=None)
    return [config for config in configs if rank(config) == best]


def _leading_to(tree: Tree, configs: list[Config], folders: Counter[str]) -> list[Config]:
    finder, within = PathFinder(tree), by_folder_above(folders)

    def reach(config: Config) -> _Reach:
        base, stated = config.base_path, [s.text for v in config.splits.values() for s in v]
        found = [finder.find(text, starts_of(config), base) for text in stated]
        tops = ["" if place.lower().endswith(".txt") else place for place, _ in found if place is not None]
        reached = {folder for top in tops for each in (top, label_twin(top)) for folder in within.get(each, ())}
        count, is_above = sum(folders[folder] for folder in reached), parent(config.path) in within
        return _Reach(count, count > 0 and any(is_right for _, is_right in found), is_above)

    reaches = [(config, reach(config)) for config in configs]
    reaches = [(config, each) for config, each in reaches if each.is_as_written or not config.is_stock]
    own = [(config, each) for config, each in reaches if each.is_as_written or each.is_above_labels] or reaches
    most = max((each.label_files for _, each in own), default=0)
    # A config of the usual name beside the labels is theirs, even if its paths are all wrong.
    usual = [config for config, each in own if each.is_above_labels and stem(config.path).lower() in USUAL_NAMES]
    leading = [config for config, each in own if each.label_files * 2 >= most]
    return leading if any(each.is_as_written for _, each in own) else usual or leading
