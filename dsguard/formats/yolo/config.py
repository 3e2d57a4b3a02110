"""Reading a YOLO dataset's config: Ultralytics' YAML, or Darknet's `.data` file. `download` is never run."""

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from dsguard.formats.base import Tree
from dsguard.formats.text import UnreadableError, glimpse, read_bytes, read_text
from dsguard.model import limits
from dsguard.model.faults import Fault
from dsguard.model.files import Storage, stem
from dsguard.model.report import Severity
from dsguard.model.wording import counted, listed

SUFFIXES = (".yaml", ".yml", ".data")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_USUAL_NAMES = ("data", "dataset", "obj")
_CLASS_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(names|nc|classes)["']?\s*[:=]""", re.MULTILINE)
_NAMES_KEY = re.compile(r"^names\s*:", re.MULTILINE)
_SPLIT_KEY = re.compile(r"""(?:^|[{,])[ \t"']{0,40}(train|val|valid|validation|test)["']?\s*[:=]""", re.MULTILINE)


class Stated(NamedTuple):
    text: str
    line: int


@dataclass
class Config:
    path: str
    names: dict[int, Stated] = field(default_factory=dict)
    names_file: Stated | None = None
    """Darknet keeps the names in a file of their own."""
    class_count: int | None = None
    base: Stated | None = None
    splits: dict[str, list[Stated]] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    flip_order: list[int] | None = None
    faults: list[Fault] = field(default_factory=list)

    @property
    def is_darknet(self) -> bool:
        return self.path.lower().endswith(".data")

    def refuse(self, message: str, line: int | None = None) -> None:
        self.faults.append(Fault("bad-config", message, self.path, line, content=message))


def is_config(storage: Storage, path: str) -> bool:
    """By its keys, or by its name if it is too damaged to have any. A model's YAML has classes and no splits."""
    if not path.lower().endswith(SUFFIXES):
        return False
    try:
        text = glimpse(read_bytes(storage, path, 0, limits.CONFIG_BYTES))
    except UnreadableError:
        text = ""
    keys = [bool(pattern.search(text)) for pattern in (_CLASS_KEY, _SPLIT_KEY)]
    return (
        all(keys)
        or bool(_NAMES_KEY.search(text))
        or (stem(path).lower() in _USUAL_NAMES and (any(keys) or not text.strip()))
    )


def find_configs(tree: Tree) -> list[str]:
    """The configs that are equally likely to be the dataset's: the topmost, with a usual name if any has one."""
    if tree.config_file or tree.only_file:
        return [tree.config_file] if tree.config_file else []
    paths = [path for paths in tree.listing.paths(*SUFFIXES).values() for path in paths[:100]]
    found = [path for path in paths if is_config(tree.storage, path)]

    def rank(path: str) -> tuple[int, bool, bool]:
        return path.count("/"), path.lower().endswith(".data"), stem(path).lower() not in _USUAL_NAMES

    return [path for path in found if rank(path) == min(map(rank, found))]


def read_config(storage: Storage, path: str) -> Config:
    config = Config(path)
    try:
        text = read_text(storage, path, config.faults, limits.CONFIG_BYTES)
        (_read_darknet if config.is_darknet else _read_yaml)(config, text)
    except UnreadableError as error:
        return Config(path, faults=[error.fault(path)])
    return config


def _read_darknet(config: Config, text: str) -> None:
    for line, row in enumerate(text.split("\n"), 1):
        key, _, value = (part.strip() for part in row.partition("="))
        if key in _SPLIT_KEYS and value:
            config.splits[key] = [Stated(value, line)]
        elif key == "names":
            config.names_file = Stated(value, line)
        elif key == "classes":
            config.class_count = _whole(value)


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _stated(node: yaml.Node) -> Stated:
    return Stated(node.value if isinstance(node, yaml.ScalarNode) else "", node.start_mark.line + 1)


def _items(node: yaml.Node) -> list[Stated]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [stated for item in nodes if not item.tag.endswith(":null") and (stated := _stated(item)).text.strip()]


def _read_yaml(config: Config, text: str) -> None:
    # Nodes and not values: a class called `no` stays text, lines are known, and aliases are never expanded.
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        why = getattr(error, "problem", None) or getattr(error, "reason", "it is nested too deeply")
        raise UnreadableError(f"is not valid YAML: {why}", mark and mark.line + 1) from error
    if not isinstance(root, yaml.MappingNode):
        raise UnreadableError("is empty" if root is None else "is not a YAML mapping", 1)
    nodes = {_stated(key).text: value for key, value in root.value}
    config.splits = {key: items for key in _SPLIT_KEYS if key in nodes and (items := _items(nodes[key]))}
    config.base = next(iter(_items(nodes["path"])), None) if "path" in nodes else None
    if config.base and not re.match(r"[/\\~]|\w:", config.base.text):
        message = (
            f"path is {config.base.text}, which Ultralytics takes from the working directory and not from this file"
        )
        hint = "Remove path, so that the splits start from this file, or make it absolute."
        place = config.path, config.base.line
        config.faults.append(Fault("bad-config", message, *place, hint=hint, severity=Severity.NOTE, kind="relative"))
    if "names" in nodes:
        _read_names(config, nodes["names"])
    _read_counts(config, nodes)
    if "train" not in config.splits:
        config.refuse("it has no train key")
    if not config.splits.keys() & {"val", "validation"}:
        config.refuse("it has no val key, and Ultralytics needs a validation split")


def _read_names(config: Config, node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode):
        config.refuse("names is not a list or a mapping", _stated(node).line)
        return
    is_list = isinstance(node, yaml.SequenceNode)
    pairs = enumerate(node.value) if is_list else ((_whole(_stated(key).text), name) for key, name in node.value)
    changed = []
    for index, name in pairs:
        stated = _stated(name)
        if index is None or not stated.text.strip():
            config.refuse("names must pair whole numbers from 0 with names", stated.line)
            continue
        if index in config.names:
            config.refuse(f"names has the index {index} twice, and the last counts", stated.line)
        config.names[index] = stated
        if name.tag.endswith((":bool", ":null")) or (
            name.tag.endswith(":int") and str(_whole(stated.text)) != stated.text
        ):
            changed.append(stated)
    if changed:
        message = f"YAML does not read {listed([name.text for name in changed])} as text without quotes"
        config.faults.append(Fault("nonstandard-syntax", message, config.path, changed[0].line, kind="config"))
    if config.names and max(config.names) >= len(config.names):
        gap = next(index for index in range(len(config.names)) if index not in config.names)
        config.refuse(f"names must be numbered from 0 with no gap, and has no {gap}", _stated(node).line)


def _read_counts(config: Config, nodes: dict[str, yaml.Node]) -> None:
    numbers = {
        key: [_whole(item.text) for item in _items(nodes[key])]
        for key in ("nc", "kpt_shape", "flip_idx")
        if key in nodes
    }
    config.class_count = next(iter(numbers.get("nc", ())), None)
    if "nc" in nodes and config.names and config.class_count != len(config.names):
        nc = _stated(nodes["nc"])
        config.refuse(f"nc is {nc.text}, and there {'is' if len(config.names) == 1 else 'are'} "
                      f"{counted(len(config.names), '{name|names}')}", nc.line)  # fmt: skip
    if not (config.names or config.class_count):
        config.refuse("neither names nor nc gives a class")
    match numbers.get("kpt_shape"):
        case [int(count), 2 | 3 as values] if 0 < count <= 10_000:
            config.keypoint_shape = count, values
        case [*_]:
            config.refuse("kpt_shape must be [keypoints, 2] or [keypoints, 3]", _stated(nodes["kpt_shape"]).line)
    if config.keypoint_shape and (order := numbers.get("flip_idx")):
        config.flip_order = [index or 0 for index in order]
        if len(order) != config.keypoint_shape[0]:
            message = f"flip_idx has {len(order)} entries, for {config.keypoint_shape[0]} keypoints"
            config.refuse(message, _stated(nodes["flip_idx"]).line)


def configured_folder(storage: Storage, path: str) -> str | None:
    """The folder that holds all that a config's splits name, or the config's own if they lead nowhere."""
    if not is_config(storage, path):
        return None
    config, tops = read_config(storage, path), []
    for stated in (stated.text for values in config.splits.values() for stated in values):
        base = config.base.text if config.base else ""
        starts = [os.path.join(up, base) for up in ("", "..", "../..")]
        tries = [os.path.join(start, stated) for start in (starts[0], "", *starts[1:])]
        places = map(storage.local_path, [stated.removeprefix("../"), *tries] if not base else tries)
        found = next(
            (p for p in map(os.path.normpath, places) if os.path.exists(p) or os.path.exists(label_twin(p))), None
        )
        if found:
            above_images = re.sub(r"^(.*)[\\/]images([\\/].*)?$", r"\1", found)
            tops.append(above_images if above_images != found else os.path.dirname(found))
    top = os.path.commonpath(tops) if tops else storage.root
    return storage.root if os.path.commonpath([top, storage.root]) == storage.root else top


def label_twin(image_path: str) -> str:
    """Where Ultralytics looks for labels: the last `images` becomes `labels`. Darknet does so for `JPEGImages`."""
    return re.sub(r"^(.*[\\/]|)(?:images|JPEGImages)(?=[\\/]|$)", r"\1labels", image_path)


def describe_rivals(paths: list[str]) -> str:
    return f"{listed(paths)} are equally good YOLO configs: give one of them as the path"
