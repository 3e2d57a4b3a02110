"""In YOLO an image needs no label file: without one it is background, and is trained on."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.dataset import Dataset
from dsguard.core.files import base_name, by_folder_above, is_image_name, parent, stem
from dsguard.core.roles import folder_role, role_of
from dsguard.formats.yolo.layout import Layout, YoloFiles
from dsguard.images.index import ImageIndex


def add_backgrounds(data: Dataset, index: ImageIndex | None) -> Dataset:
    layout = data.source.layout_as(YoloFiles).layout
    found = _listed_images(data, layout, index)
    if index is not None and (layout or not (data.inventory.only_file or data.inventory.config_file)):
        found += _unlisted_images(data, layout, index)
    records: dict[str, dict[str, Any]] = {}
    for record in found:  # an image that two splits name is one row
        first = records.setdefault(record["path"] or record["file_name"], {**record, "other_splits": []})
        if record["split"] not in (first["split"], *first["other_splits"]):
            first["other_splits"].append(record["split"])
    if not records:
        return data
    names = ("file_name", "path", "split", "other_splits", "file", "line")
    filled = {name: [record.get(name) for record in records.values()] for name in names}
    table = columns.make_table(schemas.IMAGES, background=[True] * len(records), **filled)
    unlabelled = [path for path in data.inventory.unlabelled_images if path not in records]
    return data.with_tables(images=pa.concat_tables([data.images, table])).with_inventory(unlabelled_images=unlabelled)


def _listed_images(data: Dataset, layout: Layout | None, index: ImageIndex | None) -> list[dict[str, Any]]:
    claimed, records = set(data.images["path"].to_pylist()), []
    with_images = (
        {key: folder for key, folder in layout.entry_folders.items() if index and folder in index.folders}
        if layout
        else {}
    )
    exact_lists = {holder for holder, _ in with_images}
    for split, holder, line, entry in data.source.layout_as(YoloFiles).without_labels:
        stated = entry.replace("\\", "/")
        name = base_name(stated)
        home = layout.entry_folders.get((holder, parent(stated))) if layout else None
        find = index and (index.with_name if is_image_name(name) else index.with_stem)
        files = find(name, home or parent(stated)) if find else []
        free = [path for path in files if path not in claimed and folder_role(parent(path)) in (None, role_of(split))]
        # In a list whose folders are there, a namesake from another folder is not the image.
        namesake = free[0] if len(free) == 1 and not (parent(stated) and holder in exact_lists) else None
        path = next((path for path in files if parent(path) == home), namesake)
        records.append({"file_name": entry, "path": path, "split": split, "file": holder, "line": line})
    return records


def _unlisted_images(data: Dataset, layout: Layout | None, index: ImageIndex) -> list[dict[str, Any]]:
    """The images without labels in the folders that are splits: by the config, or by their neighbours' split."""
    splits_of: defaultdict[str, list[str]] = defaultdict(list)
    within = by_folder_above(index.folders)
    for split, top in layout.image_folders if layout else ():
        for folder in within.get(top, ()):
            splits_of[folder].append(split)
    paths, splits = (data.images[name].to_pylist() for name in ("path", "split"))
    if not (splits_of or data.inventory.split_lists or (layout and layout.lists)):
        splits_of.update({parent(path): [split] for path, split in zip(paths, splits, strict=True) if path})
    # A second image with a labelled one's stem is an ambiguous pairing, and no background.
    labelled = {(parent(path), stem(path)) for path in paths if path}
    return [
        {"file_name": base_name(path), "path": path, "split": split}
        for folder, names in splits_of.items()
        for path in index.folders[folder]
        if is_image_name(path) and (folder, stem(path)) not in labelled
        for split in names
    ]
