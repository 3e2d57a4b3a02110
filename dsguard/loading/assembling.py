"""Reading a recognised dataset's labels, and joining them with what its image files show."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import BoolArray, Floats
from dsguard.core.dataset import Dataset
from dsguard.core.files import ARCHIVE_SUFFIXES, parent, stem
from dsguard.core.options import PathLike, ReadOptions
from dsguard.core.schemas import QUARTER_TURNS
from dsguard.core.wording import counted, listed
from dsguard.formats.base import Tree
from dsguard.formats.common.text import CODE_PAGE
from dsguard.images.index import ImageIndex
from dsguard.loading.account import WRITTEN_BY_DSGUARD, with_account
from dsguard.loading.copies import compare
from dsguard.loading.frame_files import frame_files
from dsguard.loading.named import as_named
from dsguard.loading.nearby import find_nearby
from dsguard.loading.pairing import locate_images
from dsguard.loading.recognising import recognise
from dsguard.parallel import Runner
from dsguard.rules.records import DEAD_LINK, unreadable_file
from dsguard.storage import DatasetPath

if TYPE_CHECKING:
    from dsguard.images.facts import ImageFacts

_NAMES_TO_TRY = 200


def load_dataset(
    path: PathLike, options: ReadOptions, runner: Runner, scanned: "dict[str, ImageFacts] | None" = None
) -> Dataset:
    """`scanned` remembers the images from one call to the next, for a caller that knows them to be the same."""
    started = time.time_ns()
    reading, copies, passed_over = recognise(path, options, runner)
    tree, chosen, data = reading.tree, reading.format, reading.data.with_inventory(listed_at=started)
    data = as_named(data, options.sources, tree.listing) if options.sources else data
    columns.release_freed_memory()

    unreadable, index = dict(tree.listing.unreadable), None
    if not options.labels_only:
        unreadable |= tree.image_listing.unreadable
        index = ImageIndex(tree.image_listing)
        data = locate_images(data, index, whole_dataset=not tree.only_file)
    if chosen.add_images:
        data = chosen.add_images(data, index)
    if index is not None:
        from dsguard.loading.scan import scan_images  # with the decoders, which --labels-only does without
        from dsguard.loading.strays import with_copies_named

        data = with_copies_named(scan_images(data, runner, {} if scanned is None else scanned, options.cache))
        if len(data.images) and not columns.present(data.images["path"]).any():
            data = data.with_inventory(images_hint=_images_hint(data, tree))
    if not tree.only_file:
        faults = [unreadable_file.in_file(f"it cannot be listed or read: {why}", at) for at, why in unreadable.items()]
        faults += [DEAD_LINK.in_file(f"the link {why}", at) for at, why in tree.listing.dead_links.items()]
        data = data.with_diagnostics(faults)
    data = _with_image_sizes(data)

    differences = [found for copy in copies for found in compare(data, copy.data)]
    data = data.with_diagnostics(differences).with_inventory(unread_label_files=len(differences))
    data = with_account(data, tree, reading.match.files, passed_over)
    others = [*data.inventory.used, *(path for path, why in passed_over.items() if why != WRITTEN_BY_DSGUARD)]
    return data.with_inventory(frame_files=frame_files(data, others)).with_remarks(*encoding_remark(data))


def encoding_remark(data: Dataset) -> Iterator[str]:
    files = defaultdict(list)
    for found in () if data.source.storage.encoding else data.source.diagnostics:
        if found.values and CODE_PAGE in found.values:
            files[found.values[CODE_PAGE]].append(found.file or "")
    if len(files) == 1:
        [(guess, paths)] = files.items()
        count = counted(len(paths), "{file is|files are} not UTF-8, and {was|were} read as")
        yield f"{count} {guess}, which is a guess: if names look wrong, pass --encoding"
    elif files:
        guesses = "; ".join(f"{listed(paths, 2)} as {guess}" for guess, paths in files.items())
        yield f"encodings were guessed differently, so one class may have become several: {guesses}. Pass --encoding"


def _with_image_sizes(data: Dataset) -> Dataset:
    """Boxes were drawn on an image of the declared size, if there is a believable one."""
    declared, actual = np.array(data.image_sizes("declared")), np.array(data.image_sizes("actual"))
    width, height = np.where(((declared > 0) & np.isfinite(declared)).all(axis=0), declared, actual)
    data = data.with_image_sizes(width, height)
    is_stored = _drawn_before_rotation(data)
    return data.with_image_sizes(*np.where(is_stored, (height, width), (width, height))) if is_stored.any() else data


def _drawn_before_rotation(data: Dataset) -> BoolArray:
    """Images that EXIF turns on their side and that declare no size, whose pixel boxes fit only the stored image."""
    is_rotated = np.isin(columns.integers(data.images["orientation"]), QUARTER_TURNS)
    is_open = (
        is_rotated & ~(columns.floats(data.images["declared_width"]) > 0) & (not data.source.box_format.normalised)
    )
    if not is_open.any():
        return is_open
    boxes, (_, _, x1, y1) = data.boxes, data.boxes.corners

    def has_misfit(width: Floats, height: Floats) -> BoolArray:
        return columns.chosen(data.image_rows[(x1 > width + 1) | (y1 > height + 1)], len(is_open))

    return (
        is_open & has_misfit(boxes.image_width, boxes.image_height) & ~has_misfit(boxes.image_height, boxes.image_width)
    )


def _images_hint(data: Dataset, tree: Tree) -> str:
    """The root is the folder that was given, so images above it are pointed out and not used."""
    otherwise = "--images DIR, or --labels-only to check without them."
    if archives := tree.listing.files(*ARCHIVE_SUFFIXES):
        return f"They may be in {listed(archives, 3)}: unpack {'them' if archives[1:] else 'it'}. Or pass {otherwise}"
    if not (tree.options.images or tree.only_file or tree.config_file) and os.path.isdir(data.root):
        by_stated_name = data.source.format.states_image_paths
        stated = filter(None, data.images["file_name" if by_stated_name else "file"][:_NAMES_TO_TRY].to_pylist())
        root = DatasetPath.named(data.root)
        nearby = find_nearby(root, [name if by_stated_name else stem(name) for name in stated], by_stated_name)
        if nearby and nearby[0] != root:
            folder = shlex.quote(os.path.relpath(nearby[0].path / parent(nearby[2])))
            return f"Some of these names are in {folder}: pass --images {folder}"
    return f"Pass {otherwise}"
