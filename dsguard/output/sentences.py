"""What every kind of output says of a report in the same words."""

from dsguard.core.report import DatasetSummary, Report, Summary
from dsguard.core.wording import counted

_PASSED_OVER_SHOWN = 5


def remarks(dataset: DatasetSummary) -> list[str]:
    passed_over = [f"passed over {place}: {why}" for place, why in dataset.passed_over.items()]
    if len(passed_over) > _PASSED_OVER_SHOWN + 1:
        rest = len(passed_over) - _PASSED_OVER_SHOWN
        passed_over[_PASSED_OVER_SHOWN:] = [f"passed over {rest:,} more, which --output json lists"]
    return [*dataset.remarks, *passed_over]


def totals(summary: Summary) -> str:
    counts = [counted(summary.errors, "{error|errors}"), counted(summary.warnings, "{warning|warnings}")]
    if summary.notes:
        counts.append(counted(summary.notes, "{note|notes}"))
    return ", ".join(counts) + (f" ({summary.known:,} known)" if summary.known else "")


def fixable(report: Report) -> str | None:
    """What is found depends on the target, so `fix` needs the same one."""
    safely, unsafely = report.summary.fixable, report.summary.fixable_unsafely
    command = f"dsguard fix --target {report.target.name}" if report.target else "dsguard fix"
    if safely:
        more = f", and {unsafely:,} more with --unsafe" if unsafely else ""
        return f"{counted(safely, '{finding|findings}')} can be fixed by `{command}`{more}"
    return f"{counted(unsafely, '{finding|findings}')} can be fixed by `{command} --unsafe`" if unsafely else None
