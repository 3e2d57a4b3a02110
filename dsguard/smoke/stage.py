"""The smoke stage from end to end: choose the images, run, diagnose, and add the result to the report."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsguard.checking.inspection import Inspection
from dsguard.core.errors import UsageError
from dsguard.core.report import Report
from dsguard.core.wording import counted, reason
from dsguard.operations.subset import write_subset
from dsguard.parallel import Progress, no_progress
from dsguard.smoke.diagnosis.bad_records import unloadable_record, with_bad_record
from dsguard.smoke.diagnosis.causes.training import DEVICE_ASSERT
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.ground_truth_ap import score_against_itself
from dsguard.smoke.diagnosis.root_cause import diagnose
from dsguard.smoke.diagnosis.summary import RunSummary, skipped
from dsguard.smoke.options import DATA, DEFAULT_RANKS, SCRATCH, SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.make_plan import make_plan
from dsguard.smoke.planning.plan import Plan
from dsguard.smoke.planning.selection import images_to_copy, riskiest, schedule
from dsguard.smoke.running.launching import run_workers, start_command
from dsguard.smoke.running.supervisor import Supervisor

COMMAND_STEPS = 4


def run_smoke(inspection: Inspection, options: SmokeOptions, progress: Progress = no_progress) -> Report:
    """The inspection's report, with the smoke stage's result and any failure as a finding."""
    eligible = EligibleRows(inspection, options.raw)
    reads_own_data = bool(options.command) and not options.mentions(DATA)
    if not eligible.boxes.any() and not reads_own_data:
        return inspection.report(skipped(options))
    summary = (_test_command if options.command else _test_model)(eligible, options, progress)
    if eligible.boxes.any():
        ap, failure = score_against_itself(eligible, sorted({*summary.images, *riskiest(eligible)}))
        summary = replace(summary, ground_truth_ap=ap, failure=summary.failure or failure)
    return inspection.report(summary.result(eligible, options), summary.faults(eligible))


def _test_model(eligible: EligibleRows, options: SmokeOptions, progress: Progress) -> RunSummary:
    chosen = schedule(eligible, options)
    plan = make_plan(eligible, chosen, options)
    notes = []
    if chosen.left_out:
        notes.append(f"--steps left no room for {counted(chosen.left_out, 'risky {image|images}')}.")
    if not eligible.data.source.has_images:
        notes.append("No image was opened: the boxes were trained on noise.")
    summary = replace(_train(eligible, plan, options, progress), images=chosen.images, notes=notes)
    failure = summary.failure
    if not (failure and _is_device_assert(summary)):
        return summary
    batch = failure.process.batch if failure.process else None
    on_cpu = replace(plan, device="cpu", amp=False, steps=plan.steps if batch is None else [plan.steps[batch]])
    return _with_replay(summary, _train(eligible, on_cpu, options, progress))


def _train(eligible: EligibleRows, plan: Plan, options: SmokeOptions, progress: Progress) -> RunSummary:
    with progress("Smoke training", len(plan.steps)) as advance:
        run = run_workers(plan, options.timeout, advance)
    if (failure := diagnose(run)) is None:
        return RunSummary(run, None)
    if plan.model is None:
        failure = replace(failure, frames=[])  # the user cannot fix the built-in detector's lines
    process = failure.process
    if process and process.image is not None:
        failure = replace(failure, record=unloadable_record(eligible, process.image))
    elif process and process.batch is not None:
        step = plan.steps[process.batch]
        failure = with_bad_record(failure, eligible, step[process.rank or 0], uses_our_labels=True)
        if failure.record is None:  # sync batch norm and DDP pass one rank's NaN to the others
            failure = with_bad_record(failure, eligible, [row for batch in step for row in batch], uses_our_labels=True)
    return RunSummary(run, failure)


def _test_command(eligible: EligibleRows, options: SmokeOptions, progress: Progress) -> RunSummary:
    images = images_to_copy(eligible, options) if options.mentions(DATA) else []
    if images and not eligible.data.source.has_images:
        raise UsageError(f"{DATA} stands for a copy of some images, which --labels-only does not look for")
    summary = _run_command(eligible, images, options, progress)
    if _is_device_assert(summary):
        summary = _with_replay(summary, _run_command(eligible, images, replace(options, device="cpu"), progress))
    return replace(summary, images=images, notes=[*summary.notes, *_command_notes(summary, options)])


def _run_command(eligible: EligibleRows, images: list[int], options: SmokeOptions, progress: Progress) -> RunSummary:
    steps = options.steps or COMMAND_STEPS
    with Supervisor() as supervisor, progress("Running the command", steps) as advance:
        copy = _copy(eligible, images, supervisor.scratch / "data") if images else None
        start_command(supervisor, options, copy, steps)
        run = supervisor.watch(options.timeout, advance)
    failure = diagnose(run)
    return RunSummary(run, failure and with_bad_record(failure, eligible, images, uses_our_labels=False))


def _copy(eligible: EligibleRows, images: list[int], folder: Path) -> Path:
    try:
        return write_subset(eligible.data, images, eligible.records, folder)
    except OSError as error:
        raise UsageError(f"cannot copy the riskiest images to {folder.parent.parent}: {reason(error)}") from error


def _command_notes(summary: RunSummary, options: SmokeOptions) -> Iterator[str]:
    if not summary.run.processes:
        yield "No Python process loaded dsguard's probe. It needs PYTHONPATH to be kept, and no -I, -E or -S."
    unused = {
        "--ranks": options.ranks != DEFAULT_RANKS,
        "--drop-last": options.drop_last,
        "--amp": options.amp,
        "--find-unused-parameters": options.find_unused_parameters,
        "--device cuda": options.device == "cuda" and summary.device != "cuda",
    }
    if flags := [flag for flag, given in unused.items() if given]:
        yield f"The command ran with its own settings, not with {' or '.join(flags)}."
    if not options.mentions(DATA):
        yield f"The command read its own data. Put {DATA} in it to train on the riskiest images."
    if not options.mentions(SCRATCH):
        yield f"It may have written logs or checkpoints. With {SCRATCH} as its work folder they are removed."


def _is_device_assert(summary: RunSummary) -> bool:
    return summary.failure is not None and DEVICE_ASSERT in summary.failure.error + summary.run.log


def _is_inconclusive(replay: Failure) -> bool:
    """Many commands cannot run without a GPU at all."""
    return replay.cause.name in ("no-training-step", "timeout") or bool(re.search("(?i)cuda|gpu|nccl", replay.error))


def _with_replay(on_gpu: RunSummary, on_cpu: RunSummary) -> RunSummary:
    """A device-side assert says little and breaks the CUDA context. The same batch on CPU gives the true error."""
    assert on_gpu.failure is not None
    if on_cpu.failure is None or _is_inconclusive(on_cpu.failure):
        ending = "passed" if on_cpu.failure is None else f"ended in: {on_cpu.failure.error}"
        return replace(on_gpu, notes=[*on_gpu.notes, f"A replay on CPU {ending}."])
    note = "CUDA raised a device-side assert. The error shown is from a replay on CPU."
    return replace(on_gpu, failure=on_cpu.failure, notes=[*on_gpu.notes, note])
