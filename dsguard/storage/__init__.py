"""Listing and reading a dataset's files. Nothing else opens a source."""

from dsguard.storage.concurrency import read_each
from dsguard.storage.dataset_path import DatasetPath
from dsguard.storage.local import MANIFEST, LocalStorage, why_placeholder
from dsguard.storage.remote import is_url, shown_path

__all__ = ["MANIFEST", "DatasetPath", "LocalStorage", "is_url", "read_each", "shown_path", "why_placeholder"]
