"""The words that SARIF, GitHub and JUnit output share. Text from a dataset has been made printable in them."""

from collections.abc import Iterator

from dsguard.core.report import Finding, Report, Section, Severity
from dsguard.core.round_robin import round_robin
from dsguard.core.wording import counted, printable
from dsguard.output.ci_locations import CiLocation
from dsguard.output.sentences import totals
from dsguard.output.smoke import smoke_lines
from dsguard.output.terminal import forecast_lines, header_lines
from dsguard.rules.smoke import smoke_failure


def overview(report: Report) -> list[str]:
    """What the terminal says around the findings."""
    texts = [
        *header_lines(report),
        *(forecast_lines(report.target) if report.target else ()),
        *(smoke_lines(report.smoke) if report.smoke else ()),
    ]
    changes = [printable(f"fix[{rule}] {counted(n, '{change|changes}')}") for rule, n in (report.changes or {}).items()]
    return [*(text.plain for text in texts), *changes, totals(report.summary)]


def interleaved(report: Report) -> Iterator[Finding]:
    """Worst first, and round-robin over the rules, so that one with many findings does not use up what GitHub shows."""
    for severity in Severity:
        yield from round_robin(section.standalone for section in report.sections if section.severity is severity)


def explanation(report: Report, finding: Finding, place: CiLocation) -> list[str]:
    """Each finding is shown by itself, so it says where it is and how to fix it."""
    lines = [f"{place.label}: {finding.message}" if place.label else finding.message]
    if finding.rule == smoke_failure.name and report.smoke:
        lines += [*report.smoke.trace, *filter(None, [report.smoke.error])]
    return [*map(printable, lines), printable(f"fix: {finding.hint}")]


def omission(section: Section) -> str | None:
    """How many of its findings are past the cap, if any are."""
    if not (left_out := section.count - len(section.findings)):
        return None
    rest = counted(left_out, "{is|are} not listed")
    return f"{section.severity}[{section.rule}] {section.headline}: {rest}, and --max-findings 0 lists them all"
