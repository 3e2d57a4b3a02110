"""The names behind YOLO's class numbers, from the config or from the lists that labelling tools leave."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.classes import class_lines
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import and_above, base_name, by_folder_above, parent
from dsguard.core.wording import counted
from dsguard.formats.base import Tree
from dsguard.formats.common.label_folders import CLASS_LIST
from dsguard.formats.common.text import UnreadableError, read_lines, read_whole
from dsguard.formats.yolo.config import Stated
from dsguard.formats.yolo.layout import Layout
from dsguard.rules.classes import class_order_mismatch

Names = dict[int, Stated]
_MOST_UNNAMED_CLASSES = 10_000
_TOOL_LISTS, _OTHER_LISTS = (CLASS_LIST, "notes.json"), (".names", ".labels", "labels.txt", "names.txt")


class Classes(NamedTuple):
    table: pa.Table
    rows: Rows
    """By label folder and by position among the numbers in use, the row of `table`, or `NO_ROW`."""
    faults: list[Diagnostic]
    remarks: list[str]


class _Category(msgspec.Struct):
    id: int
    name: str


class _LabelStudioNotes(msgspec.Struct):
    categories: list[_Category]


def _names_in(lines: list[str], used: Rows, path: str, remarks: list[str]) -> Names:
    """A labelling tool counts every line, so a comment or a title is a class if the labels' numbers need it to be."""
    every = {line: text.strip() for line, text in enumerate(lines, 1) if text.strip()}
    names = class_lines(lines)
    if len(names) <= used.max(initial=-1) < len(every):
        names = every
    elif skipped := sorted(every.keys() - names.keys()):
        remarks.append(f"{path}:{skipped[0]} is read as a comment or a title. Darknet and labelImg take it for a class")
    return dict(enumerate(Stated(name, line) for line, name in names.items()))


def _read_lists(
    tree: Tree, paths: Iterable[str], used: Rows, faults: list[Diagnostic], remarks: list[str]
) -> Iterator[tuple[str, Names]]:
    for path in paths:
        try:
            if path.endswith(".json"):
                notes = msgspec.json.decode(read_whole(tree.storage, path), type=_LabelStudioNotes)
                names = {category.id: Stated(category.name, 0) for category in notes.categories}
            else:
                names = _names_in(read_lines(tree.storage, path, faults), used, path, remarks)
        except UnreadableError as error:
            faults.append(error.fault(path))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            continue  # somebody else's notes.json
        else:
            tree.used.add(path)
            yield from [(path, names)] if names else ()


def _list_paths(tree: Tree, label_folders: Sequence[str], is_configured: bool) -> list[str]:
    """The lists that lie above or among the labels, or failing those any, the most trusted first."""
    names = _TOOL_LISTS if is_configured else (*_TOOL_LISTS, *_OTHER_LISTS)
    found = tree.listing.files(*names)
    found = [path for path in found if base_name(path).lower() in names or path.endswith((".names", ".labels"))]
    above_labels = by_folder_above(label_folders)
    around = [path for path in found if parent(path) in above_labels]
    return sorted(
        around if around or is_configured else found, key=lambda p: (p.endswith(".json"), "coco" in base_name(p), p)
    )


def read_classes(tree: Tree, layout: Layout | None, folders: Sequence[str], used: Rows, keypoints: int) -> Classes:
    """`folders` hold the labels. With no config, each follows the nearest list, as the tool that wrote it did."""
    config, faults, remarks = layout and layout.config, list[Diagnostic](), list[str]()
    configured = {config.path: config.names} if config and config.names else {}
    configured |= _read_lists(tree, layout.places.get("names", []) if layout else [], used, faults, remarks)
    lists = dict(_read_lists(tree, _list_paths(tree, folders, bool(configured)), used, faults, remarks))

    trusted = [path for path in lists if not path.endswith(".json")] or list(lists)
    first_in = {parent(path): path for path in reversed(trusted)}

    def nearest(folder: str) -> str:
        return next(filter(None, map(first_in.get, and_above(folder))), trusted[0])

    source_of = {folder: next(iter(configured), None) or (nearest(folder) if lists else "") for folder in folders}
    known = lists | configured
    in_use = {path: known.get(path, {}) for path in source_of.values()} or configured or {"": {}}
    compared = {path: names for path, names in lists.items() if base_name(path).lower() in _TOOL_LISTS}
    faults += _disagreements(in_use, {**compared, **in_use})
    file, names = next(iter(in_use.items()))
    if config and config.is_darknet and names and config.class_count not in (None, len(names)):
        key = f"classes is {config.class_count}, and {file} has {len(names):,} name{'s' * (len(names) > 1)}"
        message = f"classes is {config.class_count}, and {file} has {counted(len(names), '{name|names}')}"
        config.refuse(message, key=key)
    if not names:
        plausible = used[(used >= 0) & (used < _MOST_UNNAMED_CLASSES)]
        count = (config and config.class_count) or int(plausible.max(initial=-1)) + 1
        in_use = {"": {index: Stated(str(index), 0) for index in range(min(count, _MOST_UNNAMED_CLASSES))}}

    extra = None
    if keypoints:
        flips = {"attributes": {"flip_idx": config.flip_order}} if config and config.flip_order else {}
        extra = msgspec.json.encode({"keypoints": [str(index) for index in range(keypoints)], **flips})
    records = [
        {"id": index, "name": name.text, "file": path or None, "line": name.line or None}
        | {"keypoint_count": keypoints or None, "extra": extra}
        for path, each in in_use.items()
        for index, name in sorted(each.items())
    ]
    rows = {(record["file"] or "", record["id"]): row for row, record in enumerate(records)}
    by_source = {
        path: np.array([rows.get((path, number), NO_ROW) for number in used.tolist()], np.int32) for path in in_use
    }
    lookup = np.array([by_source[source_of[folder]] for folder in folders], np.int32).reshape(len(folders), len(used))
    return Classes(columns.table_of_records(schemas.CATEGORIES, records), lookup, faults, list(dict.fromkeys(remarks)))


def _disagreements(in_use: Mapping[str, Names], lists: Mapping[str, Names]) -> Iterator[Diagnostic]:
    """A list that no labels follow may rename classes or lack some, but not give a name another number."""
    file, names = next(iter(in_use.items()))
    numbers = {name.text: index for index, name in names.items()}
    for path, others in lists.items():
        for index, name in others.items():
            is_other = index not in names or names[index].text != name.text
            if is_other and name.text in numbers:
                message = f"{name.text} is class {index} here, and {numbers[name.text]} in {file}"
            elif is_other and index in names and path in in_use:
                message = f"class {index} is {name.text} here, and {names[index].text} in {file}"
            else:
                continue
            yield class_order_mismatch.in_file(message, path, name.line or None, key=name.text)
            break
