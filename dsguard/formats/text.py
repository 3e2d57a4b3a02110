"""From a label file's bytes to text and numbers, the same way for every format."""

import json
import re
from collections.abc import Iterable
from typing import Any

from dsguard.model.faults import Fault
from dsguard.model.files import Storage
from dsguard.storage import not_really_there, reason

_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I | re.ASCII)

BYTE_ORDER_MARK, DECIMAL_IDS = "starts with a byte order mark", "has ids with a decimal point"
_MILD_KINDS = {BYTE_ORDER_MARK: "mark", DECIMAL_IDS: "harmless"}  # some trainers read these


class UnreadableError(Exception):
    """A whole file cannot be understood. The text continues a sentence that starts with the file."""

    def __init__(self, why: str, line: int | None = None) -> None:
        super().__init__(why)
        self.line = line

    def fault(self, path: str) -> Fault:
        return Fault("unreadable-file", f"the file {self}", path, self.line)


class Oddities:
    """Forms in one file that are read correctly here and refused by common loaders. They make one finding."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int | None, str | None]] = {}

    def add(self, what: str | None, line: int | None = None, pointer: str | None = None) -> None:
        if what:
            self._first.setdefault(what, (line, pointer))

    def faults(self, path: str) -> Iterable[Fault]:
        if self._first:
            line, pointer = next((place for place in self._first.values() if any(place)), (None, None))
            kind = _MILD_KINDS.get(next(iter(self._first)), "") if len(self._first) == 1 else ""
            yield Fault("nonstandard-syntax", "; ".join(self._first), path, line, pointer, kind=kind)


def read_bytes(storage: Storage, path: str, start: int = 0, length: int | None = None) -> bytes:
    try:
        content = storage.read(path, start, length)
    except OSError as error:
        raise UnreadableError(f"cannot be opened: {reason(error)}") from error
    if start == 0 and (why := not_really_there(content)):
        raise UnreadableError(why)
    return content


def encoding_of(head: bytes) -> str:
    """UTF-8, 16 or 32, by the byte order mark or the zeros among the first four bytes."""
    return json.detect_encoding(head[:4])


def encoding_oddity(encoding: str) -> str | None:
    if encoding == "utf-8":
        return None
    return BYTE_ORDER_MARK if encoding == "utf-8-sig" else f"is saved as {encoding.upper()}"


def decode(content: bytes, encoding: str | None = None) -> str:
    """The text, with `\\n` for every kind of line ending."""
    encoding = encoding or encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise undecodable(error, line=content.count(b"\n", 0, error.start) + 1) from error
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(f"declares the encoding {encoding!r}, which is not known", 1) from error
    if "\0" in text:
        raise UnreadableError("is not text: it holds NUL bytes")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def undecodable(error: UnicodeDecodeError, line: int) -> UnreadableError:
    byte = error.object[error.start]
    return UnreadableError(f"is not {error.encoding.upper()} (byte 0x{byte:02x}): save it as UTF-8", line)


def read_lines(storage: Storage, path: str) -> list[str]:
    return decode(read_bytes(storage, path)).split("\n")


def read_json(storage: Storage, path: str) -> Any:
    try:
        return json.loads(decode(read_bytes(storage, path)))
    except json.JSONDecodeError as error:
        why = f"{error.msg.removesuffix(' at').lower()} at column {error.colno:,}"
        raise UnreadableError(f"is not valid JSON: {why}" if error.doc.strip() else "is empty", error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError("is not valid JSON: a value is nested too deeply or is too long") from error


def glimpse(head: bytes) -> str:
    """The start of a file as text, however damaged, to tell what kind of file it is."""
    return head.decode(encoding_of(head), "replace")


def parse_number(text: str) -> float | None:
    """A number with a decimal point or a decimal comma, or None. Unlike `float`, it refuses `1_0`."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
