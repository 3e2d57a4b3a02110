"""The interface through which a dataset's files are read."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Protocol

from msgspec import Struct, field

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".pnm", ".jp2", ".avif", ".heic", ".heif", ".dng"),
)

TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".txz", ".tar.xz", ".tbz2", ".tar.bz2")
READABLE_ARCHIVES = (".zip", *TAR_SUFFIXES)
ARCHIVE_SUFFIXES = (*READABLE_ARCHIVES, ".tar.zst", ".7z", ".rar")


class Listing(Struct, dict=True):
    """File names by folder, sorted. Paths use `/` and are relative to the root, which is the folder ""."""

    folders: dict[str, list[str]] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, with the reason."""
    dead_links: dict[str, str] = field(default_factory=dict)
    generated: list[str] = field(default_factory=list)
    """Folders that dsguard wrote."""

    @cached_property
    def _by_suffixes(self) -> dict[tuple[str, ...], dict[str, list[str]]]:
        return {}

    @cached_property
    def _endings(self) -> dict[str, set[str]]:
        return {}

    def paths(self, *suffixes: str) -> dict[str, list[str]]:
        """By folder, the paths of the files that end in one of the lower-case `suffixes`."""
        if suffixes not in self._by_suffixes:  # every format asks, and there may be millions of names
            found = {folder: self._ending_in(suffixes, folder) for folder in self.folders}
            self._by_suffixes[suffixes] = {folder: paths for folder, paths in found.items() if paths}
        return self._by_suffixes[suffixes]

    def files(self, *suffixes: str) -> list[str]:
        """The same paths in one list."""
        return [path for paths in self.paths(*suffixes).values() for path in paths]

    def _ending_in(self, suffixes: tuple[str, ...], folder: str) -> list[str]:
        names, prefix = self.folders[folder], f"{folder}/" if folder else ""
        if folder not in self._endings:
            is_uniform = names and "\0".join([*names, ""]).count(f"{_ending(names[0])}\0") == len(names)
            self._endings[folder] = {
                _ending(name).lower() for name in (names[:1] if is_uniform and "." in names[0] else names)
            }
        endings = self._endings[folder]
        if endings.issubset(suffixes):
            return [prefix + name for name in names]
        if not any(ending.endswith(suffix) or suffix.endswith(ending) for ending in endings for suffix in suffixes):
            return []
        return [prefix + name for name in names if name.lower().endswith(suffixes)]

    def without(self, trees: Collection[str]) -> "Listing":
        tops = set(trees)

        def kept(folder: str) -> bool:
            return tops.isdisjoint(and_above(folder))

        return Listing(
            {folder: names for folder, names in self.folders.items() if kept(folder)},
            {folder: reason for folder, reason in self.unreadable.items() if kept(folder)},
            {path: reason for path, reason in self.dead_links.items() if kept(path)},
            list(filter(kept, self.generated)),
        )


def _ending(name: str) -> str:
    """From the last dot."""
    return name[name.rfind(".") :] if "." in name else ""


class Storage(Protocol):
    """A tree of files that is only ever read. It is sent to worker processes, so it must pickle."""

    @property
    def root(self) -> str:
        """Where the tree is: a path or a URL."""

    @property
    def reads_at_once(self) -> int:
        """How many reads are worth having under way together. More than 1 where each waits for a network."""

    @property
    def encoding(self) -> str | None:
        """Of its text files that are not Unicode, if the user has said."""

    def changed(self, paths: Collection[str], since: int) -> str | None:
        """One of these files that was written or removed after they were listed, at the time `since` in ns."""

    def walk(self, folder: str = "", depth: int | None = None) -> Listing:
        """The files under `folder`, at most `depth` folders down, without hidden and junk files."""

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """A file's bytes, or a range of them. Raises `OSError`."""

    def pieces(self, path: str) -> Iterator[bytes]:
        """A file's bytes from start to end, with only a piece of them in memory at a time. Raises `OSError`."""

    def size(self, path: str) -> int:
        """A file's length in bytes. Raises `OSError`."""

    def stamp(self, path: str) -> str | None:
        """Text that changes whenever the file does, found without reading it. None where that cannot be promised."""

    def local_path(self, path: str) -> str:
        """A path on this machine from which another program can read the file."""

    def real_path(self, path: str) -> str | None:
        """Where the file really is, once links are followed. None if it lies inside another file."""

    def relative(self, path: "str | os.PathLike[str]") -> str:
        """The storage's name for a folder that the user gave."""


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def without_archive_suffix(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in READABLE_ARCHIVES if name.lower().endswith(suffix)), name)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def folded(name: str) -> str:
    """A name without the differences that some file systems ignore: case, and how accents are composed."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def and_above(path: str) -> Iterator[str]:
    """The path, and each folder that it is within. Looking these up is quick among any number of folders."""
    while path:
        yield path
        path = parent(path)
    yield ""


def by_folder_above(paths: Iterable[str]) -> dict[str, list[str]]:
    """For each folder, those of these paths that are within it, in their order."""
    found: dict[str, list[str]] = {}
    for path in paths:
        for folder in and_above(path):
            found.setdefault(folder, []).append(path)
    return found


def inside(path: str) -> str:
    """A path without the steps that lead out of the root, for a copy that has to stay inside its own."""
    return posixpath.normpath("/" + re.sub(r"^\w:", "", path)).lstrip("/")
