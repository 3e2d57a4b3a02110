"""The Arrow functions that every check needs.

On import, `pyarrow.compute` writes the documentation of some 300 wrappers, which takes a tenth of a small check.
Methods such as `Array.cast` and `Array.take` import it too. These go to the module that it wraps.
"""

from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow._compute import CastOptions, MatchSubstringOptions, SetLookupOptions, call_function

Column: TypeAlias = pa.Array | pa.ChunkedArray
POOL = pa.system_memory_pool()
"""numpy's too, so that each reuses what the other frees."""
_call = partial(call_function, memory_pool=POOL)


def cast(column: Column, kind: pa.DataType, safe: bool = True) -> Column:
    options = CastOptions.safe if safe else CastOptions.unsafe
    return column if column.type == kind else _call("cast", [column], options(kind))


def take(column: Column, rows: Column) -> Column:
    return _call("take", [column, rows])


def dictionary_encode(column: Column) -> Column:
    return _call("dictionary_encode", [column])


def coalesce(first: Column, otherwise: Column | pa.Scalar) -> Column:
    return _call("coalesce", [first, otherwise])


def if_else(flags: Column, chosen: Column, otherwise: Column) -> Column:
    return _call("if_else", [flags, chosen, otherwise])


def index_in(values: Column, among: Column) -> Column:
    """Null where a value is null, or is not there."""
    return _call("index_in", [values], SetLookupOptions(among, skip_nulls=True))


def contains(texts: Column, part: str, ignore_case: bool = False) -> Column:
    return _call("match_substring", [texts], MatchSubstringOptions(part, ignore_case=ignore_case))


def joined(*texts: Column | pa.Scalar) -> Column:
    """Row by row. The last is the separator."""
    return _call("binary_join_element_wise", list(texts))


class _Compute:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyarrow.compute"), name)


pc = _Compute()
"""All of `pyarrow.compute`, imported on first use: most formats are imported only to look for their labels."""
