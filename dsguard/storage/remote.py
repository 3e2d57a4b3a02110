"""A dataset behind an fsspec URL, such as `s3://bucket/data`."""

import errno
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from msgspec import Struct

from dsguard.core.errors import UsageError
from dsguard.core.files import Listing, join
from dsguard.storage.flat import FlatStorage, listing_of
from dsguard.storage.local import in_ranges

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
_HOST_AND_PATH = re.compile(r"(.*?://[^/]*)(.*?)/*")
_PASSWORD = re.compile(r"(?<=://)[^/@:]*:[^/@]*@")
# What stores call a file's version. Times of change are left out: they are too coarse to promise anything.
_VERSION_KEYS = ("etag", "md5hash", "generation", "blob_id", "sha")
_BLOCK_BYTES = 1 << 20


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_URL.match(path))


def shown_path(path: str | os.PathLike[str]) -> str:
    """Without the password that a URL may hold."""
    return _PASSWORD.sub("", os.fspath(path))


class Store(Struct, frozen=True):
    """A bucket or a host. Its paths are absolute and start with `/`."""

    url: str
    """As it is shown, without a password."""
    files: Any
    """The fsspec file system."""
    key: str
    """That file system's name for the root."""

    @contextmanager
    def network_errors(self) -> Iterator[None]:
        """A file that is absent or forbidden is a fault of the dataset. A network that fails is not."""
        try:
            yield
        except (IsADirectoryError, UsageError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            # s3fs raises these for an expired token, a skewed clock, an archived object and a lost bucket too.
            cause = error.__cause__ or error
            response = getattr(cause, "response", None)
            code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
            if code not in (None, "404", "NoSuchKey", "AccessDenied"):
                raise self.failure(cause) from error
            raise
        except Exception as error:  # each file system has exceptions of its own
            raise self.failure(error) from error

    def failure(self, error: BaseException) -> UsageError:
        why = shown_path(str(error)) or type(error).__name__
        advice = " (for a public bucket, set FSSPEC_S3_ANON=true)" if "credentials" in why.lower() else ""
        return UsageError(f"cannot read {self.url}: {why}{advice}")

    def key_of(self, path: str) -> str:
        return self.key + path.rstrip("/")

    def kind_of(self, path: str) -> str | None:
        """`file`, `directory`, or None if nothing is there."""
        try:
            with self.network_errors():
                return str(self.files.info(self.key_of(path))["type"])
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.failure(error) from error


def open_store(url: str) -> tuple[Store, str]:
    """The store that a URL names, and the path in it."""
    shown = shown_path(url)
    try:
        from fsspec.core import url_to_fs

        files, key = url_to_fs(url)
    except ImportError as error:
        needs_ours = url.startswith(("s3://", "s3a://")) or error.name == "fsspec"
        advice = "install dsguard with its [s3] extra" if needs_ours else error
        raise UsageError(f"cannot read {shown}: {advice}") from error
    except Exception as error:  # each file system has exceptions of its own
        raise UsageError(f"cannot read {shown}: {error}") from error
    files.invalidate_cache()  # a notebook may have listed it before it changed
    parts, key = _HOST_AND_PATH.fullmatch(shown), key.rstrip("/")
    if parts and parts[2] and key.endswith(parts[2]):
        return Store(parts[1], files, key.removesuffix(parts[2])), parts[2]
    return Store(shown.rstrip("/"), files, key), "/"


class RemoteStorage(FlatStorage):
    reads_at_once = 16

    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder.rstrip("/")
        self.root = store.url + self._folder
        self._listed: dict[str, tuple[int | None, str | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStorage, (self._store, self._folder)  # without the listing, which every task would carry

    def _key(self, path: str) -> str:
        return self._store.key_of(posixpath.normpath(f"{self._folder}/{path}"))

    def spelling(self, path: str) -> str:
        return path

    def relative(self, path: str | os.PathLike[str]) -> str:
        relative = posixpath.relpath(shown_path(path).removeprefix(self._store.url) or "/", self._folder or "/")
        return "" if relative == "." else relative

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        top = self._key(folder)
        try:
            with self._store.network_errors():
                levels = None if depth is None else depth + 1
                found = self._store.files.find(top, maxdepth=levels, withdirs=True, detail=True)
        except OSError as error:
            return Listing(unreadable={folder: str(error)})
        paths = []
        for key, details in found.items():
            path = join(folder, key.lstrip("/")[len(top.lstrip("/")) :].removeprefix("/"))
            if details["type"] == "directory" or key.endswith("/"):
                paths.append(f"{path.rstrip('/')}/")
            else:
                paths.append(path)
                self._listed[path] = _size_and_version(details)
        return listing_of(paths, folder)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        content, end = self._fetch(path, start, length), None if length is None else start + length
        # A plain web server ignores the range, and sends the whole file.
        return content[start:end] if not start or (content and len(content) == self.size(path)) else content

    def pieces(self, path: str) -> Iterator[bytes]:
        """A server that sends the whole file for its first piece is not asked again for each of the others."""
        return in_ranges(lambda path, start, length: (self.read if start else self._fetch)(path, start, length), path)

    def _fetch(self, path: str, start: int, length: int | None) -> bytes:
        end = None if length is None else start + length
        if end == start:
            return b""
        with self._store.network_errors():
            try:
                content: bytes = self._store.files.cat_file(self._key(path), start=start or (end and 0), end=end)
            except FileNotFoundError as error:
                raise FileNotFoundError(errno.ENOENT, "No such file") from error.__cause__  # with the store's code
            except Exception:
                if start >= self.size(path):  # a range past the end is refused, and in an empty file every range is
                    return b""
                raise
        return content

    def _details(self, path: str) -> tuple[int | None, str | None]:
        if self._listed.get(path, (None,))[0] is None:
            with self._store.network_errors():
                self._listed[path] = _size_and_version(self._store.files.info(self._key(path)))
        return self._listed[path]

    def size(self, path: str) -> int:
        size = self._details(path)[0]
        return len(self.read(path)) if size is None else size

    def stamp(self, path: str) -> str | None:
        try:
            size, version = self._details(path)
        except OSError:
            return None
        return version and f"{size} {version}"

    def changed(self, paths: Collection[str], since: int) -> str | None:
        """By listing their folders again, since a store's clock is not ours."""
        before = {path: self._listed[path] for path in paths if path in self._listed}
        self._store.files.invalidate_cache()
        now = RemoteStorage(self._store, self._folder)
        if len(before) <= self.reads_at_once:
            for path in before:
                now.stamp(path)
        else:
            for top in {path.partition("/")[0] if path.startswith("../") else "" for path in before}:
                own = [posixpath.dirname(path) for path in before if path.startswith("../") == bool(top)]
                if why := next(iter(now.walk(posixpath.commonpath(own)).unreadable.values()), None):
                    raise UsageError(f"cannot read {self.root}: {why}")
        return next((path for path in before if not _is_same(before[path], now._listed.get(path))), None)

    def open(self, path: str) -> BinaryIO:
        from fsspec.spec import AbstractBufferedFile

        class File(AbstractBufferedFile):  # type: ignore[misc]
            """Read through the storage, so that a network that fails is not taken for a damaged file."""

            _fetch_range = staticmethod(lambda start, end: self.read(path, start, end - start))

        return File(self._store.files, path, block_size=_BLOCK_BYTES, size=self.size(path))


def _is_same(before: tuple[int | None, str | None], now: tuple[int | None, str | None] | None) -> bool:
    """A listing and a request for one file need not give the same details."""
    return now is not None and all(None in pair or pair[0] == pair[1] for pair in zip(before, now, strict=True))


def _size_and_version(details: dict[str, Any]) -> tuple[int | None, str | None]:
    versions = (str(value) for key, value in details.items() if key.lower() in _VERSION_KEYS and value)
    return details.get("size"), " ".join(sorted(versions)) or None
