"""The file that `--decisions` reads: findings that a person has looked at, each marked apply or keep."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dsguard.core.report import Severity, Suggestion
from dsguard.core.wording import place_text


class Decision(Struct, frozen=True):
    """A finding as a report gives it, and what to do about it. Its other fields are allowed, and are not read."""

    rule: str
    fingerprint: str
    decision: Literal["apply", "keep"]
    """`apply` makes the finding's repair, even an unsafe one. `keep` accepts it as known, and leaves it alone."""
    severity: Severity = Severity.ERROR
    """A finding that has become worse than this is not the one that was kept."""
    file: str | None = None
    line: int | None = None
    pointer: str | None = None
    image: str | None = None
    suggestion: Suggestion | msgspec.UnsetType | None = msgspec.UNSET
    """What `apply` writes for an audit's finding. It may be edited."""

    @property
    def is_kept(self) -> bool:
        return self.decision == "keep"

    @property
    def place(self) -> str:
        return place_text(self.file, self.line, self.pointer)

    def __str__(self) -> str:
        return f"{self.decision} {self.rule}" + (f" at {self.place}" if self.place else "")


class DecisionsDocument(Struct, frozen=True):
    """The file that `--decisions` reads, and that the page saves."""

    schema_version: Literal[1]
    decisions: list[Decision]


class Decisions(Struct, frozen=True):
    file: str
    marks: Sequence[Decision]
    entries: Sequence[Mapping[str, Any]]
    """The same, each whole and as it was written, to be saved again."""
