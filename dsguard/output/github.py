"""A report as GitHub Actions' workflow commands, which become annotations."""

from collections.abc import Iterator

from dsguard.model.report import Finding, Report, Severity
from dsguard.model.wording import printable
from dsguard.output.pipelines import explanation, omission, overview
from dsguard.output.places import Places
from dsguard.output.turns import in_turns

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_SHOWN_BY_GITHUB = 10  # of each level, for one step
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def as_github(report: Report, places: Places) -> str:
    annotations = (_annotation(report, finding, places) for finding in _by_turns(report))
    *context, totals = overview(report)
    return "\n".join([*context, *_totals_unseen(report, totals), *annotations, totals])


def _command(name: str, lines: list[str], **properties: str | int | None) -> str:
    given = (f"{key}={printable(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    return f"::{name} {','.join(given)}::" + "\n".join(lines).translate(_IN_MESSAGE)


def _annotation(report: Report, finding: Finding, places: Places) -> str:
    place = places.of(finding)
    file, line = (None, None) if places.is_remote or place.path == "." else (place.path, place.line)
    title = f"dsguard ({finding.rule})"
    return _command(_COMMANDS[finding.severity], explanation(report, finding, place), title=title, file=file, line=line)


def _by_turns(report: Report) -> Iterator[Finding]:
    """The rules take turns, so that one with many findings does not use up the few that GitHub shows."""
    for severity in Severity:
        yield from in_turns(section.findings for section in report.sections if section.severity is severity)


def _totals_unseen(report: Report, totals: str) -> Iterator[str]:
    """When the annotations are not all that there is. It goes first, since notices are limited too."""
    summary = report.summary
    if report.truncated or max(summary.errors, summary.warnings, summary.notes) > _SHOWN_BY_GITHUB:
        counts = [omission(each) or f"{each.severity}[{each.rule}] {each.headline}" for each in report.sections]
        yield _command("notice", [totals, *counts], title="dsguard")
