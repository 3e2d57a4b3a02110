"""Finding the rows that repeat an earlier one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows

_MIXER = 0x9E3779B97F4A7C15 - 2**64
_SIEVE_BITS = 16


def mixed(keys: Sequence[npt.NDArray[Any]]) -> Rows:
    """One hash of each row's whole-number keys."""
    hashes = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        hashes ^= hashes >> 29
        hashes ^= key.astype(np.int64, copy=False)
        hashes *= _MIXER
    return hashes


def first_with_same(length: int, rows: Rows, keys: Sequence[npt.NDArray[Any]]) -> Rows:
    """For each of `length` rows, the earlier one among `rows` with the same whole-number keys, or `NO_ROW`."""
    first, hashes = np.full(length, NO_ROW, np.int32), mixed(keys)
    # Sorting one hash is much quicker than sorting by every key, and in valid data it leaves nothing to sort.
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        del ordered
        is_near = np.zeros(1 << _SIEVE_BITS, bool)  # rules out most rows, more quickly than a search
        is_near[repeated >> (64 - _SIEVE_BITS)] = True
        near = np.flatnonzero(is_near.take(hashes >> (64 - _SIEVE_BITS)))
        suspects = near[repeated.take(np.searchsorted(repeated, hashes[near]), mode="clip") == hashes[near]]
        table = np.column_stack([key[suspects].astype(np.int64) for key in keys])
        _, firsts, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
        leaders = rows[suspects][firsts[groups.ravel()]]
        first[rows[suspects]] = np.where(leaders == rows[suspects], NO_ROW, leaders)
    return first


def first_with_same_id(table: pa.Table) -> Rows:
    """Ids count within one file."""
    files, _ = columns.codes(table["file"])
    is_text, numbers = columns.present(table["text_id"]), columns.integers(table["id"])
    if not table["id"].null_count and not is_text.any() and (numbers[1:] > numbers[:-1]).all():
        return np.full(len(table), NO_ROW, np.int32)
    rows = np.flatnonzero(is_text | columns.present(table["id"]))
    if is_text.any():
        numbers = np.where(is_text, columns.codes(table["text_id"])[0], numbers)
    return first_with_same(len(table), rows, [files[rows], is_text[rows], numbers[rows]])


def shared(first: Rows) -> BoolArray:
    """Every row that repeats or is repeated."""
    found: BoolArray = first != NO_ROW
    found[first[found]] = True
    return found


def first_of_each(groups: Rows, among: BoolArray) -> BoolArray:
    """The first of these rows in each group."""
    rows, found = np.flatnonzero(among), np.zeros(len(among), bool)
    found[rows[np.unique(groups[rows], return_index=True)[1]]] = True
    return found
