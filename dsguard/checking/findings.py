"""Turning diagnostics into findings: a message, a place and a fingerprint for each row shown."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from string import Formatter
from typing import Any, NamedTuple

import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.checking.repairs import actions
from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, SourceLocation, one_by_one
from dsguard.core.report import Finding, Rating, Section, Severity, Subject
from dsguard.core.schemas import STATED, TableName
from dsguard.core.wording import counted, number, shortened
from dsguard.rules.context import Context

_NOUNS = {TableName.IMAGES: "image", TableName.ANNOTATIONS: "annotation", TableName.CATEGORIES: "category"}
_PHRASED = {"id", "text_id", "line", "name", "path", "file_name", "ignore_region", *STATED}
"""The columns that `_Words` makes its phrases of."""


class Worded(NamedTuple):
    """One finding, before it has a severity and a fingerprint."""

    message: str
    hint: str | None
    location: SourceLocation
    identity: str
    subject: Subject | None = None
    rating: Rating | None = None

    def order(self) -> tuple[Any, ...]:
        """The likeliest first, and otherwise by place."""
        file, line, pointer, _ = self.location
        return (
            -self.rating.score if self.rating else 0,
            file or "",
            line or 0,
            [step.zfill(12) if step.isdigit() else step for step in (pointer or "").split("/")],
        )


class _Words:
    """The phrases that a message may use about one row."""

    def __init__(self, data: Dataset, found: Diagnostic, row: int, record: dict[str, Any], image: Any) -> None:
        self._data, self._row, self._record, self._image = data, row, record, image
        self._table, self._values = found.table, found.values or {}

    def __getitem__(self, key: str) -> str:
        if key in self._values:
            value = self._values[key]
            value = value if isinstance(value, str) else value(self._row) if callable(value) else value[self._row]
        else:
            value = self._record[key] if key in self._record else getattr(self, f"_{key}")
        return number(float(value)) if isinstance(value, float | np.floating) else str(value)

    @cached_property
    def _class(self) -> str:
        if self._table is not TableName.ANNOTATIONS:
            return shortened(self._record.get("name") or "")
        class_row = self._data.class_rows[self._row]
        if self._record["ignore_region"]:
            return self._data.source.format.region_name or "ignore region"
        return "" if class_row == NO_ROW else shortened(self._data.class_names[class_row])

    @cached_property
    def _own_id(self) -> str | None:
        text, whole = self._record["text_id"], self._record["id"]
        return repr(shortened(text)) if text is not None else None if whole is None else str(whole)

    @property
    def _who(self) -> str:
        noun = _NOUNS[self._table]
        if self._own_id is None:
            return self._class or ("the row" if self._record["line"] else f"the {noun}")
        return f"{noun} {self._own_id}" + (f" ({self._class})" if self._class else "")

    @property
    def _name(self) -> str:
        name = self._record["path"] or self._record["file_name"] or "the image"
        return f"{self._who} ({name})" if self._own_id else name

    @property
    def _box(self) -> str:
        if self._record[STATED[0]] is None:
            return ""
        a, b, c, d = (number(self._record[name]) for name in STATED)
        return f"({a}, {b})-({c}, {d})" if self._data.source.box_format.layout == "xyxy" else f"[{a}, {b}, {c}, {d}]"

    @property
    def _frame(self) -> str:
        width, height = self._image["width"], self._image["height"]
        return "" if width is None else f"{number(width)}x{number(height)} "


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def in_words(context: Context, found: Diagnostic) -> Iterator[Worded]:
    data, rows, identity = context.data, found.rows, iter(identities(context, found))
    rate: Callable[[int], Rating | None] = found.rating or (lambda row: None)
    if found.key is not None:
        location = SourceLocation(found.file, found.line, found.pointer, found.image)
        yield Worded(_encodable(found.message), found.hint, location, next(identity), None, rate(NO_ROW))
        return
    named = _PHRASED | {field for _, field, _, _ in Formatter().parse(found.message + (found.hint or ""))}
    table = data.table(found.table)
    records = columns.take(table.select([name for name in table.schema.names if name in named]), rows).to_pylist()
    images = columns.take(data.images.select(["width", "height"]), data.owner_rows(found.table, rows)).to_pylist()
    for row, record, image, at in zip(rows.tolist(), records, images, data.locations(found.table, rows), strict=True):
        words = _Words(data, found, row, record, image)
        message, hint = _encodable(found.message.format_map(words)), found.hint and found.hint.format_map(words)
        at = SourceLocation(at.file or at.image, None if found.whole_file else at.line, at.pointer, at.image)
        subject = Subject(found.table, row, None if found.partners is None else int(found.partners[row]))
        yield Worded(message, hint, at, next(identity), subject, rate(row))


def make_section(
    context: Context,
    severity: Severity,
    found: Sequence[Diagnostic],
    limit: int | None,
    consequence: str | None,
    fingerprints: Fingerprints,
    usual_rating: Rating | None,
) -> Section:
    """Of one rule's diagnostics. `consequence` is the target's. In an audit, even a plain fault has a rating."""
    rule, count = found[0].case.rule, sum(each.count for each in found)
    # A reader may report every record.
    first = [*islice(one_by_one(each for each in found if each.key is not None), limit)]
    first += [each.only(slice(limit)) for each in found if each.key is None]
    pairs = (pair for each in first for pair in zip(in_words(context, each), actions(context, each), strict=True))
    ranked = sorted(pairs, key=lambda pair: pair[0].order())[:limit]
    shown, repairs = [worded for worded, _ in ranked], [action for _, action in ranked]
    findings, usual_hint = [], rule.hint
    for message, hint, location, identity, _, rating in shown:
        hint, fingerprint = _encodable(hint or usual_hint), fingerprints.take(identity)
        rated = rating._asdict() if (rating := rating or usual_rating) else {}
        findings.append(Finding(rule.name, severity, message, hint, fingerprint, *location, **rated))
    headline = counted(count, rule.headline) if "{" in rule.headline else rule.headline
    tally = _class_tally(context.data, found) if rule.tallies_classes else {}
    outlook, subjects = consequence or rule.consequence, [each.subject for each in shown]
    return Section(rule.name, severity, count, headline, outlook, bool(consequence), findings, tally, subjects, repairs)


def _class_tally(data: Dataset, found: Sequence[Diagnostic]) -> dict[str, int]:
    rows = [each.rows for each in found if each.table is TableName.ANNOTATIONS]
    classes = data.class_rows[np.concatenate(rows)] if rows else np.empty(0, int)
    counts = np.bincount(classes[classes != NO_ROW])
    return {data.class_names[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable") if counts[at]}
