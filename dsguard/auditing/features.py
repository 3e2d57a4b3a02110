"""The model's features of each image and each box. They are kept on disk, so memory holds one image's at a time.

A file is named by the content of the model and of the image. So a renamed, converted or repaired copy of a dataset
finds its features, and a run that is interrupted loses only the image that it was on.
"""

import os
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dsguard.auditing.arrays import Array
from dsguard.auditing.contents import content_of
from dsguard.auditing.model import Model
from dsguard.auditing.samples import Sample
from dsguard.core import columns
from dsguard.core.errors import UsageError
from dsguard.core.wording import reason
from dsguard.images.cache import SECONDS_KEPT_UNUSED, cache_folder
from dsguard.operations.viewing.drawing import picture_of
from dsguard.parallel import Progress
from dsguard.rules.context import Context

if TYPE_CHECKING:
    from dsguard.auditing.backbone import Backbone

_LAYOUT = 1  # raise it when the backbone would give other numbers for the same picture
_BOX_STEPS = 4096  # boxes that agree to one part in this many share a crop
_LARGEST_BYTE = 127


def _key(boxes: Array) -> list[tuple[int, ...]]:
    return list(map(tuple, np.round(boxes * _BOX_STEPS).astype(int).tolist()))


class Features:
    def __init__(self, context: Context, model: Model, device: str, folder: Path) -> None:
        self._context, self._model, self._device, self._folder = context, model, device, folder
        self._digests = columns.integers(context.data.images["digest"]).view(np.uint64)

    @cached_property
    def _backbone(self) -> "Backbone":
        from dsguard.auditing.backbone import Backbone  # torch takes seconds to import, and a second run needs none

        return Backbone(self._model, self._device)

    def compute(self, samples: Sequence[Sample], progress: Progress) -> None:
        """Those that are not on disk yet."""
        with progress("Reading cached features", len(samples)) as advance:
            lacking = []
            for sample in samples:
                lacking += [] if self._is_complete(sample) else [sample]
                advance(1)
        if not lacking:
            return
        with progress("Loading the model", 0):
            backbone = self._backbone
        with progress("Looking at the images", len(lacking)) as advance:
            for sample in lacking:
                self._complete(sample, backbone)
                advance(1)

    def grid(self, sample: Sample) -> Array:
        """Rows by columns by channels."""
        stored = self._read(sample, "grid", "scale") or self._complete(sample, self._backbone)
        grid: Array = stored["grid"] * stored["scale"]
        return grid

    def crops(self, sample: Sample) -> Array:
        """A row for each of its boxes."""
        stored = self._read(sample, "boxes", "crops")
        # A run on other labels of the same picture may have written the file last.
        known = _crops_in(stored if _has_crops(stored, sample) else self._complete(sample, self._backbone))
        return np.array([known[box] for box in _key(sample.boxes)], np.float32)

    def _path(self, sample: Sample) -> Path:
        turn = "-stored" if self._context.declared_before_rotation[sample.row] else ""
        return self._folder / f"{self._digests[sample.row]:016x}{turn}.npz"

    def _read(self, sample: Sample, *names: str) -> dict[str, Array]:
        """Empty if the file is missing or damaged."""
        try:
            with np.load(self._path(sample)) as file:
                return {name: file[name] for name in names or file}
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return {}

    def _is_complete(self, sample: Sample) -> bool:
        stored = self._read(sample)
        with suppress(OSError):
            os.utime(self._path(sample))  # marks it as used
        return _has_crops(stored, sample)

    def _complete(self, sample: Sample, backbone: "Backbone") -> dict[str, Array]:
        data = self._context.data
        path, digest = (data.images[name][sample.row].as_py() for name in ("path", "digest"))
        picture = picture_of(data, sample.row, content_of(data.source.storage, path, digest))
        stored = self._read(sample)
        known, wanted = _crops_in(stored) if stored else {}, _key(sample.boxes)
        if not stored:
            grid = backbone.grid(picture)
            scale = np.abs(grid).max(axis=2, keepdims=True).clip(1e-6) / _LARGEST_BYTE
            stored = {"grid": np.round(grid / scale).astype(np.int8), "scale": scale}
        if new := sorted(set(wanted) - known.keys()):
            boxes = np.array(new) / _BOX_STEPS
            boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1 / _BOX_STEPS)
            known |= zip(new, backbone.crops(picture, boxes), strict=True)
        stored |= {"boxes": np.array(list(known), np.int16), "crops": np.array(list(known.values()), np.float16)}
        self._write(self._path(sample), stored)
        return stored

    def _write(self, path: Path, stored: dict[str, Array]) -> None:
        """Whole or not at all, and for its owner alone, since the images may be private."""
        try:
            descriptor, name = tempfile.mkstemp(".part", dir=self._folder)
            try:
                with open(descriptor, "wb") as file:
                    np.savez(file, **stored)  # type: ignore[arg-type]
                os.replace(name, path)
            finally:
                Path(name).unlink(missing_ok=True)
        except OSError as error:
            raise _unwritable(self._folder, error) from error


def _crops_in(stored: dict[str, Array]) -> dict[tuple[int, ...], Array]:
    return dict(zip(map(tuple, stored["boxes"].tolist()), stored["crops"], strict=True))


def _has_crops(stored: dict[str, Array], sample: Sample) -> bool:
    return bool(stored) and set(_key(sample.boxes)) <= _crops_in(stored).keys()


def _unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(f"cannot keep features in {folder}: {reason(error)}. DSGUARD_CACHE_DIR names another folder")


@contextmanager
def feature_folder(model: Model, is_cached: bool) -> Iterator[Path]:
    if not is_cached:
        with tempfile.TemporaryDirectory(prefix="dsguard-") as name:
            yield Path(name)
        return
    folder = cache_folder("features") / f"{model.digest}-{_LAYOUT}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error
    yield folder
    for path in folder.parent.glob(f"{'[0-9a-f]' * 16}-*/*"):
        with suppress(OSError):
            if path.suffix in (".npz", ".part") and time.time() - path.stat().st_mtime > SECONDS_KEPT_UNUSED:
                path.unlink()
