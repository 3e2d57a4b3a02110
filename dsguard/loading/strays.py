"""Telling which of the images that no split uses are only copies of those that one does."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from dsguard.core import limits
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.roles import UNLISTED_SPLIT
from dsguard.images.facts import digest_of
from dsguard.rules.paths import unlisted_file
from dsguard.storage import read_each


def with_copies_named(data: Dataset) -> Dataset:
    """For a dataset whose images have been scanned. Copies have the same bytes."""
    strays, storage = data.inventory.unlabelled_images, data.source.storage
    if not (strays or UNLISTED_SPLIT in data.splits):
        return data
    images = [each for each in data.images.select(["path", "file", "split", "digest"]).to_pylist() if each["digest"]]
    listed = {each["digest"]: each["path"] for each in reversed(images) if each["split"] != UNLISTED_SPLIT}
    unlisted = {each["file"]: listed.get(each["digest"]) for each in images if each["split"] == UNLISTED_SPLIT}

    def size_of(path: str) -> int | None:
        with suppress(OSError):
            return size if (size := storage.size(path)) <= limits.WHOLE_FILE_BYTES else None
        return None

    def original_of(path: str) -> str | None:
        with suppress(OSError):
            return listed.get(digest_of(storage.read(path)))
        return None

    def named(found: Diagnostic) -> Diagnostic:
        original = found.case is unlisted_file and unlisted.get(found.file)
        message = f"{found.message}, and its image is a copy of {original}"
        return msgspec.structs.replace(found, message=message) if original else found

    by_size = defaultdict(list)
    for path, size in zip(strays, read_each(storage, size_of, strays), strict=True):
        by_size[size].append(path)
    sizes = set(read_each(storage, size_of, list(listed.values()))) - {None} if strays else set()
    suspects = [path for size, paths in by_size.items() if size in sizes for path in paths]
    originals = zip(suspects, read_each(storage, original_of, suspects), strict=True)
    data = data.with_inventory(originals={path: original for path, original in originals if original})
    return data.with_source(diagnostics=list(map(named, data.source.diagnostics)))
