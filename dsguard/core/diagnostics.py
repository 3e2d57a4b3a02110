"""Rules, their cases, and the diagnostics that they give. A diagnostic becomes one finding for each place in it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypedDict, TypeVar, Unpack

import msgspec
import numpy as np

from dsguard.core.columns import BoolArray, Rows
from dsguard.core.edits import Fix
from dsguard.core.report import Rating, Severity
from dsguard.core.schemas import TableName
from dsguard.core.task import Task

Context = TypeVar("Context")
"""What the rules are given. It holds a dataset, which holds diagnostics, so it cannot be named here."""


class SourceLocation(NamedTuple):
    """Where something stands in the user's files."""

    file: str | None = None
    line: int | None = None
    pointer: str | None = None
    image: str | None = None


class Run(NamedTuple):
    """Records of one JSON array that break the same case, as columns: a reader may report every record."""

    indexes: Rows
    first: tuple[str, str]
    """The first one's message and key."""
    words: Callable[[], Iterable[tuple[str, str]]]
    """Those of each. Few are ever shown, so they are made when they are asked for."""


class Diagnostic(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A fault at a place in a file, or in some rows of a table. Its consequence comes from its case or the trainer.

    For rows, `message` and `hint` are templates, filled in only for the rows shown. They may name any column, any key
    of `values`, and the phrases `{who}`, `{class}`, `{name}` (of an image), `{box}` and `{frame}`.
    """

    case: "Case[Any]"
    message: str
    hint: str | None = None

    key: str | None = None
    """Set if it is located by file: what its fingerprint covers beside the rule and the file. Baselines store it, so
    it is frozen, is never made from the message, and depends on no position or count."""
    file: str | None = None
    line: int | None = None
    pointer: str | None = None
    image: str | None = None
    run: Run | None = None
    """If it stands for several records. Its own message, key and pointer are the first one's."""

    table: TableName = TableName.ANNOTATIONS
    rows: Rows = np.empty(0, int)
    values: Mapping[str, Any] | None = None
    """Each is a text, an array with an entry for each row of the table, or a function of the row number."""
    affected: BoolArray | Rows | None = None
    """All the rows with the fault, if they are not just the rows reported, or if it is located by file.
    Row numbers where there is a diagnostic for each of many files, and otherwise a boolean for every row."""
    partners: Rows | None = None
    """For each row of the table, the row that it repeats or leaks from."""
    whole_file: bool = False
    """The finding is about the row's file, not its line."""
    rating: Callable[[int], Rating] | None = None
    """From an audit, for the finding at a row, or at `NO_ROW` if it is located by file. `rows` are then ranked."""

    mend: "Callable[[Any, Diagnostic], Fix | None] | None" = None
    """The fix of its cause, which takes the place of its case's fix."""
    doubt: str | None = None
    """Why its fix is withheld: it may be the symptom of a larger fault."""

    def fix(self, context: Any) -> Fix | None:
        plan = self.mend or self.case.fix
        return plan(context, self) if plan else None

    def mended_by(self, mend: "Callable[[Any, Diagnostic], Fix | None]", hint: str) -> "Diagnostic":
        return msgspec.structs.replace(self, mend=mend, hint=hint)

    def affecting(self, table: TableName, rows: BoolArray) -> "Diagnostic":
        return msgspec.structs.replace(self, table=table, affected=rows)

    def doubted(self, why: str) -> "Diagnostic":
        return msgspec.structs.replace(self, doubt=why, hint=f"Look for the cause first: {why}.")

    @property
    def count(self) -> int:
        """How many findings it makes."""
        return len(self.rows) if self.key is None else len(self.run.indexes) if self.run else 1

    @property
    def affected_rows(self) -> Rows:
        rows: Any = self.rows if self.affected is None else self.affected
        return np.flatnonzero(rows) if rows.dtype == bool else rows

    def only(self, chosen: BoolArray | slice) -> "Diagnostic":
        """With some of its rows, if it is located by rows."""
        return msgspec.structs.replace(self, rows=self.rows[chosen]) if self.key is None else self


Diagnostics = Iterable[Diagnostic]


def one_by_one(diagnostics: Diagnostics) -> Iterator[Diagnostic]:
    """With a diagnostic for each record of a run."""
    for found in diagnostics:
        if found.run is None:
            yield found
            continue
        array = (found.pointer or "").rpartition("/")[0]
        for index, (message, key) in zip(found.run.indexes.tolist(), found.run.words(), strict=True):
            yield msgspec.structs.replace(found, message=message, key=key, pointer=f"{array}/{index}", run=None)


class _CaseTraits(TypedDict, Generic[Context], total=False):
    severity: Severity
    fix: Callable[[Context, Diagnostic], Fix | None] | None
    identity: Sequence[Callable[[Context, Diagnostic], Sequence[str]]]
    fixed_on_write: bool
    recheck_on_write: bool
    loses_records: bool
    error_for: Task | None


@dataclass(eq=False, repr=False)
class Case(Generic[Context]):
    """A rule, or one of the ways to break it that a trainer, a fix or a writer treats differently."""

    name: str
    """The rule's."""
    severity: Severity
    _: KW_ONLY
    fix: Callable[[Context, Diagnostic], Fix | None] | None = None
    identity: Sequence[Callable[[Context, Diagnostic], Sequence[str]]] | None = None
    """The parts of a row's fingerprint. None: the finding is about that record alone, whose content identifies it."""
    fixed_on_write: bool = False
    """Every writer puts it right, so a conversion neither stops for it nor lists it as carried over."""
    recheck_on_write: bool = False
    """Some writers put it right, so it is listed as carried over only if the output still has it."""
    loses_records: bool = False
    """Something in the files did not reach the tables."""
    error_for: Task | None = None
    """The task for which it is an error, whatever its severity."""
    parent: "Case[Context] | None" = None
    description: str = ""

    @cached_property
    def rule(self) -> "Rule[Context]":
        found = self if self.parent is None else self.parent.rule
        assert isinstance(found, Rule)
        return found

    def case(self, description: str, **changes: Unpack[_CaseTraits[Context]]) -> "Case[Context]":
        """A narrower case. It keeps every trait that is not given."""
        traits: dict[str, Any] = {name: getattr(self, name) for name in _CaseTraits.__annotations__} | changes
        self.rule.cases.append(Case(self.name, parent=self, description=description, **traits))
        return self.rule.cases[-1]

    def in_file(
        self,
        message: str,
        file: str | None,
        line: int | None = None,
        pointer: str | None = None,
        image: str | None = None,
        *,
        key: str = "",
        hint: str | None = None,
    ) -> Diagnostic:
        return Diagnostic(self, message, hint, key, file, line, pointer, image)

    def in_run(self, run: Run, file: str, array: str) -> Diagnostic:
        """`array` is a JSON pointer."""
        message, key = run.first
        return Diagnostic(self, message, key=key, file=file, pointer=f"{array}/{run.indexes[0]}", run=run)

    def in_rows(self, table: TableName, rows: Rows, message: str, **more: Any) -> Diagnostic:
        return Diagnostic(self, message, table=table, rows=rows, **more)

    def annotations(self, chosen: BoolArray, message: str, **more: Any) -> Diagnostic:
        return self.in_rows(TableName.ANNOTATIONS, np.flatnonzero(chosen), message, **more)

    def images(self, chosen: BoolArray, message: str, **more: Any) -> Diagnostic:
        return self.in_rows(TableName.IMAGES, np.flatnonzero(chosen), message, **more)

    def __repr__(self) -> str:
        return f"{self.name} ({self.description})" if self.description else self.name


@dataclass(eq=False, repr=False)
class Rule(Case[Context]):
    """As a decorator it takes its check, and that function's docstring as `doc`. Some rules only a reader can see."""

    headline: str
    """What follows the count, as a template for `counted`. With no `{one|many}` in it, it stands alone."""
    doc: str = ""
    """Three paragraphs: when it fires, what would happen, and one that starts with `Fix:`."""
    _: KW_ONLY
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The defaults of what a config can set."""
    needs_images: bool = False
    needs_audit: bool = False
    """Only `audit` looks for it."""
    tallies_classes: bool = False
    is_slow: bool = False
    """It is not run when it is left out of the report. The others are, since conversion relies on them."""
    is_dataset_wide: bool = False
    """Its errors are in how records relate, so each record can still be trained on or written as it is."""
    identity_has_file: bool = True
    """False where the file that it points at is only the first of several, or their common folder."""
    check: Callable[[Context], Diagnostics] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.cases: list[Case[Context]] = [self]
        self._read_doc(self.doc)

    def __call__(self, check: Callable[[Context], Diagnostics]) -> Self:
        self.check = check
        self._read_doc(check.__doc__ or "")
        return self

    def _read_doc(self, doc: str) -> None:
        summary, consequence, hint, *_ = (" ".join(part.split()) for part in [*doc.split("\n\n"), "", ""])
        self.doc, self.summary, self.consequence, self.hint = doc, summary, consequence, hint.removeprefix("Fix: ")
