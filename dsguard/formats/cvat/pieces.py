"""From an object to CVAT's shapes. Each shape is one thing, so an object with several is a group of them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dsguard.core.masks import inspect_mask, rle_runs
from dsguard.core.outlines import box_around, ring_of_box, rotated

SAME_PLACE = 0.02
"""Pixels. CVAT keeps two decimals, and YOLO's six are as fine on an image of 10,000."""


class Piece(NamedTuple):
    tag: str
    geometry: dict[str, str]
    extent: Sequence[float]
    """The corners around it."""
    keypoints: Sequence[Sequence[float]] = ()


def spelled(value: float) -> str:
    return f"{value + 0.0:.6f}".rstrip("0").removesuffix(".")


def around(extents: Sequence[Sequence[float]]) -> list[float]:
    x0, y0, x1, y1 = zip(*extents, strict=True)
    return [min(x0), min(y0), max(x1), max(y1)]


def is_same_box(one: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) <= SAME_PLACE for a, b in zip(one, other, strict=True))


def _box(corners: Sequence[float]) -> Piece:
    return Piece("box", dict(zip(("xtl", "ytl", "xbr", "ybr"), map(spelled, corners), strict=True)), corners)


def rotated_box(ring: Sequence[float]) -> Piece | None:
    """The box with these four corners, if they make a rectangle. The first corner stays the first."""
    if len(ring) != 8:
        return None
    points = np.array(ring, float).reshape(4, 2)
    (ax, ay), (bx, by) = points[1] - points[0], points[3] - points[0]
    points = points if ax * by >= ay * bx else points[[0, 3, 2, 1]]  # clockwise
    across, down = (
        (points[1] - points[0] + points[2] - points[3]) / 2,
        (points[3] - points[0] + points[2] - points[1]) / 2,
    )
    half, centre = np.hypot(*np.transpose([across, down])) / 2, points.mean(axis=0)
    # The longer side gives the angle more exactly.
    angle = math.atan2(across[1], across[0]) if half[0] >= half[1] else math.atan2(-down[0], down[1])
    degrees, corners = round(math.degrees(angle), 6) % 360, np.round([*(centre - half), *(centre + half)], 6)
    upright = ring_of_box(corners)
    turned = np.round(rotated(upright, upright.mean(axis=0), degrees), 6)
    if not half.all() or np.abs(turned - points).max() > SAME_PLACE:
        return None
    geometry = _box(corners.tolist()).geometry | ({"rotation": spelled(degrees)} if degrees else {})
    return Piece("box", geometry, box_around(turned))


def _polygon(ring: Sequence[float]) -> Piece:
    points = np.array(ring, float).reshape(-1, 2)
    text = ";".join(f"{spelled(x)},{spelled(y)}" for x, y in points.tolist())
    return Piece("polygon", {"points": text}, box_around(points))


def _mask(rle: dict[str, Any]) -> Piece | None:
    """COCO's runs go down the columns of the image, and CVAT's along the rows of the mask's own box."""
    extent, runs, height = inspect_mask(rle).extent, rle_runs(rle["counts"]), int(rle["size"][0])
    if extent is None or runs is None:
        return None
    left, top, right, bottom = map(int, extent)
    within = np.diff(runs.cumsum().clip(left * height, right * height), prepend=left * height)
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, within).reshape(-1, height).T[top:bottom].ravel()
    counts = np.diff(np.flatnonzero(np.diff(pixels, prepend=False)), prepend=0, append=len(pixels))
    numbers = {"left": left, "top": top, "width": right - left, "height": bottom - top}
    geometry = {"rle": ", ".join(map(str, counts.tolist()))} | {name: str(value) for name, value in numbers.items()}
    return Piece("mask", geometry, extent)


def _skeleton(keypoints: Sequence[float]) -> Piece | None:
    points = np.array(keypoints, float).reshape(-1, 3)
    labelled = points[points[:, 2] > 0, :2]
    return Piece("skeleton", {}, box_around(labelled), points.tolist()) if len(labelled) else None


def pieces_of(box: Sequence[float], mask: Any, keypoints: Sequence[float] | None, is_oriented: bool) -> list[Piece]:
    """The box is among them unless the others already give it."""
    if isinstance(mask, dict):
        shapes = [_mask(mask)]
    else:
        shapes = [(is_oriented and len(mask) == 1 and rotated_box(ring)) or _polygon(ring) for ring in mask or ()]
    pieces = list(filter(None, [*shapes, _skeleton(keypoints) if keypoints else None]))
    outline = around([piece.extent for piece in pieces]) if pieces else None
    if outline and is_same_box(outline, box) and outline[0] < outline[2] and outline[1] < outline[3]:
        return pieces
    return [_box(box), *pieces]
