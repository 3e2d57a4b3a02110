"""The names behind YOLO's class numbers, from the config or from the lists that labelling tools leave."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.formats.base import Tree
from dsguard.formats.label_folders import CLASS_LIST
from dsguard.formats.text import UnreadableError, read_bytes, read_lines
from dsguard.formats.yolo.config import Stated
from dsguard.formats.yolo.layout import Layout
from dsguard.model import columns, schemas
from dsguard.model.columns import Rows
from dsguard.model.faults import Fault
from dsguard.model.files import base_name
from dsguard.model.wording import counted

Names = dict[int, Stated]
_MOST_UNNAMED_CLASSES = 10_000


class _Category(msgspec.Struct):
    id: int
    name: str


class _LabelStudioNotes(msgspec.Struct):
    categories: list[_Category]


def _class_lists(tree: Tree, named: list[str], faults: list[Fault]) -> Iterator[tuple[str, Names]]:
    found = [path for paths in tree.listing.paths(".names", CLASS_LIST, "notes.json").values() for path in paths]
    others = [
        path for path in found if base_name(path).lower() in (CLASS_LIST, "notes.json") or path.endswith(".names")
    ]
    for path in dict.fromkeys([*named, *sorted(others, key=lambda path: (path.endswith(".json"), path.count("/")))]):
        try:
            if path.endswith(".json"):
                notes = msgspec.json.decode(read_bytes(tree.storage, path), type=_LabelStudioNotes)
                yield path, {category.id: Stated(category.name, 0) for category in notes.categories}
            else:
                lines = [(text.strip(), line) for line, text in enumerate(read_lines(tree.storage, path), 1)]
                yield path, dict(enumerate(Stated(*line) for line in lines if line[0]))
        except UnreadableError as error:
            faults.append(error.fault(path))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            continue  # somebody else's notes.json


def read_classes(tree: Tree, layout: Layout | None, used: Rows, keypoints: int) -> tuple[pa.Table, list[Fault]]:
    """The categories. With no names anywhere, each class is called by its number."""
    config, faults = layout and layout.config, list[Fault]()
    lists = dict(_class_lists(tree, layout.places.get("names", []) if layout else [], faults))
    sources = {config.path: config.names, **lists} if config and config.names else lists
    file, names = next(((path, names) for path, names in sources.items() if names), (None, {}))
    faults += _disagreements(file, names, sources)
    if config and config.is_darknet and names and config.class_count not in (None, len(names)):
        config.refuse(f"classes is {config.class_count}, and {file} has {counted(len(names), '{name|names}')}")
    if not names:
        plausible = used[(used >= 0) & (used < _MOST_UNNAMED_CLASSES)]
        count = (config and config.class_count) or int(plausible.max(initial=-1)) + 1
        names = {index: Stated(str(index), 0) for index in range(min(count, _MOST_UNNAMED_CLASSES))}

    extra = None
    if keypoints:
        flips = {"attributes": {"flip_idx": config.flip_order}} if config and config.flip_order else {}
        extra = msgspec.json.encode({"keypoints": [str(index) for index in range(keypoints)], **flips})
    ids = sorted(names)
    table = columns.make_table(
        schemas.CATEGORIES,
        id=np.array(ids, np.int64),
        name=[names[index].text for index in ids],
        file=[file] * len(ids),
        line=[names[index].line or None for index in ids],
        keypoint_count=[keypoints or None] * len(ids),
        extra=[extra] * len(ids),
    )
    return table, faults


def _disagreements(file: str | None, names: Names, sources: Mapping[str, Names]) -> Iterator[Fault]:
    """A list may rename classes or lack some. One that gives a name another number means other labels."""
    numbers = {name.text: index for index, name in names.items()}
    for path, others in sources.items():
        for index, name in others.items():
            if name.text in numbers and names.get(index, name._replace(text="")).text != name.text:
                message = f"{name.text} is class {index} here, and {numbers[name.text]} in {file}"
                yield Fault("class-order-mismatch", message, path, name.line or None, content=name.text)
                break
