"""Running the rules over a dataset, and making a report of what they find."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dsguard.checking.baseline import Known
from dsguard.checking.effects import with_effects
from dsguard.checking.findings import make_section
from dsguard.checking.fingerprints import Fingerprints
from dsguard.checking.forecast import consequence, forecast, nothing_left
from dsguard.checking.repairs import plan_repairs
from dsguard.checking.review import Review
from dsguard.checking.summary import summarise
from dsguard.core import columns
from dsguard.core.classes import Labelling
from dsguard.core.columns import BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics, Rule, one_by_one
from dsguard.core.options import MAX_FINDINGS, CheckOptions
from dsguard.core.report import Forecast, Rating, Report, Section, Severity, Summary
from dsguard.core.schemas import TableName
from dsguard.core.smoke_results import SmokeResult
from dsguard.core.trainer import Effect
from dsguard.core.wording import counted, listed
from dsguard.formats.base import format_of
from dsguard.parallel import Runner
from dsguard.rules import RULES
from dsguard.rules.calibration import remarks_on_calibration
from dsguard.rules.configured import check_against_trainer
from dsguard.rules.context import Context
from dsguard.rules.images import missing_image
from dsguard.rules.point_clouds import remarks_on_clouds
from dsguard.rules.records import (
    IGNORE_KEY,
    NO_IMAGE_LEFT,
    ODD_IMAGE,
    RARELY_REFUSED,
    empty_dataset,
    nonstandard_syntax,
)
from dsguard.rules.smoke import smoke_failure


class Violation(NamedTuple):
    """A diagnostic, as this run judges it."""

    found: Diagnostic
    severity: Severity
    effect: Effect | None

    @property
    def rule(self) -> Rule[Context]:
        return self.found.case.rule

    @property
    def invalidates_records(self) -> bool:
        """Some record cannot be used or written as it is."""
        case = self.found.case
        return case.severity is Severity.ERROR and not (case.fixed_on_write or case.rule.is_dataset_wide)


def _judged(context: Context, diagnostics: Diagnostics) -> list[Violation]:
    def severity_of(case: Case[Context], effect: Effect | None) -> Severity:
        """The user's comes first, then the target's, then the task's, then the case's."""
        severity = Severity.ERROR if context.task and context.task is case.error_for else case.severity
        if effect and (effect.outcome.is_error or effect.outcome.is_by_design):
            severity = Severity.ERROR if effect.outcome.is_error else Severity.NOTE
        return context.options.severities.get(case.name, severity)

    parts = (part for found in diagnostics if found.count for part in with_effects(context, found))
    return [Violation(found, severity_of(found.case, effect), effect) for found, effect in parts]


class Inspection(Struct, frozen=True, eq=False, dict=True):
    """A dataset with everything that the rules found in it, before any of that is put into words."""

    context: Context
    violations: list[Violation]
    """Hidden and known ones are here too: such a fault still cannot be trained on or written."""
    skipped_rules: list[str]
    decisions: Sequence[Decision] = ()
    """Those of the options, unless `fix` has since changed their records."""
    is_audited: bool = False
    audit_remarks: Sequence[str] = ()

    @property
    def data(self) -> Dataset:
        return self.context.data

    @property
    def options(self) -> CheckOptions:
        return self.context.options

    @property
    def labelling(self) -> Labelling:
        return self.context.labelling

    @np.errstate(all="ignore")
    def with_found(self, diagnostics: Diagnostics, remarks: Sequence[str] = ()) -> "Inspection":
        """With an audit's diagnostics, which are then judged, hidden and known like any other."""
        violations = [*self.violations, *_judged(self.context, diagnostics)]
        return replace(self, violations=violations, is_audited=True, audit_remarks=remarks)

    @property
    def _unrun_rules(self) -> set[str]:
        left_out = (name for name in self.options.hidden if RULES[name].is_slow)
        audits = (rule.name for rule in RULES.values() if rule.needs_audit and not self.is_audited)
        return {*self.skipped_rules, *left_out, *audits, smoke_failure.name}

    @cached_property
    @np.errstate(all="ignore")
    def review(self) -> Review:
        return Review(self.context, (each.found for each in self.violations), self.decisions, self._unrun_rules)

    def invalid(self, table: TableName) -> BoolArray:
        """The rows with an error. An annotation shares its category's errors, but not its image's."""
        rows = columns.flags(self.data.table(table)["malformed"]).copy()
        for each in self.violations:
            if each.found.table is table and each.invalidates_records:
                rows[each.found.affected_rows] = True
        if table is TableName.ANNOTATIONS:
            rows |= columns.lookup(self.invalid(TableName.CATEGORIES), self.data.category_rows, False)
        return rows

    def _count_fixable(self, violations: Iterable[Violation]) -> tuple[int, int, int]:
        """Those with a safe fix, those with an unsafe one, and the removals among both."""
        repairs = [each for each in plan_repairs(self.context, (v.found for v in violations)) if not each.withheld]
        # With decisions, a repair that nobody marked takes `--unsafe`.
        safe = sum(each.findings for each in repairs if each.fix.is_safe and not self.options.decisions)
        return (
            safe,
            sum(each.findings for each in repairs) - safe,
            sum(each.findings for each in repairs if each.fix.removes),
        )

    def _remarks(self, known: Known) -> Iterator[str]:
        yield from self.audit_remarks
        yield from known.remarks(self._unrun_rules)
        audits = [name for name, rule in RULES.items() if rule.needs_audit and name in (self.options.selected or ())]
        if audits and not self.is_audited:
            yield f"only `dsguard audit` looks for {listed(audits)}"
        if marked := sum(not each.is_kept for each in self.review.matches):
            yield counted(marked, "{repair is|repairs are} marked apply, which `dsguard fix` makes with --decisions")
        if stale := self.review.stale:
            yield (
                counted(len(stale), "{decision|decisions} no longer {matches|match} the data")
                + f": {listed(list(map(str, stale)), 2)}"
            )

    def _rewriting(self, reported: Iterable[Violation]) -> tuple[str, ...] | None:
        cases = {each.found.case for each in reported if each.rule is nonstandard_syntax}
        own = format_of(self.data)
        if not (own and own.writer and cases - {IGNORE_KEY, ODD_IMAGE, RARELY_REFUSED}):
            return None
        if any(each.invalidates_records or each.rule is empty_dataset for each in self.violations):
            return None
        if own.writer.states_image_size and self.data.images["width"].null_count:
            return None
        shapes = self.data.row_shapes
        return ("--shapes", shapes) if shapes != "box" and shapes in own.writer.shapes else ()

    @cached_property
    def outlook(self) -> Forecast | None:
        context, effects = self.context, ((effect, found) for found, _, effect in self.violations if effect)
        return (
            forecast(context, context.target, effects) if context.target and not context.format.has_no_loader else None
        )

    @cached_property
    def _reported(self) -> tuple[list[Violation], Known]:
        """What is neither hidden, nor in the baseline, nor kept at the severity that it has now."""
        visible = [each for each in self.violations if each.found.case.name not in self.options.hidden]
        ranks = {each.found: each.severity.rank for each in visible} if self.decisions else {}
        kept = {
            mark: spot for mark, spot in self.review.kept.items() if ranks.get(spot.whole, -1) >= mark.severity.rank
        }
        known = Known(self.context, kept)
        if not (self.options.baseline or kept):
            return visible, known
        visible.sort(key=lambda each: each.severity.rank)  # as in the report: equal faults are numbered in that order
        return [v._replace(found=new) for v in visible if (new := known.new_part(v.found, v.severity))], known

    @np.errstate(all="ignore")
    def sections(self, violations: Iterable[Violation], fingerprints: Fingerprints | None = None) -> list[Section]:
        """Worst first, and within a severity in the order of the rules."""
        context, order, fingerprints = self.context, [*Severity, *RULES], fingerprints or Fingerprints()
        grouped: defaultdict[tuple[Severity, str, Effect | None], list[Diagnostic]] = defaultdict(list)
        for found, severity, effect in violations:
            grouped[severity, found.case.name, effect].append(found)
        sections, shown = [], Counter[str]()
        most = MAX_FINDINGS if self.options.max_findings is None else self.options.max_findings
        for key in sorted(grouped, key=lambda key: (order.index(key[0]), order.index(key[1]))):
            (severity, name, effect), found_all = key, grouped[key]
            limit = most - shown[name] if most else None
            outlook = consequence(context, context.target, effect, found_all) if context.target and effect else None
            certain = Rating(1.0) if self.is_audited else None
            sections.append(make_section(context, severity, found_all, limit, outlook, fingerprints, certain))
            shown[name] += len(sections[-1].findings)
        return sections

    @np.errstate(all="ignore")
    def report(self, smoke: SmokeResult | None = None, failures: Diagnostics = ()) -> Report:
        """`failures` are the smoke stage's. A run that failed is never excused, by a baseline or by `--ignore`."""
        context, options, (reported, known) = self.context, self.options, self._reported
        sections = self.sections([*reported, *_judged(context, failures)], known.fingerprints.copy())
        by_severity, by_rule = Counter[Severity](), Counter[str]()
        for section in sections:
            by_severity[section.severity] += section.count
            by_rule[section.rule] += section.count
        errors, warnings, notes = (by_severity[severity] for severity in Severity)
        safe, unsafe, removals = self._count_fixable(reported)
        summary = Summary(
            errors, warnings, notes, dict(by_rule), self.skipped_rules, safe, unsafe, known.count, removals
        )
        unchecked = [*remarks_on_calibration(context), *remarks_on_clouds(context)]
        dataset = summarise(context, [*unchecked, *self._remarks(known)])
        report = Report(dataset, summary, smoke, sections, options.strict, self.outlook)
        return dataclasses.replace(
            report, root=self.data.root, chosen_limit=options.max_findings, rewriting=self._rewriting(reported)
        )


def run_rules(data: Dataset, options: CheckOptions, runner: Runner) -> Inspection:
    if options.trainer_config:
        data = data.with_diagnostics(map(Context(data, options).at_config, options.trainer_config.faults))
    context, found, own = Context(data, options), list(data.source.diagnostics), format_of(data)
    skipped = [rule.name for rule in RULES.values() if rule.needs_images and not data.source.has_images]
    with runner.progress("Checking", len(RULES)) as advance, np.errstate(all="ignore"):
        found += own.check(context) if own and own.check else ()
        found += options.target.check(context) if options.target and options.target.check else ()
        found += check_against_trainer(context)
        for rule in RULES.values():
            if rule.check and rule.name not in skipped and not (rule.is_slow and rule.name in options.hidden):
                found += rule.check(context)
            advance(1)
        if own and own.with_causes:
            found = [part for each in found if each.count for part in own.with_causes(context, each)]
    if data.inventory.images_hint:
        fired = {each.case.name for each in found if each.count}
        skipped = [rule.name for rule in RULES.values() if rule.needs_images and rule.name not in fired]
        skipped = [name for name in skipped if name != missing_image.name]
    with np.errstate(all="ignore"):
        # These two pick out single findings.
        violations = _judged(context, one_by_one(found) if options.baseline or options.decisions else found)
        inspection = Inspection(context, violations, skipped, options.decisions.marks if options.decisions else ())
        if not (data.unread_count or any(each.found.case in (empty_dataset, NO_IMAGE_LEFT) for each in violations)):
            last = _judged(context, nothing_left(context, inspection.outlook))
            inspection = replace(inspection, violations=violations + last) if last else inspection
    return inspection
