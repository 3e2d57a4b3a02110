"""What makes a polygon, an RLE mask or a list of keypoints unusable, whatever image it is in."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from dsguard.core import limits
from dsguard.core.schemas import MaskType
from dsguard.core.wording import counted, number, shortened

_LARGEST_DRAWN = 60_000  # width plus height
_MAX_RUN_CHARACTERS = 7  # 35 bits, more than the 32 that pycocotools counts in


class MaskFacts(NamedTuple):
    type: MaskType
    defect: str | None = None
    height: float | None = None
    width: float | None = None
    extent: tuple[float, float, float, float] | None = None


def inspect_mask(segmentation: Any) -> MaskFacts:
    """The facts about a COCO `segmentation`, as JSON gave it."""
    if segmentation is None or segmentation == []:
        return MaskFacts(MaskType.NONE)
    if isinstance(segmentation, dict):
        return _inspect_rle(segmentation)
    if defect := _polygon_defect(segmentation):
        return MaskFacts(MaskType.POLYGON, defect)
    xs, ys = ([value for polygon in segmentation for value in polygon[axis::2]] for axis in (0, 1))
    return MaskFacts(MaskType.POLYGON, extent=(min(xs), min(ys), max(xs), max(ys)))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_finite(value: float) -> bool:
    return -1e38 < value < 1e38  # in the float32 that trainers use


def _polygon_defect(polygons: Any) -> str | None:
    if not isinstance(polygons, list):
        return f"segmentation is {shortened(repr(polygons), 30)}, not a list of polygons"
    for position, polygon in enumerate(polygons, 1):
        name = "the polygon" if len(polygons) == 1 else f"polygon {position} of {len(polygons)}"
        if not isinstance(polygon, list):
            return "segmentation is not a list of lists: write [[x, y, …]]"
        if any(isinstance(value, list) for value in polygon):
            return f"{name} is a list of points, not a flat list of x and y"
        if not all(map(_is_number, polygon)):
            return f"{name} holds a value that is not a number"
        if len(polygon) % 2:
            return f"{name} has an odd count of numbers, {len(polygon)}"
        if len(polygon) < 6:
            return f"{name} has {counted(len(polygon) // 2, '{point|points}')}, and needs 3"
        if not all(map(_is_finite, polygon)):
            return f"{name} holds a number that is not finite"
    return None


def _inspect_rle(rle: dict[str, Any]) -> MaskFacts:
    size, counts = rle.get("size"), rle.get("counts")
    if not (isinstance(size, list) and len(size) == 2 and all(_is_count(side) for side in size)):
        return MaskFacts(MaskType.RLE, "the RLE has no size of the form [height, width]")
    height, width = map(int, size)
    runs = rle_runs(counts)
    if height * width > limits.IMAGE_PIXELS:
        defect = f"the RLE is {width}x{height}, over the limit of {limits.IMAGE_PIXELS:,} pixels"
    elif runs is None:
        defect = "the RLE's counts are neither run lengths nor pycocotools' compressed text"
    elif (total := int(runs.sum())) != height * width:
        defect = f"the runs add up to {total:,} pixels, and the size {width}x{height} has {height * width:,}"
    else:
        x0, y0, x1, y1 = extents_of_runs([runs], [height]).ravel().tolist()
        return MaskFacts(MaskType.RLE, None, height, width, (x0, y0, x1, y1) if x1 > 0 else None)
    return MaskFacts(MaskType.RLE, defect, height, width)


def extents_of_runs(masks: Sequence[npt.NDArray[Any]], heights: Sequence[int]) -> npt.NDArray[np.float64]:
    """The four sides around each mask, or NaN. Runs go down the columns, and every second one is the object."""
    lengths = np.concatenate([runs[1::2] for runs in masks])
    ends = np.concatenate([runs.cumsum()[1::2] for runs in masks])
    owners = np.repeat(np.arange(len(masks)), [len(runs) // 2 for runs in masks])
    if not (is_filled := lengths > 0).all():
        lengths, ends, owners = lengths[is_filled], ends[is_filled], owners[is_filled]
    height, found = np.asarray(heights, np.int64)[owners], np.full((4, len(masks)), np.nan)
    if not len(owners):
        return found
    x0, y0 = np.divmod(ends - lengths, height)
    wraps, firsts = y0 + lengths > height, np.flatnonzero(np.diff(owners, prepend=-1))
    lasts = np.append(firsts[1:], len(owners)) - 1
    top = np.minimum.reduceat(np.where(wraps, 0, y0), firsts)
    bottom = np.maximum.reduceat(np.minimum(y0 + lengths, height), firsts)
    found[:, owners[firsts]] = x0[firsts], top, (ends[lasts] - 1) // height[lasts] + 1, bottom
    return found


def _is_count(value: Any) -> bool:
    return _is_number(value) and 0 <= value < 2**32 and value == int(value)


def rle_runs(counts: Any) -> npt.NDArray[np.int64] | None:
    """The run lengths, or None if `counts` is not valid. pycocotools trusts them, and hangs on bad ones."""
    if isinstance(counts, str):
        runs = _decompress(counts)
    elif isinstance(counts, list) and set(map(type, counts)) <= {int}:
        return whole_runs(counts)
    else:
        runs = np.array(counts, np.int64) if isinstance(counts, list) and all(map(_is_count, counts)) else None
    return None if runs is None or (runs < 0).any() else runs


def whole_runs(counts: list[int]) -> npt.NDArray[np.int64] | None:
    try:
        return np.frombuffer(struct.pack(f"{len(counts)}I", *counts), np.uint32).astype(np.int64)
    except struct.error:  # negative, or beyond 32 bits
        return None


def _decompress(text: str) -> npt.NDArray[np.int64] | None:
    """Each character holds 5 bits and a "more" bit. From the fourth on, a run adds to the one two before."""
    if not text.isascii():
        return None
    digits = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not len(digits):
        return digits
    if digits.min() < 0 or digits.max() > 63 or digits[-1] & 32:
        return None
    ends = np.flatnonzero(digits & 32 == 0) + 1
    lengths = np.diff(ends, prepend=0)
    if lengths.max() > _MAX_RUN_CHARACTERS:
        return None
    places = np.arange(len(digits)) - np.repeat(ends - lengths, lengths)
    runs = np.add.reduceat((digits & 31) << (5 * places), ends - lengths)
    runs -= ((digits[ends - 1] >> 4) & 1) << (5 * lengths)  # the last character's top bit is the sign
    runs[1::2] = np.cumsum(runs[1::2])
    runs[2::2] = np.cumsum(runs[2::2])
    return runs


def keypoint_defect(keypoints: Any) -> str | None:
    if not (isinstance(keypoints, list) and set(map(type, keypoints)) <= {int, float}):
        return "keypoints is not a flat list of numbers"
    if len(keypoints) % 3:
        return f"keypoints has {len(keypoints)} numbers, not an x, a y and a visibility for each"
    if not all(map(_is_finite, keypoints)):
        return "a keypoint is not finite"
    for position, visibility in enumerate(keypoints[2::3], 1):
        if visibility not in (0, 1, 2):
            return f"keypoint {position} has the visibility {number(visibility)}, not 0, 1 or 2"
    return None


def _encoded(segmentation: Any, width: float, height: float) -> dict[str, Any] | None:
    """As pycocotools' RLE. None unless it is a valid mask for an image of this size."""
    facts = inspect_mask(segmentation)
    if facts.defect or facts.type is MaskType.NONE or not 1 <= width * height <= limits.IMAGE_PIXELS:
        return None
    from pycocotools import mask

    size = [int(height), int(width)]
    if facts.type is MaskType.RLE:
        runs = {"size": size, "counts": rle_runs(segmentation["counts"])}
        return dict(mask.frPyObjects(runs, *size)) if segmentation["size"] == size else None
    reach = 2 * max(size)  # it walks every edge pixel by pixel
    return dict(mask.merge(mask.frPyObjects([np.clip(ring, -reach, reach).tolist() for ring in segmentation], *size)))


def mask_pixels(segmentation: Any, width: float, height: float) -> npt.NDArray[np.bool_] | None:
    """None unless it is a valid mask for an image of this size."""
    from pycocotools import mask

    return None if (rle := _encoded(segmentation, width, height)) is None else mask.decode(rle).astype(bool)


def mask_iou(first: Any, second: Any, width: float, height: float) -> float:
    """0 if either cannot be drawn. It is counted in runs, so a small mask in a large image costs little."""
    from pycocotools import mask

    both = [_encoded(each, width, height) for each in (first, second)]
    if None in both:
        return 0
    return float(mask.area(mask.merge(both, intersect=True)) / max(mask.area(mask.merge(both)), 1))


def mask_area(segmentation: Any) -> float | None:
    """The pixels that a valid mask covers, or None where there is no mask."""
    if isinstance(segmentation, dict):
        runs = rle_runs(segmentation["counts"])
        return None if runs is None else float(runs[1::2].sum())
    rings = [np.array(ring, float).reshape(-1, 2).T for ring in segmentation or ()]
    areas = [abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2 for x, y in rings]
    if not rings:
        return None
    points = np.concatenate(rings, axis=1)
    corner, sides = points.min(axis=1, keepdims=True), np.ptp(points, axis=1)
    if sum(areas) > sides.prod() + 1 and sides.sum() < _LARGEST_DRAWN:  # the rings overlap, so count their pixels
        from pycocotools import mask as coco_mask

        width, height = np.ceil(sides).astype(int).tolist()
        drawn = coco_mask.frPyObjects([(ring - corner).T.ravel().tolist() for ring in rings], height, width)
        return float(coco_mask.area(coco_mask.merge(drawn)))
    return round(float(sum(areas)), 4)


def extents(points: npt.NDArray[np.float64], counts: npt.NDArray[np.int64]) -> npt.NDArray[np.float64]:
    """The corners around each of many shapes, from their x and y end to end and how many numbers each has."""
    axes, starts = (points[::2].copy(), points[1::2].copy()), (np.cumsum(counts) - counts) // 2
    if not len(starts):
        return np.empty((0, 4))
    return np.array([reduce.reduceat(axis, starts) for reduce in (np.minimum, np.maximum) for axis in axes]).T
