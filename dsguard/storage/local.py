"""A dataset in a folder on this machine."""

import errno
import os
import platform
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import BinaryIO

from dsguard.core import limits
from dsguard.core.errors import UsageError
from dsguard.core.files import Listing, base_name, join
from dsguard.core.wording import reason

MANIFEST = ".dsguard.json"
_JUNK = frozenset({"__macosx", "__pycache__", "@eadir", "node_modules", "thumbs.db", "desktop.ini"})
# Without O_NONBLOCK, opening a named pipe waits for a writer for ever.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# The machine's or the mount's faults, which say nothing of the file.
_OUTAGES = {"EIO", "ESTALE", "ENOTCONN", "ETIMEDOUT", "EHOSTDOWN", "EHOSTUNREACH", "EMFILE", "ENFILE", "ENOMEM"}
_SECOND = 10**9
# A file that was written within one tick of its clock could be written again and keep its times.
_FINE_TICK, _COARSE_TICK = _SECOND // 20, 2 * _SECOND


class LocalStorage:
    """A folder on this machine. A path may start with `..`, for an image folder that lies outside it."""

    reads_at_once, encoding = 1, None

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.path.realpath(root)
        self._prefix, self._host = os.path.join(self.root, ""), platform.node()
        self._on_disk: dict[str, str] = {}  # paths that are not valid UTF-8, by the spelling that is listed

    def local_path(self, path: str) -> str:
        path = self._on_disk.get(path, path)
        is_plain = path[:1] != "/" and os.name == "posix"  # `os.path.join` costs a fifth of reading a label file
        return self._prefix + path if is_plain else os.path.join(self.root, path)

    def spelling(self, path: str) -> str:
        """A path on disk as valid text, by which it can be read from now on."""
        text = os.fsencode(path).decode(errors="backslashreplace")
        if text != path:
            self._on_disk[text] = path
        return text

    def relative(self, path: str | os.PathLike[str]) -> str:
        """The storage's name for a folder on this machine."""
        real = os.path.realpath(path)
        try:
            relative = os.path.relpath(real, self.root)
        except ValueError:  # another drive
            relative = real
        return "" if relative == "." else self.spelling(relative.replace(os.sep, "/"))

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        listing = Listing()
        pending: deque[tuple[str, tuple[str, ...]]] = deque([(folder, ())])
        while pending:
            current, ancestors = pending.popleft()
            real = os.path.realpath(self.local_path(current))
            if any(_contains(real, ancestor) for ancestor in ancestors):
                listing.dead_links[current] = "leads back to a folder above it"
                continue
            try:
                subfolders = self._list(current, listing)
            except OSError as error:
                self._stop_if_outage(error, current)
                listing.unreadable[current] = reason(error)
                continue
            if depth is None or len(ancestors) < depth:
                pending.extend((join(current, name), (*ancestors, real)) for name in subfolders)
        listing.folders = dict(sorted(listing.folders.items()))
        return listing

    def _list(self, folder: str, listing: Listing) -> list[str]:
        """Add a folder's files to the listing, and return the names of its subfolders."""
        files: list[str] = []
        subfolders: list[str] = []
        with os.scandir(self.local_path(folder)) as entries:
            for entry in entries:
                name = entry.name
                if is_junk(name):
                    listing.generated += [folder] if name == MANIFEST else []
                    continue
                if self._on_disk or not name.isascii():
                    name = base_name(self.spelling(join(self._on_disk.get(folder, folder), name)))
                (subfolders if _is_folder(entry) else files).append(name)
                # One that is named like a label or an image is reported when it is read.
                if "." not in name and entry.is_symlink() and not os.path.exists(entry.path):
                    listing.dead_links[join(folder, name)] = "leads nowhere, or round in a loop"
        if folder and "pyvenv.cfg" in files:  # a virtual environment kept beside the data
            return []
        listing.folders[folder] = sorted(files)
        return sorted(subfolders)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        try:
            return self._read(path, start, length)
        except FileNotFoundError:
            self._require_folder_of(path)
            raise
        except OSError as error:
            self._stop_if_outage(error, path)
            raise

    def pieces(self, path: str) -> Iterator[bytes]:
        return in_ranges(self.read, path)

    def _stop_if_outage(self, error: OSError, path: str) -> None:
        if errno.errorcode.get(error.errno or 0) in _OUTAGES:
            raise UsageError(f"cannot read {self.local_path(path)}: {reason(error)}") from error

    def _read(self, path: str, start: int, length: int | None) -> bytes:
        descriptor = os.open(self.local_path(path), _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "not a regular file")
            left = status.st_size - start if length is None else min(length, status.st_size - start)
            if start:
                os.lseek(descriptor, start, os.SEEK_SET)
            content = os.read(descriptor, max(left, 0))
            while len(content) < left and (more := os.read(descriptor, left - len(content))):
                content += more
            return content
        finally:
            os.close(descriptor)

    def _require_folder_of(self, path: str) -> None:
        """A cluster's worker that lacks the dataset must not report each of its files as damaged."""
        folder = os.path.dirname(self.local_path(path))
        if platform.node() != self._host and not os.path.isdir(folder):
            raise UsageError(f"it cannot see {folder}: use a shared disk, or a URL")

    def stamp(self, path: str) -> str | None:
        try:
            status = os.stat(self.local_path(path))
        except OSError:
            return None
        # Programs such as `cp -p` set a file's mtime back. None can do that to its ctime.
        changed = status.st_ctime_ns if os.name == "posix" else status.st_mtime_ns
        if time.time_ns() - changed < (_FINE_TICK if changed % (_SECOND // 100) else _COARSE_TICK):
            return None
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"

    def changed(self, paths: Collection[str], since: int) -> str | None:
        for path in paths:
            try:
                status = os.stat(self.local_path(path))
            except OSError as error:
                if isinstance(error, FileNotFoundError) and not os.path.islink(self.local_path(path)):
                    return path
                continue
            # A new hard link moves the ctime too. A time in the future is another machine's clock.
            written = max(status.st_mtime_ns, status.st_ctime_ns if status.st_nlink == 1 else 0)
            if since < written <= time.time_ns():
                return path
        return None

    def real_path(self, path: str) -> str | None:
        return os.path.realpath(self.local_path(path))

    def size(self, path: str) -> int:
        return os.stat(self.local_path(path)).st_size

    def open(self, path: str) -> BinaryIO:
        return open(self.local_path(path), "rb")


def in_ranges(read: Callable[[str, int, int], bytes], path: str) -> Iterator[bytes]:
    """A file's pieces, from a storage that can read any range of it."""
    for start in count(0, limits.PIECE_BYTES):
        yield (piece := read(path, start, limits.PIECE_BYTES))
        if len(piece) != limits.PIECE_BYTES:
            return


def is_junk(name: str) -> bool:
    """Hidden files, and what editors, Office and operating systems leave behind."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def _contains(folder: str, other: str) -> bool:
    return (other + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that points at itself: listed as a file, and reported when it is read
        return False


def why_placeholder(content: bytes) -> str | None:
    """Why these bytes are a placeholder for a file's content, if they are."""
    if content.startswith(b"version https://git-lfs."):
        return "is a Git LFS pointer, not the file itself: run `git lfs pull`"
    return None
