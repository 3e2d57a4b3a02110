"""In YOLO an image needs no label file: without one it is background, and is trained on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dsguard.formats.yolo.layout import Layout
from dsguard.images.index import ImageIndex, is_image_name
from dsguard.model import columns, schemas
from dsguard.model.dataset import Dataset
from dsguard.model.faults import Fault
from dsguard.model.files import base_name, is_within, parent, stem
from dsguard.model.roles import Role, folder_role, role_of
from dsguard.model.wording import counted


def add_backgrounds(data: Dataset, index: ImageIndex | None) -> Dataset:
    layout: Layout | None = data.source.layout["config"]
    found = _listed_images(data, layout, index)
    faults: list[Fault] = []
    if index is not None and (layout or not data.source.given_file):
        found += _unlisted_images(data, layout, index, faults)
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
    unlabelled = [path for path in data.source.unlabelled_images if path not in records]
    data = replace(data, images=pa.concat_tables([data.images, table]))
    return data.with_faults(faults).with_source(unlabelled_images=unlabelled)


def _listed_images(data: Dataset, layout: Layout | None, index: ImageIndex | None) -> list[dict[str, Any]]:
    claimed, records = set(data.images["path"].to_pylist()), []
    for split, holder, line, entry in data.source.layout["without_labels"]:
        stated = entry.replace("\\", "/")
        name = base_name(stated)
        files = [] if index is None else index.with_name(name) if is_image_name(name) else index.with_stem(name)
        home = layout.entry_folders.get((holder, parent(stated))) if layout else None
        free = [path for path in files if path not in claimed and folder_role(parent(path)) in (None, role_of(split))]
        path = next((path for path in files if parent(path) == home), free[0] if len(free) == 1 else None)
        records.append({"file_name": entry, "path": path, "split": split, "file": holder, "line": line})
    return records


def _unlisted_images(
    data: Dataset, layout: Layout | None, index: ImageIndex, faults: list[Fault]
) -> list[dict[str, Any]]:
    """The images without labels in the folders that are splits: by the config, or by their neighbours' split."""
    splits_of: defaultdict[str, list[str]] = defaultdict(list)
    for split, top in layout.image_folders if layout else ():
        for folder in index.folders:
            if is_within(folder, top):
                splits_of[folder].append(split)
    paths, splits = (data.images[name].to_pylist() for name in ("path", "split"))
    if not (splits_of or data.source.split_lists or (layout and layout.lists)):
        splits_of.update({parent(path): [split] for path, split in zip(paths, splits, strict=True) if path})
    # A second image with a labelled one's stem is an ambiguous pairing, and no background.
    labelled = {(parent(path), stem(path)) for path in paths if path}
    records = [
        {"file_name": base_name(path), "path": path, "split": split}
        for folder, names in splits_of.items()
        for path in index.folders[folder]
        if is_image_name(path) and (folder, stem(path)) not in labelled
        for split in names
    ]
    for split, top in layout.image_folders if layout else ():
        if role_of(split) is Role.VALIDATION and split not in data.splits:
            count = sum(record["split"] == split for record in records)
            message = f"{counted(count, '{image|images}')} in {split}, and not one label file"
            faults += [Fault("missing-label-file", message, top)] if count else []
    return records
