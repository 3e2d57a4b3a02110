import numpy as np
import pytest
from pycocotools import mask as coco_mask

from dsguard.core.masks import inspect_mask, mask_area, rle_runs


@pytest.mark.parametrize("seed", range(20))
def test_compressed_runs_agree_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    pixels = np.asfortranarray(rng.random((rng.integers(1, 300), 70)) < rng.random() ** 4, np.uint8)
    rle = coco_mask.encode(pixels)
    rle["counts"] = rle["counts"].decode()
    runs = rle_runs(rle["counts"])
    assert np.repeat(np.arange(len(runs)) % 2, runs).tolist() == pixels.ravel(order="F").tolist()
    assert inspect_mask(rle).defect is None
    assert mask_area(rle) == pixels.sum()


@pytest.mark.parametrize("counts", ["P", "é", " 1", "o" * 30 + "0", [1.5], [True], [2**70], None])
def test_counts_that_are_no_runs(counts):
    assert rle_runs(counts) is None


def test_polygon_area():
    assert mask_area([[0, 0, 4, 0, 0, 3], [10, 10, 12, 10, 12, 12, 10, 12]]) == 6 + 4


def test_rings_that_overlap_count_once():
    assert mask_area([[-5, 0, 5, 0, 5, 10, -5, 10]] * 2) == 100
