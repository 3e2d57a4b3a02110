"""Reading just the labels that a trainer's config names."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from dsguard.core.dataset import Dataset
from dsguard.core.files import Listing, Storage, base_name, is_within, join, parent
from dsguard.core.trainer_config import LabelSource
from dsguard.formats import FORMATS
from dsguard.formats.base import Evidence, FormatMatch, PassedOver, Tree
from dsguard.loading.choosing import Choice, Reading

_NOT_NAMED = PassedOver("the trainer's config does not name it", holds_labels=False)


def _has_first_image(storage: Storage, format_name: str, source: LabelSource, listing: Listing) -> bool:
    stated = FORMATS[format_name].stated_images
    if stated is None or source.images is None:
        return source.images is not None
    paths = [posixpath.normpath(join(source.images, name)) for name in stated(storage, source.labels)[:1]]
    return all(base_name(path) in listing.folders.get(parent(path), ()) for path in paths)


def listing_of(
    storage: Storage, sources: Sequence[LabelSource], format_name: str, is_whole: bool, wants_images: bool
) -> Listing:
    """Where a folder lacks its images, the one above the labels is listed too, to say where they are."""
    listing, walked = Listing(), list[str]()

    def add(folder: str | None) -> None:
        if folder is not None and not any(is_within(folder, top) and not folder.startswith("..") for top in walked):
            walked.append(folder)
            part = storage.walk(folder)
            listing.folders.update(part.folders)
            listing.unreadable.update(part.unreadable)
            listing.dead_links.update(part.dead_links)
            listing.generated += part.generated

    add("" if is_whole else None)
    for each in sources:
        add(each.images)
        add(each.label_folder)
        if wants_images and not _has_first_image(storage, format_name, each, listing):
            add(parent(each.label_folder or parent(each.labels)))
        names = listing.folders.setdefault(parent(each.labels), [])
        names += [] if base_name(each.labels) in names else [base_name(each.labels)]
    return replace(listing, folders=dict(sorted(listing.folders.items())))


def choose_named(tree: Tree, sources: Sequence[LabelSource]) -> Choice:
    chosen = FORMATS[tree.options.format]
    found = chosen.detect(tree)
    files: dict[str, str | None] = {each.labels: each.split for each in reversed(sources) if each.label_folder is None}
    folders = {each.label_folder for each in sources}
    files = dict(reversed(files.items())) | {path: None for path in found.files if parent(path) in folders}
    others = dict.fromkeys({*found.files, *found.passed_over} - files.keys(), _NOT_NAMED)
    return Choice(Reading(tree, chosen, FormatMatch(Evidence.CONTENT, files)), [], others)


def as_named(data: Dataset, sources: Sequence[LabelSource], listing: Listing) -> Dataset:
    """With the image that the trainer would open where that is there, and with a file in every split that names it."""
    if not data.source.format.states_image_paths:
        return data
    folders = {each.labels: each.images for each in reversed(sources)}
    splits = {path: list(dict.fromkeys(each.split for each in sources if each.labels == path)) for path in folders}
    known = {join(folder, name) for folder, names in listing.folders.items() for name in names}
    files, names = (data.images[column].to_pylist() for column in ("file", "file_name"))
    paths = (
        name and folders[file] is not None and posixpath.normpath(join(folders[file] or "", name))
        for file, name in zip(files, names, strict=True)
    )
    data = data.with_images(listed_path=[path if path in known else None for path in paths])
    if any(each[1:] for each in splits.values()):
        data = data.with_images(other_splits=[splits[file][1:] for file in files])
    return data
