"""The columns of a dataset's three tables. Any of them may be null, because bad data has to fit."""

import struct
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from dsguard.core.columns import REPEATED_TEXT, TEXT, nullable


class TableName(StrEnum):
    IMAGES = "images"
    ANNOTATIONS = "annotations"
    CATEGORIES = "categories"


class MaskType(IntEnum):
    NONE = 0
    POLYGON = 1
    RLE = 2


QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""

JPEG_ENCODINGS = ("JPEG", "MPO")
THUMBNAIL_SIDE = 32
LARGEST_SAFE_ID = 2**53  # evaluation holds ids as float64

_RECORD = {
    "id": pa.int64(),  # as in the source: it may repeat, and is not a training label
    "text_id": TEXT,  # an id that is not a 64-bit integer
    "file": REPEATED_TEXT,  # the label file, relative to the root
    "line": pa.int32(),  # from 1, in text and XML files
    "index": pa.int32(),  # position among its file's records of this kind
    "pointer": TEXT,  # where `index` is not enough to give it
    "source_row": pa.int32(),  # while it is written: its row in the dataset that was checked
    "malformed": pa.bool_(),  # the reader could not understand all of it, and has said so
    "extra": TEXT,  # a JSON object of every other field, as COCO would hold it
}

IMAGES = pa.schema(
    {
        "file_name": TEXT,  # as the labels state it
        "path": TEXT,  # the file that was found, relative to the root
        "split": REPEATED_TEXT,
        "other_splits": pa.list_(TEXT),  # when several lists name one image
        "background": pa.bool_(),  # it has no label file, which in YOLO means that it has no objects
        "width": pa.float64(),  # the frame of its boxes: the declared size, or else the actual one
        "height": pa.float64(),
        "declared_width": pa.float64(),
        "declared_height": pa.float64(),
        "actual_width": pa.float64(),  # as displayed, after EXIF rotation
        "actual_height": pa.float64(),
        "orientation": pa.int8(),  # EXIF, 1 to 8
        "encoding": REPEATED_TEXT,  # Pillow's name for the file's content: JPEG, PNG …
        "mode": REPEATED_TEXT,  # Pillow's: RGB, L …
        "damage": TEXT,  # why it does not decode
        "digest": pa.int64(),  # a hash of the file's bytes
        "thumbnail": pa.large_binary(),  # THUMBNAIL_SIDE squared grey pixels, as displayed
        "blank": pa.bool_(),  # it is one colour, but for noise
        "listed_path": TEXT,  # as a split's list gives it, from the root if its folder was found
        "near_match": TEXT,  # a file that was perhaps meant, when none was found
        "ambiguous_paths": TEXT,  # the images that its label file fits, when there are several
        "correct_name": TEXT,  # what `file_name` should say, when the file was found elsewhere
        "calibration_file": TEXT,
        "point_cloud_file": TEXT,
        **_RECORD,
    }
)

CORNERS = ("x0", "y0", "x1", "y1")
MASK_EXTENT = ("mask_x0", "mask_y0", "mask_x1", "mask_y1")
STATED = ("stated_1", "stated_2", "stated_3", "stated_4")
SIZE_3D = ("height_3d", "width_3d", "length_3d")  # metres
LOCATION_3D = ("x_3d", "y_3d", "z_3d")  # of the centre of the box's floor, in the camera's frame

ANNOTATIONS = pa.schema(
    {
        "image": pa.int32(),  # row of `images`
        "category": pa.int32(),  # row of `categories`; null for an ignore region
        **dict.fromkeys(CORNERS, pa.float64()),  # continuous pixels, from 0 to the image's width
        **dict.fromkeys(STATED, pa.float64()),  # the source's four numbers, in its own box format
        "area": pa.float64(),
        "iscrowd": pa.bool_(),
        "ignore_region": pa.bool_(),  # KITTI's DontCare
        "ignored": pa.bool_(),  # COCO's unofficial `ignore` key, which also stays in `extra`
        "unknown_image": TEXT,  # the reference as written, when it names no image
        "unknown_category": TEXT,
        "segmentation": TEXT,  # JSON, as in COCO
        "mask_type": pa.int8(),
        "mask_defect": TEXT,
        "polygon_points": pa.int32(),  # of a YOLO row
        "mask_width": pa.float64(),  # the size that an RLE states
        "mask_height": pa.float64(),
        **dict.fromkeys(MASK_EXTENT, pa.float64()),  # the box around a valid mask, in pixels
        "keypoints": TEXT,  # JSON, as in COCO
        "keypoint_numbers": pa.int32(),  # three for each keypoint
        "keypoint_defect": TEXT,
        # What only some formats hold. `extra` shows these too, under the source's own names.
        "rotation": pa.float64(),  # degrees clockwise. The corners are those around the rotated shape
        "track": TEXT,
        "score": pa.float64(),
        **dict.fromkeys(("truncated", "occluded", "alpha", *SIZE_3D, *LOCATION_3D, "rotation_y"), pa.float64()),
        **_RECORD,
    }
)

CATEGORIES = pa.schema({"name": TEXT, "supercategory": TEXT, "keypoint_count": pa.int32(), **_RECORD})

_pack_box = struct.Struct("4d").pack


def stated_columns(boxes: Sequence[Sequence[float] | None]) -> dict[str, Any]:
    """The `STATED` columns of these boxes."""
    if all(boxes):
        sides = np.frombuffer(b"".join(starmap(_pack_box, boxes))).reshape(-1, 4).T  # type: ignore[arg-type]
        return dict(zip(STATED, sides, strict=True))
    sides = np.frombuffer(b"".join([_pack_box(*box) if box else bytes(32) for box in boxes])).reshape(-1, 4).T
    unknown = np.array([box is None for box in boxes])
    return {name: nullable(side, unknown) for name, side in zip(STATED, sides, strict=True)}
