"""Tables as spreadsheets save them: any separator, a title above the header, empty rows and local number formats."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from dsguard.core import columns, limits
from dsguard.core.columns import BoolArray, Rows
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import Storage
from dsguard.core.kernels import pc
from dsguard.core.wording import counted
from dsguard.formats.common.text import UnreadableError, decode, encoding_of, read_bytes, read_whole, sniff
from dsguard.rules.records import UNREAD_RECORD

SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 1 << 16, 60
_NOT_PLAIN_TEXT = re.compile(r"'*[-=+@\s\uff0b\uff0d\uff1d\uff20].*|.*\s", re.DOTALL)


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int


class Opening(NamedTuple):
    """A file's first rows that are not empty, as one separator divides them."""

    separator: str
    rows: list[Row]


class Header(NamedTuple):
    separator: str
    names: list[str]
    """Of the columns. Those of a table with no header row are its format's."""
    lines_above: int
    """Above the first row of data."""

    def position(self, *keys: str) -> int | None:
        """Of the column with the first of these keys that any has."""
        own = list(map(key_of, self.names))
        return next((own.index(key) for key in keys if key in own), None)


def key_of(name: str) -> str:
    """The same for `XMin`, `x_min` and `X min (px)`."""
    return re.sub(r"[(\[].*|[\W_]", "", name.casefold())


def as_text_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts with `=`, `+`, `-` or `@`, unless an apostrophe comes first."""
    return f"'{text}" if _NOT_PLAIN_TEXT.fullmatch(text) else text


def text_of(cell: str) -> str:
    """Undoes `as_text_cell`. Other cells lose the spaces around them, and the quotes that a space hid."""
    if cell[:1] == "'" and _NOT_PLAIN_TEXT.fullmatch(cell, 1):
        return cell[1:]
    text = cell.strip()
    return text[1:-1] if cell[:1] == " " and len(text) > 1 and text[0] == text[-1] == '"' else text


def openings(storage: Storage, path: str, sign: str = "") -> Iterator[Opening]:
    """One for each separator that the file may have, if its start matches `sign` in lower case."""
    head = read_bytes(storage, path, 0, _HEAD_BYTES)
    if "\0" in (text := sniff(head)) or not text.strip():
        raise UnreadableError("is not text: it holds NUL bytes" if text.strip() else "is empty")
    if not re.search(sign, text.lower()):  # a dataset may come with thousands of logs
        return
    lines = io.StringIO(text, newline=None).readlines()[: -1 if len(head) == _HEAD_BYTES else None]
    for separator in filter(text.__contains__, _SEPARATORS):
        reader, rows, last = csv.reader(lines, delimiter=separator), list[Row](), 0
        with suppress(csv.Error):
            for cells in reader:
                rows += [Row(list(map(text_of, cells)), last + 1, reader.line_num)] if "".join(cells).strip() else []
                last = reader.line_num
                if len(rows) == _HEAD_ROWS:
                    break
        if any(row.cells[1:] for row in rows):
            yield Opening(separator, rows)


class Sheet(Struct, dict=True):
    """The rows below a header, as text, without the empty ones."""

    path: str
    header: Header
    cells: pa.Table
    line: Rows
    faults: list[Diagnostic] = field(default_factory=list)

    @cached_property
    def is_read(self) -> BoolArray:
        """False for the rows that were rejected."""
        return np.ones(len(self.line), bool)

    def cell(self, position: int, row: int) -> str:
        return text_of(self.cells.column(position)[row].as_py())

    def texts(self, position: int) -> tuple[Rows, list[str]]:
        """Each row's position among a column's distinct texts, and those."""
        codes, cells = columns.codes(self.cells.column(position))
        positions: dict[str, int] = {}
        merged = [positions.setdefault(text_of(cell), len(positions)) for cell in cells]
        return np.array(merged, np.int32)[codes], list(positions)

    def reject(self, chosen: BoolArray, why: str | Callable[[int], str]) -> None:
        """Each row is reported once, for its first fault."""
        if len(rows := np.flatnonzero(chosen & self.is_read)):
            self.is_read[rows] = False
            between = columns.text_scalar(self.header.separator)
            texts = pc.binary_join_element_wise(*columns.take(self.cells, rows).columns, between).to_pylist()
            for row, line, text in zip(rows.tolist(), self.line[rows].tolist(), texts, strict=True):
                self.report(line, text, why if isinstance(why, str) else why(row))

    def report(self, line: int, text: str, why: str) -> None:
        self.faults.append(UNREAD_RECORD.in_file(f"the row cannot be read: {why}", self.path, line, key=text))


def read_unicode(storage: Storage, path: str, limit: int = limits.WHOLE_FILE_BYTES) -> str:
    """A file that is not Unicode needs `--encoding`."""
    content = read_whole(storage, path, limit)
    return decode(content, encoding_of(content, storage.encoding or "utf-8"))


def read_sheet(storage: Storage, path: str, header: Header, least_cells: int | None = None) -> Sheet:
    """With `least_cells`, a row may end after that many."""
    body = "".join(read_unicode(storage, path).split("\n", header.lines_above)[header.lines_above :]).encode()
    cells, ragged = _parse(body or b"\n", header)
    is_regular = ~columns.chosen([number - 1 for number in ragged], len(cells) + len(ragged))
    breaks = np.zeros(len(is_regular), np.int64)  # inside each row's quoted cells
    if body.count(b"\n") + (body[-1:] != b"\n") != len(breaks):
        breaks[is_regular] = sum(columns.integers(pc.count_substring(column, "\n")) for column in cells.columns)
        breaks[~is_regular] = [text.count("\n") for text in ragged.values()]
    lines = header.lines_above + np.cumsum(breaks + 1) - breaks
    sheet = Sheet(path, header, cells, lines[is_regular])
    others = dict(zip(lines[~is_regular].tolist(), ragged.values(), strict=True))
    if breaks.any():
        _require_closed_quotes(sheet, others)
    _add_ragged_rows(sheet, others, least_cells)
    # Files that were joined end to end repeat their header.
    is_skipped = _rows_of(sheet.cells, [""] * len(header.names)) | _rows_of(sheet.cells, header.names)
    if is_skipped.any():
        sheet.cells, sheet.line = columns.take(sheet.cells, np.flatnonzero(~is_skipped)), sheet.line[~is_skipped]
    return sheet


def _require_closed_quotes(sheet: Sheet, ragged: dict[int, str]) -> None:
    """A cell may have several lines, but not lines that are rows."""
    between = re.escape(sheet.header.separator)
    row_inside = "\n" + f"[^\n{between}]*{between}" * min(len(sheet.header.names) - 1, 4)
    lines = [line for line, text in ragged.items() if re.search(row_inside, text)]
    for column in sheet.cells.columns:
        lines += sheet.line[columns.flags(pc.match_substring_regex(column, row_inside))].tolist()
    if lines:
        raise UnreadableError("has a quote that is not closed, and takes in the rows below it", min(lines))


def _parse(body: bytes, header: Header) -> tuple[pa.Table, dict[int, str]]:
    """The rows with a cell for each column. Then the text of the others, by their number from 1."""
    from pyarrow import csv as arrow_csv

    names, ragged = list(map(str, range(len(header.names)))), dict[int, str]()

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(body),
            # Rows are numbered only when they are read by one thread.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=limits.LINE_BYTES),
            arrow_csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, columns.TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        longest = limits.size(limits.LINE_BYTES)
        raise UnreadableError(f"has a row longer than {longest}, or a quote that is never closed") from error
    return cells, ragged


def _add_ragged_rows(sheet: Sheet, texts: dict[int, str], least_cells: int | None) -> None:
    """Empty cells after the last named column mean nothing. Any other difference may have shifted the columns."""
    names, rows = sheet.header.names, dict[int, list[str]]()
    width = max((at + 1 for at, name in enumerate(names) if name), default=0)
    for line, text in texts.items():
        try:
            cells = next(csv.reader([text], delimiter=sheet.header.separator), [])
        except csv.Error:  # a cell of over 128 KiB
            cells = [text]
        if len(cells) >= (least_cells or width) and not "".join(cells[width:]).strip():
            rows[line] = (cells + [""] * len(names))[: len(names)]
        elif "".join(cells).strip():
            count = counted(len(cells), "{cell|cells}")
            sheet.report(line, text, f"it has {count}, and the table has {width:,} columns")
    if rows:
        added = [columns.to_arrow(column, columns.TEXT) for column in zip(*rows.values(), strict=True)]
        lines = np.append(sheet.line, list(rows))
        order = np.argsort(lines)
        sheet.cells = columns.take(pa.concat_tables([sheet.cells, pa.table(added, sheet.cells.column_names)]), order)
        sheet.line = lines[order]


def _rows_of(cells: pa.Table, texts: Sequence[str]) -> BoolArray:
    """The rows that hold just these texts."""
    rows = np.arange(len(cells))
    for column, text in zip(cells.columns, texts, strict=True):
        left = column if len(rows) == len(cells) else column.take(columns.row_numbers(rows))
        trimmed = pc.utf8_trim(left, " \t\xa0\ufeff")
        rows = rows[columns.flags(pc.equal(trimmed, columns.text_scalar(text)))]
    return columns.chosen(rows, len(cells))
