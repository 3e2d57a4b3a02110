"""How a rule is declared, and what it returns."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from dsguard.core.columns import BoolArray, Rows
from dsguard.core.faults import Fault
from dsguard.core.report import Severity
from dsguard.core.schemas import TableName
from dsguard.rules.context import Context


@dataclass(frozen=True)
class Hits:
    """Rows that break a rule. Text is made only for the rows that are shown.

    `message` and `hint` are templates. They may name any column, any key of `values`, and the phrases
    `{who}`, `{class}`, `{name}` (of an image), `{box}` and `{frame}`.
    """

    table: TableName
    rows: Rows
    message: str
    values: Mapping[str, Any] = field(default_factory=dict)
    """Each is a text, an array with an entry for each row of the table, or a function of the row number."""
    hint: str | None = None
    severity: Severity | None = None
    """Where it differs from the rule's."""
    spoils: BoolArray | None = None
    """The rows that cannot be trusted, if they are not just the rows reported."""
    mendable: bool = False
    """A writer supplies the right value by itself, so a conversion need not stop."""
    kind: str = ""
    """Which of the rule's cases it is, where trainers treat those differently."""
    whole_file: bool = False
    """The finding is about the row's file, not its line."""
    partners: Rows | None = None
    """For each row of the table, the row that it repeats or leaks from."""

    @property
    def affected_rows(self) -> Rows:
        """All that have the fault, also where one finding stands for many."""
        return self.rows if self.spoils is None else np.flatnonzero(self.spoils)

    @classmethod
    def annotations(cls, mask: BoolArray, message: str, **more: Any) -> Self:
        return cls(TableName.ANNOTATIONS, np.flatnonzero(mask), message, **more)

    @classmethod
    def images(cls, mask: BoolArray, message: str, **more: Any) -> Self:
        return cls(TableName.IMAGES, np.flatnonzero(mask), message, **more)


Found = Iterable[Hits | Fault]
Check = Callable[[Context], Found]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    headline: str
    """What follows the count, as a template for `counted`. With no `{one|many}` in it, it stands alone."""
    doc: str
    """Three paragraphs: when it fires, what would happen, and one that starts with `Fix:`."""
    check: Check | None = None
    needs_images: bool = False
    tallies_classes: bool = False
    is_slow: bool = False
    """It is not run when it is left out of the report. The others are, since conversion relies on them."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The defaults of what a config can set."""
    is_dataset_wide: bool = False
    """Its errors are in how records relate, so each record can still be trained on or written as it is."""

    def _paragraph(self, position: int) -> str:
        paragraphs = inspect.cleandoc(self.doc).split("\n\n")
        return " ".join(paragraphs[position].split()) if position < len(paragraphs) else ""

    @property
    def summary(self) -> str:
        return self._paragraph(0)

    @property
    def consequence(self) -> str:
        return self._paragraph(1)

    @property
    def hint(self) -> str:
        return self._paragraph(2).removeprefix("Fix: ")


RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity, headline: str, **traits: Any) -> Callable[[Check], Check]:
    """Register a check. Its docstring is the rule's page. Readers' faults of the same name join its hits."""

    def register(check: Check) -> Check:
        RULES[name] = Rule(name, severity, headline, check.__doc__ or "", check, **traits)
        return check

    return register


def reported(name: str, severity: Severity, headline: str, doc: str, **traits: Any) -> None:
    """Register a rule that has no check of its own, because only the code that meets the fault can see it."""
    RULES[name] = Rule(name, severity, headline, doc, None, **traits)
