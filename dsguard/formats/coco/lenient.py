"""Reading one COCO record of any shape, for the slices that typed decoding refuses."""

import math
import pickle
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from dsguard.core.diagnostics import Run
from dsguard.formats.common.json_values import shown
from dsguard.formats.common.text import QUOTED_NUMBERS, Oddity, parse_number
from dsguard.rules.records import DECIMAL_IDS

Id = int | str
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_KIND = attrgetter("is_fixed_on_write", "lacks_field")
_INT64 = range(-(2**63), 2**63)
_DECIMAL_IDS = Oddity("has ids with a decimal point", key="has ids with a decimal point", case=DECIMAL_IDS)


class Problems(NamedTuple):
    """Those of one kind that follow each other."""

    is_fixed_on_write: bool
    lacks_field: bool
    run: Run


class Notes(Struct):
    """What was wrong or odd in a slice. Positions count from the slice's first record."""

    problems: list[Problems] = field(default_factory=list)
    oddities: dict[Oddity, int] = field(default_factory=dict)
    """The first record with each oddity."""
    first_quoted_id: int | None = None

    def fields_of(self, records: list[Any], noun: str) -> list["Fields"]:
        return [Fields(record, noun, position, self) for position, record in enumerate(records)]

    def finish(self, records: list["Fields"]) -> list[bool]:
        """Note each record's problems as one. Returns which records have any that writing does not fix."""
        for kind, alike in groupby((each for each in records if each.problems), _KIND):
            faulty = list(alike)
            noun, facts = faulty[0].noun, list(map(Fields.facts, faulty))
            words = partial(_words_of_all, noun, pickle.dumps(facts))  # as objects they would take ten times the room
            positions = np.array([each.position for each in faulty])
            self.problems.append(Problems(*kind, Run(positions, _words(noun, facts[0]), words)))
        self.oddities = dict(sorted(self.oddities.items(), key=itemgetter(1)))
        return [not each.is_fixed_on_write for each in records]


def _words(noun: str, facts: tuple[Any, ...]) -> tuple[str, str]:
    """A record's message, and the key for its fingerprint."""
    if len(facts) == 1:
        return f"the {noun} is {shown(facts[0])}, not an object", repr(facts[0])
    problems, has_id, own_id, *identifying = facts
    texts = (
        f"has the {key} {shown(value)}, which is not {expected}" if expected else f"has no {key}"
        for key, value, expected in problems
    )
    name = f"{noun} {shown(own_id)}" if has_id else f"the {noun}"
    return f"{name} {', and '.join(texts)}", repr(identifying)


def _words_of_all(noun: str, packed: bytes) -> Iterator[tuple[str, str]]:
    return map(partial(_words, noun), pickle.loads(packed))


class Fields:
    """One record's fields as the types that they should have. One that cannot be read is None, and noted."""

    __slots__ = ("_notes", "_whole", "is_fixed_on_write", "lacks_field", "noun", "position", "problems", "record")

    def __init__(self, record: Any, noun: str, position: int, notes: Notes) -> None:
        self._whole, self.noun, self.position, self._notes = record, noun, position, notes
        self.record: dict[str, Any] = record
        self.problems: list[tuple[str, Any, str | None]] = []
        """The field, its value, and what that should be if it is there."""
        self.is_fixed_on_write, self.lacks_field = True, False
        if not isinstance(record, dict):
            self.record, self.problems, self.is_fixed_on_write = {}, [("record", record, "an object")], False

    def facts(self) -> tuple[Any, ...]:
        """What its message and key are made of. Baselines store the key, and ids change, so it leaves them out."""
        if (record := self.record) is not self._whole:
            return (self._whole,)
        get = record.get
        return self.problems, "id" in record, get("id"), get("bbox"), get("file_name"), get("name")

    def _odd(self, what: Oddity) -> None:
        """Records may be read field by field, so an earlier one can come later."""
        if self.position < self._notes.oddities.get(what, math.inf):
            self._notes.oddities.pop(what, None)
            self._notes.oddities[what] = self.position

    def _required(self, key: str, fixed_on_write: bool = False) -> Any:
        value = self.record.get(key)
        if value is None:
            self.problems.append((key, None, None))
            self.is_fixed_on_write &= fixed_on_write
            self.lacks_field = True
        return value

    def _refuse(self, key: str, expected: str) -> None:
        self.problems.append((key, self.record[key], expected))
        self.is_fixed_on_write = False

    def id(self, key: str, fixed_on_write: bool = False) -> Id | None:
        value = self._required(key, fixed_on_write)
        if type(value) is int and value in _INT64:
            return value
        if isinstance(value, str):
            if key == "id" and self._notes.first_quoted_id is None:
                self._notes.first_quoted_id = self.position
            if not _WHOLE_NUMBER.fullmatch(value):
                return value
            if key != "id":
                self._odd(QUOTED_NUMBERS)
            return int(value)
        if type(value) is float and value.is_integer():
            self._odd(_DECIMAL_IDS)
            value = int(value)
        if type(value) is int:
            return value if value in _INT64 else str(value)
        if value is not None:
            self._refuse(key, "a whole number")
        return None

    def text(self, key: str) -> str | None:
        value = self._required(key)
        if isinstance(value, str) and value.strip():
            return value
        if value is not None:
            self._refuse(key, "a name")
        return None

    def _as_number(self, value: Any) -> float | None:
        if type(value) is float:
            return value
        if type(value) is int:
            return float(value) if abs(value) < 1e308 else math.inf * (1 if value > 0 else -1)
        number = parse_number(value.strip()) if isinstance(value, str) else None
        if number is not None:
            self._odd(QUOTED_NUMBERS)
        return number

    def number(self, key: str, required: bool = False) -> float | None:
        value = self._required(key, fixed_on_write=True) if required else self.record.get(key)
        number = self._as_number(value)
        if number is None and value is not None:
            self._refuse(key, "a number")
        return number

    def flag(self, key: str) -> bool | None:
        value = self.record.get(key)
        if value is None or value in (0, 1):
            return None if value is None else bool(value)
        number = self._as_number(value)
        if number in (0, 1):
            return bool(number)
        self._refuse(key, "0 or 1")
        return None

    def box(self) -> tuple[float, float, float, float] | None:
        value = self._required("bbox")
        numbers = [*map(self._as_number, value)] if type(value) is list and len(value) == 4 else None
        if numbers and None not in numbers:
            return tuple(numbers)  # type: ignore[return-value]
        if value is not None:
            self._refuse("bbox", "four numbers")
            self.lacks_field |= not numbers
        return None
