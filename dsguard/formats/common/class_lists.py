"""Class lists that lie beside a table, and the classes that a table's labels make with or without one."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from dsguard.core import limits
from dsguard.core.classes import class_lines
from dsguard.core.files import Storage, base_name, is_image_name, is_within, parent
from dsguard.core.wording import counted, listed
from dsguard.formats.base import Tree
from dsguard.formats.common import sheets
from dsguard.formats.common.text import UnreadableError

_LIST_NAME = re.compile(
    r"(class(es)?|categor(y|ies)|labels?)([ _-]?(names?|list|map(ping)?|ids?))?\.(txt|csv|tsv)|.*\.(pbtxt|names)", re.I
)
_LABEL_MAP_ITEM = re.compile(r"\bitem\s*:?\s*\{([^{}]*)")
_LABEL_MAP_FIELD = re.compile(r"""\b(id|name|display_name)\s*:\s*(?:(\d{1,9})\b|'([^'\n]*)'|"([^"\n]*)")""")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,8})(\.0+)?", re.ASCII)
_MOST_UNNAMED = 10_000
_MOST_LISTS = 20


class ClassList(NamedTuple):
    path: str
    names: Mapping[int, str]
    """By their numbers."""


class Classes(NamedTuple):
    records: list[dict[str, Any]]
    """Rows of the categories table."""
    rows: dict[str, int]
    """By label. A number that the list lacks has none."""
    remarks: list[str]


def class_number(label: str) -> int | None:
    """pandas writes `1.0` in a column that has an empty cell."""
    return int(found[1]) if (found := _WHOLE_NUMBER.fullmatch(label)) else None


def _label_map(text: str) -> Iterator[tuple[int, str]]:
    """TensorFlow's. Where `name` is a code, `display_name` is the word."""
    for item in _LABEL_MAP_ITEM.findall(text):
        fields = {key: "".join(values) for key, *values in _LABEL_MAP_FIELD.findall(item)}
        if (number := class_number(fields.get("id", ""))) is not None and "name" in fields:
            is_code = fields["name"].startswith("/")
            yield number, fields.get("display_name", fields["name"]) if is_code else fields["name"]


def _pairs(storage: Storage, path: str) -> dict[int, str]:
    """keras-retinanet's `name,id`, or the two the other way round. A title and a header may come first."""
    for separator, rows in sheets.openings(storage, path):
        pairs = [row for row in rows if row.cells[1:] and not any(row.cells[2:])]
        numbers = [[class_number(cell) is not None for cell in row.cells[:2]] for row in pairs]
        if not any(map(any, numbers)):
            continue
        at = int(sum(second - first for first, second in numbers) >= 0)
        start = next(row for row, own in zip(pairs, numbers, strict=True) if own[at]).first_line
        sheet = sheets.read_sheet(storage, path, sheets.Header(separator, ["name", "id"], start - 1))
        names, lines = dict[int, str](), [fault.line or 0 for fault in sheet.faults]
        for row, line in enumerate(sheet.line.tolist()):
            number, name = class_number(sheet.cell(at, row)), sheet.cell(1 - at, row)
            if number is None or not name or names.setdefault(number, name) != name:
                lines.append(line)
        if lines:
            raise UnreadableError(f"has a class that has no id of its own in line {min(lines)}")
        return names
    return {}


def _names_in(storage: Storage, path: str) -> dict[int, str]:
    text = sheets.read_unicode(storage, path, limits.CONFIG_BYTES)
    if path.lower().endswith(".pbtxt"):
        return dict(_label_map(text))
    pairs = _pairs(storage, path) if path.lower().endswith(sheets.SUFFIXES) else {}
    names = pairs or dict(enumerate(class_lines(text.split("\n")).values()))
    if any(map(is_image_name, names.values())):
        raise UnreadableError("names images")
    return names


def find_class_list(
    tree: Tree, label_files: Collection[str], labels: Collection[str]
) -> tuple[ClassList | None, list[str]]:
    """The list that has most of these labels, and at least half. Or else remarks on why none near them is used.

    Any list has some of the same numbers, so one that is to name them must lie beside the labels or above them.
    """
    folders, found, remarks = set(map(parent, label_files)), list[tuple[int, int, ClassList]](), list[str]()
    texts = tree.listing.files(".txt", ".pbtxt", ".names", *sheets.SUFFIXES)
    paths = [path for path in texts if _LIST_NAME.fullmatch(base_name(path))]
    for path in sorted(set(paths).difference(label_files), key=lambda path: (path.count("/"), path))[:_MOST_LISTS]:
        is_near = any(is_within(folder, parent(path)) for folder in folders)
        try:
            names = _names_in(tree.storage, path)
            has = len(set(names.values()).intersection(labels))
            has = has or is_near * sum(class_number(label) in names for label in labels)
            if not names or has * 2 < len(labels):
                raise UnreadableError("lacks most of the labels")
            found.append((has, is_near * len(path), ClassList(path, names)))
        except UnreadableError as error:
            remarks += [f"{path} is not used as the class list: it {error}"] * is_near
    if not found:
        return None, remarks
    *_, best = max(found, key=lambda each: each[:2])
    tree.used.update(each.path for *_, each in found if each.names == best.names)
    return best, []


def classes_of(labels: Collection[str], declared: ClassList | None) -> Classes:
    """Labels are names, unless all are whole numbers that the list does not have as names."""
    numbers = {label: number for label in labels if (number := class_number(label)) is not None}
    names = dict(sorted(declared.names.items())) if declared else {}
    are_numbers = len(numbers) == len(labels) > 0 and not set(names.values()).issuperset(labels)
    remarks, file = list[str](), declared and declared.path
    if are_numbers and not declared and max(numbers.values()) < _MOST_UNNAMED:
        names = {number: str(number) for number in range(max(numbers.values()) + 1)}
        remarks.append("no file names the classes, so they are named by their numbers: --classes names them in order")
    records: list[dict[str, Any]] = [
        {"id": number, "name": name, "file": file, "index": row} for row, (number, name) in enumerate(names.items())
    ]
    if are_numbers and names:
        row_of = {number: row for row, number in enumerate(names)}
        return Classes(records, {label: row_of[n] for label, n in numbers.items() if n in row_of}, remarks)
    others = sorted(set(labels).difference(names.values()))
    if declared and others:
        remarks.append(f"{counted(len(others), '{class is|classes are}')} not in {file}: {listed(others, 4)}")
    records += [{"name": name} for name in others]
    return Classes(records, {record["name"]: row for row, record in reversed(list(enumerate(records)))}, remarks)
