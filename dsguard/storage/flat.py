"""What archives and object stores share: files that have names and no folders, and no path on this machine."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dsguard.core.files import Listing, base_name, inside, is_within, parent
from dsguard.storage.local import MANIFEST, in_ranges, is_junk


def listing_of(paths: Iterable[str], folder: str) -> Listing:
    """The paths under `folder`. One that ends in `/` is a folder, which may be empty."""
    listing = Listing({folder: []})
    for path in sorted(path for path in paths if is_within(path, folder) and path):
        above, name = parent(path), base_name(path)
        if path.removesuffix("/") != inside(path):
            listing.unreadable |= {path: "its name leads out of the dataset"} if name else {}
        elif name == MANIFEST:
            listing.generated.append(above)
        elif not any(map(is_junk, path.removeprefix(folder).split("/"))):
            listing.folders.setdefault(above, []).extend([name] if name else [])
            while above != folder:
                above = parent(above)
                listing.folders.setdefault(above, [])
    listing.folders = dict(sorted(listing.folders.items()))
    return listing


class FlatStorage(ABC):
    encoding = None

    @abstractmethod
    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes: ...

    def pieces(self, path: str) -> Iterator[bytes]:
        return in_ranges(self.read, path)

    @cached_property
    def _copies(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(prefix="dsguard-")

    def local_path(self, path: str) -> str:
        """A temporary copy, which lasts as long as this storage."""
        copy = Path(self._copies.name, inside(path))
        with suppress(OSError):  # whoever opens the path gets the same error
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(self.read(path))
        return str(copy)

    def real_path(self, path: str) -> str | None:
        return None
