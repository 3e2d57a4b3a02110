"""A file or a folder that the user named, on this machine or behind a URL."""

import os
import posixpath
from pathlib import Path, PurePath, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from dsguard.core.files import READABLE_ARCHIVES, TAR_SUFFIXES, Storage
from dsguard.core.options import PathLike
from dsguard.storage.local import LocalStorage
from dsguard.storage.remote import RemoteStorage, Store, is_url, open_store


class DatasetPath(Struct, frozen=True):
    path: PurePath
    """Absolute, with links not followed."""
    store: Store | None = None

    @classmethod
    def named(cls, name: PathLike) -> "DatasetPath":
        if not is_url(name) or os.path.exists(name):
            parts = Path(name).parts
            last_up = max((at for at, part in enumerate(parts, 1) if part == ".."), default=0)
            return cls(Path(os.path.realpath(Path(*parts[:last_up])), *parts[last_up:]))  # `link/..` is not `.`
        if os.fspath(name).startswith("file://"):
            return cls.named(os.fspath(name).removeprefix("file://"))
        store, path = open_store(os.fspath(name))
        return cls(PurePosixPath(posixpath.normpath(path)), store)

    def __str__(self) -> str:
        return self.store.url + self.path.as_posix().rstrip("/") if self.store else str(self.path)

    def __truediv__(self, other: str | PurePath) -> "DatasetPath":
        """`other` may be absolute, or lead upwards."""
        return replace(self, path=type(self.path)(os.path.normpath(self.path / other)))

    @property
    def parent(self) -> "DatasetPath":
        return replace(self, path=self.path.parent)

    def and_above(self, levels: int) -> list["DatasetPath"]:
        return [replace(self, path=path) for path in [self.path, *self.path.parents][: levels + 1]]

    def resolved(self) -> "DatasetPath":
        return self if self.store else DatasetPath(Path(os.path.realpath(self.path)))

    def exists(self) -> bool:
        return bool(self.store.kind_of(self.path.as_posix())) if self.store else os.path.exists(self.path)

    def is_folder(self) -> bool:
        return self.store.kind_of(self.path.as_posix()) == "directory" if self.store else os.path.isdir(self.path)

    def is_archive(self) -> bool:
        return self.path.name.lower().endswith(READABLE_ARCHIVES) and (
            self.store.kind_of(self.path.as_posix()) == "file" if self.store else os.path.isfile(self.path)
        )

    def storage(self) -> LocalStorage | RemoteStorage:
        """The tree under this folder."""
        return RemoteStorage(self.store, self.path.as_posix()) if self.store else LocalStorage(self.path)

    def archive(self) -> Storage:
        from dsguard.storage.archive import ZipStorage
        from dsguard.storage.tar import TarStorage

        real, kind = self.resolved(), TarStorage if self.path.name.lower().endswith(TAR_SUFFIXES) else ZipStorage
        return kind(real.parent.storage(), real.path.name)
