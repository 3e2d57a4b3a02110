"""A `.zip` as it was downloaded, read where it lies."""

import errno
import os
import tempfile
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dsguard.model import limits
from dsguard.model.errors import UsageError
from dsguard.model.files import Listing, base_name, inside, is_within, parent
from dsguard.storage.local import MANIFEST, LocalStorage, is_litter

_UTF8_NAMES = 0x800


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAMES:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")


def _expands_too_far(size: int, packed: int) -> bool:
    return size > max(limits.ARCHIVE_FREE_BYTES, packed * limits.ARCHIVE_EXPANSION)


class ZipStorage:
    """Absolute paths are those of an image folder on this machine, beside the archive."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.realpath(path)
        self._machine = LocalStorage(Path(self._path).anchor)
        self._held: tuple[str, bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._path,)

    @property
    def root(self) -> str:
        return self._path

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        try:
            archive = zipfile.ZipFile(self._path)
        except Exception as error:  # zipfile raises all sorts on a damaged directory
            raise UsageError(
                f"{self._path} is not a whole zip archive, and may have been cut short: {error}"
            ) from error
        if _expands_too_far(sum(member.file_size for member in archive.infolist()), os.path.getsize(self._path)):
            raise UsageError(f"{self._path} expands over {limits.ARCHIVE_EXPANSION} times: unpack it if you trust it")
        return archive

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        return {name: member for member in self._archive.infolist() if (name := _name_of(member)) and name[-1] != "/"}

    def relative(self, path: str | os.PathLike[str]) -> str:
        return Path(os.path.realpath(path)).as_posix()

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        if os.path.isabs(folder):
            return self._machine.walk(folder, depth)
        listing = Listing({folder: []})
        for path in sorted(self._members):
            if path != inside(path):
                listing.unreadable[path] = "its name leads out of the archive"
            elif base_name(path) == MANIFEST:
                listing.generated.append(parent(path))
            elif is_within(path, folder) and not any(map(is_litter, path.split("/"))):
                above = parent(path)
                listing.folders.setdefault(above, []).append(base_name(path))
                while above:
                    above = parent(above)
                    listing.folders.setdefault(above, [])
        listing.folders = dict(sorted(listing.folders.items()))
        return listing

    def _member(self, path: str) -> zipfile.ZipInfo:
        if path not in self._members:
            raise FileNotFoundError(errno.ENOENT, "no such file in the archive")
        member = self._members[path]
        if _expands_too_far(member.file_size, member.compress_size):
            raise OSError(errno.EFBIG, f"it expands over {limits.ARCHIVE_EXPANSION} times")
        return member

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        if os.path.isabs(path):
            return self._machine.read(path, start, length)
        member = self._member(path)
        try:
            if start == 0:
                with self._archive.open(member) as file:
                    return file.read(member.file_size if length is None else min(length, member.file_size))
            if self._held is None or self._held[0] != path:  # a packed member cannot be entered in the middle
                self._held = path, self._archive.read(member)
        except Exception as error:  # a wrong checksum, a password, a method that Python lacks
            raise OSError(errno.EIO, f"it cannot be unpacked: {error}") from error
        return self._held[1][start : None if length is None else start + length]

    def size(self, path: str) -> int:
        return self._machine.size(path) if os.path.isabs(path) else self._member(path).file_size

    @cached_property
    def _unpacked(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(prefix="dsguard-")

    def local_path(self, path: str) -> str:
        if os.path.isabs(path):
            return path
        copy = Path(self._unpacked.name, inside(path))
        with suppress(OSError):  # whoever opens the path meets the same fault
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(self.read(path))
        return str(copy)

    def real_path(self, path: str) -> str | None:
        return os.path.realpath(path) if os.path.isabs(path) else None


_OPEN: dict[str, ZipStorage] = {}


def _reopened(path: str) -> ZipStorage:
    """A worker gets the storage with every task, and reads the archive's directory only once."""
    return _OPEN.setdefault(path, ZipStorage(path))
