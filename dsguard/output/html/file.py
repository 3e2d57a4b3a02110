"""The page's file, which is written atomically, and never over one of a dataset's files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.wording import reason

SIGNATURE = '<meta name="generator" content="dsguard'
_SIGNATURE_WITHIN = 512  # bytes
_SUFFIXES = (".html", ".htm")


class PageFile:
    """`datasets` are the folders in which nothing but an earlier page may be replaced."""

    def __init__(self, path: PathLike, datasets: Sequence[PathLike]) -> None:
        self._given = os.fspath(path)
        self._real = Path(os.path.realpath(path))
        self._datasets = [Path(os.path.realpath(folder)) for folder in datasets]

    def check(self, future_folder: PathLike | None = None) -> None:
        """Raise now what `write` would raise after the work. `future_folder` is one that the work makes."""
        future = None if future_folder is None else Path(os.path.realpath(future_folder))
        with self._as_usage_error():
            self._check_destination()
            if self._real.parent != future:
                tempfile.TemporaryFile(dir=self._real.parent).close()

    def write(self, content: str) -> None:
        scratch = self._real.with_name(f".dsguard-{os.urandom(8).hex()}")
        with self._as_usage_error():
            self._check_destination()
            try:
                scratch.write_bytes(content.encode())
                scratch.replace(self._real)
            finally:
                scratch.unlink(missing_ok=True)

    @contextmanager
    def _as_usage_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"cannot write the page {self._given}: {reason(error)}") from error

    def _check_destination(self) -> None:
        """No format keeps its labels or images in .html files, so the name protects those that lie anywhere."""
        real = self._real
        is_in_dataset = any(map(real.is_relative_to, self._datasets))
        is_named_as_page = real.suffix.lower() in _SUFFIXES
        if not real.exists():
            if is_in_dataset and not is_named_as_page:
                raise OSError("inside the dataset, its name must end in .html")
        elif not real.is_file():
            raise OSError("it is a folder" if real.is_dir() else "it is not a regular file")
        elif not os.access(real, os.W_OK):
            raise OSError("it is read-only")
        elif not self._is_earlier_page():
            if is_in_dataset:
                raise OSError("it is one of the dataset's files, which are never changed")
            if not is_named_as_page and (real.suffix or real.stat().st_size):  # `mktemp` makes one with neither
                raise OSError("it exists, and is not a page")

    def _is_earlier_page(self) -> bool:
        with self._real.open("rb") as file:
            return SIGNATURE.encode() in file.read(_SIGNATURE_WITHIN)
