"""Turning what a rule found into findings: a message, a place and a fingerprint for each row shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from string import Formatter
from typing import Any

import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.faults import Fault
from dsguard.core.report import Finding, Section, Severity, Subject
from dsguard.core.schemas import STATED, TableName
from dsguard.core.wording import counted, number, shortened
from dsguard.rules.context import Context
from dsguard.rules.registry import Hits, Rule

_NOUNS = {TableName.IMAGES: "image", TableName.ANNOTATIONS: "annotation", TableName.CATEGORIES: "category"}
_PHRASED = {"id", "text_id", "line", "name", "path", "file_name", "ignore_region", *STATED}
"""The columns that `_Words` makes its phrases of."""
_Identified = tuple[Fault, str]


class _Words:
    """The phrases that a message may use about one row."""

    def __init__(self, data: Dataset, hits: Hits, row: int, record: dict[str, Any], image: dict[str, Any]) -> None:
        self._data, self._hits, self._row, self._record, self._image = data, hits, row, record, image

    def __getitem__(self, key: str) -> str:
        if key in self._hits.values:
            value = self._hits.values[key]
            value = value if isinstance(value, str) else value(self._row) if callable(value) else value[self._row]
        else:
            value = self._record[key] if key in self._record else getattr(self, f"_{key}")
        return number(float(value)) if isinstance(value, float | np.floating) else str(value)

    @cached_property
    def _class(self) -> str:
        if self._hits.table is not TableName.ANNOTATIONS:
            return shortened(self._record.get("name") or "")
        class_row = self._data.class_rows[self._row]
        if self._record["ignore_region"]:
            return "ignore region" if self._data.format != "kitti" else "DontCare"
        return "" if class_row == NO_ROW else shortened(self._data.class_names[class_row])

    @cached_property
    def _own_id(self) -> str | None:
        text, whole = self._record["text_id"], self._record["id"]
        return repr(shortened(text)) if text is not None else None if whole is None else str(whole)

    @property
    def _who(self) -> str:
        noun = _NOUNS[self._hits.table]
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
        is_sized = self._data.source.convention.states_sizes
        return f"[{a}, {b}, {c}, {d}]" if is_sized else f"({a}, {b})-({c}, {d})"

    @property
    def _frame(self) -> str:
        width, height = self._image["width"], self._image["height"]
        return "" if width is None else f"{number(width)}x{number(height)} "


def _faults_of(data: Dataset, name: str, hits: Hits) -> Iterator[Fault]:
    rows, table = hits.rows, data.table(hits.table)
    named = {field for _, field, _, _ in Formatter().parse(hits.message + (hits.hint or ""))}
    records = columns.take(table.select([c for c in table.schema.names if c in named or c in _PHRASED]), rows)
    images = columns.take(data.images.select(["width", "height"]), data.owner_rows(hits.table, rows)).to_pylist()
    origins = data.origins(hits.table, rows)
    for row, record, image, origin in zip(rows.tolist(), records.to_pylist(), images, origins, strict=True):
        words = _Words(data, hits, row, record, image)
        yield Fault(
            name,
            hits.message.format_map(words),
            origin.file or origin.image,
            None if hits.whole_file else origin.line,
            origin.pointer,
            origin.image,
            hits.hint and hits.hint.format_map(words),
            subject=Subject(hits.table, row, None if hits.partners is None else int(hits.partners[row])),
        )


def _first_faults(context: Context, name: str, found: Sequence[Hits | Fault], limit: int | None) -> list[_Identified]:
    """In the order of their places, each with its identity."""
    faults = list[_Identified]()
    if limit is not None and len(found) > limit:  # a reader may report every record, each as a fault of its own
        singles = (each for each in found if isinstance(each, Fault))
        found = [*islice(singles, limit), *(each for each in found if isinstance(each, Hits))]
    for each in found:
        first = each if isinstance(each, Fault) else replace(each, rows=each.rows[:limit])
        own = [first] if isinstance(first, Fault) else _faults_of(context.data, name, first)
        faults += zip(own, identities(context, name, first), strict=True)
    return sorted(faults, key=lambda pair: _place(pair[0]))[:limit]


def _place(fault: Fault) -> tuple[Any, ...]:
    steps = [step.zfill(12) if step.isdigit() else step for step in (fault.pointer or "").split("/")]
    return fault.file or "", fault.line or 0, steps


def count_of(found: Hits | Fault) -> int:
    return len(found.rows) if isinstance(found, Hits) else 1


def make_section(
    context: Context,
    rule: Rule,
    severity: Severity,
    found: Sequence[Hits | Fault],
    limit: int | None,
    consequence: str | None,
    fingerprints: Fingerprints,
) -> Section:
    """`consequence` is the target's, which each message then ends with."""
    faults, findings, usual_hint = _first_faults(context, rule.name, found, limit), [], rule.hint
    for fault, identity in faults:
        message, hint = (
            text.encode(errors="backslashreplace").decode()
            for text in (f"{fault.message}. {consequence}" if consequence else fault.message, fault.hint or usual_hint)
        )
        place = fault.file, fault.line, fault.pointer, fault.image
        findings.append(Finding(rule.name, severity, message, hint, fingerprints.take(identity), *place))
    count = sum(map(count_of, found))
    tally = _class_tally(context.data, found) if rule.tallies_classes else {}
    headline = counted(count, rule.headline) if "{" in rule.headline else rule.headline
    subjects = [fault.subject for fault, _ in faults]
    return Section(rule.name, severity, count, headline, consequence or rule.consequence, findings, tally, subjects)


def _class_tally(data: Dataset, found: Sequence[Hits | Fault]) -> dict[str, int]:
    rows = [each.rows for each in found if isinstance(each, Hits) and each.table is TableName.ANNOTATIONS]
    classes = data.class_rows[np.concatenate(rows)] if rows else np.empty(0, int)
    counts = np.bincount(classes[classes != NO_ROW])
    return {data.class_names[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable") if counts[at]}
