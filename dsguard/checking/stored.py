"""Reading the JSON files that users keep between runs: baselines and decisions."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.wording import reason

Document = TypeVar("Document")


class _Version(msgspec.Struct):
    schema_version: int


@contextmanager
def stored(
    path: PathLike, kind: type[Document], title: str, other_content: str, remedy: str = ""
) -> Iterator[Document]:
    """A `UsageError` in the block continues a sentence about the file, as `other_content` does, with `{}` for why."""
    try:
        yield _decoded(Path(path).read_bytes(), kind)
        return
    except OSError as error:
        why = f"cannot be read: {reason(error)}"
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        why = other_content.format(error)
    except UsageError as error:
        why = str(error)
    raise UsageError(f"{title} {os.fspath(path)} {why}" + (f". {remedy}" if remedy else ""))


def _decoded(content: bytes, kind: type[Document]) -> Document:
    if not content.strip():
        raise UsageError("is empty")
    if (encoding := json.detect_encoding(content)) != "utf-8":  # Windows PowerShell's `>` writes UTF-16
        content = content.decode(encoding).encode()
    if (version := msgspec.json.decode(content, type=_Version).schema_version) != 1:
        raise UsageError(f"has the schema version {version}, which this dsguard does not read")
    return msgspec.json.decode(content, type=kind)
