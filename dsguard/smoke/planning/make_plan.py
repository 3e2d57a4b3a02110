"""Turning the chosen images and the user's options into a plan for the workers."""

import os
import sys

import numpy as np

from dsguard.core import columns
from dsguard.core.schemas import MaskType
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import Pool
from dsguard.smoke.planning.plan import Plan, Sample
from dsguard.smoke.planning.selection import Schedule
from dsguard.smoke.planning.sending import portable


def make_plan(pool: Pool, schedule: Schedule, options: SmokeOptions) -> Plan:
    checking, annotations = pool.inspection.options, pool.data.annotations
    fed = pool.boxes_in(schedule.images)
    keypoint_numbers = columns.integers(annotations["keypoint_numbers"], null=0)[fed]
    return Plan(
        device=options.device,
        ranks=options.ranks,
        samples=_samples(pool, schedule.images),
        steps=schedule.steps,
        num_classes=pool.num_classes,
        has_masks=bool((columns.integers(annotations["mask_type"])[fed] > MaskType.NONE).any()),
        num_keypoints=int(keypoint_numbers.max(initial=0)) // 3,
        train_size=(round(checking.train_size.short), round(checking.train_size.long)),
        model=portable("model", options.model),
        step=portable("step", options.step),
        amp=options.amp,
        find_unused_parameters=options.find_unused_parameters,
        seed=options.seed,
        import_path=[os.getcwd(), *map(str, sys.path)],
    )


def _samples(pool: Pool, image_rows: list[int]) -> dict[int, Sample]:
    data = pool.data.select(pool.mask_of(image_rows), pool.boxes).with_details()
    rows = pool.boxes_in(image_rows)
    labels = pool.labels[rows].astype(np.int64)
    corners = np.stack([side[rows] for side in pool.corners], axis=1)
    segmentations, keypoints = (data.annotations[name].to_pylist() for name in ("segmentation", "keypoints"))
    images = data.images.select(["path", "file_name", "width", "height"]).to_pylist()
    samples = {}
    for position, (row, image) in enumerate(zip(image_rows, images, strict=True)):
        own = np.flatnonzero(data.image_rows == position)
        path = data.source.storage.local_path(image["path"] or image["file_name"] or "")
        samples[row] = Sample(
            path if data.source.has_images else None,
            _side(image["width"]),
            _side(image["height"]),
            corners[own],
            labels[own],
            [segmentations[index] for index in own],
            [keypoints[index] for index in own],
        )
    return samples


def _side(pixels: float | None) -> int | None:
    return round(pixels) if pixels is not None and 1 <= pixels < np.inf else None
