"""Putting the images, and each frame's other files, into the output."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import Storage, parent, stem
from dsguard.core.roles import role_of
from dsguard.core.schemas import JPEG_ENCODINGS
from dsguard.core.wording import reason
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common.adapting import portable
from dsguard.images.decoding import eight_bit, open_image
from dsguard.images.orientation import JPEG_OPTIONS, without_orientation
from dsguard.parallel import Runner, batches
from dsguard.rules.context import labelled_before_rotation
from dsguard.storage import read_each

IMAGE_MODES = ("copy", "link", "symlink")
_BATCH = 16


class Placement(NamedTuple):
    source: str
    destination: Path
    as_jpeg: bool = False
    clears_orientation: bool = False


def write_images(data: Dataset, folder: Path, writer: Writer, mode: str, ledger: Ledger, runner: Runner) -> Dataset:
    """Returns the dataset with each image's new name as its `path`, and no `mode` or `encoding` where those changed."""
    paths, names, encodings = (data.images[name].to_pylist() for name in ("path", "file_name", "encoding"))
    as_jpeg = [writer.needs_jpeg and encoding not in JPEG_ENCODINGS for encoding in encodings]
    # Its boxes are on the stored pixels, and loaders that obey EXIF would turn the object away from them.
    clears = labelled_before_rotation(data).tolist()
    ledger.change("cleared-orientations", sum(clears))
    placements = dict.fromkeys(
        Placement(paths[row], folder / writer.image_folder.format(split=split) / names[row], as_jpeg[row], clears[row])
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


def frame_files_of(data: Dataset) -> dict[int, Sequence[str]]:
    """By the `source_row` of each image that has any."""
    known = data.inventory.frame_files
    images = data.images.select(["source_row", "path", "file"]).to_pylist() if known else []
    return {each["source_row"]: known[key] for each in images if (key := each["path"] or each["file"]) in known}


def write_frame_files(
    data: Dataset,
    files: Mapping[int, Sequence[str]],
    folder: Path,
    writer: Writer,
    mode: str,
    ledger: Ledger,
    runner: Runner,
) -> None:
    rows, names = (data.images[name].to_pylist() for name in ("source_row", "file_name"))
    placements: dict[Path, Placement] = {}
    outside = data.links_outside(path for paths in files.values() for path in paths)
    for split, row in ((split, row) for split, own in data.splits.items() for row in own.tolist() if files):
        for path in files.get(rows[row], ()):
            kind = portable(next(part for part in reversed(parent(path).split("/")) if not role_of(part)))
            place = folder / (writer.frame_folder or "").format(split=split, folder=kind)
            destination = place / (stem(names[row]) + posixpath.splitext(path)[1])
            is_taken = destination in placements or place == folder / writer.image_folder.format(split=split)
            if writer.frame_folder is None or is_taken or destination.exists() or path in outside:
                ledger.lose(f"frame-files:{kind}")
            else:
                placements[destination] = Placement(path, destination)
    task = partial(place_images, data.source.storage, mode)
    list(runner.map(task, batches(list(placements.values()), _BATCH), "Writing other files"))


def place_images(storage: Storage, mode: str, placements: Sequence[Placement], skip_unreadable: bool = False) -> None:
    def place(placement: Placement) -> None:
        source, destination, as_jpeg, clears_orientation = placement
        destination.parent.mkdir(parents=True, exist_ok=True)
        if as_jpeg or clears_orientation:
            content = b"".join(_pieces(storage, source))
            content = without_orientation(content, turn_pixels=False) if clears_orientation else content
            _save_as_jpeg(content, destination) if as_jpeg else destination.write_bytes(content)
        elif mode == "copy" or (real := storage.real_path(source)) is None:
            with suppress(_VanishedError) if skip_unreadable else nullcontext():
                _copy(storage, source, destination)
        else:
            link = os.link if mode == "link" else os.symlink
            link(real, destination)

    list(read_each(storage, place, placements))


class _VanishedError(UsageError):
    """One file cannot be read, as opposed to a whole store."""


def _copy(storage: Storage, path: str, destination: Path) -> None:
    try:
        with destination.open("wb") as copy:
            copy.writelines(_pieces(storage, path))
    except _VanishedError:
        destination.unlink()
        raise


def _pieces(storage: Storage, path: str) -> Iterator[bytes]:
    try:
        yield from storage.pieces(path)
    except OSError as error:
        raise _VanishedError(f"{path} cannot be read: {reason(error)}") from error


def _save_as_jpeg(content: bytes, destination: Path) -> None:
    with open_image(content) as image:
        image.load()
        exif = Image.Exif()
        if image.format != "TIFF" and (orientation := image.getexif().get(ExifTags.Base.Orientation)):
            exif[ExifTags.Base.Orientation] = orientation
        eight_bit(image).save(destination, "JPEG", exif=exif, **JPEG_OPTIONS)
