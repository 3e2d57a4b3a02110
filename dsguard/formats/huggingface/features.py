"""The names of a `ClassLabel`, from a Parquet file's metadata or from the dataset's card."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import yaml

from dsguard.core import limits
from dsguard.core.files import and_above, parent
from dsguard.formats.base import Tree
from dsguard.formats.common.class_lists import ClassList, class_number
from dsguard.formats.common.sheets import read_unicode
from dsguard.formats.common.text import UnreadableError, parse_json

CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)


def _class_labels(node: Any, column: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each with its column's name. In JSON that is the key above it, and in a card a `name` beside it."""
    if id(node) in seen or not isinstance(node, dict | list):  # YAML's aliases can repeat a node without end
        return
    seen.add(id(node))
    if isinstance(node, dict) and node.get("_type") == "ClassLabel":
        yield column, node.get("names")
    elif isinstance(node, dict):
        column = node["name"] if isinstance(node.get("name"), str) else column
        for key, value in node.items():
            if key == "class_label" and isinstance(value, dict):
                yield column, value.get("names")
            else:
                yield from _class_labels(
                    value, column if key in ("feature", "dtype", "list", "sequence") else key, seen
                )
    else:
        for item in node:
            yield from _class_labels(item, column, seen)


def class_names(features: Any, column: str, path: str) -> ClassList | None:
    with suppress(RecursionError):
        for names in (names for own, names in _class_labels(features, "", set()) if own == column):
            pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
            found = {number: name for key, name in pairs if (number := class_number(str(key))) is not None}
            if found and all(isinstance(name, str) and name for name in found.values()):
                return ClassList(path, found)
    return None


def _read_card(tree: Tree, path: str) -> Any:
    # Most are prose, or about something else.
    with suppress(UnreadableError, yaml.YAMLError, RecursionError):
        text = read_unicode(tree.storage, path, limits.CONFIG_BYTES)
        if path.endswith(".json"):
            return parse_json(text)
        if front := _FRONT_MATTER.match(text):
            return yaml.load(front[1], yaml.BaseLoader)  # every value stays text, `no` and `010` too
    return None


class Cards:
    """The files above the labels that may describe the features. Each is searched once, however many splits it has."""

    def __init__(self, tree: Tree) -> None:
        self._by_folder = tree.listing.paths(CARD.lower(), "dataset_infos.json", "dataset_info.json")
        self._card = cache(partial(_read_card, tree))
        self._names = cache(lambda path, column: class_names(self._card(path), column, path))

    def names(self, column: str, label_file: str) -> ClassList | None:
        """From the innermost that has them."""
        for path in (path for folder in and_above(parent(label_file)) for path in self._by_folder.get(folder, ())):
            infos = card.get("dataset_info") if isinstance(card := self._card(path), dict) else None
            configs = [each for each in infos if isinstance(each, dict)] if isinstance(infos, list) else []
            own = [each for each in configs if each.get("config_name") in label_file.split("/")]
            if names := class_names(own, column, path) if own else self._names(path, column):
                return names
        return None
