"""Noticing that a source changed during the run, so that no verdict is given on files that are no longer there."""

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import join, parent


def require_unchanged(data: Dataset) -> None:
    """Raises if a file that was read has been written or removed, or if a label file has appeared beside them."""
    inventory, storage = data.inventory, data.source.storage
    if not inventory.listed_at:
        return
    used = [*inventory.used, *columns.codes(data.images["path"])[1]]
    path = storage.changed(used, inventory.listed_at)
    label_folders = (
        {} if inventory.only_file else {parent(path): path for path in columns.codes(data.images["file"])[1]}
    )
    for folder in label_folders.keys() & inventory.listing.folders.keys():
        if path is None and storage.changed([folder], inventory.listed_at) is not None:  # a folder's time is cheap
            suffix = "." + label_folders[folder].rpartition(".")[2]
            names = set(storage.walk(folder, depth=0).folders.get(folder, ())) - set(inventory.listing.folders[folder])
            path = next((join(folder, name) for name in sorted(names) if name.endswith(suffix)), None)
    if path is not None:
        raise UsageError(f"{path} changed during the run: run again once nothing is writing to the dataset")
