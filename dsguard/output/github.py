"""A report as GitHub Actions' workflow commands, which become annotations."""

from collections.abc import Iterator

from dsguard.core.report import Finding, Report, Severity
from dsguard.core.wording import printable
from dsguard.output.ci_locations import CiLocator
from dsguard.output.pipelines import explanation, interleaved, omission, overview

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_SHOWN_BY_GITHUB = 10  # of each level, for one step
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def as_github(report: Report, locator: CiLocator) -> str:
    annotations = (_annotation(report, finding, locator) for finding in interleaved(report))
    *context, totals = overview(report)
    return "\n".join([*context, *_totals_unseen(report, totals), *annotations, totals])


def _command(name: str, lines: list[str], **properties: str | int | None) -> str:
    given = (f"{key}={printable(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    return f"::{name} {','.join(given)}::" + "\n".join(lines).translate(_IN_MESSAGE)


def _annotation(report: Report, finding: Finding, locator: CiLocator) -> str:
    place = locator.of(finding)
    file, line = (None, None) if locator.is_remote or place.path == "." else (place.path, place.line)
    title = f"dsguard ({finding.rule})"
    return _command(_COMMANDS[finding.severity], explanation(report, finding, place), title=title, file=file, line=line)


def _totals_unseen(report: Report, totals: str) -> Iterator[str]:
    """When the annotations are not all that there is. It goes first, since notices are limited too."""
    summary = report.summary
    if report.truncated or max(summary.errors, summary.warnings, summary.notes) > _SHOWN_BY_GITHUB:
        counts = [omission(each) or f"{each.severity}[{each.rule}] {each.headline}" for each in report.sections]
        yield _command("notice", [totals, *counts], title="dsguard")
