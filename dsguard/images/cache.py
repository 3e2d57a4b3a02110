"""Remembering what was found in each image, in the user's cache folder.

A dataset has one file, which grows by a block for each batch, so an interrupted run is not wasted. Each block has a
checksum, and reading stops at the first that fails. The lock only saves work: no result depends on it.
"""

import os
import struct
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import PIL
import platformdirs
import simplejpeg
import xxhash

from dsguard.core.version import VERSION
from dsguard.images.facts import ImageFacts
from dsguard.parallel import Progress

if TYPE_CHECKING:
    from filelock import BaseFileLock

Entries = dict[str, tuple[str, ImageFacts]]
"""By path, the file's stamp and what was found in it."""

_ENTRIES = msgspec.msgpack.Decoder(Entries)
_HEADER = struct.Struct("<QQ")  # the block's length and checksum
_ENTRIES_PER_BLOCK = 4096
_LOCK_TIMEOUT_SECONDS = 60
"""How long to wait for a run that holds the lock and adds nothing. It may have been suspended."""
SECONDS_KEPT_UNUSED = 30 * 24 * 3600


def cache_folder(kind: str = "images") -> Path:
    return Path(os.environ.get("DSGUARD_CACHE_DIR") or platformdirs.user_cache_dir("dsguard", appauthor=False), kind)


@cache
def _decoding_source() -> bytes:
    """Two installs from git can differ and have one version number."""
    try:
        return b"".join(Path(__file__).with_name(name).read_bytes() for name in ("decoding.py", "facts.py"))
    except OSError:
        return b""


class ImageCache:
    """The entries of one dataset. Nothing here raises: a cache that cannot be used is an empty one."""

    def __init__(self, root: str, stamps: Mapping[str, str | None]) -> None:
        identity = repr((root, VERSION, PIL.__version__, simplejpeg.__version__, _decoding_source()))
        self._key = xxhash.xxh3_64_intdigest(identity.encode(errors="backslashreplace"))
        self._file, self._stamps = cache_folder() / f"{self._key:016x}.cache", stamps
        self._entries: Entries = {}
        self._needs_rewriting = self._may_write = False
        self._read_at: tuple[int, int] | None = None

    def known(self) -> dict[str, ImageFacts]:
        """The images that have not changed since they were added."""
        if (state := self._state()) != self._read_at:
            self._read_at = state
            self._read()
        return {path: facts for path, (stamp, facts) in self._entries.items() if self._stamps.get(path) == stamp}

    def add(self, found: Mapping[str, ImageFacts]) -> None:
        """Damage is not kept, because its cause may pass: a full disk, a lack of memory, a file's permissions."""
        if not self._may_write:
            return
        entries = {
            path: (stamp, facts) for path, facts in found.items() if (stamp := self._stamps[path]) and not facts.damage
        }
        try:
            if self._needs_rewriting:
                self._rewrite()
            # Only its owner may read it, since it holds thumbnails of images that may be private.
            with open(self._file, "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(self._block(entries) if entries else b"")
            os.utime(self._file)  # even with nothing to add, to show a waiting run that this one is alive
        except (OSError, UnicodeError):
            self._may_write = False

    @contextmanager
    def turn_to_write(self, progress: Progress) -> Iterator[None]:
        """Waits for any other run on this dataset, so that the ranks of one training job scan it once."""
        lock = self._acquire(progress) if any(self._stamps.values()) else None
        self._may_write = lock is not None
        try:
            yield
        finally:
            self._may_write = False
            if lock is not None:
                with suppress(OSError):
                    lock.release()
                _remove_unused(self._file.parent)

    def _acquire(self, progress: Progress) -> "BaseFileLock | None":
        import filelock

        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            lock, state = filelock.FileLock(self._file.with_suffix(".lock")), self._state()
            with progress("Waiting for another run", 0):
                while True:
                    with suppress(filelock.Timeout):
                        lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
                        return lock
                    if state == (state := self._state()):
                        return None
        except (OSError, NotImplementedError):  # some network file systems have no locks
            return None

    def _state(self) -> tuple[int, int] | None:
        try:
            status = self._file.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _read(self) -> None:
        self._entries, self._needs_rewriting, stored = {}, True, 0
        with suppress(OSError, struct.error, msgspec.MsgspecError, ValueError), open(self._file, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            while file.tell() < size:
                length, checksum = _HEADER.unpack(file.read(_HEADER.size))
                content = file.read(min(length, size))
                if (len(content), xxhash.xxh3_64_intdigest(content, self._key)) != (length, checksum):
                    return
                entries = _ENTRIES.decode(content)
                self._entries |= entries
                stored += len(entries)
            self._needs_rewriting = stored > 2 * len(self._entries)
            # Marks it as used. Its time of change stays, for the runs that watch it.
            os.utime(self._file, ns=(time.time_ns(), os.fstat(file.fileno()).st_mtime_ns))

    def _block(self, entries: Entries) -> bytes:
        content = msgspec.msgpack.encode(entries)
        return _HEADER.pack(len(content), xxhash.xxh3_64_intdigest(content, self._key)) + content

    def _rewrite(self) -> None:
        """Without damaged blocks and outdated entries. Those of images that this run does not look at stay."""
        current = (item for item in self._entries.items() if self._stamps.get(item[0], item[1][0]) == item[1][0])
        descriptor, name = tempfile.mkstemp(".part", dir=self._file.parent)
        try:
            with open(descriptor, "wb") as file:
                while entries := dict(islice(current, _ENTRIES_PER_BLOCK)):
                    file.write(self._block(entries))
            os.replace(name, self._file)
        finally:
            Path(name).unlink(missing_ok=True)
        self._needs_rewriting = False


def _remove_unused(folder: Path) -> None:
    """Only names that this module makes, since DSGUARD_CACHE_DIR may hold other things."""
    for path in [*folder.glob(f"{'[0-9a-f]' * 16}.cache"), *folder.glob("tmp*.part")]:
        with suppress(OSError):
            status = path.stat()
            if time.time() - max(status.st_atime, status.st_mtime) > SECONDS_KEPT_UNUSED:
                path.unlink()
                path.with_suffix(".lock").unlink()
