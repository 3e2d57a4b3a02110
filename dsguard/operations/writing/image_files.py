"""Putting the image files into the output."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import Storage
from dsguard.core.schemas import JPEG_ENCODINGS
from dsguard.core.wording import reason
from dsguard.formats.base import Ledger, Writer
from dsguard.images.decoding import eight_bit, open_image
from dsguard.parallel import Runner, batches
from dsguard.storage import read_each

IMAGE_MODES = ("copy", "link", "symlink")
_JPEG_QUALITY = 95
_BATCH = 16


class Placement(NamedTuple):
    source: str
    destination: Path
    as_jpeg: bool = False


def write_images(data: Dataset, folder: Path, writer: Writer, mode: str, ledger: Ledger, runner: Runner) -> Dataset:
    """Returns the dataset with each image's new name as its `path`, and no `mode` or `encoding` where those changed."""
    paths, names, encodings = (data.images[name].to_pylist() for name in ("path", "file_name", "encoding"))
    as_jpeg = [writer.needs_jpeg and encoding not in JPEG_ENCODINGS for encoding in encodings]
    placements = dict.fromkeys(
        Placement(paths[row], folder / writer.image_folder.format(split=split) / names[row], as_jpeg[row])
        for split, rows in data.splits.items()
        for row in rows.tolist()
    )
    ledger.lose("re-encoded-images", sum(placement.as_jpeg for placement in placements))
    if mode != "copy":
        ledger.remarks.append(
            "the images are links: a trainer that rewrites one, as Ultralytics can, changes the source"
        )
    task = partial(place_images, data.source.storage, mode)
    list(runner.map(task, batches(list(placements), _BATCH), "Writing images"))
    is_copy = ~np.array(as_jpeg, bool)
    facts = {name: columns.only_where(is_copy, data.images[name].cast(columns.TEXT)) for name in ("mode", "encoding")}
    return data.with_images(path=names, **facts)


def place_images(storage: Storage, mode: str, placements: Sequence[Placement], skip_unreadable: bool = False) -> None:
    def place(placement: Placement) -> None:
        source, destination, as_jpeg = placement
        destination.parent.mkdir(parents=True, exist_ok=True)
        if as_jpeg:
            _save_as_jpeg(_read(storage, source), destination)
        elif mode == "copy" or (real := storage.real_path(source)) is None:
            with suppress(_VanishedError) if skip_unreadable else nullcontext():
                destination.write_bytes(_read(storage, source))
        else:
            link = os.link if mode == "link" else os.symlink
            link(real, destination)

    list(read_each(storage, place, placements))


class _VanishedError(UsageError):
    """One file cannot be read, as opposed to a whole store."""


def _read(storage: Storage, path: str) -> bytes:
    try:
        return storage.read(path)
    except OSError as error:
        raise _VanishedError(f"{path} can no longer be read: {reason(error)}") from error


def _save_as_jpeg(content: bytes, destination: Path) -> None:
    with open_image(content) as image:
        image.load()
        exif = Image.Exif()
        if image.format != "TIFF" and (orientation := image.getexif().get(ExifTags.Base.Orientation)):
            exif[ExifTags.Base.Orientation] = orientation
        eight_bit(image).save(destination, "JPEG", quality=_JPEG_QUALITY, subsampling=0, exif=exif)
