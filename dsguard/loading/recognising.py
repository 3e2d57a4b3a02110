"""Finding a dataset's root, its format and its label files, from the path that the user gave."""

import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from dsguard.core.errors import UsageError
from dsguard.core.files import Listing, Storage, is_within, join, stem, without_archive_suffix
from dsguard.core.mounts import MountedStorage
from dsguard.core.options import PathLike, ReadOptions, one_of
from dsguard.core.trainer_config import LabelSource
from dsguard.formats import FORMATS
from dsguard.formats.base import Tree
from dsguard.formats.common.text import UnreadableError
from dsguard.formats.manifest import read_manifest
from dsguard.loading.account import WRITTEN_BY_DSGUARD
from dsguard.loading.choosing import Choice, Reading, choose, readings_of
from dsguard.loading.named import choose_named, listing_of
from dsguard.loading.nearby import LEVELS_UP, find_nearby
from dsguard.parallel import Runner
from dsguard.storage import DatasetPath, LocalStorage, shown_path


def recognise(path: PathLike, options: ReadOptions, runner: Runner) -> Choice:
    options = replace(options, format=one_of("--format", options.format, ["auto", *FORMATS]))
    if options.images is not None:
        images = DatasetPath.named(options.images)
        if not (os.fspath(options.images) and images.is_folder()):
            raise UsageError(f"--images {shown_path(options.images)} is not a folder")
        options = replace(options, images=options.images if images.store else images.path)
    place, name = DatasetPath.named(path), shown_path(path)
    if not (name and place.exists()):
        raise UsageError(f"{name or 'the empty path'} does not exist")
    if options.sources is not None:
        return _open_named(place, options.sources, options, runner)
    is_tree = place.is_archive() or place.is_folder()
    return (_open_folder if is_tree else _open_file)(place, name, options, runner)


def _as_told(storage: Storage, options: ReadOptions) -> Storage:
    """A storage that also reaches the folder given as `--images`, and knows `--encoding`."""
    whole = MountedStorage(storage, encoding=options.encoding)
    if options.images is not None:
        images = DatasetPath.named(options.images)
        if not (is_within(str(images), storage.root) if images.store else isinstance(storage, LocalStorage)):
            return whole.mount(images.storage(), os.fspath(options.images))[0]
    return whole if options.encoding else storage


def _open_named(folder: DatasetPath, sources: Sequence[LabelSource], options: ReadOptions, runner: Runner) -> Choice:
    storage, wants_images = _as_told(folder.storage(), options), not (options.images or options.labels_only)
    with runner.progress("Listing files", 0):
        listing = listing_of(storage, sources, options.format, options.lists_whole_root, wants_images)
    return choose_named(
        Tree(storage, listing, options, runner, folder.path.name, None, read_manifest(storage)), sources
    )


def _open_folder(folder: DatasetPath, name: str, options: ReadOptions, runner: Runner) -> Choice:
    storage = _as_told(folder.archive() if folder.is_archive() else folder.storage(), options)
    with runner.progress("Listing files", 0):
        listing = storage.walk()
    if "" in listing.unreadable:
        raise UsageError(f"{name} cannot be listed: {listing.unreadable['']}")
    root_name = without_archive_suffix(os.path.basename(storage.root))
    tree = Tree(storage, listing, options, runner, root_name, None, read_manifest(storage))
    outputs = [inner for inner in listing.generated if inner]
    if outputs:  # a conversion's output often lies inside its source
        readings = readings_of(replace(tree, listing=listing.without(outputs)))
        if any(each.match.evidence and options.format in ("auto", each.format.name) for each in readings):
            choice = choose(name, readings, options.format)
            return choice._replace(passed_over=choice.passed_over | dict.fromkeys(outputs, WRITTEN_BY_DSGUARD))
        if len(outputs) == 1 and tree.manifest is None:  # its parent was given, or an archive that holds its folder
            tree = replace(tree, manifest=read_manifest(storage, outputs[0]))
    return choose(name, readings_of(tree), options.format)


def _open_file(file: DatasetPath, name: str, options: ReadOptions, runner: Runner) -> Choice:
    """The root is the nearest folder that also holds the file's images."""
    for format_name, each in FORMATS.items():
        is_wanted = options.format in ("auto", format_name)
        if is_wanted and each.configured_folder and (folder := each.configured_folder(file)):
            return choose(name, readings_of(_tree_of_config(file, folder, options, runner)), format_name)
    tree = _tree_around(file.parent, file, None, options, runner)
    reading = choose(name, readings_of(tree), options.format).reading
    if options.labels_only or options.images:
        return Choice(reading, [], {})
    chosen = reading.format
    assert tree.only_file is not None
    with suppress(UnreadableError):  # the reader will say why
        names = chosen.stated_images(tree.storage, tree.only_file) if chosen.stated_images else [stem(file.path.name)]
        if nearby := find_nearby(file.parent, names, chosen.states_image_paths):
            tree = _tree_around(nearby[0], file, nearby[1], options, runner)
    return Choice(Reading(tree, chosen, chosen.detect(tree)), [], {})


def _tree_of_config(config: DatasetPath, data: DatasetPath, options: ReadOptions, runner: Runner) -> Tree:
    """Only the data's own folder is listed: the config may lie in a large project beside it."""
    nearby = [folder.resolved() for folder in config.parent.and_above(LEVELS_UP)]
    root = next((folder for folder in nearby if data.resolved().path.is_relative_to(folder.path)), data)
    storage = _as_told(root.storage(), options)
    folder = storage.relative(str(data))
    with runner.progress("Listing files", 0):
        listing = storage.walk(folder)
    listing = listing.without([inner for inner in listing.generated if inner != folder])
    path = join(storage.relative(str(config.parent)), config.path.name)
    return Tree(storage, listing, options, runner, root.path.name, None, read_manifest(storage), path)


def _tree_around(
    root: DatasetPath, file: DatasetPath, listing: Listing | None, options: ReadOptions, runner: Runner
) -> Tree:
    storage = root.storage()
    path = storage.spelling(file.path.relative_to(root.path).as_posix())
    listing = listing or storage.walk(depth=0)
    return Tree(_as_told(storage, options), listing, options, runner, root.path.name, path, read_manifest(storage))
