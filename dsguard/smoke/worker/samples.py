"""Loading an image and its targets, in torchvision's convention."""

import json
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import torch
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from torch import Tensor

from dsguard.smoke.planning.plan import Sample

MASK_CROP = 28
Masks = Literal["whole", "cropped", "none"]
Target = dict[str, Tensor]
_LARGEST_NOISE = 4096


def load_sample(sample: Sample, row: int, masks: Masks, num_keypoints: int) -> tuple[Tensor, Target]:
    image = _noise(sample) if sample.path is None else _read_image(sample.path, sample)
    height, width = image.shape[1:]
    boxes = torch.tensor(sample.boxes).float()
    target = {
        "boxes": boxes,
        "labels": torch.tensor(sample.labels),
        "image_id": torch.tensor(row),
        "area": (boxes[:, 2:] - boxes[:, :2]).prod(1),
        "iscrowd": torch.zeros(len(boxes), dtype=torch.int64),
    }
    if masks != "none":
        key, shape = ("masks", (height, width)) if masks == "whole" else ("mask_crops", (MASK_CROP,) * 2)
        layers = np.zeros((len(boxes), *shape), np.uint8)
        for layer, box, text in zip(layers, sample.boxes, sample.segmentations, strict=True):
            window = _window(box, width, height)
            mask = _mask(text, window, width, height)
            layer[:] = mask if masks == "whole" else np.asarray(Image.fromarray(mask[window]).resize(shape))
        target[key] = torch.from_numpy(layers)
    if num_keypoints:
        points = np.zeros((len(boxes), num_keypoints * 3), np.float32)
        for own, text in zip(points, sample.keypoints, strict=True):
            numbers = json.loads(text or "[]")[: len(own)]
            own[: len(numbers)] = numbers
        target["keypoints"] = torch.from_numpy(points).view(len(boxes), num_keypoints, 3)
    return image, target


def _read_image(path: str, sample: Sample) -> Tensor:
    Image.MAX_IMAGE_PIXELS = None  # aerial images pass Pillow's limit, and the check has opened this one
    with Image.open(path) as stored:
        displayed = ImageOps.exif_transpose(stored) or stored
        frame = (sample.width, sample.height)
        picture = stored if stored.size == frame != displayed.size else displayed
        return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1).contiguous() / 255


def _noise(sample: Sample) -> Tensor:
    corners = np.nan_to_num(sample.boxes[:, 2:]).max(axis=0, initial=32).clip(max=_LARGEST_NOISE)
    return torch.rand(3, sample.height or int(corners[1]) + 1, sample.width or int(corners[0]) + 1)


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
