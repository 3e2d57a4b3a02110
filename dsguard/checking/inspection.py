"""Running the rules over a dataset, and making a report of what they find."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsguard.checking.findings import count_of, make_section
from dsguard.checking.fingerprints import Fingerprints
from dsguard.checking.forecast import consequence, forecast
from dsguard.checking.known import Known
from dsguard.core import columns
from dsguard.core.classes import Labelling
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.faults import Fault
from dsguard.core.options import MAX_FINDINGS, CheckOptions, PathLike, ReadOptions
from dsguard.core.report import DatasetSummary, Forecast, Report, Section, Severity, Summary
from dsguard.core.roles import Role, role_of
from dsguard.core.schemas import TableName
from dsguard.core.smoke_results import SmokeResult
from dsguard.core.wording import counted, listed
from dsguard.loading import load_dataset
from dsguard.parallel import Runner
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.rules.fixes import fix_for
from dsguard.rules.registry import Hits, Rule
from dsguard.trainers import Effect


class Violation(NamedTuple):
    rule: Rule
    severity: Severity
    found: Hits | Fault

    @property
    def spoils_records(self) -> bool:
        """Some record cannot be used or written as it is."""
        is_error = _own_severity(self.rule, self.found) is Severity.ERROR
        return is_error and not (self.found.mendable or self.rule.is_dataset_wide)


class _Sifted(NamedTuple):
    fresh: list[Violation]
    """What is reported: neither hidden nor in the baseline."""
    known: Known


def _own_severity(rule: Rule, found: Hits | Fault) -> Severity:
    return found.severity or rule.severity


def _effect(context: Context, rule: Rule, found: Hits | Fault) -> Effect | None:
    return context.target.effect(context.data.format, rule.name, found.kind) if context.target else None


def _violation(context: Context, rule: Rule, found: Hits | Fault) -> Violation:
    """The user's severity comes first, then the target's, then the rule's."""
    severity, effect = _own_severity(rule, found), _effect(context, rule, found)
    if effect and (effect.outcome.is_error or effect.outcome.is_by_design):
        severity = Severity.ERROR if effect.outcome.is_error else Severity.NOTE
    return Violation(rule, context.options.severities.get(rule.name, severity), found)


@dataclass(frozen=True)
class Inspection:
    """A dataset with everything that the rules found in it, before any of that is put into words."""

    context: Context
    violations: list[Violation]
    """Hidden and known ones are here too: such a fault still cannot be trained on or written."""
    skipped_rules: list[str]

    @property
    def data(self) -> Dataset:
        return self.context.data

    @property
    def options(self) -> CheckOptions:
        return self.context.options

    @property
    def labelling(self) -> Labelling:
        return self.context.labelling

    def spoiled(self, table: TableName) -> BoolArray:
        """The rows with an error. An annotation shares its category's errors, but not its image's."""
        rows = columns.flags(self.data.table(table)["malformed"]).copy()
        for found in (violation.found for violation in self.violations if violation.spoils_records):
            if isinstance(found, Hits) and found.table is table:
                rows[found.affected_rows] = True
            elif isinstance(found, Fault) and found.rule == "ambiguous-pairing" and table is TableName.IMAGES:
                rows[self.context.label_file_rows[found.file]] = True
        if table is TableName.ANNOTATIONS:
            rows |= columns.lookup(self.spoiled(TableName.CATEGORIES), self.data.category_rows, False)
        return rows

    @cached_property
    def _sifted(self) -> _Sifted:
        baseline = self.options.load_baseline()
        known, fresh = Known(self.context, baseline), []
        visible = [each for each in self.violations if each.rule.name not in self.options.hidden]
        if not baseline:
            return _Sifted(visible, known)
        # Worst first, as in the report: equal faults are numbered in that order.
        for rule, severity, found in sorted(visible, key=lambda each: each.severity.rank):
            if rest := known.sift(rule.name, severity, found):
                fresh.append(Violation(rule, severity, rest))
        return _Sifted(fresh, known)

    def sections(self, violations: Iterable[Violation], fingerprints: Fingerprints | None = None) -> list[Section]:
        """Worst first, and within a severity in the order of the rules."""
        context, order, fingerprints = self.context, [*Severity, *RULES], fingerprints or Fingerprints()
        grouped: defaultdict[tuple[Severity, str, Effect | None], list[Hits | Fault]] = defaultdict(list)
        for rule, severity, found in violations:
            grouped[severity, rule.name, _effect(context, rule, found)].append(found)
        sections, shown = [], Counter[str]()
        most = MAX_FINDINGS if self.options.max_findings is None else self.options.max_findings
        for key in sorted(grouped, key=lambda key: (order.index(key[0]), order.index(key[1]))):
            (severity, name, effect), found_all = key, grouped[key]
            limit = most - shown[name] if most else None
            outlook = consequence(context, context.target, effect, found_all) if context.target and effect else None
            sections.append(make_section(context, RULES[name], severity, found_all, limit, outlook, fingerprints))
            shown[name] += len(sections[-1].findings)
        return sections

    def report(self, smoke: SmokeResult | None = None, faults: Sequence[Fault] = ()) -> Report:
        """`faults` are the smoke stage's. A run that failed is never excused, by a baseline or by `--ignore`."""
        fresh, known = self._sifted
        failures = (_violation(self.context, RULES[fault.rule], fault) for fault in faults)
        sections = self.sections([*fresh, *failures], known.fingerprints.copy())
        by_severity, by_rule = Counter[Severity](), Counter[str]()
        for section in sections:
            by_severity[section.severity] += section.count
            by_rule[section.rule] += section.count
        errors, warnings, notes = (by_severity[severity] for severity in Severity)
        fixable = Counter[bool]()
        with np.errstate(all="ignore"):
            for rule, _, found in fresh:
                if fix := fix_for(self.context, rule.name, found):
                    fixable[fix.is_safe] += count_of(found)
        summary = Summary(
            errors, warnings, notes, dict(by_rule), self.skipped_rules, fixable[True], fixable[False], known.count
        )
        dataset = self._describe_dataset()
        return Report(
            dataset,
            summary,
            smoke,
            sections,
            self.options.strict,
            self._forecast(),
            root=self.data.root,
            chosen_limit=self.options.max_findings,
        )

    def _forecast(self) -> Forecast | None:
        context = self.context
        if context.target is None:
            return None
        effects = ((rule.name, _effect(context, rule, found), found) for rule, _, found in self.violations)
        known = [(name, effect, found) for name, effect, found in effects if effect]
        with np.errstate(all="ignore"):
            return forecast(context, context.target, known)

    def remarks(self) -> list[str]:
        known, choice = set(self.data.class_names), self.options.classes
        remarks = list(self.data.source.remarks)
        if idle := [name for name in choice.renames if name not in known]:
            remarks.append(f"--map renames {listed(idle)}, which the dataset does not have")
        reachable = {*known, *choice.renames_for(self.data).values()}
        if absent := [name for name in choice.listed or () if name not in reachable]:
            remarks.append(f"--classes lists {listed(absent)}, which the dataset does not have")
        if left := [f"{kind.replace('-', ' ')} {count:,}" for kind, count in self.data.source.unread.items() if count]:
            remarks.append(f"left unread: {', '.join(left)}")
        faults, target = self.data.source.faults, self.context.target
        if unread := sum(fault.loses_records and fault.rule in self.options.hidden for fault in faults):
            remarks.append(
                f"{counted(unread, '{file or record|files or records}')} could not be read, under a hidden rule"
            )
        if target and self.data.format not in target.formats:
            remarks.append(
                f"{target.title} does not read {self.data.format}: judged as converted to {target.formats[0]}"
            )
            lacking = [role for role in (Role.TRAIN, Role.VALIDATION) if role not in map(role_of, self.data.splits)]
            if lacking and target.needs_both_splits:
                remarks.append(
                    f"{target.title} will also need a {' and a '.join(lacking)} split, which the dataset lacks"
                )
        if self.options.config_file:
            remarks.append(f"settings from {self.options.config_file}")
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
            remarks=[*self.remarks(), *self._sifted.known.remarks(self.skipped_rules)],
        )


def inspect_dataset(path: PathLike, read: ReadOptions, options: CheckOptions, runner: Runner) -> Inspection:
    options.load_baseline()
    return run_rules(load_dataset(path, read, runner), options, runner)


def run_rules(data: Dataset, options: CheckOptions, runner: Runner) -> Inspection:
    thresholds = {name: {**rule.thresholds, **options.thresholds.get(name, {})} for name, rule in RULES.items()}
    context = Context(data, options, thresholds)
    violations = [_violation(context, RULES[fault.rule], fault) for fault in data.source.faults]
    skipped = [rule.name for rule in RULES.values() if rule.needs_images and not data.source.has_images]
    with runner.progress("Checking", len(RULES)) as advance, np.errstate(all="ignore"):
        for rule in RULES.values():
            if rule.check and rule.name not in skipped and not (rule.is_slow and rule.name in options.hidden):
                violations += [_violation(context, rule, found) for found in rule.check(context) if count_of(found)]
            advance(1)
    return Inspection(context, violations, skipped)
