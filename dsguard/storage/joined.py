"""Labels in one place and images in another: an archive beside a folder, or a clone beside a bucket."""

import os
from dataclasses import dataclass

from dsguard.core.files import Listing, Storage, is_within, join


@dataclass(frozen=True)
class JoinedStorage:
    """The images' paths are whole ones, which start with their own root."""

    labels: Storage
    images: Storage
    given: str
    """The image folder, as the user spelled it."""

    @property
    def root(self) -> str:
        return self.labels.root

    @property
    def reads_at_once(self) -> int:
        return max(self.labels.reads_at_once, self.images.reads_at_once)

    @property
    def _top(self) -> str:
        return self.images.root.replace(os.sep, "/")

    def _route(self, path: str) -> tuple[Storage, str]:
        top = self._top
        return (self.images, path[len(top) + 1 :]) if is_within(path, top) else (self.labels, path)

    def relative(self, path: str | os.PathLike[str]) -> str:
        return self._top if os.fspath(path) == self.given else self.labels.relative(path)

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        storage, inner = self._route(folder)
        found = storage.walk(inner, depth)
        if storage is self.labels:
            return found
        return Listing(
            {join(self._top, name): files for name, files in found.folders.items()},
            {join(self._top, name): why for name, why in found.unreadable.items()},
        )

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        storage, inner = self._route(path)
        return storage.read(inner, start, length)

    def size(self, path: str) -> int:
        storage, inner = self._route(path)
        return storage.size(inner)

    def stamp(self, path: str) -> str | None:
        storage, inner = self._route(path)
        return storage.stamp(inner)

    def local_path(self, path: str) -> str:
        storage, inner = self._route(path)
        return storage.local_path(inner)

    def real_path(self, path: str) -> str | None:
        storage, inner = self._route(path)
        return storage.real_path(inner)
