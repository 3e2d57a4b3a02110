"""Images that are far more blurred, dark or bright than the rest of their dataset."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
from PIL import Image

from dsguard.auditing.arrays import Array
from dsguard.auditing.contents import content_of
from dsguard.auditing.findings import Suspicion
from dsguard.auditing.samples import has_pixels
from dsguard.core.files import Storage
from dsguard.images.decoding import eight_bit, open_image
from dsguard.parallel import Runner, batches
from dsguard.rules.context import Context
from dsguard.rules.suspicions import poor_image

LEAST_IMAGES = 8
_SIDE = 384
_COARSER = 4
_BATCH = 32
_DEVIATIONS = 4
_FAULTS = (("blurred", "fine detail", 2.3), ("dark", "light", 2.5), ("bright", "shade", 2.5))
"""Each with what it lacks, and how many times less of that than usual it must have."""


def _edges(image: Image.Image) -> float:
    """Of the strongest edges, so that a sharp object on a plain ground is sharp."""
    pixels = np.pad(np.asarray(image), 1, "edge")
    around = pixels[:-2, 1:-1] + pixels[2:, 1:-1] + pixels[1:-1, :-2] + pixels[1:-1, 2:]
    return float(np.quantile(np.abs(4 * pixels[1:-1, 1:-1] - around), 0.995)) + 1


def _measure(content: bytes) -> tuple[float, float, float]:
    with warnings.catch_warnings(action="ignore"), open_image(content) as image:  # Pillow warns of odd metadata
        image.draft("L", (_SIDE, _SIDE))
        grey = eight_bit(image).convert("L")
    grey.thumbnail((_SIDE, _SIDE))
    darkest, brightest = np.quantile(np.asarray(grey), (0.02, 0.98))
    fine = grey.convert("F")
    return _edges(fine) / _edges(fine.reduce(_COARSER)), brightest + 1, 256 - darkest


def _measure_all(storage: Storage, files: Sequence[tuple[str, int]]) -> list[tuple[float, float, float]]:
    return [_measure(content_of(storage, *each)) for each in files]


def poor_images(context: Context, runner: Runner, remarks: list[str]) -> Iterator[Suspicion]:
    images = context.data.images
    rows = np.flatnonzero(has_pixels(context))
    if len(rows) < LEAST_IMAGES:
        remarks.append(f"poor-image did not look: it needs the pixels of {LEAST_IMAGES} images to compare")
        return
    task = partial(_measure_all, context.data.source.storage)
    files = list(zip(*(images[name].take(rows).to_pylist() for name in ("path", "digest")), strict=True))
    with closing(runner.map(task, batches(files, _BATCH), "Measuring sharpness")) as results:
        lacks = -np.log([each for batch in results for each in batch])
    lacks -= np.median(lacks, axis=0)
    deviations = 1.48 * np.median(np.abs(lacks), axis=0)  # as a standard deviation, which outliers do not move
    excess: Array = lacks / np.maximum(_DEVIATIONS * deviations, np.log([times for *_, times in _FAULTS]))
    for at in np.flatnonzero(excess.max(axis=1) > 0.5):
        fault, lacking, _ = _FAULTS[kind := excess[at].argmax()]
        detail = f"is {fault}: it has {np.exp(-lacks[at, kind]):.0%} of the usual {lacking}"
        yield Suspicion(poor_image, rows[at], 1 / (1 + excess[at, kind] ** -4), detail=detail)
