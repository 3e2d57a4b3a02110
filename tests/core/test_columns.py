"""The ways between numpy and Arrow that go through buffers, against Arrow's own."""

import numpy as np
import pyarrow as pa
import pytest

from dsguard.core import columns

VALUES = [1, None, 0, 1, 1, None, None, 0, 1, 0, 1, None, 1, 1, 0, 0, None, 1, 0]


@pytest.mark.parametrize("kind", [pa.bool_(), pa.int8(), pa.int64(), pa.float64(), pa.uint16()], ids=str)
@pytest.mark.parametrize("part", [slice(None), slice(3, 14), slice(9, None), slice(2, 5), slice(5, 7)], ids=str)
def test_any_slice_of_a_column_gives_its_own_values(kind, part):
    array, values = pa.array(VALUES).cast(kind)[part], VALUES[part]
    for column in (array, pa.chunked_array([array[:1], array[1:]])):
        assert columns.present(column).tolist() == [value is not None for value in values]
        assert columns.flags(column).tolist() == list(map(bool, values))
        assert columns.integers(column).tolist() == [-1 if value is None else value for value in values]
        np.testing.assert_array_equal(columns.floats(column), np.array(values, float))
