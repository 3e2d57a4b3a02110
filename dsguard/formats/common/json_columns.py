"""Writing the JSON of a whole column at once, in Arrow and not row by row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats, Rows, text_scalar
from dsguard.core.kernels import pc


def as_text(values: Floats, is_known: BoolArray | bool = True) -> pa.Array:
    """Numbers as JSON. Null where they are not known, or not finite."""
    return columns.nullable(values, ~(np.isfinite(values) & is_known)).cast(columns.TEXT)


def joined(*parts: str | pa.Array, separator: str = "") -> pa.Array:
    """Row by row. Null where any part is."""
    texts = (text_scalar(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*texts, text_scalar(separator))


def as_list(items: Sequence[pa.Array]) -> pa.Array:
    return joined("[", joined(*items, separator=","), "]")


def one_of(texts: Sequence[str], choice: Rows, is_known: BoolArray | bool = True) -> pa.Array:
    """`texts[choice]`, and null where that is not known."""
    return columns.to_arrow(texts, columns.TEXT).take(columns.row_numbers(np.where(is_known, choice, columns.NO_ROW)))


def as_extra(attributes: Mapping[str, pa.Array]) -> pa.Array:
    """The `extra` column, from each attribute's JSON. Null ones are left out."""
    members = (joined(f',"{name}":', values).fill_null(text_scalar("")) for name, values in attributes.items())
    inner = pc.utf8_ltrim(joined(*members), ",")
    return columns.only_where(columns.integers(pc.binary_length(inner)) > 0, joined('{"attributes":{', inner, "}}"))
