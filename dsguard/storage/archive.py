"""What archives share, and a `.zip` read in place, without unpacking it."""

import errno
import os
import weakref
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, BinaryIO

from dsguard.core import limits
from dsguard.core.errors import UsageError
from dsguard.core.files import Listing
from dsguard.core.wording import reason
from dsguard.storage.flat import FlatStorage, listing_of
from dsguard.storage.local import LocalStorage
from dsguard.storage.remote import RemoteStorage

_UTF8_NAMES = 0x800


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAMES:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")


def _is_bomb(size: int, compressed: int) -> bool:
    return size > max(limits.ARCHIVE_FREE_BYTES, compressed * limits.ARCHIVE_EXPANSION)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # a wrong checksum, a password, a method that Python lacks
        raise OSError(errno.EIO, f"it cannot be unpacked: {error}") from error


class ArchiveStorage(FlatStorage):
    reads_at_once = 1

    def __init__(self, folder: LocalStorage | RemoteStorage, name: str) -> None:
        self._folder, self._name = folder, name
        self.root = os.path.join(folder.root, name)
        self._identity = os.urandom(16)

    @cached_property
    def _stamp(self) -> str | None:
        return self._folder.stamp(self._name)

    @cached_property
    def _size(self) -> int:
        return self._folder.size(self._name)

    def _open(self) -> BinaryIO:
        _ = self._stamp  # taken first, so that it is never that of a later archive than the one that is read
        try:
            _ = self._size
            return self._folder.open(self._name)
        except OSError as error:
            raise UsageError(f"{self.root} cannot be opened: {reason(error)}") from error

    def _refuse_if_bomb(self, expanded: int) -> None:
        if _is_bomb(expanded, self._size):
            raise UsageError(f"{self.root} expands over {limits.ARCHIVE_EXPANSION} times: unpack it if you trust it")

    def relative(self, path: str | os.PathLike[str]) -> str:
        return os.fspath(path)  # no folder that the user can name is inside

    def changed(self, paths: Collection[str], since: int) -> str | None:
        return self._folder.changed([self._name], since)

    def stamp(self, path: str) -> str | None:
        return self._stamp


class ZipStorage(ArchiveStorage):
    _last_member: tuple[str, bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return reopened, (self._identity, ZipStorage, self._folder, self._name)

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        file = self._open()
        weakref.finalize(self, file.close)
        try:
            archive = zipfile.ZipFile(file)
        except OSError as error:
            raise UsageError(f"{self.root} cannot be opened: {reason(error)}") from error
        except UsageError:
            raise
        except Exception as error:  # zipfile raises all sorts on a damaged directory
            raise UsageError(f"{self.root} is not a whole zip archive, and may have been cut short: {error}") from error
        self._refuse_if_bomb(sum(member.file_size for member in archive.infolist()))
        return archive

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        return {name: member for member in self._archive.infolist() if (name := _name_of(member)) and name[-1] != "/"}

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        return listing_of(self._members, folder)

    def _member(self, path: str) -> zipfile.ZipInfo:
        if path not in self._members:
            raise FileNotFoundError(errno.ENOENT, "no such file in the archive")
        member = self._members[path]
        if _is_bomb(member.file_size, member.compress_size):
            raise OSError(errno.EFBIG, f"it expands over {limits.ARCHIVE_EXPANSION} times")
        return member

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        member, last = self._member(path), self._last_member
        with _unpacking():
            if start == 0:
                with self._archive.open(member) as file:
                    return file.read(member.file_size if length is None else min(length, member.file_size))
            if last is None or last[0] != path:  # a compressed member cannot be read from the middle
                last = self._last_member = path, self._archive.read(member)
        return last[1][start : None if length is None else start + length]

    def pieces(self, path: str) -> Iterator[bytes]:
        member = self._member(path)
        with _unpacking(), self._archive.open(member) as file:
            while piece := file.read(limits.PIECE_BYTES):
                yield piece

    def size(self, path: str) -> int:
        return self._member(path).file_size


_LAST_OPENED: dict[bytes, ArchiveStorage] = {}


def reopened(identity: bytes, kind: type[ArchiveStorage], *arguments: Any) -> ArchiveStorage:
    """A worker gets the storage with every task, and reads the archive's directory only once in a run."""
    storage = _LAST_OPENED.get(identity)
    if storage is None:
        _LAST_OPENED.clear()
        storage = _LAST_OPENED[identity] = kind(*arguments)
    return storage
