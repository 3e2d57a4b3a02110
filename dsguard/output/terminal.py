"""A report as text for a person."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dsguard.core.report import Change, ConversionResult, DatasetSummary, Finding, Forecast, Report, Section, Severity
from dsguard.core.wording import counted, listed, printable
from dsguard.formats import FORMATS
from dsguard.output.commands import Invocation
from dsguard.output.sentences import fixable, remarks, skipped, totals
from dsguard.output.smoke import smoke_lines
from dsguard.output.text import line, prose, show
from dsguard.rules import RULES
from dsguard.rules.images import missing_image
from dsguard.rules.suspicions import labels_miss_objects

EXAMPLES = 5
_NOTE_EXAMPLES = 2
COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


def contents(of: DatasetSummary | ConversionResult) -> str:
    records = counted(of.annotations, "{annotation|annotations}")
    if of.ignore_regions:
        own_word = FORMATS[of.format].region_name if of.format in FORMATS else None
        records += f" ({counted(of.ignore_regions, own_word or 'ignore {region|regions}')})"
    splits = listed([f"{name} {count:,}" for name, count in of.splits.items()], 6)
    return " · ".join(filter(None, [counted(of.images, "{image|images}"), records, splits]))


def print_report(
    console: Console, report: Report, seconds: float, examples: int | None = EXAMPLES, run: Invocation | None = None
) -> None:
    """`examples` is how many findings are listed for each rule; None lists all that the report holds."""
    blocks = [list(header_lines(report))]
    for section in report.sections:
        has_one_cause = report.lacks_images and section.rule == missing_image.name
        blocks.append(list(_section(console, section, examples and 1 if has_one_cause else examples)))
    if report.target:
        blocks.append(list(forecast_lines(report.target)))
    if report.smoke:
        blocks.append(smoke_lines(report.smoke))
    gap = [Text()] if len(blocks) > 1 else []
    advice = map(line, filter(None, _advice(report, run)))
    show(console, [*(text for block in blocks for text in (*block, *gap)), *advice, _verdict(report, seconds)])


def _advice(report: Report, run: Invocation | None) -> Iterator[str | None]:
    yield fixable(report, run.fix(report) if run else "")
    yield run and run.rewriting(report)
    if run and any(RULES[name].needs_audit and name != labels_miss_objects.name for name in report.summary.by_rule):
        yield from run.reviewing(report)


def dataset_lines(dataset: DatasetSummary, *more_remarks: str) -> Iterator[Text]:
    yield line((dataset.format, "bold"), " · ", contents(dataset))
    for remark in (*remarks(dataset), *more_remarks):
        yield line((f"  {remark}", "dim"))


def header_lines(report: Report) -> Iterator[Text]:
    skipped_rules = report.summary.skipped_rules
    what = "had nothing to look at" if report.lacks_images else "were skipped"
    names = listed(skipped_rules, len(skipped_rules) if report.lacks_images else 3)
    return dataset_lines(report.dataset, *([f"{skipped(report)}, so these rules {what}: {names}"] if names else []))


def forecast_lines(forecast: Forecast) -> Iterator[Text]:
    kept = f"{counted(forecast.images, '{image|images}')} and {counted(forecast.boxes, '{box|boxes}')}"
    stops = {"would": forecast.stopped_by, "may": forecast.may_stop_on}
    stop = ", and ".join(f"{verb} stop on {listed(rules)}" for verb, rules in stops.items() if rules)
    stop += ". Past that, it " if stop else ""
    training = (
        f"would train on {kept} of {listed(forecast.splits) or 'no split'}, with num_classes {forecast.num_classes}"
    )
    yield line((forecast.name, "bold"), f" {stop}{training}")
    for noun, dropped in (("{image|images}", forecast.dropped_images), ("{box|boxes}", forecast.dropped_boxes)):
        if dropped:
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in dropped.items())
            yield line(f"  {counted(sum(dropped.values()), noun)} dropped: {reasons}")


def finding_lines(findings: Sequence[Finding | Change], with_scores: bool = False) -> Iterator[Text]:
    width = max((cell_len(printable(finding.place)) for finding in findings), default=0)
    for finding in findings:
        padding = " " * (width - cell_len(printable(finding.place)) + 2) if width else ""
        score = f"{finding.score:.2f}  " if with_scores and isinstance(finding, Finding) else ""
        yield line("  ", (score, "dim"), (finding.place, "cyan"), padding, finding.message)


def _section(console: Console, section: Section, examples: int | None) -> Iterator[Text]:
    title = f"{section.severity}[{section.rule}]"
    yield line((title, f"bold {COLOURS[section.severity]}"), " ", (section.headline, "bold"))
    is_brief = section.severity is Severity.NOTE and examples is not None  # a note must not bury an error
    examples = _NOTE_EXAMPLES if is_brief else examples
    has_room_for_all = examples is None or section.count == examples + 1  # "1 more" would take its line
    shown = section.findings if has_room_for_all else section.findings[:examples]
    yield from finding_lines(shown, RULES[section.rule].needs_audit)
    if section.count > len(shown):
        tally = listed([f"{name} {count:,}" for name, count in section.tally.items()], 8)
        yield line((f"  … {section.count - len(shown):,} more{f'. In all: {tally}' if tally else ''}", "dim"))
    if is_brief and not section.is_for_target:
        return
    yield from prose(console, section.consequence, "dim")
    for hint, _ in Counter(finding.hint for finding in section.findings).most_common(0 if is_brief else 3):
        yield from prose(console, hint, label="fix: ")


def _verdict(report: Report, seconds: float) -> Text:
    colour = "red" if not report.ok else "yellow" if report.summary.warnings else "green"
    return line((totals(report.summary), f"bold {colour}"), (f" in {seconds:.1f} s", "dim"))
