"""A dataset as two data frames, with NaN for whatever cannot be measured truthfully, and an account of why."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.statistics import LeftOut
from dsguard.rules.context import Context


class Measurements(NamedTuple):
    images: pd.DataFrame
    """`width`, `height` and `boxes` of every image, by its row."""
    boxes: pd.DataFrame
    """The boxes that count, by their row: `image`, `label`, and the columns of `_geometry`."""
    class_names: list[str]
    """By label: the trained classes, then those that `--classes` does not list."""
    left_out: LeftOut


@np.errstate(all="ignore")
def measure(context: Context) -> Measurements:
    data, (labels, class_names) = context.data, _labels(context)
    counted, uncounted = _exclude(
        np.ones(len(labels), bool),
        ignore_regions=data.is_region | context.labelling.regions,
        dropped_boxes=~context.kept,
        boxes_without_image=data.image_rows == NO_ROW,
        boxes_without_class=labels == NO_ROW,
    )
    measured, unmeasured = _exclude(counted, crowds=data.is_crowd, faulty_boxes=~context.boxes.usable)
    _, partly_measured = _exclude(
        measured,
        boxes_without_pixel_size=context.boxes.is_nominal,
        boxes_without_image_size=np.isnan(context.boxes.image_width),
    )
    geometry = {name: np.where(measured, values, np.nan)[counted] for name, values in _geometry(context).items()}
    boxes = pd.DataFrame({"image": data.image_rows[counted], "label": labels[counted], **geometry}, copy=False)
    boxes.index = np.flatnonzero(counted)
    images = _image_sizes(context).assign(boxes=context.per_image(counted))
    left_out = LeftOut(
        unreadable=data.unread_count,
        images_without_size=int(images["width"].isna().sum()),
        **uncounted,
        **unmeasured,
        **partly_measured,
    )
    return Measurements(images, boxes, class_names, left_out)


def _exclude(among: BoolArray, **reasons: BoolArray) -> tuple[BoolArray, dict[str, int]]:
    """The rows for which no reason holds, and how many each reason took out in its turn."""
    counts = {}
    for reason, holds in reasons.items():
        counts[reason], among = int((among & holds).sum()), among & ~holds
    return among, counts


def _labels(context: Context) -> tuple[Rows, list[str]]:
    """An unlisted class that is not dropped still reaches the trainer, so it gets a label after the listed ones."""
    data, labelling = context.data, context.labelling
    unlisted, labels = labelling.unlisted & context.kept, labelling.labels.copy()
    classes, positions = np.unique(data.class_rows[unlisted], return_inverse=True)
    labels[unlisted] = len(labelling.names) + positions
    return labels, [*labelling.names, *(data.class_names[row] for row in classes)]


def _geometry(context: Context) -> dict[str, Floats]:
    """Of the part of each box that is inside its image."""
    boxes, (x0, y0, x1, y1) = context.boxes, context.boxes.clipped()
    width, height = x1 - x0, y1 - y0
    in_pixels = {
        "size": np.sqrt(width * height),
        "aspect_ratio": width / height,
        "resized_side": np.minimum(width, height) * context.resize_factor,
    }
    return {
        **{name: np.where(boxes.is_nominal, np.nan, values) for name, values in in_pixels.items()},
        "relative_size": np.sqrt(width / boxes.image_width * height / boxes.image_height),
        "centre_x": (x0 + x1) / 2 / boxes.image_width,
        "centre_y": (y0 + y1) / 2 / boxes.image_height,
    }


def _image_sizes(context: Context) -> pd.DataFrame:
    """The file's own size where it was opened, and else a believable declared one."""
    actual, stated = map(np.column_stack, (context.data.image_sizes("actual"), context.data.image_sizes()))
    return pd.DataFrame(np.where(np.isnan(actual), stated, actual), columns=["width", "height"])
