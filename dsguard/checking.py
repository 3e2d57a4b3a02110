"""Running the rules over a dataset, and making a report of what they find."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsguard.loading import load_dataset
from dsguard.model import columns
from dsguard.model.classes import Labelling
from dsguard.model.columns import NO_ROW, Mask
from dsguard.model.dataset import Dataset
from dsguard.model.faults import Fault
from dsguard.model.options import CheckOptions, PathLike, ReadOptions
from dsguard.model.report import DatasetSummary, Report, Section, Severity, Summary
from dsguard.model.schemas import TableName
from dsguard.model.smoke import SmokeResult
from dsguard.model.wording import listed
from dsguard.parallel import Runner
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.rules.findings import count_of, make_section
from dsguard.rules.registry import Hits, Rule


class Violation(NamedTuple):
    rule: Rule
    severity: Severity
    found: Hits | Fault

    @property
    def spoils_records(self) -> bool:
        """Some record cannot be used or written as it is."""
        return self.severity is Severity.ERROR and not self.found.mendable


def _violation(rule: Rule, found: Hits | Fault) -> Violation:
    return Violation(rule, (isinstance(found, Hits) and found.severity) or rule.severity, found)


@dataclass(frozen=True)
class Inspection:
    """A dataset with everything that the rules found in it, before any of that is put into words."""

    data: Dataset
    options: CheckOptions
    labelling: Labelling
    violations: list[Violation]
    skipped_rules: list[str]

    def spoiled(self, table: TableName) -> Mask:
        """The rows with an error. An annotation shares its category's errors, but not its image's."""
        rows = self._rows(table, lambda violation: violation.spoils_records)
        rows |= columns.flags(self.data.table(table)["malformed"])
        if table is TableName.ANNOTATIONS:
            rows |= columns.lookup(self.spoiled(TableName.CATEGORIES), self.data.category_rows, False)
        return rows

    def flagged(self, table: TableName) -> Mask:
        """The rows with an error or a warning."""
        return self.spoiled(table) | self._rows(table, lambda violation: violation.severity is not Severity.NOTE)

    def _rows(self, table: TableName, counts: Callable[[Violation], bool]) -> Mask:
        rows = np.zeros(len(self.data.table(table)), bool)
        files = set()
        for violation in filter(counts, self.violations):
            found = violation.found
            if isinstance(found, Hits) and found.table is table:
                rows[found.rows if found.spoils is None else found.spoils] = True
            elif isinstance(found, Fault) and found.rule == "ambiguous-pairing":
                files.add(found.file)
        if files and table is TableName.IMAGES:
            rows |= np.array([file in files for file in self.data.images["file"].to_pylist()], bool)
        return rows

    def sections(self, violations: Iterable[Violation]) -> list[Section]:
        """Worst first, and within a severity in the order of the rules."""
        grouped: defaultdict[tuple[Severity, str], list[Hits | Fault]] = defaultdict(list)
        for rule, severity, found in violations:
            grouped[severity, rule.name].append(found)
        sections, shown = [], Counter[str]()
        for key in ((severity, name) for severity in Severity for name in RULES):
            if key in grouped:
                severity, name = key
                limit = self.options.max_findings - shown[name] if self.options.max_findings else None
                sections.append(make_section(self.data, RULES[name], severity, grouped[key], limit))
                shown[name] += len(sections[-1].findings)
        return sections

    def report(self, smoke: SmokeResult | None = None, faults: Sequence[Fault] = ()) -> Report:
        sections = self.sections([*self.violations, *(_violation(RULES[f.rule], f) for f in faults)])
        by_severity, by_rule = Counter[Severity](), Counter[str]()
        for section in sections:
            by_severity[section.severity] += section.count
            by_rule[section.rule] += section.count
        errors, warnings, notes = (by_severity[severity] for severity in Severity)
        summary = Summary(errors, warnings, notes, dict(by_rule), self.skipped_rules)
        return Report(self._describe_dataset(), summary, smoke, sections, self.options.strict)

    def remarks(self) -> list[str]:
        known, choice = set(self.data.class_names), self.options.classes
        remarks = list(self.data.source.remarks)
        if idle := [name for name in choice.renames if name not in known]:
            remarks.append(f"--map renames {listed(idle)}, which the dataset does not have")
        if absent := [name for name in choice.listed or () if name not in {*known, *choice.renames.values()}]:
            remarks.append(f"--classes lists {listed(absent)}, which the dataset does not have")
        return remarks

    def _describe_dataset(self) -> DatasetSummary:
        data = self.data
        counts = np.bincount(data.class_rows[data.class_rows != NO_ROW], minlength=len(data.class_names))
        return DatasetSummary(
            format=data.format,
            images=len(data.images),
            annotations=len(data.annotations),
            ignore_regions=int(data.is_region.sum()),
            classes=dict(zip(data.class_names, counts.tolist(), strict=True)),
            splits={name: len(rows) for name, rows in data.splits.items()},
            passed_over=dict(data.source.passed_over),
            remarks=self.remarks(),
        )


def inspect_dataset(path: PathLike, read: ReadOptions, options: CheckOptions, runner: Runner) -> Inspection:
    data = load_dataset(path, read, runner)
    context = Context(data, options)
    violations = [_violation(RULES[fault.rule], fault) for fault in data.source.faults]
    skipped = [rule.name for rule in RULES.values() if rule.needs_images and not data.source.has_images]
    with runner.progress("Checking", len(RULES)) as advance, np.errstate(all="ignore"):
        for rule in RULES.values():
            if rule.check and rule.name not in skipped:
                violations += [_violation(rule, found) for found in rule.check(context) if count_of(found)]
            advance(1)
    return Inspection(data, options, context.labelling, violations, skipped)
