"""A record's values, which may be of any type: in a message, as a score, and as JSON again."""

import json
from typing import Any

import msgspec

from dsguard.core.wording import shortened

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_NUMBER_TYPES = frozenset((int, float))


def shown(value: Any) -> str:
    """For a message."""
    is_plain = type(value) is int or (type(value) is list and _NUMBER_TYPES.issuperset(map(type, value)))
    text = repr(value) if is_plain else ""  # the same as JSON, and much quicker, unless it holds nan or inf
    return shortened(text if text and "n" not in text else _ENCODER.encode(value), 40)


def as_score(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e308 else None


def encode(value: Any) -> bytes:
    """Strict JSON, in which a NaN from a lenient source is null."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair
        text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return msgspec.json.encode(json.loads(text))
