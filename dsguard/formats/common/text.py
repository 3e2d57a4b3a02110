"""From a label file's bytes to text and numbers, the same way for every format."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dsguard.core import limits
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.files import Storage
from dsguard.core.wording import reason
from dsguard.rules.records import BYTE_ORDER_MARK, NOT_UTF8, ODD_LIST, nonstandard_syntax, unreadable_file
from dsguard.storage import read_each, why_placeholder

_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I | re.ASCII)

_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]*")
_EAST_ASIAN = ("gb2312", "shift_jis", "gbk")
_FIRST_READ = 1 << 20
CODE_PAGE = "code page"


class UnreadableError(Exception):
    """A whole file cannot be understood. The text continues a sentence that starts with the file."""

    def __init__(self, why: str, line: int | None = None, case: Case[Any] = unreadable_file) -> None:
        super().__init__(why)
        self.line, self.case = line, case

    def fault(self, path: str) -> Diagnostic:
        return self.case.in_file(f"the file {self}", path, self.line)


class Oddity(NamedTuple):
    """A form that is read correctly here, and that common loaders refuse. Fingerprints hold `key`, which is frozen."""

    message: str
    key: str
    case: Case[Any] = nonstandard_syntax
    code_page: str | None = None
    """The file does not say what its encoding is, and was read in this one."""

    def fault(self, path: str, line: int | None, pointer: str | None = None) -> Diagnostic:
        found = self.case.in_file(self.message, path, line, pointer, key=self.key)
        return msgspec.structs.replace(found, values={CODE_PAGE: self.code_page}) if self.code_page else found


DECIMAL_COMMAS = Oddity("has decimal commas", key="has decimal commas")
SPACED_NAME = Oddity("a class name has a space", key="a class name holds a space")
QUOTED_NUMBERS = Oddity("has numbers in quotes", key="has numbers in quotes")


class Oddities:
    """Those of one file. They make one finding."""

    def __init__(self) -> None:
        self._first: dict[Oddity, tuple[int | None, str | None]] = {}

    def add(self, what: Oddity | None, line: int | None = None, pointer: str | None = None) -> None:
        if what:
            self._first.setdefault(what, (line, pointer))

    def faults(self, path: str) -> Diagnostics:
        if self._first:
            line, pointer = next((place for place in self._first.values() if any(place)), (None, None))
            messages, keys, cases, code_pages = zip(*self._first, strict=True)
            case = cases[0] if len(cases) == 1 else NOT_UTF8 if NOT_UTF8 in cases else nonstandard_syntax
            code_page = next(filter(None, code_pages), None)
            yield Oddity("; ".join(messages), "; ".join(sorted(keys)), case, code_page).fault(path, line, pointer)


def read_bytes(storage: Storage, path: str, start: int = 0, length: int | None = None) -> bytes:
    try:
        content = storage.read(path, start, length)
    except OSError as error:
        raise UnreadableError(f"cannot be opened: {reason(error)}") from error
    if start == 0 and (why := why_placeholder(content)):
        raise UnreadableError(why)
    return content


def read_whole(storage: Storage, path: str, limit: int = limits.WHOLE_FILE_BYTES) -> bytes:
    """Most files end within the first read, and only the others are asked for their size."""
    content = read_bytes(storage, path, 0, _FIRST_READ)
    if len(content) < _FIRST_READ:
        return content
    if size_of(storage, path) > limit:
        raise UnreadableError(f"is larger than {limits.size(limit)}, the limit for its kind")
    return read_bytes(storage, path)


def read_all(
    storage: Storage, paths: Iterable[str], limit: int = limits.WHOLE_FILE_BYTES
) -> Iterator[bytes | UnreadableError]:
    """Each file's content, or why it has none. Several are fetched at once if that helps."""

    def read(path: str) -> bytes | UnreadableError:
        try:
            return read_whole(storage, path, limit)
        except UnreadableError as error:
            return error

    return read_each(storage, read, paths)


def size_of(storage: Storage, path: str) -> int:
    try:
        return storage.size(path)
    except OSError as error:
        raise UnreadableError(f"cannot be opened: {reason(error)}") from error


def encoding_of(content: bytes, code_page: str | None) -> str:
    """UTF-8, 16 or 32, or else the user's code page, or else a guess."""
    encoding = json.detect_encoding(content)
    if encoding != "utf-8" or content.isascii():
        return encoding
    try:
        content.decode()
    except UnicodeDecodeError:
        return code_page or _code_page(content) or encoding
    return encoding


def _code_page(content: bytes) -> str | None:
    """Judged by the distinct words alone, so that files with the same class names get the same answer."""
    words = sorted({match[0] for match in islice(_FOREIGN_WORD.finditer(content), 10_000)})
    if any(len(word) > 5 and word.decode(errors="ignore").encode() == word for word in words):
        return None  # UTF-8 with damage in it
    sample = b"".join(words)
    foreign = [byte for byte in sample if byte >= 0x80]
    if len(foreign) * 2 <= len(sample):
        return "cp1252"  # accents among Latin letters
    if sum(byte >= 0xE0 for byte in foreign) > 0.6 * len(foreign):
        return "cp1251"  # small Cyrillic letters
    # A statistical detector has too little to go on in a class name, and answers differently in each release.
    return next((name for name in _EAST_ASIAN if content.decode(name, "ignore").encode(name) == content), "cp1252")


def encoding_oddity(encoding: str) -> Oddity | None:
    if encoding == "utf-8":
        return None
    if encoding == "utf-8-sig":
        return Oddity("starts with a byte order mark", key="starts with a byte order mark", case=BYTE_ORDER_MARK)
    if encoding.startswith("utf"):
        return Oddity(f"is saved as {encoding.upper()}", key=f"is saved as {encoding.upper()}", case=NOT_UTF8)
    key = f"is not UTF-8, and is read as {encoding}: if its names look wrong, save it as UTF-8"
    return Oddity(f"is not UTF-8, and is read as {encoding}", key, NOT_UTF8, encoding)


def decode(content: bytes, encoding: str) -> str:
    """The text, with `\\n` for every kind of line ending."""
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise undecodable(error, line=content.count(b"\n", 0, error.start) + 1) from error
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(f"declares the encoding {encoding!r}, which is not known", 1) from error
    if "\0" in text:
        raise UnreadableError("is not text: it holds NUL bytes")
    text = text.removesuffix("\x1a")  # what DOS's `copy` ends a file with
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class UndecodableError(UnreadableError):
    pass


def undecodable(error: UnicodeDecodeError, line: int) -> UndecodableError:
    byte = f"0x{error.object[error.start]:02x}"
    return UndecodableError(f"has a byte that is not text in any encoding that fits ({byte}): try --encoding", line)


def read_text(
    storage: Storage, path: str, faults: list[Diagnostic] | None = None, limit: int = limits.WHOLE_FILE_BYTES
) -> str:
    return text_of_file(read_whole(storage, path, limit), path, faults, storage.encoding)


def text_of_file(
    content: bytes | UnreadableError, path: str, faults: list[Diagnostic] | None, code_page: str | None
) -> str:
    """An encoding that loaders would trip over is added to `faults`."""
    if isinstance(content, UnreadableError):
        raise content
    text = decode(content, encoding := encoding_of(content, code_page))
    if faults is not None and (oddity := encoding_oddity(encoding)):
        faults.append(oddity._replace(case=ODD_LIST).fault(path, 1))
    return text


def read_lines(storage: Storage, path: str, faults: list[Diagnostic] | None = None) -> list[str]:
    return read_text(storage, path, faults).split("\n")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def rewrite_text(path: Path, text: str, code_page: str | None) -> None:
    """In the code page that the file has, so that a wrong guess changes no name, and with its line endings."""
    old = path.read_bytes()
    encoding = encoding_of(old, code_page)
    text = text.replace("\n", "\r\n") if b"\r\n" in old and b"\n" not in old.replace(b"\r\n", b"") else text
    path.unlink()  # in a dry run it may be a link into the source
    try:
        path.write_bytes(text.encode("utf-8" if encoding.startswith("utf") else encoding))
    except UnicodeEncodeError:
        path.write_bytes(text.encode())


def read_json(storage: Storage, path: str, faults: list[Diagnostic] | None = None) -> Any:
    return parse_json(read_text(storage, path, faults))


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        why = f"{error.msg.removesuffix(' at').lower()} at column {error.colno:,}"
        raise UnreadableError(f"is not valid JSON: {why}" if error.doc.strip() else "is empty", error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise UnreadableError("is not valid JSON: a value is nested too deeply or is too long") from error


def sniff(head: bytes) -> str:
    """The start of a file as text, however damaged, to tell what kind of file it is."""
    return head.decode(json.detect_encoding(head), "replace")


def parse_number(text: str) -> float | None:
    """A number with a decimal point or comma, perhaps in quotes, or None. Unlike `float`, it refuses `1_0`."""
    if len(text) > 2 and text[0] == text[-1] in "\"'":
        text = text[1:-1]
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
