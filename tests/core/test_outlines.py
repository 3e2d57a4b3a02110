import numpy as np
import pytest
from pycocotools import mask as coco_mask

from dsguard.core import outlines
from dsguard.core.masks import mask_iou

SIDE = 32_000


def square_in_a_vast_image(height):
    """Its pixels would take a gigabyte."""
    runs = [5 * SIDE + 7, *[height, SIDE - height] * 9, height]
    return {"size": [SIDE, SIDE], "counts": [*runs, SIDE * SIDE - sum(runs)]}


@pytest.mark.parametrize("seed", range(20))
def test_joined_outlines_fill_the_same_pixels(seed):
    rng = np.random.default_rng(seed)
    pixels = np.asfortranarray(rng.random(rng.integers(4, 20, 2)) < rng.uniform(0.2, 1), np.uint8)
    rle = coco_mask.encode(pixels)
    ring = outlines.joined(outlines.rings_of({**rle, "counts": rle["counts"].decode()}))
    [filled] = coco_mask.frPyObjects([ring.ravel().tolist()], *pixels.shape)
    assert filled == rle


def test_an_empty_mask_has_no_outline():
    assert outlines.rings_of({"size": [4, 3], "counts": [5, 0, 7]}) == []


def test_a_mask_is_traced_and_compared_by_its_runs():
    [ring] = outlines.rings_of(square_in_a_vast_image(10))
    assert ring.tolist() == [[5, 7], [15, 7], [15, 17], [5, 17]]
    assert mask_iou(square_in_a_vast_image(10), square_in_a_vast_image(9), SIDE, SIDE) == 0.9


def test_each_part_is_bridged_to_its_nearest():
    parts = [np.array([[x, 0], [x + 1, 0], [x + 1, 1], [x, 1]], float) for x in (0, 10, 20, -10, 30)]
    ring = outlines.joined(parts)
    assert np.hypot(*(ring - np.roll(ring, 1, axis=0)).T).sum() == 5 * 4 + 4 * 2 * 9


def test_the_smallest_rectangle_of_many_points():
    angles = np.linspace(0, 2 * np.pi, 40_000, endpoint=False)
    ellipse = outlines.rotated(np.column_stack([100 * np.cos(angles), 10 * np.sin(angles)]), np.zeros(2), 30)
    expected = outlines.rotated(np.array([[-100, 10], [-100, -10], [100, -10], [100, 10]]), np.zeros(2), 30)
    assert outlines.smallest_rectangle(ellipse) == pytest.approx(expected, abs=0.01)


def test_points_on_a_line_still_give_four_corners():
    assert outlines.smallest_rectangle(np.array([[0.0, 0], [1, 1], [2, 2]])).tolist() == [
        [0, 0],
        [2, 2],
        [2, 2],
        [0, 0],
    ]
