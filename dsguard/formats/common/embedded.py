"""Images that lie inside a label file."""

from collections.abc import Collection, Iterator

from dsguard.core.errors import UsageError
from dsguard.core.files import parent
from dsguard.core.mounts import MountedStorage


class EmbeddedImages(MountedStorage, frozen=True):
    """A storage in which such an image has a path below its label file's: `a.json/a.jpg`."""

    holders: Collection[str] = frozenset()

    def extract(self, holder: str, path: str) -> bytes:
        """Raises `OSError`."""
        raise NotImplementedError

    def _holder(self, path: str) -> str | None:
        return next((each for each in (parent(path), parent(parent(path))) if each in self.holders), None)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        holder = self._holder(path)
        return self.extract(holder, path)[start:][:length] if holder else self.base.read(path, start, length)

    def pieces(self, path: str) -> Iterator[bytes]:
        yield from [self.read(path)] if self._holder(path) else self.base.pieces(path)

    def size(self, path: str) -> int:
        return len(self.read(path)) if self._holder(path) else self.base.size(path)

    def stamp(self, path: str) -> str | None:
        return self.base.stamp(self._holder(path) or path)

    def changed(self, paths: Collection[str], since: int) -> str | None:
        return self.base.changed([path for path in paths if not self._holder(path)], since)

    def local_path(self, path: str) -> str:
        if holder := self._holder(path):
            raise UsageError(f"the image exists only inside {holder}: convert the dataset first")
        return self.base.local_path(path)

    def real_path(self, path: str) -> str | None:
        return None if self._holder(path) else self.base.real_path(path)
