"""The sentences with which the page sums up a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dsguard.core.report import Report
from dsguard.core.wording import counted, listed
from dsguard.output.html.listing import Group
from dsguard.output.html.pictures import LINKED_FROM_OUTSIDE
from dsguard.output.sentences import fixable, totals


class Verdict(NamedTuple):
    tone: Literal["error", "warning", "pass"]
    word: str
    counts: str
    meaning: str


def verdict(report: Report, is_audit: bool) -> Verdict:
    summary, counts = report.summary, totals(report.summary)
    advice = f"{sentence}." if (sentence := fixable(report)) else ""
    passed, failed = ("Audit passed", "Audit failed") if is_audit else ("Passed", "Failed")
    if summary.errors:
        return Verdict("error", failed, counts, f"Errors crash or corrupt training. {advice}")
    if not report.ok:
        return Verdict("error", failed, counts, f"With --strict, warnings fail too. {advice}")
    if summary.warnings:
        return Verdict("warning", passed, counts, f"Warnings are probably mistakes. {advice}")
    return Verdict("pass", passed, counts, advice)


def subject_of(report: Report, is_audit: bool) -> str:
    """What the page describes, where that is not a plain check of the dataset."""
    if is_audit:
        return "An audit also compares the labels with the pictures, and ranks its suspicions for a person to review."
    if report.changes is None:
        return ""
    if report.root is None:
        return "This is a dry run: nothing was written. The page shows what a repair would leave."
    return "This is the repaired copy."


def repairs(report: Report) -> Counter[tuple[str, str]]:
    """By rule and action."""
    return Counter((change.rule, change.action) for change in report.edits or ())


def omissions(report: Report, groups: Sequence[Group], hidden_rules: frozenset[str]) -> Iterator[str]:
    """What a reader might take to be on the page, and is not."""
    shown, unlisted = sum(len(group.entries) for group in groups), sum(group.unlisted for group in groups)
    if unlisted:
        yield (
            f"The page lists {shown:,} of the {shown + unlisted:,} findings, and its filters see only those. "
            "Every count is exact, and `--output json --max-findings 0` lists them all."
        )
    if undrawn := sum(group.undrawn for group in groups):
        yield (
            f"{counted(undrawn, 'listed {finding has|findings have}')} no picture, to keep the page small and quick. "
            "`--select RULE` gives one rule all the room."
        )
    figures = (figure for group in groups for entry in group.entries for figure in entry.figures)
    if any(LINKED_FROM_OUTSIDE in figure.notes for figure in figures):
        yield "Images that are links out of the dataset are not shown, unless `--images` names their folder."
    if skipped := report.summary.skipped_rules:
        done = "found" if report.lacks_images else "opened"
        yield f"No image was {done}, so these rules were skipped: {listed(skipped, 20)}."
    if hidden_rules:
        yield f"These rules were turned off: {listed(sorted(hidden_rules), 8)}."
