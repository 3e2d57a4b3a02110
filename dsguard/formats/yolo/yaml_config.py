"""Reading Ultralytics' `data.yaml`."""

import re

import yaml

from dsguard.core.faults import Fault
from dsguard.core.report import Severity
from dsguard.core.wording import counted, listed
from dsguard.formats.common.text import UnreadableError
from dsguard.formats.yolo.config import SPLIT_KEYS, Config, Stated, whole_number


def _stated(node: yaml.Node) -> Stated:
    return Stated(node.value if isinstance(node, yaml.ScalarNode) else "", node.start_mark.line + 1)


def _items(node: yaml.Node) -> list[Stated]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [stated for item in nodes if not item.tag.endswith(":null") and (stated := _stated(item)).text.strip()]


def read_yaml(config: Config, text: str) -> None:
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
    config.splits = {key: items for key in SPLIT_KEYS if key in nodes and (items := _items(nodes[key]))}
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
        config.refuse("it has no train key", hint="Add `train:`, with the folder of the training images.")
    if not config.splits.keys() & {"val", "validation"}:
        config.refuse(
            "it has no val key, and Ultralytics needs a validation split",
            hint="Move some images and their labels into a split of their own, and add `val:` with its image folder.",
        )


def _read_names(config: Config, node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode):
        config.refuse("names is not a list or a mapping", _stated(node).line)
        return
    is_list = isinstance(node, yaml.SequenceNode)
    pairs = enumerate(node.value) if is_list else ((whole_number(_stated(key).text), name) for key, name in node.value)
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
            name.tag.endswith(":int") and str(whole_number(stated.text)) != stated.text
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
        key: [whole_number(item.text) for item in _items(nodes[key])]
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
