"""A mask's outlines: clipped, rotated, joined into one ring of points, or as a rotated rectangle.

shapely is imported where it is used, so that a dataset of boxes does not wait for it.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dsguard.core.columns import Floats, Rows, ranges
from dsguard.core.masks import rle_runs

_PROBES = 32
"""Of a ring's points, about as many are tried for its bridge. The very shortest is not worth a search from each."""


def rings_of(segmentation: Any) -> list[Floats]:
    """The outlines of a valid COCO mask, each an array of points. An RLE's holes are rings too."""
    if not isinstance(segmentation, dict):
        return [np.array(polygon, float).reshape(-1, 2) for polygon in segmentation or ()]
    import shapely

    x, top, bottom = _strips(segmentation)
    shape = shapely.disjoint_subset_union_all(shapely.box(x, top, x + 1, bottom))
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(shape)))
    return [_corners(_clockwise(ring)) for ring in rings]


def _strips(rle: dict[str, Any]) -> tuple[Rows, Rows, Rows]:
    """The column, top and bottom of the object's runs. A run that goes on in the next column is a strip in each."""
    runs, height = rle_runs(rle["counts"]), int(rle["size"][0])
    assert runs is not None
    lengths, ends = runs[1::2], runs.cumsum()[1::2]
    starts, ends = (ends - lengths)[lengths > 0], ends[lengths > 0]
    run, x = ranges(starts // height, (ends - 1) // height - starts // height + 1)
    return x, np.maximum(starts[run] - x * height, 0), np.minimum(ends[run] - x * height, height)


def _clockwise(ring: Any) -> Floats:
    """Of a normalised shapely ring: from its leftmost point, with the object on the right where y runs down."""
    return np.array(ring.coords)[:0:-1]


def _corners(ring: Floats) -> Floats:
    """Without the points along its upright and level sides."""
    around = np.concatenate([ring[-1:], ring, ring[:1]])
    corners: Floats = ring[(around[:-2] != around[2:]).all(axis=1)]
    return corners


def rotated(points: Floats, pivot: Floats, degrees: float) -> Floats:
    """Clockwise on the screen, where y runs down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    found: Floats = pivot + (points - pivot) @ np.array([[cos, sin], [-sin, cos]])
    return found


def clipped(ring: Floats, size: Floats) -> Floats:
    """The part inside the image, by Sutherland-Hodgman. Pieces stay joined along the border, and none may be left.

    shapely clips only valid polygons, and people draw ones that cross themselves.
    """
    if (ring >= 0).all() and (ring <= size).all():
        return ring
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, size[0], -1), (1, size[1], -1)):
        following, depth = np.roll(ring, -1, axis=0), (ring[:, axis] - limit) * sign
        next_depth = np.roll(depth, -1)
        crosses = depth * next_depth < 0
        share = np.divide(depth, depth - next_depth, out=np.zeros(len(ring)), where=crosses)
        crossings = ring + (following - ring) * share[:, None]
        crossings[:, axis] = limit
        ring = np.stack([ring, crossings], axis=1)[np.column_stack([depth >= 0, crosses])]
    return ring


def joined(rings: list[Floats]) -> Floats:
    """One ring that visits all of them, over bridges of no width. Filled, it has the same parts and holes."""
    if len(rings) == 1:
        return rings[0]
    rings = sorted(rings, key=len, reverse=True)
    points, starts = np.concatenate(rings), np.cumsum([0, *map(len, rings)])
    # A linked list, into which a ring is put without moving the others. Each end of a bridge is a stop twice.
    stops, following = list(range(len(points))), list(range(1, len(points) + 1))
    for start, end in pairwise(starts.tolist()):
        following[end - 1] = start
    before = np.argsort(following)
    for here, there in _bridges(points, starts):
        following[before[there]] = len(stops)
        stops += [there, here]
        following += [len(stops) - 1, following[here]]
        following[here] = there
    order = accumulate(stops[1:], lambda at, _: following[at], initial=0)
    return points[[stops[at] for at in order]]


def _bridges(points: Floats, starts: Rows) -> list[tuple[int, int]]:
    """For each ring but the first: the nearest point of any earlier ring, and its own point that is nearest to that."""
    import shapely

    places = shapely.points(points)
    probes = [np.arange(start, end, (end - start) // _PROBES + 1) for start, end in pairwise(starts.tolist())]
    nearest, distances = np.zeros(len(points), int), np.full(len(points), np.inf)

    def search(first: int, end: int) -> None:
        """The later half of these rings in the earlier half, then each half in itself: a tree cannot be added to."""
        if end - first > 1:
            middle = (first + end) // 2
            tree, asked = shapely.STRtree(places[starts[first] : starts[middle]]), np.concatenate(probes[middle:end])
            (_, found), gaps = tree.query_nearest(places[asked], return_distance=True, all_matches=False)
            is_nearer = gaps < distances[asked]
            nearest[asked[is_nearer]], distances[asked[is_nearer]] = starts[first] + found[is_nearer], gaps[is_nearer]
            search(first, middle)
            search(middle, end)

    search(0, len(probes))
    ends = (int(own[distances[own].argmin()]) for own in probes[1:])
    return [(int(nearest[there]), there) for there in ends]


def smallest_rectangle(points: Floats) -> Floats:
    """The four corners, clockwise on the screen from the leftmost. Points on one line give its two ends twice."""
    import shapely

    around = shapely.oriented_envelope(shapely.multipoints(points))
    if not isinstance(around, shapely.Polygon):
        return np.array(around.coords)[[0, -1, -1, 0]]
    # Rounded, or else noise would choose between an upright rectangle's two left corners.
    return _clockwise(shapely.Polygon(np.round(around.exterior.coords, 9)).normalize().exterior)
