"""From a path to a dataset: find the root and the format, read the labels, then find and open the images."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from dsguard.formats import FORMATS
from dsguard.formats.base import Detection, Evidence, Format, Tree
from dsguard.formats.manifest import read_manifest
from dsguard.images.index import ImageIndex
from dsguard.images.locate import locate_images
from dsguard.images.nearby import LEVELS_UP, find_nearby
from dsguard.images.scan import ImageFacts, scan_images
from dsguard.model import columns
from dsguard.model.dataset import Dataset
from dsguard.model.errors import UsageError
from dsguard.model.faults import Fault
from dsguard.model.files import Listing, join, parent, stem
from dsguard.model.options import PathLike, ReadOptions, one_of
from dsguard.model.report import Severity
from dsguard.model.wording import counted, listed
from dsguard.parallel import Runner
from dsguard.storage import LocalStorage, ZipStorage

_NAMES_TO_TRY = 200


def load_dataset(
    path: PathLike, options: ReadOptions, runner: Runner, scanned: dict[str, ImageFacts] | None = None
) -> Dataset:
    """`scanned` remembers the images from one call to the next, for a caller that knows them to be the same."""
    options = replace(options, format=one_of("--format", options.format, ["auto", *FORMATS]))
    if options.images is not None and not os.path.isdir(options.images):
        raise UsageError(f"--images {os.fspath(options.images)} is not a folder")
    if os.path.isdir(path) or (os.path.isfile(path) and os.fspath(path).lower().endswith(".zip")):
        tree, chosen, found = _open_folder(Path(path), options, runner)
    elif os.path.exists(path):
        tree, chosen, found = _open_file(Path(path), options, runner)
    else:
        raise UsageError(f"{os.fspath(path) or 'the empty path'} does not exist")

    data = chosen.read(tree, found)
    passed_over = {place or ".": why for place, why in sorted(found.passed_over.items())}
    data = data.with_source(
        passed_over=passed_over,
        given_file=tree.only_file or tree.config_file,
        listing=tree.listing,
        pairs_by_name=chosen.stated_images is not None,
    )
    unreadable, index = dict(tree.listing.unreadable), None
    if not options.labels_only:
        listing = tree.storage.walk(tree.storage.relative(options.images)) if options.images else tree.listing
        unreadable |= listing.unreadable
        index = ImageIndex(listing)
        data = locate_images(data, index, whole_dataset=not tree.only_file)
        if not (index.paths or options.images or data.source.given_file) and os.path.isdir(data.root):
            data = _with_pointer_to_images(data)
    if chosen.add_images:
        data = chosen.add_images(data, index)
    if index is not None:
        data = scan_images(data, runner, {} if scanned is None else scanned)
    if not tree.only_file:
        faults = [
            Fault("unreadable-file", f"it cannot be listed or read: {why}", place) for place, why in unreadable.items()
        ]
        links = tree.listing.dead_links.items()
        faults += [
            Fault("unreadable-file", f"the link {why}", place, severity=Severity.WARNING) for place, why in links
        ]
        data = data.with_faults(faults)
    return _with_frames(data)


def _with_frames(data: Dataset) -> Dataset:
    """Boxes were drawn on an image of the declared size, if there is a believable one."""
    declared, actual = (
        np.array([columns.floats(data.images[f"{kind}_{side}"]) for side in ("width", "height")])
        for kind in ("declared", "actual")
    )
    width, height = np.where(((declared > 0) & np.isfinite(declared)).all(axis=0), declared, actual)
    return data.with_image_sizes(width, height)


def _open_folder(folder: Path, options: ReadOptions, runner: Runner) -> tuple[Tree, Format, Detection]:
    storage = LocalStorage(folder) if folder.is_dir() else ZipStorage(folder)
    with runner.progress("Listing files", 0):
        listing = storage.walk()
    if "" in listing.unreadable:
        raise UsageError(f"{folder} cannot be listed: {listing.unreadable['']}")
    tree = Tree(
        storage,
        listing,
        options,
        runner,
        os.path.basename(storage.root).removesuffix(".zip"),
        None,
        read_manifest(storage),
    )
    outputs = [inner for inner in listing.generated if inner]
    if outputs:  # a conversion's output often lies inside its source
        own = replace(tree, listing=listing.without(outputs))
        detections = _detect(own)
        if any(found.evidence for found in detections.values()):
            chosen, found = _choose(folder, detections)
            skipped = dict.fromkeys(outputs, "written by dsguard")
            return own, chosen, replace(found, passed_over={**found.passed_over, **skipped})
    return tree, *_choose(folder, _detect(tree))


def _open_file(file: Path, options: ReadOptions, runner: Runner) -> tuple[Tree, Format, Detection]:
    """The root is the nearest folder that also holds the file's images."""
    own_folder = Path(os.path.abspath(file)).parent
    for name, each in FORMATS.items():
        if each.configured_folder and options.format in ("auto", name):
            folder = each.configured_folder(LocalStorage(own_folder), file.name)
            if folder is not None:
                tree = _tree_of_config(own_folder / file.name, Path(folder), options, runner)
                return tree, *_choose(file, {name: each.detect(tree)})
    tree = _tree_around(own_folder, own_folder / file.name, None, options, runner)
    chosen, found = _choose(file, _detect(tree))
    if options.labels_only or options.images:
        return tree, chosen, found
    assert tree.only_file is not None
    names = chosen.stated_images(tree.storage, tree.only_file) if chosen.stated_images else [stem(file.name)]
    if nearby := find_nearby(own_folder, names, chosen.stated_images is not None):
        tree = _tree_around(nearby[0], own_folder / file.name, nearby[1], options, runner)
    return tree, chosen, chosen.detect(tree)


def _tree_of_config(config: Path, data: Path, options: ReadOptions, runner: Runner) -> Tree:
    """Only the data's own folder is listed: the config may lie in a large project beside it."""
    nearby = [Path(os.path.realpath(folder)) for folder in config.parents][: LEVELS_UP + 1]
    root = next((folder for folder in nearby if Path(os.path.realpath(data)).is_relative_to(folder)), data)
    storage = LocalStorage(root)
    with runner.progress("Listing files", 0):
        listing = storage.walk(storage.relative(data))
    path = join(storage.relative(config.parent), config.name)
    outputs = [inner for inner in listing.generated if inner != storage.relative(data)]
    return Tree(storage, listing.without(outputs), options, runner, root.name, None, read_manifest(storage), path)


def _tree_around(root: Path, file: Path, listing: Listing | None, options: ReadOptions, runner: Runner) -> Tree:
    storage = LocalStorage(root)
    path = storage.spelling(file.relative_to(root).as_posix())
    listing = listing or storage.walk(depth=0)
    return Tree(storage, listing, options, runner, root.name, path, read_manifest(storage))


def _with_pointer_to_images(data: Dataset) -> Dataset:
    """The root is the folder that was given, so images above it are pointed out and not used."""
    by_stated_name = data.source.pairs_by_name
    stated = filter(None, data.images["file_name" if by_stated_name else "file"][:_NAMES_TO_TRY].to_pylist())
    nearby = find_nearby(Path(data.root), [name if by_stated_name else stem(name) for name in stated], by_stated_name)
    if nearby is None or nearby[0] == Path(data.root):
        return data
    folder = os.path.relpath(nearby[0] / parent(nearby[2]))
    remark = f"no image was found here, and some of that name are in {folder}: pass --images {shlex.quote(folder)}"
    return data.with_source(remarks=[*data.source.remarks, remark])


def _detect(tree: Tree) -> dict[str, Detection]:
    wanted = FORMATS if tree.options.format == "auto" else [tree.options.format]
    detections = {name: FORMATS[name].detect(tree) for name in wanted}
    if len(detections) == 1 and not any(found.evidence for found in detections.values()):
        others = replace(tree, options=replace(tree.options, format="auto"))
        for name, found in _detect(others).items():
            if found.evidence > Evidence.NAME:
                raise UsageError(f"the dataset is {name}, not {tree.options.format}")
    return detections


def _choose(path: Path, detections: dict[str, Detection]) -> tuple[Format, Detection]:
    best = max(found.evidence for found in detections.values())
    names = [name for name, found in detections.items() if found.evidence == best]
    passed_over = {place: why for found in detections.values() for place, why in found.passed_over.items()}
    if best is Evidence.NONE:
        wanted = f"{next(iter(detections))} " if len(detections) == 1 else ""
        seen = listed([f"{place or path} holds {why}" for place, why in passed_over.items()], 3)
        raise UsageError(f"no {wanted}dataset was recognised in {path}{f': {seen}' if seen else ''}")
    if len(names) > 1:
        readings = " and as ".join(f"{name} ({_place_of(detections[name])})" for name in names)
        raise UsageError(f"{path} can be read as {readings}: choose with --format {' or --format '.join(names)}")
    found = detections[names[0]]
    if found.ambiguity:
        raise UsageError(found.ambiguity)
    labels = {path for each in detections.values() for path in each.files}
    passed_over = {place: why for place, why in passed_over.items() if place not in labels}
    for name, other in detections.items():
        if other is not found and other.files.keys() - found.files.keys():
            count = counted(len(other.files), f"{{file|files}} that may be {name}")
            passed_over[_place_of(other)] = f"{count}; read with --format {name}"
    return FORMATS[names[0]], replace(found, passed_over=passed_over)


def _place_of(found: Detection) -> str:
    first = next(iter(found.files), "")
    return first if len(found.files) == 1 else parent(first) or "."
