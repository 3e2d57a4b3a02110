"""Splitting many small text files into rows and fields at once, in Arrow and not line by line."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from dsguard.core import columns, limits
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.diagnostics import Case, Diagnostic
from dsguard.core.files import Storage
from dsguard.core.kernels import pc
from dsguard.formats.common.text import (
    DECIMAL_COMMAS,
    QUOTED_NUMBERS,
    Oddities,
    Oddity,
    UnreadableError,
    decode,
    encoding_oddity,
    encoding_of,
    parse_number,
    read_all,
)
from dsguard.rules.records import JOINED_ROWS, UNREAD_RECORD

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
_PLAIN = bytes(range(0x20, 0x7F)) + b"\t\n"  # a file of these alone needs no decoding


class TextRows(Struct):
    """The rows that are not blank, from a batch of files. `file` is a position in `paths`."""

    paths: Sequence[str]
    file: Rows
    line: Rows
    text: pa.Array
    fields: pa.Array
    """Every row's fields, end to end."""
    start: Rows
    """Where each row starts in `fields`."""
    count: Rows
    blank_lines: tuple[Rows, Rows]
    """The file and line of each."""
    unreadable: BoolArray
    """For each of `paths`."""
    _faults: list[Diagnostic]
    _oddities: defaultdict[int, Oddities] = field(default_factory=lambda: defaultdict(Oddities))

    def take_fields(self, positions: Rows) -> pa.Array:
        return self.fields.take(columns.to_arrow(positions, pa.int64()))

    def numbers(self, positions: Rows, rows: Rows) -> tuple[Floats, BoolArray]:
        """The fields at `positions`, each in one of `rows`, as numbers, and which of them are not numbers."""
        texts = self.take_fields(positions)
        not_number = np.zeros(len(texts), bool)
        try:
            return columns.floats(texts.cast(pa.float64())), not_number
        except pa.ArrowInvalid:
            is_plain = pc.match_substring_regex(texts, _PLAIN_NUMBER)
        plain = columns.flags(is_plain)
        values = np.empty(len(texts))
        values[plain] = columns.floats(texts.filter(is_plain).cast(pa.float64()))
        others = texts.filter(pc.invert(is_plain))
        parsed = [parse_number(text) for text in others.to_pylist()]
        values[~plain] = np.array(parsed, float)
        not_number[~plain] = [value is None for value in parsed]
        for pattern, what in ((",", DECIMAL_COMMAS), ("[\"']", QUOTED_NUMBERS)):
            is_odd = columns.flags(pc.match_substring_regex(others, pattern)) & ~not_number[~plain]
            self.note_odd(rows[~plain][is_odd], what)
        return values, not_number

    def note_odd(self, rows: Rows, what: Oddity | None) -> None:
        self.note_odd_lines(self.file[rows], self.line[rows], what)

    def note_odd_lines(self, files: Rows, lines: Rows, what: Oddity | None) -> None:
        _, firsts = np.unique(files, return_index=True)
        for file, line in zip(files[firsts].tolist(), lines[firsts].tolist(), strict=True):
            self._oddities[file].add(what, line)

    def report(self, row: int, message: str, case: Case[Any] = UNREAD_RECORD, **more: Any) -> None:
        path, line = self.paths[self.file[row]], int(self.line[row])
        self._faults.append(Diagnostic(case, message, None, self.text[row].as_py(), path, line, **more))

    def report_joined(self, row: int, message: str, parts: Sequence[str]) -> None:
        self.report(row, message, JOINED_ROWS, values={"rows": "\n".join(parts)})

    def faults(self) -> list[Diagnostic]:
        odd = sorted(self._oddities.items())
        faults = self._faults + [fault for file, found in odd for fault in found.faults(self.paths[file])]
        return sorted(faults, key=lambda fault: (fault.file, fault.line or 0))


def read_rows(
    storage: Storage,
    paths: Sequence[str],
    split: Callable[[pa.Array], pa.Array] | None = None,
    limit: int = limits.LABEL_FILE_BYTES,
) -> TextRows:
    """`split` gives each row's list of fields, if white space does not part them. `limit` is for one file."""
    texts: list[bytes | str] = []
    faults, encodings, unreadable = [], dict[int, str](), np.zeros(len(paths), bool)
    for file, content in enumerate(read_all(storage, paths, limit)):
        if isinstance(content, bytes) and len(content) <= limits.LINE_BYTES and not content.translate(None, _PLAIN):
            texts.append(content)
            continue
        try:
            text, encoding = _decoded(content, storage.encoding)
            texts.append(text)
            encodings |= {} if encoding == "utf-8" else {file: encoding}
        except UnreadableError as error:
            texts.append("")
            faults.append(error.fault(paths[file]))
            unreadable[file] = True

    by_file = pc.split_pattern(columns.to_arrow(texts, columns.TEXT), "\n")
    ends = columns.integers(by_file.offsets)
    files = np.repeat(np.arange(len(paths)), np.diff(ends))
    lines = np.arange(len(files)) - ends[files] + 1
    trimmed = pc.utf8_trim_whitespace(by_file.flatten())
    filled = columns.integers(pc.binary_length(trimmed)) > 0
    blank = ~filled
    blank[ends[1:] - 1] = False  # what follows the last line ending is not a line

    row_texts = trimmed.filter(columns.to_arrow(filled, pa.bool_()))
    by_row = (split or pc.utf8_split_whitespace)(row_texts)
    offsets = columns.integers(by_row.offsets) if len(row_texts) else np.zeros(1, np.int32)
    rows = TextRows(
        paths,
        files[filled],
        lines[filled],
        row_texts,
        by_row.flatten(),
        offsets[:-1],
        np.diff(offsets),
        (files[blank], lines[blank]),
        unreadable,
        faults,
    )
    for file, encoding in encodings.items():
        rows.note_odd_lines(np.array([file]), np.array([1]), encoding_oddity(encoding))
    return rows


def _decoded(content: bytes | UnreadableError, code_page: str | None) -> tuple[str, str]:
    """The text, and its encoding."""
    if isinstance(content, UnreadableError):
        raise content
    if len(content) > limits.LINE_BYTES and max(map(len, content.splitlines())) > limits.LINE_BYTES:
        raise UnreadableError(f"has a line longer than {limits.size(limits.LINE_BYTES)}")
    encoding = encoding_of(content, code_page)
    return decode(content, encoding), encoding
