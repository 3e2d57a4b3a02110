"""Comparing a model's head with the labels and the classes. Neither kind of misfit need crash in a short run."""

import re
from dataclasses import replace

from dsguard.core import columns
from dsguard.core.wording import counted
from dsguard.rules.labels import num_classes_mismatch
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.summary import RunSummary
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.probe.status import Head
from dsguard.smoke.running.state import Process, RunState
from dsguard.trainers import TRAINERS

_FAILED_LOOK_UP = re.compile(r"IndexError|KeyError|is out of bounds")


def _classes(eligible: EligibleRows) -> int:
    return max(len(eligible.inspection.labelling.names), len(eligible.data.class_names))


def largest_needed_head(eligible: EligibleRows) -> int:
    """With a background, or with the ids as labels."""
    ids = columns.integers(eligible.data.categories["id"], null=0)
    return max(_classes(eligible), int(ids.max(initial=0))) + 1


def with_head_verdict(summary: RunSummary, eligible: EligibleRows) -> RunSummary:
    """A label that the head cannot take explains a crash, is the failure of a run that had none, or is a remark."""
    ranks, failure = summary.run.ranks, summary.failure
    verdicts = (_too_small(head, rank, eligible) for rank in ranks for head in rank.heads)
    if verdict := next(filter(None, verdicts), None):
        if failure is None:
            return replace(summary, failure=verdict)
        if failure.cause.name in ("label-out-of-range", "unknown", "backward-shape-mismatch"):
            return replace(
                summary, failure=replace(failure, cause=verdict.cause, label=verdict.label, images=verdict.images)
            )
        return replace(summary, notes=[*summary.notes, f"Also, {verdict.error}."])
    return summary


def with_commands_head_verdict(summary: RunSummary, eligible: EligibleRows, saw_every_class: bool) -> RunSummary:
    """Unlike `--model`, a command is not told how many classes there are, and makes its own labels."""
    if (judged := with_head_verdict(summary, eligible)) is not summary:
        return judged
    ranks = summary.run.ranks
    has_labels = any(rank.labels for rank in ranks)
    if summary.failure is None and saw_every_class and not has_labels and any(rank.labels == {} for rank in ranks):
        return replace(summary, failure=Failure(cause_named("empty-dataset"), "no batch gave the model any box"))
    summary = _with_spare_classes(summary, eligible)
    return summary if summary.failure else _with_too_few_classes(summary, eligible, saw_every_class and has_labels)


def head_in_doubt(run: RunState, eligible: EligibleRows) -> Head | None:
    """One with too few classes, that has not been given a label beyond it."""
    for rank in run.ranks:
        for head in rank.heads:
            if max(rank.labels or (), default=-1) < head.size < eligible.trained_classes + head.counts_background:
                return head
    return None


def _with_too_few_classes(summary: RunSummary, eligible: EligibleRows, is_by_choice: bool) -> RunSummary:
    """The config may train only some of the classes, or the run may not have met the others."""
    context, head = eligible.inspection.context, head_in_doubt(summary.run, eligible)
    if head is None:
        return summary
    classes = f"{eligible.trained_classes} classes that have boxes"
    misfit = f"{_name(head)}{' with the background' * head.counts_background}, for {classes}"
    # A class's number in the file is its label, unless all are trained as one.
    has_own_loader = any(each.package == head.package and context.format in each.formats for each in TRAINERS.values())
    is_certain = context.format.numbers_classes and has_own_loader and head.size > 1
    if not is_certain and (is_by_choice or not (context.target or context.options.classes.listed)):
        return replace(summary, notes=[*summary.notes, f"No label beyond the head was seen, but {misfit}."])
    failure = Failure(cause_named("label-out-of-range"), misfit, head.module or None, label=head.size)
    return replace(summary, failure=failure)


def _name(head: Head) -> str:
    return f"{head.module or 'the model'} has num_classes={head.size}"


def _too_small(head: Head, rank: Process, eligible: EligibleRows) -> Failure | None:
    labels, cause = rank.labels or {}, cause_named("label-out-of-range")
    if (label := max(labels, default=-1)) >= head.size:
        trained_as = ", which it trains as background" if label == head.size and not head.counts_background else ""
        error = f"{_name(head)}, and is given label {label}{trained_as}"
    elif head.counts_background and (label := 0) in labels and head.size <= len(eligible.inspection.labelling.names):
        error = f"{_name(head)} with the background, and trains the boxes of label 0 as background"
    else:
        return None
    return Failure(cause, error, head.module or None, process=rank, label=label, images=labels[label])


def _with_spare_classes(summary: RunSummary, eligible: EligibleRows) -> RunSummary:
    ranks, failure, classes = summary.run.ranks, summary.failure, _classes(eligible)
    cause, context = cause_named(num_classes_mismatch.name), eligible.inspection.context
    head = max((head for rank in ranks for head in rank.heads), key=lambda head: head.size, default=None)
    stopping = (each for each in TRAINERS.values() if context.format in each.stops_on_spare_classes_in)
    trainer = next((each for each in stopping if head and each.package == head.package), None)
    size = head.size if head else max((rank.widest_logits for rank in ranks), default=0)
    if size <= (classes if trainer else largest_needed_head(eligible)):
        return summary
    misfit = f"{_name(head) if head else f'the loss is over {size} classes'}, for {counted(classes, '{class|classes}')}"
    if failure and failure.cause.name in (cause.name, "broken-evaluation", "label-out-of-range"):
        if failure.cause.name == cause.name or _FAILED_LOOK_UP.search(failure.error):
            error = f"{misfit}, then {failure.error}"
            return replace(
                summary, failure=replace(failure, cause=cause, error=error, module=head.module if head else None)
            )
    elif head and trainer and not failure and cause.name not in context.options.hidden:
        error = f"{misfit}, so evaluation in {trainer.title} stops once a spare class is predicted"
        return replace(summary, failure=Failure(cause, error, head.module or None))
    return replace(summary, notes=[*summary.notes, f"Some classes never train: {misfit}."] if head else summary.notes)
