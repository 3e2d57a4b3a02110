"""Testing the built-in detector, or the user's `--model`, in dsguard's own workers."""

import re
from dataclasses import replace

from dsguard.core.wording import counted
from dsguard.parallel import Progress
from dsguard.smoke.diagnosis.bad_records import unloadable_record, with_bad_record
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.heads import with_head_verdict
from dsguard.smoke.diagnosis.replay import is_device_assert, with_replay
from dsguard.smoke.diagnosis.root_cause import diagnose
from dsguard.smoke.diagnosis.summary import RunSummary
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.make_plan import make_plan
from dsguard.smoke.planning.plan import Plan
from dsguard.smoke.planning.selection import schedule
from dsguard.smoke.running.launching import run_workers
from dsguard.smoke.running.state import RunState

_NO_CPU_KERNEL = re.compile(r"not implemented for '(?:Half|BFloat16)'|only support(?:s|ed)? .*bfloat16")


def run_model(eligible: EligibleRows, options: SmokeOptions, progress: Progress) -> RunSummary:
    chosen = schedule(eligible, options)
    plan = make_plan(eligible, chosen, options)
    summary = _train(eligible, plan, options, progress)
    if summary.failure and is_device_assert(summary):
        batch = summary.failure.process.batch if summary.failure.process else None
        on_cpu = replace(plan, device="cpu", amp=None, steps=plan.steps if batch is None else [plan.steps[batch]])
        summary = with_replay(summary, _train(eligible, on_cpu, options, progress))
    elif plan.amp and summary.device == "cpu":
        summary = _without_bfloat16_faults(summary, eligible, plan, options, progress)
    notes = []
    if chosen.left_out:
        notes.append(f"--steps left no room for {counted(chosen.left_out, 'risky {image|images}')}.")
    if not eligible.data.source.has_images:
        notes.append("No image was opened: the boxes were trained on noise.")
    return replace(summary, notes=[*notes, *summary.notes])


def _without_bfloat16_faults(
    summary: RunSummary, eligible: EligibleRows, plan: Plan, options: SmokeOptions, progress: Progress
) -> RunSummary:
    """bfloat16 rounds away a box that a GPU's float16 keeps. float16 is only second, as a CPU is slow at it."""
    failure = summary.failure
    is_numeric = failure and failure.cause.name in ("non-finite-loss", "degenerate-box")
    if not (is_numeric or (failure and "BFloat16" in failure.error)):
        return summary
    summary = _train(eligible, replace(plan, amp="float16"), options, progress)
    note = "It failed in bfloat16, so it was run again in float16, as on a GPU."
    if (failure := summary.failure) and (failure.cause.name == "timeout" or _NO_CPU_KERNEL.search(failure.error)):
        summary = _train(eligible, replace(plan, amp=None), options, progress)
        note = "Mixed precision was not tested: this model does not run in bfloat16 or float16 on this CPU."
    return replace(summary, notes=[*summary.notes, note])


def _train(eligible: EligibleRows, plan: Plan, options: SmokeOptions, progress: Progress) -> RunSummary:
    with progress("Smoke training", len(plan.steps)) as advance:
        run = run_workers(plan, options.timeout, advance, options.python)
    failure = diagnose(run)
    summary = RunSummary(run, failure, _loaded_images(plan, run), reached=run.milestones(failure is None))
    summary = with_head_verdict(summary, eligible)
    return replace(summary, failure=summary.failure and _with_data_blamed(summary.failure, eligible, plan))


def _loaded_images(plan: Plan, run: RunState) -> list[int]:
    rows = set[int]()
    for rank in run.ranks:
        batches = max(rank.steps, 0 if rank.batch is None else rank.batch + (rank.image is None))
        rows.update(row for step in plan.steps[:batches] for row in step[rank.rank or 0])
    return sorted(rows)


def _with_data_blamed(failure: Failure, eligible: EligibleRows, plan: Plan) -> Failure:
    if plan.model is None:
        failure = replace(failure, frames=[])  # the user cannot fix the built-in detector's lines
    process = failure.process
    if process and process.image is not None:
        return replace(failure, record=unloadable_record(eligible, process.image))
    if process is None or process.batch is None:
        return failure
    step = plan.steps[process.batch]
    # Sync batch norm and DDP pass one rank's NaN to the others, and a head's misfit may show in any step.
    suspects = [step[process.rank or 0], [row for batch in step for row in batch]]
    for images in suspects if failure.label is None else [*suspects, list(plan.samples)]:
        if (failure := with_bad_record(failure, eligible, images)).record:
            break
    return failure
