"""Moving columns between Python, numpy and Arrow.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas, which takes longer than most checks.
Everything here goes through buffers instead.
"""

import ctypes
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from types import NoneType
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from dsguard.core import kernels
from dsguard.core.errors import UsageError

Floats = npt.NDArray[np.float64]
BoolArray = npt.NDArray[np.bool_]
Rows = npt.NDArray[np.integer[Any]]

TEXT = pa.large_string()
REPEATED_TEXT = pa.dictionary(pa.int32(), TEXT)
NO_ROW = -1
# By the type's id, since Arrow hashes a type by spelling it out.
_DTYPES = {pa.float64().id: "f8", pa.int64().id: "i8", pa.int32().id: "i4", pa.int8().id: "i1"}


def to_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    """An Arrow array from a numpy array, a list (None is null) or another array."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        needs_encoding = kind == REPEATED_TEXT and not pa.types.is_dictionary(values.type)
        return kernels.cast(kernels.dictionary_encode(values) if needs_encoding else values, kind)
    if isinstance(values, np.ndarray) and kind.id in _DTYPES:
        return _from_numpy(values, kind, None)
    if kind in (TEXT, REPEATED_TEXT):
        return to_arrow(_text_array(values), kind)
    if kind == pa.large_binary():
        return _text_array(values).view(kind)
    if pa.types.is_list(kind):
        offsets = to_arrow(np.cumsum([0, *map(len, values)]), pa.int32())
        items = to_arrow([item for row in values for item in row], kind.value_type)
        return pa.ListArray.from_arrays(offsets, items)
    if isinstance(values, np.ndarray) or NoneType not in set(map(type, values)):  # quicker than comparing each
        return _from_numpy(values, kind, None)
    return _from_numpy([value or 0 for value in values], kind, np.array([value is None for value in values]))


def _from_numpy(values: Any, kind: pa.DataType, missing: BoolArray | None) -> pa.Array:
    data = np.ascontiguousarray(values, _DTYPES.get(kind.id, "?"))
    validity = _bits(~missing) if missing is not None and missing.any() else None
    content = pa.py_buffer(data) if kind.id in _DTYPES else _bits(data)
    return pa.Array.from_buffers(kind, len(data), [validity, content])


def _bits(flags: BoolArray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _from_bits(bits: pa.Buffer, array: pa.Array) -> BoolArray:
    whole = np.unpackbits(
        np.frombuffer(bits, np.uint8, (array.offset + len(array) + 7) // 8)[array.offset // 8 :], bitorder="little"
    )
    return whole[array.offset % 8 :][: len(array)].view(np.bool_)


def _text_array(values: Sequence[Any]) -> pa.Array:
    """Of text, None, and bytes or other buffers of UTF-8."""
    kinds = set(map(type, values))
    if kinds == {str} and (text := "".join(values)).isascii():
        pieces, content = values, text.encode()
    else:
        pieces = values
        if any(issubclass(kind, str | NoneType) for kind in kinds):
            # JSON can spell half a surrogate pair, which Arrow's UTF-8 cannot hold.
            pieces = [v.encode(errors="backslashreplace") if isinstance(v, str) else v or b"" for v in values]
        content = b"".join(pieces)
    offsets = np.zeros(len(values) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, pieces), np.int64, len(values)), out=offsets[1:])
    validity = _bits(np.array([value is not None for value in values])) if NoneType in kinds else None
    return pa.Array.from_buffers(TEXT, len(values), [validity, pa.py_buffer(offsets), pa.py_buffer(content)])


def nullable(values: Floats, is_null: BoolArray | None = None) -> pa.Array:
    """Null where `is_null`, or else where the value is not finite."""
    return _from_numpy(values, pa.float64(), ~np.isfinite(values) if is_null is None else is_null)


def only_where(flags: BoolArray, values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Null in the other rows."""
    return kernels.if_else(to_arrow(flags, pa.bool_()), values, pa.nulls(len(flags), values.type))


def text_scalar(text: str) -> pa.Scalar:
    return _text_array([text])[0]


def repeated(texts: Sequence[str], rows: Rows) -> pa.Array:
    """`texts[rows]`, storing each text once."""
    return pa.DictionaryArray.from_arrays(to_arrow(rows, pa.int32()), _text_array(texts))


def row_numbers(rows: Rows) -> pa.Array:
    """Row numbers, with `NO_ROW` as null."""
    return _from_numpy(rows, pa.int32(), np.equal(rows, NO_ROW))


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(kernels.POOL)


def _to_numpy(column: pa.Array | pa.ChunkedArray, kind: pa.DataType, null: float) -> npt.NDArray[Any]:
    dtype = np.dtype(_DTYPES[kind.id])
    if column.null_count == len(column):
        return np.full(len(column), null, dtype)
    array = _whole(column)
    if array.type.id in _DTYPES:  # numpy's copies reuse memory that Arrow's would add to
        own = np.dtype(_DTYPES[array.type.id])
        values = np.frombuffer(array.buffers()[1], own, len(array), array.offset * own.itemsize)
    elif pa.types.is_boolean(array.type):
        values = _from_bits(array.buffers()[1], array)
    else:
        return _to_numpy(kernels.cast(array, kind, safe=False), kind, null)
    with np.errstate(invalid="ignore"):
        values = values.astype(dtype, copy=False)
    if array.null_count:
        values = np.where(present(array), values, dtype.type(null))
    values.flags.writeable = False  # a view of the table, not a copy
    return values


def floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Null is NaN, so that it passes every comparison."""
    return _to_numpy(column, pa.float64(), np.nan)


def integers(column: pa.Array | pa.ChunkedArray, null: int = NO_ROW) -> Rows:
    return _to_numpy(column, pa.int64() if column.type == pa.int64() else pa.int32(), null)


def flags(column: pa.Array | pa.ChunkedArray) -> BoolArray:
    """Null is False."""
    return _to_numpy(column, pa.int8(), 0).view(np.bool_)


def present(column: pa.Array | pa.ChunkedArray) -> BoolArray:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if len(chunks) > 1:
        return np.concatenate([present(chunk) for chunk in chunks])
    return _from_bits(chunks[0].buffers()[0], chunks[0])


def codes(column: pa.Array | pa.ChunkedArray) -> tuple[Rows, list[Any]]:
    """Each row's position among the distinct values (`NO_ROW` for null), and those as first seen."""
    if column.null_count == len(column):
        return np.full(len(column), NO_ROW, np.int32), []
    array = _whole(column)
    if pa.types.is_dictionary(array.type):
        if len(array.dictionary) == 1 and len(array) and not array.null_count:
            return np.zeros(len(array), np.int32), array.dictionary.to_pylist()
        used = kernels.dictionary_encode(array.indices)
        return integers(used.indices), kernels.take(array.dictionary, used.dictionary).to_pylist()
    encoded = kernels.dictionary_encode(array)
    return integers(encoded.indices), encoded.dictionary.to_pylist()


def to_list(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Many times quicker than `to_pylist` for repeated text, and for a column that is all null."""
    if column.null_count == len(column):
        return [None] * len(column)
    if not pa.types.is_dictionary(column.type):
        return list(column.to_pylist())
    rows, values = codes(column)
    return list(map([*values, None].__getitem__, rows.tolist()))


def distinct(values: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Sorted. Unless it is asked for counts, `numpy.unique` imports masked arrays, which is slow."""
    return np.unique(values, return_counts=True)[0]


def rows_by_code(codes: Rows, count: int) -> list[Rows]:
    """For each code from 0 to `count`, the rows that have it, in their order."""
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(count + 1)).tolist()
    return [order[start:end] for start, end in pairwise(starts)]


def lookup(values: npt.NDArray[Any], rows: Rows, default: float) -> npt.NDArray[Any]:
    """`values[rows]`, with `default` where the row is `NO_ROW`."""
    if len(rows) < len(values):  # there may be a call for each finding, so the values are not copied
        return np.where(rows == NO_ROW, np.array(default, values.dtype), values[rows])
    return np.append(values, np.array(default, values.dtype)).take(rows)


def ranges(starts: Rows, counts: Rows) -> tuple[Rows, Rows]:
    """Each range's position and each of its numbers, for all of them end to end."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts - starts)[owners]


def _checked_choice(choice: npt.ArrayLike, length: int) -> npt.NDArray[Any]:
    if not (given := np.asarray(choice)).size:
        return np.empty(0, int)
    are_rows = given.dtype.kind in "iu" and given.ndim == 1 and given.min() >= 0 and given.max() < length
    if not (are_rows or (given.dtype == bool and given.shape == (length,))):
        raise UsageError(f"rows are chosen by numbers from 0 to {length - 1:,}, or by {length:,} booleans")
    return given


def chosen(choice: npt.ArrayLike | None, length: int) -> BoolArray:
    """A boolean for each of `length` rows, from row numbers or booleans. None chooses all."""
    found = np.full(length, choice is None)
    if choice is not None:
        found[_checked_choice(choice, length)] = True
    return found


def chosen_rows(choice: npt.ArrayLike | None, length: int) -> Rows:
    """The same as row numbers, in order. A few of them cost nothing for the others."""
    given = np.arange(length) if choice is None else _checked_choice(choice, length)
    return np.flatnonzero(given) if given.dtype == bool else np.unique(given)


def under_folder(table: pa.Table, folder: str, *names: str) -> pa.Table:
    """With `folder` before the paths in these columns."""
    start, between = text_scalar(folder), text_scalar("/" if folder else "")
    return with_columns(table, **{n: kernels.joined(start, to_arrow(table[n], TEXT), between) for n in names})


def take(table: pa.Table, rows: Rows) -> pa.Table:
    # Arrow joins a column's chunks before it takes from them, however few rows are wanted.
    if len(rows) and (first := int(rows.min())) != NO_ROW:
        table, rows = table.slice(first, int(rows.max()) + 1 - first), rows - first
    numbers = row_numbers(rows)
    taken = (all_null(c.type, len(rows)) if c.null_count == len(c) else kernels.take(c, numbers) for c in table.columns)
    return pa.Table.from_arrays(list(taken), schema=table.schema)


@cache
def _zeros(power_of_two: int) -> pa.Buffer:
    """One block serves every null column. `pyarrow.nulls` would fill a new one for each."""
    return pa.py_buffer(np.zeros(1 << power_of_two, np.int64))


def all_null(kind: pa.DataType, length: int) -> pa.Array:
    if kind.id not in _DTYPES and kind not in (TEXT, pa.large_binary()):
        return pa.nulls(length, kind)
    return pa.Array.from_buffers(kind, length, [_zeros(length.bit_length())] * kind.num_buffers, null_count=length)


def partial_table(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """A table of only the given columns, typed as `schema` says."""
    return pa.table({name: to_arrow(values, schema.field(name).type) for name, values in columns.items()})


def make_table(schema: pa.Schema, **columns: Any) -> pa.Table:
    """A table of `schema`. Columns that are not given are null."""
    return stack_tables(schema, [partial_table(schema, columns)])


def stack_tables(schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.Table:
    """One table of `schema` from tables that each hold some of its columns."""
    parts = [(part, set(part.schema.names)) for part in tables]

    def stacked(name: str, kind: pa.DataType) -> pa.ChunkedArray:
        if not any(name in names and len(part) for part, names in parts):
            return pa.chunked_array([all_null(kind, sum(len(part) for part, _ in parts))], kind)
        runs = (part[name].chunks if name in names else [all_null(kind, len(part))] for part, names in parts)
        chunks = [chunk for run in runs for chunk in run if len(chunk)]
        # Numbers in one piece are read as numpy arrays without a copy.
        return pa.chunked_array(
            [pa.concat_arrays(chunks, kernels.POOL)] if kind.id in _DTYPES and len(chunks) > 1 else chunks, kind
        )

    return pa.Table.from_arrays([stacked(column.name, column.type) for column in schema], schema=schema)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    for name, values in columns.items():
        column = table.schema.field(name)
        table = table.set_column(table.schema.get_field_index(name), column, to_arrow(values, column.type))
    return table


def bytes_end_to_end(column: pa.ChunkedArray) -> npt.NDArray[np.uint8]:
    """The values of a binary column that are not null, without a copy."""
    array = _whole(column)
    offsets = np.frombuffer(array.buffers()[1], np.int64)[array.offset :]
    return np.frombuffer(array.buffers()[2], np.uint8)[offsets[0] : offsets[len(array)]]


def table_of_records(schema: pa.Schema, records: Sequence[Mapping[str, Any]]) -> pa.Table:
    names = {name for record in records for name in record}
    return make_table(schema, **{name: [record.get(name) for record in records] for name in names})


def release_freed_memory() -> None:
    """A reader's many small pieces leave holes that large arrays cannot use."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # glibc's
        trim(0)
