import numpy as np
import pytest

from dsguard.core.boxes import BoxFormat

CORNERS = (10, 20, 40, 60)


@pytest.mark.parametrize(
    ("box_format", "stated", "sides"),
    [
        (BoxFormat("xyxy"), (10, 20, 40, 60), (30, 40)),
        (BoxFormat("xywh"), (10, 20, 30, 40), (30, 40)),
        (BoxFormat("cxcywh"), (25, 40, 30, 40), (30, 40)),
        (BoxFormat("xyxy", origin=1), (11, 21, 40, 60), (29, 39)),  # the VOC devkit's, as loaders measure it
        (BoxFormat("xywh", origin=1), (11, 21, 30, 40), (30, 40)),  # MOT's
    ],
)
def test_layout_and_origin_are_independent(box_format, stated, sides):
    assert box_format.to_corners(np.array(stated)) == CORNERS
    assert box_format.from_corners(np.array(CORNERS)) == stated
    assert box_format.sides(stated) == sides
