"""The line at which a JSON pointer's record starts. Tools that annotate files know lines, and not pointers."""

import json
import re
from collections.abc import Collection
from typing import Any

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")


def lines_of(content: bytes, pointers: Collection[str]) -> dict[str, int]:
    """Empty for a file that is all on one line, where a line would say nothing, and for one that does not parse."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\n" not in text.strip():
        return {}
    ancestors = {pointer[: slash.start()] for pointer in pointers for slash in re.finditer("/", pointer)}
    starts: dict[str, int] = {}

    def walk(pointer: str, start: int) -> int:
        """Returns the value's end. Only what leads to a wanted pointer is taken apart."""
        if pointer in pointers:
            starts[pointer] = start
        if pointer not in ancestors or text[start] not in "[{":
            return _DECODER.raw_decode(text, start)[1]
        position, index = _next_value(text, start + 1), 0
        while text[position] not in "]}":
            step: Any = index
            if text[start] == "{":
                step, position = _DECODER.raw_decode(text, position)
            position = _next_value(text, walk(f"{pointer}/{step}", _next_value(text, position)))
            index += 1
        return position + 1

    try:
        walk("", _next_value(text, 0))
    except (ValueError, IndexError, RecursionError):
        return {}
    lines, line, counted_to = {}, 1, 0
    for pointer, start in sorted(starts.items(), key=lambda item: item[1]):
        line, counted_to = line + text.count("\n", counted_to, start), start
        lines[pointer] = line
    return lines


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position
