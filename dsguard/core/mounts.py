"""One storage made of several: labels in an archive and images in a folder, or datasets that were joined."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core.files import Listing, Storage, and_above, join


class MountedStorage(Struct, frozen=True):
    """The files of a mounted storage have whole paths, which start with its root."""

    base: Storage
    mounts: dict[str, Storage] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    """The mount that each folder means, as the user spelled it."""
    encoding: str | None = None

    def mount(self, storage: Storage, spelling: str | None = None) -> tuple["MountedStorage", str]:
        """With one more storage, and the folder at which its files are."""
        top = storage.root.replace(os.sep, "/")
        while top in self.mounts:  # one folder, read in two ways
            top += "/."
        spellings = self.spellings | ({spelling: top} if spelling else {})
        return replace(self, mounts={**self.mounts, top: storage}, spellings=spellings), top

    @property
    def root(self) -> str:
        return self.base.root

    @property
    def reads_at_once(self) -> int:
        return max(storage.reads_at_once for storage in (self.base, *self.mounts.values()))

    def _top(self, path: str) -> str:
        return next(filter(self.mounts.__contains__, and_above(path)), "")

    def _route(self, path: str) -> tuple[Storage, str]:
        return (self.mounts[top], path[len(top) + 1 :]) if (top := self._top(path)) else (self.base, path)

    def relative(self, path: str | os.PathLike[str]) -> str:
        return self.spellings.get(os.fspath(path)) or self.base.relative(path)

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        storage, inner = self._route(folder)
        found = storage.walk(inner, depth)
        if not (top := self._top(folder)):
            return found
        return Listing(
            {join(top, name): files for name, files in found.folders.items()},
            {join(top, name): why for name, why in found.unreadable.items()},
        )

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        storage, inner = self._route(path)
        return storage.read(inner, start, length)

    def pieces(self, path: str) -> Iterator[bytes]:
        storage, inner = self._route(path)
        return storage.pieces(inner)

    def size(self, path: str) -> int:
        storage, inner = self._route(path)
        return storage.size(inner)

    def changed(self, paths: Collection[str], since: int) -> str | None:
        by_top: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            by_top[self._top(path)].append(self._route(path)[1])
        found = ((top, self.mounts.get(top, self.base).changed(own, since)) for top, own in by_top.items())
        return next((join(top, path) for top, path in found if path), None)

    def stamp(self, path: str) -> str | None:
        storage, inner = self._route(path)
        return storage.stamp(inner)

    def local_path(self, path: str) -> str:
        storage, inner = self._route(path)
        return storage.local_path(inner)

    def real_path(self, path: str) -> str | None:
        storage, inner = self._route(path)
        return storage.real_path(inner)
