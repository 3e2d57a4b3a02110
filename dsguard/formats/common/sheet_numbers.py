"""The numbers in a table's cells, with a decimal point or comma, and perhaps a separator for thousands."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats, Rows
from dsguard.core.kernels import pc
from dsguard.formats.coco.lenient import shown
from dsguard.formats.common.sheets import Sheet

Cells: TypeAlias = pa.Array | pa.ChunkedArray
_SPACES = " \t\xa0\u202f"
_NO_VALUE = r"(?i)^(#?n/?a|null|none)?$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_EITHER_WAY = r"^-?[1-9]\d?[.,]\d{3}$"  # no image is 100,000 px wide, so `123,456` has decimals
_UNCLEAR = "which may have decimals or thousands: save the table with no separator for thousands"


class Numbers(NamedTuple):
    values: Floats
    """A row for each column. NaN where a cell holds no number."""
    is_empty: BoolArray
    decimal_comma_line: int | None = None


def _matches(cells: Cells, pattern: str) -> BoolArray:
    return columns.flags(pc.match_substring_regex(cells, pattern))


def _with_points(cells: Cells, separator: str) -> tuple[Cells, BoolArray]:
    """As Python spells numbers. Then the cells such as `1,024` for which no other shows the decimal mark."""
    is_either = _matches(cells, _EITHER_WAY)
    marks = [mark for mark in ".," if (_matches(cells, rf"^[^a-z]*[{mark}]\d+$") & ~is_either).any()]
    # Where commas are the decimal mark, a spreadsheet separates its cells with semicolons.
    if not marks and separator != ";" and not _matches(cells, ",")[is_either].any():
        marks = ["."]
    between = _SPACES + "'\u2019" + ({".": ",", ",": "."}[marks[0]] if len(marks) == 1 else "")
    is_grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}([{between}]\d{{3}})+([.,]\d+)?$")
    if columns.flags(is_grouped).any():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{between}]", ""), cells)
    return pc.replace_substring(cells, ",", "."), is_either & (len(marks) != 1)


def numbers_in(sheet: Sheet, cells: Sequence[Cells], names: Sequence[str]) -> Numbers:
    """Of some columns together, since they share a decimal mark. Rows with anything else in them are rejected."""
    whole = pa.chunked_array([chunk for column in cells for chunk in column.chunks], columns.TEXT)
    shape = len(cells), len(sheet.line)
    if sheet.header.separator != ";":
        is_empty = columns.integers(pc.binary_length(whole)) == 0
        with suppress(pa.ArrowInvalid):  # most tables have only plain numbers
            numbers = (columns.only_where(~is_empty, whole) if is_empty.any() else whole).cast(pa.float64())
            return Numbers(columns.floats(numbers).reshape(shape), is_empty.reshape(shape))

    encoded = whole.combine_chunks().dictionary_encode()
    codes, written = columns.integers(encoded.indices).reshape(shape), pc.utf8_trim(encoded.dictionary, _SPACES + "'\"")
    texts, is_unclear = _with_points(written, sheet.header.separator)
    is_number, is_blank = _matches(texts, _NUMBER), _matches(texts, _NO_VALUE)

    def why(name: str, own: Rows, row: int) -> str:
        fault = _UNCLEAR if is_unclear[own[row]] else "which is not a number"
        return f"{name} is {shown(written[own[row]].as_py())}, {fault}"

    for name, own in zip(names, codes, strict=True):
        sheet.reject((is_unclear | ~(is_number | is_blank))[own], partial(why, name, own))
    values = columns.floats(columns.only_where(is_number, texts).cast(pa.float64()))
    lines = sheet.line[(_matches(written, ",") & _matches(texts, r"\.") & is_number)[codes].any(axis=0)]
    return Numbers(values[codes], is_blank[codes], int(lines[0]) if len(lines) else None)
