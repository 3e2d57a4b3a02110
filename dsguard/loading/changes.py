"""Noticing that a source changed during the run, so that no verdict is given on files that are no longer there."""

from functools import cache

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import base_name, join, parent
from dsguard.rules.records import unreadable_file


def require_unchanged(data: Dataset) -> None:
    """Raises if a file that was read has been written or removed, or if a label file has appeared beside them."""
    inventory, storage = data.inventory, data.source.storage
    if not inventory.listed_at:
        return
    listed = cache(lambda folder: set(inventory.listing.folders.get(folder, ())))
    reported = {found.file or "" for found in data.source.diagnostics if found.case is unreadable_file}
    absent = {path for path in reported if base_name(path) not in listed(parent(path))}
    used = [*(path for path in inventory.used if path not in absent), *columns.codes(data.images["path"])[1]]
    path = storage.changed(used, inventory.listed_at)
    # A folder's time is cheap to ask for, and seldom new.
    if (
        path is None
        and not inventory.only_file
        and storage.changed(inventory.listing.folders, inventory.listed_at) is not None
    ):
        label_folders = {parent(path): path for path in columns.codes(data.images["file"])[1]}
        for folder in sorted(label_folders.keys() & inventory.listing.folders.keys()):
            suffix = "." + label_folders[folder].rpartition(".")[2]
            names = set(storage.walk(folder, depth=0).folders.get(folder, ())) - listed(folder)
            path = path or next((join(folder, name) for name in sorted(names) if name.endswith(suffix)), None)
    if path is not None:
        raise UsageError(f"{path} changed during the run: run again once nothing is writing to the dataset")
