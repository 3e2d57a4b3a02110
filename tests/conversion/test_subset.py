import numpy as np
import pytest

import dsguard
from dsguard.operations.subset import write_subset
from tests import builders as b


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_subset_keeps_the_format_and_layout(fmt, tmp_path):
    data = dsguard.load(b.build(fmt, tmp_path / "in"))
    copy = write_subset(data, np.isin(np.arange(8), [3, 6]), np.arange(16) != 7, tmp_path / "out")
    wanted = [row for row in b.expected_boxes() if row[1] == "img_006" or row[1:3] == ("img_003", "car")]
    assert b.boxes_of(dsguard.load(copy)) == wanted
    assert dsguard.check(copy).ok
    assert b.snapshot(copy).keys() <= b.snapshot(tmp_path / "in").keys()


def test_subset_of_one_file_is_that_file(tmp_path):
    data = dsguard.load(b.build("coco", tmp_path / "in") / b.JSON)
    assert write_subset(data, np.ones(6, bool), np.ones(12, bool), tmp_path / "out") == tmp_path / "out" / b.JSON
