"""What a run returns. The structs here are the JSON output, and `schemas/` is generated from them."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import msgspec

from dsguard.core.errors import DsguardError
from dsguard.core.json_text import as_json
from dsguard.core.smoke_results import SmokeResult
from dsguard.core.wording import counted, place_text, printable

if TYPE_CHECKING:
    import pandas as pd

Count = Annotated[int, msgspec.Meta(ge=0)]
NO_LABELS = "holds no labels"
"""The reason in `passed_over` that only the JSON shows."""


class Severity(StrEnum):
    """error: crashes or corrupts training. warning: probably wrong. note: worth knowing."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """The worst comes first."""
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Suggestion(msgspec.Struct, frozen=True):
    """The label that an audit would put there."""

    class_name: str = msgspec.field(name="class")
    bbox: tuple[float, float, float, float]
    """x, y, width and height, in the pixels of the image as displayed, counted from 0."""


class Rating(NamedTuple):
    score: float
    suggestion: Suggestion | None = None


class Finding(msgspec.Struct, frozen=True):
    """One fault, at a place in the user's files. Paths are relative to the dataset's root."""

    rule: str
    severity: Severity
    message: str
    hint: str
    fingerprint: str
    file: str | None
    line: Annotated[int, msgspec.Meta(ge=1)] | None
    pointer: str | None
    image: str | None
    score: Annotated[float, msgspec.Meta(ge=0, le=1)] | msgspec.UnsetType = msgspec.UNSET
    """Only from `audit`, as is `suggestion`. The likeliest fault has the highest."""
    suggestion: Suggestion | msgspec.UnsetType | None = msgspec.UNSET

    @property
    def place(self) -> str:
        """`file:line`, `file#pointer`, the file alone, or "" for a fault of the whole dataset."""
        return place_text(self.file, self.line, self.pointer)


class KnownFinding(msgspec.Struct, frozen=True, gc=False):
    """All that a baseline needs of a finding, so that any release's report will do."""

    rule: str
    severity: Severity
    fingerprint: str


class Change(msgspec.Struct, frozen=True):
    """One finding that `dsguard fix` acted on."""

    rule: str
    action: str
    message: str
    file: str | None
    line: int | None
    pointer: str | None

    @property
    def place(self) -> str:
        return place_text(self.file, self.line, self.pointer)


class DatasetSummary(msgspec.Struct, frozen=True):
    """What was read. `annotations` includes crowds and ignore regions; `classes` leaves the regions out."""

    format: str
    images: Count
    annotations: Count
    ignore_regions: Count
    classes: dict[str, Count]
    splits: dict[str, Count]
    passed_over: dict[str, str]
    remarks: list[str]


class Summary(msgspec.Struct, frozen=True):
    """Exact counts, however many findings are listed. Those of the baseline count in `known` alone."""

    errors: Count
    warnings: Count
    notes: Count
    by_rule: dict[str, Count]
    skipped_rules: list[str]
    fixable: Count
    fixable_unsafely: Count
    known: Count
    fixable_by_removal: Count = 0
    """How many of `fixable` and `fixable_unsafely` would be fixed by removing a box, an image or a line."""


class Forecast(msgspec.Struct, frozen=True):
    """What the trainer given as `--target` would train on. Reasons are rule names, or the trainer's own filters."""

    name: str
    splits: list[str]
    num_classes: Count
    images: Count
    boxes: Count
    dropped_images: dict[str, Count]
    dropped_boxes: dict[str, Count]
    stopped_by: list[str]
    may_stop_on: list[str] = []
    """Rules with findings that stop it or not, by a detail that dsguard does not tell apart."""


class ReportDocument(msgspec.Struct, frozen=True):
    """The output of `--output json` from check, smoke and fix. Later releases may add fields."""

    schema_version: Literal[1]
    ok: bool
    dataset: DatasetSummary
    summary: Summary
    findings: list[Finding]
    truncated: bool
    smoke: SmokeResult | None
    target: Forecast | None
    changes: dict[str, Count] | msgspec.UnsetType = msgspec.UNSET
    edits: list[Change] | msgspec.UnsetType = msgspec.UNSET


class ConversionResult(msgspec.Struct, frozen=True):
    """The output of `dsguard convert --output json`: what was written, and what could not be."""

    schema_version: Literal[1]
    ok: Literal[True]
    """A conversion that is refused prints a report instead, in which this is false."""
    format: str
    destination: str
    images: Count
    annotations: Count
    ignore_regions: Count
    splits: dict[str, Count]
    classes: list[str]
    category_ids: dict[str, int]
    losses: dict[str, Count]
    changes: dict[str, Count]
    remarks: list[str]
    skipped: list[Finding]
    carried_over: list[Finding]
    truncated: bool
    boxes_by_split: dict[str, dict[str, Count]] = {}
    """By split, then by class."""
    warnings: list[str] = []
    """What a merge or a split found that the user should look into."""

    def to_json(self) -> str:
        return as_json(self)


class Subject(NamedTuple):
    """The row that a finding is about, so that its picture can be shown."""

    table: str
    row: int
    partner: int | None = None
    """The row of the same table that it repeats or leaks from."""


@dataclass(frozen=True)
class Section:
    """The findings of one rule at one severity, with the words that introduce them to a person."""

    rule: str
    severity: Severity
    count: int
    headline: str
    consequence: str
    is_for_target: bool
    """The consequence is what the trainer given as `--target` would do, and not the rule's general one."""
    findings: list[Finding]
    """Their messages say what is wrong, and no more."""
    tally: dict[str, int] = field(default_factory=dict)
    subjects: list[Subject | None] = field(default_factory=list)
    """One for each finding. None where it is located by file."""
    repairs: list[str | None] = field(default_factory=list)
    """One for each finding: what `apply` would do, in the past tense, or None if nothing."""

    @cached_property
    def standalone(self) -> list[Finding]:
        """The findings for where each is shown by itself, so that its message must also say what the target does."""
        if not self.is_for_target:
            return self.findings
        return [msgspec.structs.replace(each, message=f"{each.message}. {self.consequence}") for each in self.findings]


class DatasetError(DsguardError):
    """The dataset or the model has errors. `report` holds them."""

    def __init__(self, message: str, report: "Report") -> None:
        super().__init__(message, report)  # both in `args`, so that the exception can be pickled
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, repr=False)
class Report:
    """The result of a check."""

    dataset: DatasetSummary
    summary: Summary
    smoke: SmokeResult | None
    sections: list[Section]
    strict: bool = False
    target: Forecast | None = None
    changes: dict[str, int] | None = None
    """From `fix`: how many findings of each rule were acted on. `edits` lists them."""
    edits: list[Change] | None = None
    root: str | None = None
    """The folder, archive or URL that holds the findings' files. None if they no longer exist."""
    chosen_limit: int | None = None
    """`max_findings`, if the user set it. A terminal then lists all that the report holds."""
    rewriting: tuple[str, ...] | None = None
    """If converting to the same format would mend the labels' syntax and keep their shapes: the flags for that."""

    @property
    def findings(self) -> list[Finding]:
        """Worst first, at most `max_findings` for each rule."""
        return [finding for section in self.sections for finding in section.standalone]

    @property
    def lacks_images(self) -> bool:
        """They were looked for, and none was found."""
        return bool(self.summary.skipped_rules) and "missing-image" not in self.summary.skipped_rules

    @property
    def truncated(self) -> bool:
        return any(len(section.findings) < section.count for section in self.sections)

    @property
    def ok(self) -> bool:
        return not (self.summary.errors or (self.strict and self.summary.warnings))

    @property
    def failing(self) -> tuple[Severity, ...]:
        """The severities that fail this check."""
        return (Severity.ERROR, Severity.WARNING) if self.strict else (Severity.ERROR,)

    def raise_for_errors(self) -> None:
        """Raise `DatasetError` unless the check passed."""
        if not self.ok:
            raise self.as_error("the dataset did not pass its check")

    def as_error(self, reason: str) -> DatasetError:
        lines = [reason]
        for section in self.sections:
            if section.severity in self.failing:
                lines.append(f"{section.severity}[{section.rule}] {section.headline}")
                lines += [f"  {finding.place}  {finding.message}" for finding in section.standalone[:3]]
        return DatasetError("\n".join(map(printable, lines)), self)

    def to_json(self) -> str:
        document = ReportDocument(
            1, self.ok, self.dataset, self.summary, self.findings, self.truncated, self.smoke, self.target
        )
        if self.changes is not None:
            document = msgspec.structs.replace(document, changes=self.changes, edits=self.edits)
        return as_json(document)

    def to_pandas(self) -> "pd.DataFrame":
        """One row per finding."""
        import pandas as pd

        rows = msgspec.to_builtins(self.findings)
        names = [name for name in Finding.__struct_fields__ if name not in Rating._fields or (rows and name in rows[0])]
        return pd.DataFrame(rows, columns=names).astype({"line": "Int64"})

    def __repr__(self) -> str:
        errors = counted(self.summary.errors, "{error|errors}")
        warnings = counted(self.summary.warnings, "{warning|warnings}")
        return f"<Report on a {self.dataset.format} dataset: {errors}, {warnings}>"
