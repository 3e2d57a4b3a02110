"""Label files in which each row is one object, and a field's place in the row says what it is."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from dsguard.core import columns, limits
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.files import Storage, stem
from dsguard.core.kernels import pc
from dsguard.core.mounts import MountedStorage
from dsguard.core.wording import counted, number, shortened
from dsguard.formats.base import Tree
from dsguard.formats.common.label_folders import Folders, is_reserved_name, sample_kinds
from dsguard.formats.common.row_kinds import RowKind, kind_of_rows
from dsguard.formats.common.text import SPACED_NAME, Oddity, parse_number, sniff
from dsguard.formats.common.text_rows import TextRows, read_rows

NAME = "name"
"""The one column that holds text."""
HEAD_BYTES = 4096
Numbers = Sequence[float | None]
"""A row's fields, with None for a word."""

_ROWS_TO_JUDGE = 8
_LARGEST_WHOLE = 2**31 - 1
_GAP = "\x1f"
# By row, the first separator that fits. A comma is the last, since beside any other it is a decimal comma.
_SEPARATORS = ((r'^[^\s,;|]+(,\d+"?)?\s+[^\s,;|]', r"\s+"), (r"[;|]", r"\s*[;|]\s*"), ("", r"\s*,\s*"))
_ANY_SEPARATOR = re.compile(r"[\s,;|]")
_WORD = rf'[^-+.,"\d{_GAP}][^{_GAP}]*'
_WORD_GAP_WORD = rf'({_GAP}"?{_WORD}){_GAP}({_WORD})'
_LONE_NUMBER = re.compile(r"(?<![\w:/-])-?\d+(?![\w:/-])")  # not in a name, a date or a time
_HEADING = Oddity("starts with a heading, which is not read: columns go by their place", key="starts with a heading")


class Layout(Struct, frozen=True):
    title: str
    """The format's name, for messages."""
    columns: Sequence[str]
    fewest: int
    """The columns after these may be left out."""
    box: Sequence[str]
    """The columns that may hold NaN or infinity, which the rules then judge."""
    whole: Sequence[str] = ()
    is_uniform: bool = True
    """All the rows of one file have as many columns."""
    limit: int = limits.LABEL_FILE_BYTES

    def fits(self, row: Numbers) -> bool:
        kinds = zip(self.columns, row, strict=False)
        is_typed = all((value is None) == (name == NAME) for name, value in kinds)
        return is_typed and self.fewest <= len(row) <= len(self.columns)


class Records(Struct, frozen=True):
    """The rows that fit their layout. Every other one has been reported in `text`."""

    text: TextRows
    rows: Rows
    values: Mapping[str, Floats]
    """By column. NaN where a row ends before it."""

    def __getitem__(self, column: str) -> Floats:
        return self.values[column]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lines(self) -> Rows:
        return self.text.line[self.rows]

    def names(self, layout: Layout) -> pa.Array:
        names = pc.utf8_trim(self.text.take_fields(self.text.start[self.rows] + layout.columns.index(NAME)), '"')
        self.text.note_odd(self.rows[columns.flags(pc.match_substring(names, " "))], SPACED_NAME)
        return names

    def without(self, is_bad: BoolArray, why: Callable[[int], str]) -> "Records":
        """`why` is given a position among the records."""
        for at in np.flatnonzero(is_bad).tolist():
            self.text.report(int(self.rows[at]), why(at))
        if not is_bad.any():
            return self
        return Records(self.text, self.rows[~is_bad], {name: each[~is_bad] for name, each in self.values.items()})

    def within(self, column: str, least: float, most: float, valid: str) -> "Records":
        values = self[column]
        return self.without((values < least) | (values > most), lambda at: f"{column} is {number(values[at])}, {valid}")


def without_guessing(tree: Tree) -> Tree:
    """Text is Unicode, unless the user has named its encoding."""
    return tree if tree.storage.encoding else replace(tree, storage=MountedStorage(tree.storage, encoding="utf-8"))


def split_fields(rows: pa.Array) -> pa.Array:
    """Each row's fields, whichever separator it has. Separators that end a row are dropped."""
    rows = pc.utf8_rtrim(rows, ",;| \t")
    if not columns.flags(pc.match_substring_regex(rows, r"[^-\d.,]")).any():
        return pc.split_pattern(rows, ",")
    parted, is_left = rows, np.ones(len(rows), bool)
    for sign, separator in _SEPARATORS:
        if (is_own := is_left & columns.flags(pc.match_substring_regex(rows, sign))).any():
            own = pc.replace_substring_regex(rows, separator, _GAP)
            parted, is_left = pc.if_else(columns.to_arrow(is_own, pa.bool_()), own, parted), is_left & ~is_own
    return pc.split_pattern(_with_names_joined(parted), _GAP)


def _with_names_joined(rows: pa.Array) -> pa.Array:
    """Words in a row are one name. `nan` and `inf` are numbers, so a row with one of those stays as it is."""
    while (has_words := columns.flags(pc.match_substring_regex(rows, _WORD_GAP_WORD))).any():
        has_words = has_words & ~columns.flags(pc.match_substring_regex(rows, r"(?i)\b(nan|inf)\b"))
        if not has_words.any():
            break
        joined_up = pc.replace_substring_regex(rows, _WORD_GAP_WORD, r"\1 \2")
        rows = pc.if_else(columns.to_arrow(has_words, pa.bool_()), joined_up, rows)
    return rows


@lru_cache(maxsize=64)  # each format asks about the same few files
def _first_rows(head: bytes) -> Sequence[Numbers]:
    """Those that hold enough numbers to be an object's."""
    lines = [line.strip() for line in sniff(head).splitlines() if line.strip()][:_ROWS_TO_JUDGE]
    if not any(map(_ANY_SEPARATOR.search, lines)):  # such as a list of frames, which need not import pyarrow.compute
        return []
    fields = split_fields(columns.to_arrow(lines, columns.TEXT)).to_pylist()
    return [row for row in ([parse_number(field) for field in each] for each in fields) if _has_a_box(row)]


def _has_a_box(row: Numbers) -> bool:
    return sum(value is not None for value in row) >= 4


def mostly(head: bytes, fits: Callable[[Numbers], bool]) -> bool:
    rows = _first_rows(head)
    return sum(map(fits, rows)) * 2 >= len(rows) > 0


def sort_folders(tree: Tree, kind_of: Callable[[bytes], str]) -> tuple[dict[str, Folders], Folders]:
    """By kind, the text files of the folders that are mostly of that kind. Then those of the folders that show none.

    `kind_of` is given the start of a file, and returns "" for any other text.
    """

    def vote(head: bytes) -> tuple[str] | None:
        return (kind_of(head),) if head.strip() else None

    by_kind, undecided = dict[str, Folders](), {}
    for folder, candidates in tree.candidates(".txt").items():
        first = tree.head(candidates[len(candidates) // 2], HEAD_BYTES) or b""
        if tree.options.format == "auto" and kind_of_rows(first) not in (None, RowKind.TRACKING):
            continue  # it is another format's, and there may be thousands of such folders
        paths = [
            path
            for path in candidates
            if tree.only_file or not is_reserved_name(stem(path)) or kind_of(tree.head(path, HEAD_BYTES) or b"")
        ]
        votes = [kind for (kind,) in sample_kinds(tree, paths, vote)]
        if kind := max(sorted(votes, reverse=True), key=votes.count, default=""):
            by_kind.setdefault(kind, {})[folder] = paths
        elif paths:
            undecided[folder] = paths
    return by_kind, undecided


def read_text_rows(storage: Storage, paths: Sequence[str], layout: Layout) -> TextRows:
    return read_rows(storage, paths, split_fields, layout.limit)


def read_records(text: TextRows, layout: Layout, is_known: BoolArray | bool = False) -> Records:
    """`is_known` are the rows that are no objects, and that the format reads for itself."""
    is_empty = columns.flags(pc.match_substring_regex(text.text, r"^[\s,;|]*$"))
    rows = _without_headings(text, layout, np.flatnonzero(~(is_empty | is_known)))
    records = _of_the_right_length(Records(text, rows, {}), layout)
    for at, name in enumerate(layout.columns):
        records = _with_column(records, layout, at, name)
    return records


def _without_headings(text: TextRows, layout: Layout, rows: Rows) -> Rows:
    """A title or a header is text with no box in it, above a file's first object."""
    is_kept = np.ones(len(rows), bool)
    starts = np.flatnonzero(np.diff(text.file[rows], prepend=-1))
    _, is_word = text.numbers(text.start[rows[starts]], rows[starts])
    for start, end in zip(starts[is_word], np.append(starts[1:], len(rows))[is_word], strict=True):
        for at, row in enumerate(rows[start:end][:_ROWS_TO_JUDGE], start):
            numbers = list(map(parse_number, text.fields[text.start[row] :][: text.count[row]].to_pylist()))
            is_damaged = len(_LONE_NUMBER.findall(text.text[row].as_py())) >= layout.fewest - 1
            if numbers[0] is not None or _has_a_box(numbers) or is_damaged:
                is_kept[start:at] = False
                break
    text.note_odd(rows[~is_kept], _HEADING)
    return rows[is_kept]


def _of_the_right_length(records: Records, layout: Layout) -> Records:
    text, (fewest, most) = records.text, (layout.fewest, len(layout.columns))
    valid = f"{most}" if fewest == most else f"{fewest} {'or' if most - fewest == 1 else 'to'} {most}"

    def length(row: int) -> str:
        return f"the row has {counted(int(text.count[row]), '{column|columns}')}"

    count, rows = text.count[records.rows], records.rows
    fitting = records.without(
        (count < fewest) | (count > most), lambda at: f"{length(rows[at])}, where {layout.title} has {valid}"
    )
    if not layout.is_uniform:
        return fitting
    count, files = text.count[fitting.rows], text.file[fitting.rows]
    uses = np.bincount(files * (most + 1) + count, minlength=len(text.paths) * (most + 1))
    usual = uses.reshape(-1, most + 1).argmax(axis=1)[files]
    return fitting.without(count != usual, lambda at: f"{length(fitting.rows[at])}, where the others have {usual[at]}")


def _with_column(records: Records, layout: Layout, position: int, name: str) -> Records:
    text, places = records.text, records.text.start[records.rows] + position
    if name == NAME:
        is_blank = columns.flags(pc.match_substring_regex(text.take_fields(places), r'^["\s]*$'))
        return records.without(is_blank, lambda at: "the row has no class")
    exists = text.count[records.rows] > position
    values, is_bad = np.full(len(records), np.nan), np.zeros(len(records), bool)
    values[exists], is_bad[exists] = text.numbers(places[exists], records.rows[exists])
    if name not in layout.box:
        is_bad |= exists & ~np.isfinite(values)
    if name in layout.whole:
        is_bad |= exists & ((values != np.floor(values)) | (np.abs(values) > _LARGEST_WHOLE))
    wanted = "whole number" if name in layout.whole else "number"
    return replace(records, values={**records.values, name: values}).without(
        is_bad, lambda at: f"{name} is {shortened(text.fields[int(places[at])].as_py())!r}, not a {wanted}"
    )
