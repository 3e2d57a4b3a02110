"""Finding pictures that are copies of each other, from their thumbnails.

A perceptual hash proposes pairs through an index, so that not every pair is compared. It cannot decide alone: every
picture of one chessboard has nearly the same hash. The thumbnails are then laid over each other, and a copy differs
nowhere, while a board with other pieces differs where the pieces stand.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from dsguard.core import columns
from dsguard.core.columns import Rows
from dsguard.core.schemas import THUMBNAIL_SIDE

Thumbnails = npt.NDArray[np.uint8]
Hashes = npt.NDArray[np.uint64]
Picture = npt.NDArray[np.floating[Any]]

UNTURNED = "a near"
TURNS = {
    UNTURNED: (1, 1, False),
    "a mirrored": (1, -1, False),
    "an upside-down": (-1, 1, False),
    "a 180-degree rotated": (-1, -1, False),
    "a 90-degree rotated": (1, -1, True),
    "a 270-degree rotated": (-1, 1, True),
}
"""The step down, the step across, and whether the axes then swap."""
_CHUNK_BITS = 16
_MAX_DISTANCE = 16
_PER_BUCKET = 8
_PER_QUERY = 24
_QUERIES_AT_ONCE = 1024
_LEAST_CONTRAST = 2.0  # grey levels; below that a picture is blank, and like every other blank one
_FAINT, _NOISE_PEAK = 0.1, 7
_LEAST_CORRELATION = 0.6  # of two thumbnails that are worth lining up
_MAX_SHIFT = 2  # thumbnail pixels that a camera may have moved
_AXIS = np.arange(THUMBNAIL_SIDE)
_COSINES = np.cos(np.pi * np.outer(np.arange(1, 9), _AXIS + 0.5) / THUMBNAIL_SIDE).astype(np.float32)
_BITS_IN_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


class Similarity(NamedTuple):
    correlation: float
    worst_spot: float
    """The largest local difference after lining the two up, in standard deviations of the picture."""

    @property
    def is_even(self) -> bool:
        """The difference is faint, or is spread all over as noise is. One moved object makes a lone peak."""
        return self.worst_spot <= max(_FAINT, _NOISE_PEAK * float(np.sqrt(1 - self.correlation**2)))


def turned(thumbnails: Thumbnails, turn: str) -> Thumbnails:
    down, across, swaps = TURNS[turn]
    flipped = thumbnails[..., ::down, ::across]
    return flipped.swapaxes(-1, -2) if swaps else flipped


def perceptual_hashes(thumbnails: Thumbnails) -> Hashes:
    """The signs of the 64 lowest frequencies. Neighbouring bits go to different chunks, so each is a fair sample."""
    hashes = np.empty(len(thumbnails), np.uint64)
    for start in range(0, len(thumbnails), 4096):
        spectra = _COSINES @ thumbnails[start : start + 4096].astype(np.float32) @ _COSINES.T
        bits = (spectra > 0).reshape(-1, 4, 2, 4, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 64)
        hashes[start : start + 4096] = np.packbits(bits, axis=1).view(np.uint64).ravel()
    return hashes


def _hamming_distance(first: Hashes, second: Hashes) -> Rows:
    distance: Rows = _BITS_IN_BYTE[(first ^ second).view(np.uint8)].reshape(-1, 8).sum(axis=1)
    return distance


class HashIndex:
    """Hashes at most 7 bits apart are at most 1 bit apart in one of their 4 chunks, and most are up to 12."""

    def __init__(self, hashes: Hashes) -> None:
        self._hashes = hashes
        keys = [self._rotated_to(hashes, chunk) for chunk in range(64 // _CHUNK_BITS)]
        self._orders = [np.argsort(each, kind="stable") for each in keys]
        self._sorted = [each[order] for each, order in zip(keys, self._orders, strict=True)]

    @staticmethod
    def _rotated_to(hashes: Hashes, chunk: int) -> Hashes:
        bits = np.uint64(chunk * _CHUNK_BITS)
        return (hashes << bits) | (hashes >> (np.uint64(64) - bits)) if chunk else hashes

    def near(self, queries: Hashes) -> tuple[Rows, Rows]:
        """Pairs of a query and an indexed position. A crowded bucket gives only the entries around the query's."""
        shift, found = np.uint64(64 - _CHUNK_BITS), []
        changes = np.array([0, *(1 << bit for bit in range(64 - _CHUNK_BITS, 64))], np.uint64)
        for chunk, (order, keys) in enumerate(zip(self._orders, self._sorted, strict=True)):
            probes = (self._rotated_to(queries, chunk)[:, None] ^ changes).ravel()
            around = np.searchsorted(keys, probes)[:, None] + np.arange(-_PER_BUCKET // 2, _PER_BUCKET // 2)
            around = around.clip(0, len(keys) - 1)
            probe, slot = np.nonzero(keys[around] >> shift == (probes >> shift)[:, None])
            found.append(probe // len(changes) * len(keys) + order[around[probe, slot]])
        query, entry = np.divmod(columns.distinct(np.concatenate(found)), len(self._hashes))
        distance = _hamming_distance(queries[query], self._hashes[entry])
        ranked = np.lexsort((distance, query))
        query, entry, distance = query[ranked], entry[ranked], distance[ranked]
        is_close = (distance <= _MAX_DISTANCE) & (np.arange(len(query)) - np.searchsorted(query, query) < _PER_QUERY)
        return query[is_close], entry[is_close]


def _standardised(thumbnails: Thumbnails) -> Picture:
    """With no mean and unit variance, so that brightness and contrast do not count. A blank picture is all zeros."""
    pixels = thumbnails.astype(np.float32)
    pixels -= pixels.mean(axis=(-2, -1), keepdims=True)
    spread = pixels.std(axis=(-2, -1), keepdims=True)
    return pixels / np.where(spread < _LEAST_CONTRAST, np.float32(np.inf), spread)


def likely_copies(queries: Thumbnails, others: Thumbnails, rows: tuple[Rows, Rows]) -> Iterator[tuple[int, int, str]]:
    """For each query that has one, the most similar of the others, and how the query must be turned to match it.

    `rows` number the two, so that no image is matched with itself.
    """
    index = HashIndex(perceptual_hashes(others))
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        best: dict[int, tuple[float, int, str]] = {}
        for turn in TURNS:
            batch = turned(queries[start : start + _QUERIES_AT_ONCE], turn)
            query, entry = index.near(perceptual_hashes(batch))
            correlation = (_standardised(batch)[query] * _standardised(others[entry])).mean(axis=(1, 2))
            is_other = rows[0][start + query] != rows[1][entry]
            for at in np.flatnonzero((correlation > _LEAST_CORRELATION) & is_other).tolist():
                candidate = float(correlation[at]), int(entry[at]), turn
                best[int(query[at])] = max(best.get(int(query[at]), candidate), candidate)
        for query_at, (_, entry_at, turn) in sorted(best.items()):
            yield start + query_at, entry_at, turn


def are_unrelated(first: Thumbnails, second: Thumbnails) -> bool:
    """Much quicker than `compare`."""
    return bool(_standardised(np.stack([first, second])).prod(axis=0).mean() <= _LEAST_CORRELATION)


def _smoothed(picture: Picture) -> Picture:
    rows = (picture[:-2] + 2 * picture[1:-1] + picture[2:]) / 4
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 4


def compare(first: Thumbnails, second: Thumbnails) -> Similarity:
    """Line two thumbnails up by whole pixels, then by a least-squares shift and zoom, and see what is left."""
    one, other = _smoothed(_standardised(first)), _smoothed(_standardised(second))
    if not (one.any() and other.any()):
        return Similarity(0, np.inf)

    def crop(picture: Picture, down: int, across: int) -> Picture:
        return picture[max(down, 0) : len(picture) + min(down, 0), max(across, 0) : len(picture) + min(across, 0)]

    shifts = product(range(-_MAX_SHIFT, _MAX_SHIFT + 1), repeat=2)
    overlaps = ((crop(one, down, across), crop(other, -down, -across)) for down, across in shifts)
    one, other = min(overlaps, key=lambda pair: float(np.var(pair[0] - pair[1])))
    slope_y, slope_x = np.gradient((one + other) / 2)
    y, x = np.indices(one.shape)
    terms = np.stack([one, np.ones_like(one), slope_x, slope_y, slope_x * x, slope_y * y]).reshape(6, -1).T
    rest = other.ravel() - terms @ np.linalg.lstsq(terms, other.ravel(), rcond=None)[0]
    spread = max(float(other.std()), 1e-6)
    return Similarity(float(np.sqrt(max(0, 1 - rest.var() / spread**2))), float(np.abs(rest).max()) / spread)
