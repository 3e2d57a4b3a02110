"""Parquet files, read a piece at a time, since the images inside them can fill gigabytes."""

import errno
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
from msgspec import Struct, field

from dsguard.core import limits
from dsguard.core.files import Storage, base_name, parent
from dsguard.formats.common.embedded import EmbeddedImages
from dsguard.formats.common.text import UnreadableError, read_bytes, size_of

_BYTES_FOR_A_VALUE = 8


class _File(io.RawIOBase):
    def __init__(self, storage: Storage, path: str) -> None:
        self._storage, self._path, self._size, self._position = storage, path, size_of(storage, path), 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        content = read_bytes(self._storage, self._path, self._position, None if size < 0 else size)
        self._position += len(content)
        return content


@contextmanager
def opened(storage: Storage, path: str) -> Iterator[Any]:
    """A `ParquetFile`."""
    import pyarrow.parquet as pq

    read_bytes(storage, path, 0, 256)  # names a Git LFS pointer for what it is
    try:
        yield pq.ParquetFile(pa.PythonFile(_File(storage, path), mode="r"), pre_buffer=False)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UnreadableError(f"is not a whole Parquet file: {error}") from error


def _chunks(file: Any, group: int) -> dict[str, Any]:
    found = file.metadata.row_group(group)
    return {(chunk := found.column(at)).path_in_schema: chunk for at in range(found.num_columns)}


def _read_group(file: Any, group: int, names: list[str]) -> pa.Table:
    chunks = [chunk for name, chunk in _chunks(file, group).items() if name in names]
    if sum(max(c.total_uncompressed_size, c.num_values * _BYTES_FOR_A_VALUE) for c in chunks) > limits.WHOLE_FILE_BYTES:
        raise UnreadableError(f"has a row group larger than {limits.size(limits.WHOLE_FILE_BYTES)}")
    table = file.read_row_group(group, names, use_threads=False)
    table.validate(full=True)
    return table


def image_column(file: Any) -> str | None:
    """`datasets` stores an image as its bytes and its path. Where there are several, the others are masks."""
    names = [name.removesuffix(".bytes") for name in leaves(file) if name.endswith(".bytes") and name.count(".") == 1]
    return "image" if "image" in names else next(iter(names), None)


def leaves(file: Any) -> list[str]:
    return [file.schema.column(at).path for at in range(len(file.schema))]


def binary_leaves(file: Any) -> list[str]:
    return [c.path for c in file.schema if c.physical_type.endswith("BYTE_ARRAY") and c.logical_type.type == "NONE"]


def records(file: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each row without its binary columns, and whether its row group holds images."""
    binary = binary_leaves(file)
    names = [name for name in leaves(file) if name not in binary]
    for group in range(file.num_row_groups):
        chunk = _chunks(file, group).get(f"{image_column(file)}.bytes")
        has_images = chunk is not None and not (chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values)
        yield from ((record, has_images) for record in _read_group(file, group, names).to_pylist())


class _LastGroup(Struct):
    """Images are asked for in order, so one row group at a time is kept. It outlives the tasks of a worker."""

    key: object = None
    rows: range = range(0)
    images: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_LAST = _LastGroup()


class WithShardImages(EmbeddedImages, frozen=True):
    """`train.parquet/7/a.jpg` is the image in row 7."""

    run: bytes = b""
    """Tells this reading of the files from an earlier one."""

    def extract(self, holder: str, path: str) -> bytes:
        row = int(base_name(parent(path)))
        with _LAST.lock:
            if _LAST.key != (self.run, holder) or row not in _LAST.rows:
                _LAST.key = _LAST.images = None
                _LAST.rows, _LAST.images = self._group_with(holder, row)
                _LAST.key = self.run, holder
            content = _LAST.images[row - _LAST.rows.start].as_py()
        if not isinstance(content := (content or {}).get("bytes"), bytes):
            raise OSError(errno.ENOENT, "its row holds no image")
        return content

    def _group_with(self, holder: str, row: int) -> tuple[range, pa.ChunkedArray]:
        try:
            with opened(self.base, holder) as file:
                counts = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
                for group, end in enumerate(accumulate(counts)):
                    if row < end:
                        table = _read_group(file, group, [f"{image_column(file)}.bytes"])
                        return range(end - counts[group], end), table.column(0)
        except UnreadableError as error:
            raise OSError(errno.EIO, f"its file {error}") from error
        raise OSError(errno.ENOENT, "its row is gone")
