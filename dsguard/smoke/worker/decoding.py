"""Decoding an image and its targets into arrays. It always runs in dsguard's own interpreter, and needs no torch."""

from __future__ import annotations

import json
import pickle
import sys
from typing import Any

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from dsguard.smoke.planning.plan import Sample
from dsguard.smoke.probe.status import describe

MASK_CROP = 28
_LARGEST_NOISE = 4096


def decode(sample: Sample, masks: str, num_keypoints: int) -> dict[str, npt.NDArray[Any]]:
    """`image`, and the keys of a target. `masks` is `whole`, `cropped` or `none`."""
    boxes = np.array(sample.boxes, np.float64).reshape(-1, 4)
    image = _noise(sample, boxes) if sample.path is None else _read_image(sample.path, sample)
    height, width = image.shape[:2]
    arrays: dict[str, npt.NDArray[Any]] = {"image": image}
    if masks != "none":
        key, shape = ("masks", (height, width)) if masks == "whole" else ("mask_crops", (MASK_CROP,) * 2)
        layers = arrays[key] = np.zeros((len(boxes), *shape), np.uint8)
        for layer, box, text in zip(layers, boxes, sample.segmentations):
            window = _window(box, width, height)
            mask = _mask(text, window, width, height)
            layer[:] = mask if masks == "whole" else np.asarray(Image.fromarray(mask[window]).resize(shape))
    if num_keypoints:
        points = np.zeros((len(boxes), num_keypoints * 3), np.float32)
        for own, text in zip(points, sample.keypoints):
            numbers = json.loads(text or "[]")[: len(own)]
            own[: len(numbers)] = numbers
        arrays["keypoints"] = points.reshape(len(boxes), num_keypoints, 3)
    return arrays


def _read_image(path: str, sample: Sample) -> npt.NDArray[np.uint8]:
    Image.MAX_IMAGE_PIXELS = None  # aerial images pass Pillow's limit, and the check has opened this one
    with Image.open(path) as stored:
        displayed = ImageOps.exif_transpose(stored) or stored
        frame = (sample.width, sample.height)
        picture = stored if stored.size == frame != displayed.size else displayed
        return np.array(picture.convert("RGB"))


def _noise(sample: Sample, boxes: npt.NDArray[np.float64]) -> npt.NDArray[np.uint8]:
    corners = np.nan_to_num(boxes[:, 2:]).max(axis=0, initial=32).clip(max=_LARGEST_NOISE)
    shape = (sample.height or int(corners[1]) + 1, sample.width or int(corners[0]) + 1, 3)
    return np.random.default_rng(len(boxes)).integers(256, size=shape, dtype=np.uint8)


def _window(box: npt.NDArray[np.float64], width: int, height: int) -> tuple[slice, slice]:
    """The pixels that a box covers: at least one."""
    left, top = np.nan_to_num(box[:2]).clip(0, (width - 1, height - 1)).astype(int)
    right, bottom = np.ceil(np.nan_to_num(box[2:])).clip((left + 1, top + 1), (width, height)).astype(int)
    return slice(top, bottom), slice(left, right)


def _mask(text: str | None, window: tuple[slice, slice], width: int, height: int) -> npt.NDArray[np.uint8]:
    """An object that has no mask is given its box."""
    shape: Any = json.loads(text) if text else None
    if not shape:
        mask = np.zeros((height, width), np.uint8)
        mask[window] = 1
        return mask
    if isinstance(shape, list):
        shape = coco_mask.merge(coco_mask.frPyObjects(shape, height, width))
    elif isinstance(shape["counts"], list):
        shape = coco_mask.frPyObjects(shape, height, width)
    return np.ascontiguousarray(coco_mask.decode(shape))


def serve() -> None:
    """For a worker in another interpreter: the arguments of `decode` come in, and plain bytes or an error go out."""
    try:
        arrays = decode(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        sys.exit(describe(error))
    plain = {key: (array.dtype.name, array.shape, bytearray(array.tobytes())) for key, array in arrays.items()}
    pickle.dump(plain, sys.stdout.buffer, protocol=5)
