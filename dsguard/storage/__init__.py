"""Listing and reading a dataset's files. Nothing else opens a source."""

from dsguard.storage.archive import ZipStorage
from dsguard.storage.local import MANIFEST, LocalStorage, not_really_there, reason

__all__ = ["MANIFEST", "LocalStorage", "ZipStorage", "not_really_there", "reason"]
