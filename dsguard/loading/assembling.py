"""Reading a recognised dataset's labels, and joining them with what its image files show."""

import os
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.files import parent, stem
from dsguard.core.options import PathLike, ReadOptions
from dsguard.images.index import ImageIndex
from dsguard.loading.nearby import find_nearby
from dsguard.loading.pairing import locate_images
from dsguard.loading.recognising import recognise
from dsguard.parallel import Runner
from dsguard.rules.records import DEAD_LINK, unreadable_file
from dsguard.storage import DatasetPath

if TYPE_CHECKING:
    from dsguard.images.decoding import ImageFacts

_NAMES_TO_TRY = 200


def load_dataset(
    path: PathLike, options: ReadOptions, runner: Runner, scanned: "dict[str, ImageFacts] | None" = None
) -> Dataset:
    """`scanned` remembers the images from one call to the next, for a caller that knows them to be the same."""
    tree, chosen, found = recognise(path, options, runner)
    data = chosen.read(replace(tree, format=chosen), found)
    columns.release_freed_memory()
    data = data.with_inventory(passed_over={place or ".": why for place, why in sorted(found.passed_over.items())})
    unreadable, index = dict(tree.listing.unreadable), None
    if not options.labels_only:
        listing = tree.storage.walk(tree.storage.relative(options.images)) if options.images else tree.listing
        unreadable |= listing.unreadable
        index = ImageIndex(listing)
        data = locate_images(data, index, whole_dataset=not tree.only_file)
        if not (index.paths or options.images or tree.only_file or tree.config_file) and os.path.isdir(data.root):
            data = _with_images_hint(data)
    if chosen.add_images:
        data = chosen.add_images(data, index)
    if index is not None:
        from dsguard.loading.scan import scan_images  # with the decoders, which --labels-only does without

        data = scan_images(data, runner, {} if scanned is None else scanned, options.cache)
    if not tree.only_file:
        faults = [unreadable_file.in_file(f"it cannot be listed or read: {why}", at) for at, why in unreadable.items()]
        faults += [DEAD_LINK.in_file(f"the link {why}", at) for at, why in tree.listing.dead_links.items()]
        data = data.with_diagnostics(faults)
    return _with_image_sizes(data)


def _with_image_sizes(data: Dataset) -> Dataset:
    """Boxes were drawn on an image of the declared size, if there is a believable one."""
    declared, actual = (
        np.array([columns.floats(data.images[f"{kind}_{side}"]) for side in ("width", "height")])
        for kind in ("declared", "actual")
    )
    width, height = np.where(((declared > 0) & np.isfinite(declared)).all(axis=0), declared, actual)
    return data.with_image_sizes(width, height)


def _with_images_hint(data: Dataset) -> Dataset:
    """The root is the folder that was given, so images above it are pointed out and not used."""
    by_stated_name = data.source.format.states_image_paths
    stated = filter(None, data.images["file_name" if by_stated_name else "file"][:_NAMES_TO_TRY].to_pylist())
    root = DatasetPath.named(data.root)
    nearby = find_nearby(root, [name if by_stated_name else stem(name) for name in stated], by_stated_name)
    if nearby is None or nearby[0] == root:
        return data
    folder = os.path.relpath(nearby[0].path / parent(nearby[2]))
    remark = f"no image was found here, and some of that name are in {folder}: pass --images {shlex.quote(folder)}"
    return data.with_remarks(remark)
