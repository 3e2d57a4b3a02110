"""Finding a dataset's root, its format and its label files, from the path that the user gave."""

import os
from contextlib import suppress
from dataclasses import replace

from dsguard.core.errors import UsageError
from dsguard.core.files import Listing, Storage, is_within, join, parent, stem
from dsguard.core.mounts import MountedStorage
from dsguard.core.options import PathLike, ReadOptions, one_of
from dsguard.core.wording import counted, listed
from dsguard.formats import FORMATS
from dsguard.formats.base import Evidence, Format, FormatMatch, Tree
from dsguard.formats.common.text import UnreadableError
from dsguard.formats.manifest import read_manifest
from dsguard.loading.nearby import LEVELS_UP, find_nearby
from dsguard.parallel import Runner
from dsguard.storage import DatasetPath, LocalStorage, shown_path

Recognised = tuple[Tree, Format, FormatMatch]


def recognise(path: PathLike, options: ReadOptions, runner: Runner) -> Recognised:
    options = replace(options, format=one_of("--format", options.format, ["auto", *FORMATS]))
    if options.images is not None:
        images = DatasetPath.named(options.images)
        if not (os.fspath(options.images) and images.is_folder()):
            raise UsageError(f"--images {shown_path(options.images)} is not a folder")
        options = replace(options, images=options.images if images.store else images.path)
    place, name = DatasetPath.named(path), shown_path(path)
    if not (name and place.exists()):
        raise UsageError(f"{name or 'the empty path'} does not exist")
    is_tree = place.is_archive() or place.is_folder()
    return (_open_folder if is_tree else _open_file)(place, name, options, runner)


def _with_images(storage: Storage, options: ReadOptions) -> Storage:
    """A storage that also reaches the folder given as `--images`."""
    if options.images is None:
        return storage
    images = DatasetPath.named(options.images)
    if is_within(str(images), storage.root) if images.store else isinstance(storage, LocalStorage):
        return storage
    return MountedStorage(storage).mount(images.storage(), os.fspath(options.images))[0]


def _open_folder(folder: DatasetPath, name: str, options: ReadOptions, runner: Runner) -> Recognised:
    storage = _with_images(folder.archive() if folder.is_archive() else folder.storage(), options)
    with runner.progress("Listing files", 0):
        listing = storage.walk()
    if "" in listing.unreadable:
        raise UsageError(f"{name} cannot be listed: {listing.unreadable['']}")
    root_name = os.path.basename(storage.root).removesuffix(".zip")
    tree = Tree(storage, listing, options, runner, root_name, None, read_manifest(storage))
    outputs = [inner for inner in listing.generated if inner]
    if outputs:  # a conversion's output often lies inside its source
        own = replace(tree, listing=listing.without(outputs))
        matches = _detect(own)
        if any(found.evidence for found in matches.values()):
            chosen, found = _choose(name, matches)
            skipped = dict.fromkeys(outputs, "written by dsguard")
            return own, chosen, replace(found, passed_over={**found.passed_over, **skipped})
        if len(outputs) == 1 and tree.manifest is None:  # its parent was given, or an archive that holds its folder
            tree = replace(tree, manifest=read_manifest(storage, outputs[0]))
    return tree, *_choose(name, _detect(tree))


def _open_file(file: DatasetPath, name: str, options: ReadOptions, runner: Runner) -> Recognised:
    """The root is the nearest folder that also holds the file's images."""
    for format_name, each in FORMATS.items():
        is_wanted = options.format in ("auto", format_name)
        if is_wanted and each.configured_folder and (folder := each.configured_folder(file)):
            tree = _tree_of_config(file, folder, options, runner)
            return tree, *_choose(name, {format_name: each.detect(tree)})
    tree = _tree_around(file.parent, file, None, options, runner)
    chosen, found = _choose(name, _detect(tree))
    if options.labels_only or options.images:
        return tree, chosen, found
    assert tree.only_file is not None
    with suppress(UnreadableError):  # the reader will say why
        names = chosen.stated_images(tree.storage, tree.only_file) if chosen.stated_images else [stem(file.path.name)]
        if nearby := find_nearby(file.parent, names, chosen.states_image_paths):
            tree = _tree_around(nearby[0], file, nearby[1], options, runner)
    return tree, chosen, chosen.detect(tree)


def _tree_of_config(config: DatasetPath, data: DatasetPath, options: ReadOptions, runner: Runner) -> Tree:
    """Only the data's own folder is listed: the config may lie in a large project beside it."""
    nearby = [folder.resolved() for folder in config.parent.and_above(LEVELS_UP)]
    root = next((folder for folder in nearby if data.resolved().path.is_relative_to(folder.path)), data)
    storage = _with_images(root.storage(), options)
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
    return Tree(_with_images(storage, options), listing, options, runner, root.path.name, path, read_manifest(storage))


def _detect(tree: Tree) -> dict[str, FormatMatch]:
    wanted = FORMATS if tree.options.format == "auto" else [tree.options.format]
    matches = {name: FORMATS[name].detect(tree) for name in wanted}
    if len(matches) == 1 and not any(found.evidence for found in matches.values()):
        others = replace(tree, options=replace(tree.options, format="auto"))
        for name, found in _detect(others).items():
            if found.evidence > Evidence.NAME:
                raise UsageError(f"the dataset is {name}, not {tree.options.format}")
    return matches


def _choose(path: str, matches: dict[str, FormatMatch]) -> tuple[Format, FormatMatch]:
    best = max(found.evidence for found in matches.values())
    names = [name for name, found in matches.items() if found.evidence == best]
    passed_over = {place: why for found in matches.values() for place, why in found.passed_over.items()}
    if best is Evidence.NONE:
        wanted = f"{next(iter(matches))} " if len(matches) == 1 else ""
        seen = listed([f"{place or path} holds {why}" for place, why in passed_over.items()], 3)
        raise UsageError(f"no {wanted}dataset was recognised in {path}{f': {seen}' if seen else ''}")
    if len(names) > 1:
        readings = " and as ".join(f"{name} ({_place_of(matches[name])})" for name in names)
        raise UsageError(f"{path} can be read as {readings}: choose with --format {' or --format '.join(names)}")
    found = matches[names[0]]
    if found.ambiguity:
        raise UsageError(found.ambiguity)
    labels = {path for each in matches.values() for path in each.files}
    passed_over = {place: why for place, why in passed_over.items() if place not in labels}
    for name, other in matches.items():
        if other is not found and other.files.keys() - found.files.keys():
            count = counted(len(other.files), f"{{file|files}} that may be {name}")
            passed_over[_place_of(other)] = f"{count}; read with --format {name}"
    return FORMATS[names[0]], replace(found, passed_over=passed_over)


def _place_of(found: FormatMatch) -> str:
    first = next(iter(found.files), "")
    return first if len(found.files) == 1 else parent(first) or "."
