"""What every kind of output says of a report in the same words."""

from dsguard.core.report import NO_LABELS, DatasetSummary, Report, Summary
from dsguard.core.wording import counted

_PASSED_OVER_SHOWN = 5


def remarks(dataset: DatasetSummary) -> list[str]:
    passed_over = [f"passed over {place}: {why}" for place, why in dataset.passed_over.items() if why != NO_LABELS]
    if len(passed_over) > _PASSED_OVER_SHOWN + 1:
        rest = len(passed_over) - _PASSED_OVER_SHOWN
        passed_over[_PASSED_OVER_SHOWN:] = [f"passed over {rest:,} more, which --output json lists"]
    return [*dataset.remarks, *passed_over]


def totals(summary: Summary) -> str:
    counts = [counted(summary.errors, "{error|errors}"), counted(summary.warnings, "{warning|warnings}")]
    if summary.notes:
        counts.append(counted(summary.notes, "{note|notes}"))
    return ", ".join(counts) + (f" ({summary.known:,} known)" if summary.known else "")


def skipped(report: Report) -> str:
    """Why `skipped_rules` were skipped."""
    return "no image was found" if report.lacks_images else "labels only"


def fixable(report: Report, command: str = "") -> str | None:
    """`command` is the whole of the one that would do it, if that is known."""
    summary = report.summary
    safely, unsafely, removals = summary.fixable, summary.fixable_unsafely, summary.fixable_by_removal
    if not (safely or unsafely):
        return None
    tool = (
        f"`{command}{'' if safely else ' --unsafe'}`"
        if command
        else f"the fix command{'' if safely else ' with --unsafe'}"
    )
    more = f", and {unsafely:,} more with --unsafe" if safely and unsafely else ""
    removed = f" ({removals:,} by removal)" if removals else ""
    return f"{counted(safely or unsafely, '{finding|findings}')} can be fixed by {tool}{more}{removed}"
