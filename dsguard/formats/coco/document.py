"""Reading a JSON object whose arrays may be larger than memory would like, a slice at a time.

An array is cut where one record seems to end and the next to begin. A slice that starts on a true boundary
parses only if it ends on one too, so a wrong guess always shows, and that stretch is then walked record by
record. Slices do not depend on each other, so they spread over processes.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct, field

from dsguard.core import limits
from dsguard.core.files import Storage, base_name
from dsguard.formats.common.text import (
    UnreadableError,
    decode,
    encoding_of,
    read_bytes,
    read_whole,
    size_of,
    undecodable,
)
from dsguard.parallel import Runner, batches
from dsguard.storage import read_each

Decoded = TypeVar("Decoded")

SLICE_BYTES = 1 << 20
_PROBE_BYTES = 1 << 16
_FIRST_KEY = re.compile(rb'\{\s*("[^"\\]*")')
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class Span(NamedTuple):
    """Whole records of one array, with the commas between them."""

    storage: Storage
    path: str
    start: int
    end: int
    held: bytes | None = None

    def as_array(self) -> bytes:
        content = self.held or read_bytes(self.storage, self.path, self.start, self.end - self.start)
        return b"[%b]" % content


class JsonFile:
    """A file's content as UTF-8, by byte range. Any other encoding is converted and held in memory."""

    def __init__(self, storage: Storage, path: str, is_utf8: bool = True) -> None:
        self.storage, self.path, self._held = storage, path, None
        self.encoding: str = json.detect_encoding(read_bytes(storage, path, 0, 256))
        if not (is_utf8 and self.encoding.startswith("utf-8")):
            content = read_whole(storage, path)
            self.encoding = encoding_of(content, storage.encoding)
            self._held = decode(content, self.encoding).encode(errors="surrogatepass")
        self.start = 3 if self.encoding == "utf-8-sig" and self._held is None else 0
        self.size = size_of(storage, path) if self._held is None else len(self._held)

    def read(self, start: int, length: int) -> bytes:
        if self._held is None:
            return read_bytes(self.storage, self.path, start, length)
        return self._held[start : start + length]

    def span(self, start: int, end: int) -> Span:
        return Span(self.storage, self.path, start, end, self._held and self._held[start:end])

    def after(self, pattern: re.Pattern[bytes], length: int) -> bytes | None:
        """The bytes that follow the first match, found without parsing."""
        for start in range(0, self.size, SLICE_BYTES * 4):
            if match := pattern.search(self.read(start, SLICE_BYTES * 4 + 256)):
                return self.read(start + match.end(), length)
        return None

    def line_and_column(self, position: int) -> tuple[int, int]:
        line, line_start = 1, 0
        for start in range(0, position, _PROBE_BYTES * 16):
            chunk = self.read(start, min(_PROBE_BYTES * 16, position - start))
            line += chunk.count(b"\n")
            line_start = start + chunk.rfind(b"\n") + 1 if b"\n" in chunk else line_start
        return line, position - line_start + 1


class _Cursor:
    """Walks JSON values with the standard library's parser, which accepts NaN as trainers' loaders do.

    The window is decoded as Latin-1, so that an offset in its text is an offset in the file.
    """

    def __init__(self, file: JsonFile) -> None:
        self.file, self.position = file, file.start
        self._window, self._window_start = "", file.start

    def _load(self, length: int) -> None:
        self._window, self._window_start = self.file.read(self.position, length).decode("latin-1"), self.position
        if not self._window and self.position < self.file.size:
            raise UnreadableError("changed while it was being read")

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end of the file."""
        while self.position < self.file.size:
            if not 0 <= self.position - self._window_start < len(self._window):
                self._load(_PROBE_BYTES)
            space = _SPACE.match(self._window, self.position - self._window_start)
            assert space is not None
            self.position = self._window_start + space.end()
            if space.end() < len(self._window):
                return self._window[space.end()]
        return ""

    def expect(self, characters: str) -> str:
        found = self.peek()
        if not found or found not in characters:
            raise self.error(f"expecting {' or '.join(map(repr, characters))}", self.position)
        self.position += 1
        return found

    def skip_value(self) -> None:
        self.peek()
        while True:
            offset, window_end = self.position - self._window_start, self._window_start + len(self._window)
            is_last = window_end >= self.file.size
            try:
                end = self._window_start + _DECODER.raw_decode(self._window, offset)[1]
                if end < window_end - 2 or is_last:  # a number may go on past the window
                    self.position = end
                    return
            except json.JSONDecodeError as error:
                in_string = error.msg.startswith("Unterminated string")
                if is_last or not (in_string or error.pos > len(self._window) - 16):
                    position = self.file.size if in_string else self._window_start + error.pos
                    raise self.error(error.msg.removesuffix(" at").lower(), position) from error
            except (RecursionError, ValueError) as error:
                raise self.error("a value is nested too deeply or is too long", self.position) from error
            if window_end - self.position >= limits.JSON_VALUE_BYTES:
                raise self.error(f"a value is longer than {limits.size(limits.JSON_VALUE_BYTES)}", self.position)
            self._load(min(max(_PROBE_BYTES, 4 * (window_end - self.position)), limits.JSON_VALUE_BYTES))

    def value(self) -> Any:
        self.peek()
        start = self.position
        self.skip_value()
        return json.loads(self.text(start, self.position))

    def text(self, start: int, end: int) -> str:
        try:
            return self.file.read(start, end - start).decode()
        except UnicodeDecodeError as error:
            raise undecodable(error, self.file.line_and_column(start + error.start)[0]) from error

    def error(self, why: str, position: int) -> UnreadableError:
        line, column = self.file.line_and_column(position)
        if self.file.size - position < 16 and not re.search(rb"[]}]", self.file.read(position, 16)):
            return UnreadableError("ends before its JSON does: it was cut short", line)
        return UnreadableError(f"is not valid JSON: {why} at column {column:,}", line)


class Document(Struct, Generic[Decoded], eq=False):
    arrays: dict[str, list[tuple[Span, Decoded]]] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """Every other member of the object."""
    keys: list[str] = field(default_factory=list)
    """In the file's order, with any repeats. The last of a repeated key counts, as in `json`."""


def read_document(
    file: JsonFile, decoders: Mapping[str, Callable[[bytes], Decoded | None]], runner: Runner
) -> Document[Decoded]:
    """Read the arrays that `decoders` names in slices. A decoder returns None for bytes that are not JSON."""
    cursor, document = _Cursor(file), Document[Decoded]()
    if not cursor.peek():
        raise UnreadableError("is empty")
    if cursor.peek() != "{":
        cursor.skip_value()
        raise UnreadableError("is not COCO: its JSON is not an object with images and annotations", 1)
    cursor.expect("{")
    more = cursor.peek() != "}" or not cursor.expect("}")
    while more:
        if cursor.peek() != '"':
            raise cursor.error("expecting a key in double quotes", cursor.position)
        key = cursor.value()
        cursor.expect(":")
        document.keys.append(key)
        document.arrays.pop(key, None)
        document.values.pop(key, None)
        if key in decoders and cursor.peek() == "[":
            document.arrays[key] = list(_ArrayReader(cursor, decoders[key], runner).slices())
        else:
            document.values[key] = cursor.value()
        more = cursor.expect(",}") == ","
    if cursor.peek():
        line, column = file.line_and_column(cursor.position)
        raise UnreadableError(f"is not valid JSON: more follows the object, at column {column:,}", line)
    return document


def _decode_spans(decoder: Callable[[bytes], Decoded | None], spans: Sequence[Span]) -> list[Decoded | None]:
    def fetch(span: Span) -> bytes | None:
        try:
            return span.as_array()
        except UnreadableError:  # the walk meets it again, in the process that can report it
            return None

    return [None if content is None else decoder(content) for content in read_each(spans[0].storage, fetch, spans)]


class _ArrayReader(Generic[Decoded]):
    def __init__(self, cursor: _Cursor, decoder: Callable[[bytes], Decoded | None], runner: Runner) -> None:
        self._cursor, self._decoder, self._runner = cursor, decoder, runner
        self._is_closed = False

    def slices(self) -> Iterator[tuple[Span, Decoded]]:
        cursor = self._cursor
        cursor.expect("[")
        self._is_closed = cursor.peek() == "]" and bool(cursor.expect("]"))
        while not self._is_closed:
            yield from self._guessed_slices()
            if not self._is_closed:
                yield self._walk(until=cursor.position + SLICE_BYTES)

    def _guessed_slices(self) -> Iterator[tuple[Span, Decoded]]:
        cursor, guesses = self._cursor, list(self._guess())
        if not guesses:
            return
        groups = batches([span for span, _ in guesses], cursor.file.storage.reads_at_once)
        task, label = partial(_decode_spans, self._decoder), f"Reading {base_name(cursor.file.path)}"
        with closing(self._runner.map(task, groups, label)) as results:
            for (span, next_start), decoded in zip(guesses, chain.from_iterable(results), strict=True):
                if cursor.position == span.start and decoded is not None:
                    cursor.position = next_start
                    yield span, decoded
                elif cursor.position < next_start:
                    yield self._walk(until=next_start)
                    if self._is_closed:
                        return

    def _guess(self) -> Iterator[tuple[Span, int]]:
        """Slices that end just before a record that opens as the first one does, and where the next starts."""
        file, start = self._cursor.file, self._cursor.position
        first_key = _FIRST_KEY.match(file.read(start, 256))
        if first_key is None:
            return
        boundary = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*(\{)\s*" + re.escape(first_key[1]))
        probes, misses = range(start + SLICE_BYTES, file.size, SLICE_BYTES), 0
        matches = read_each(file.storage, lambda probe: boundary.search(file.read(probe, _PROBE_BYTES)), probes)
        for probe, match in zip(probes, matches, strict=True):
            misses = 0 if match else misses + 1
            if misses > 2:  # one may fall in a very long record. More mean that the array is over
                return
            if match and probe + match.start() > start:
                yield file.span(start, probe + match.start() + 1), probe + match.start(1)
                start = probe + match.start(1)

    def _walk(self, until: int) -> tuple[Span, Decoded]:
        """Step over records up to the first that starts at or after `until`, or to the array's end."""
        cursor, start = self._cursor, self._cursor.position
        while True:
            cursor.skip_value()
            end = cursor.position
            self._is_closed = cursor.expect(",]") == "]"
            cursor.peek()
            if self._is_closed or cursor.position >= until:
                break
        span = cursor.file.span(start, end)
        [decoded] = _decode_spans(self._decoder, [span])
        if decoded is None:
            cursor.text(start, end)
            raise cursor.error("a value is nested too deeply", start)
        return span, decoded
