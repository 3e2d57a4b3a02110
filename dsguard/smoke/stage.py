"""The smoke stage from end to end: choose the images, run, judge, and add the result to the report."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dsguard.checking.inspection import Inspection
from dsguard.core.errors import UsageError
from dsguard.core.report import Report
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, reason
from dsguard.operations.subset import write_subset
from dsguard.parallel import Progress, no_progress
from dsguard.smoke.diagnosis.bad_records import Culprit, trace_to_data, unloadable
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.causes.training import DEVICE_ASSERT
from dsguard.smoke.diagnosis.failure import Verdict
from dsguard.smoke.diagnosis.ground_truth_ap import score_against_itself
from dsguard.smoke.diagnosis.root_cause import judge
from dsguard.smoke.diagnosis.summary import Attempt, skipped
from dsguard.smoke.options import DEFAULT_RANKS, SmokeOptions
from dsguard.smoke.planning.eligible import Pool
from dsguard.smoke.planning.make_plan import make_plan
from dsguard.smoke.planning.plan import Plan
from dsguard.smoke.planning.selection import images_to_copy, riskiest, schedule
from dsguard.smoke.running.launching import DATA, SCRATCH, mentions, run_workers, start_command
from dsguard.smoke.running.supervisor import Run

COMMAND_STEPS = 4


def run_smoke(inspection: Inspection, options: SmokeOptions, progress: Progress = no_progress) -> Report:
    """The inspection's report, with the smoke stage's result and any failure as a finding."""
    pool = Pool(inspection, options.raw)
    reads_own_data = bool(options.command) and not mentions(options.command, DATA)
    if not pool.boxes.any() and not reads_own_data:
        return inspection.report(skipped(options))
    attempt = (_try_command if options.command else _try_model)(pool, options, progress)
    if pool.boxes.any():
        attempt = _with_score(attempt, pool)
    return inspection.report(attempt.result(pool, options), attempt.faults(pool))


@contextmanager
def _counting_steps(progress: Progress, label: str, total: int) -> Iterator[Callable[[int], None]]:
    with progress(label, total) as advance:
        shown = 0

        def show(steps: int) -> None:
            nonlocal shown
            advance(min(steps, total) - shown)
            shown = min(steps, total)

        yield show


def _try_model(pool: Pool, options: SmokeOptions, progress: Progress) -> Attempt:
    chosen = schedule(pool, options)
    plan = make_plan(pool, chosen, options)
    notes = []
    if chosen.left_out:
        notes.append(f"--steps left no room for {counted(chosen.left_out, 'risky {image|images}')}.")
    if not pool.data.source.has_images:
        notes.append("No image was opened: the boxes were trained on noise.")
    attempt = replace(_train(pool, plan, options, progress), images=chosen.images, notes=notes)
    verdict = attempt.verdict
    if not (verdict and _is_device_assert(attempt)):
        return attempt
    batch = verdict.status.batch if verdict.status else None
    on_cpu = replace(plan, device="cpu", amp=False, steps=plan.steps if batch is None else [plan.steps[batch]])
    return _with_replay(attempt, _train(pool, on_cpu, options, progress))


def _train(pool: Pool, plan: Plan, options: SmokeOptions, progress: Progress) -> Attempt:
    with _counting_steps(progress, "Smoke training", len(plan.steps)) as on_steps:
        outcome = run_workers(plan, options.timeout, on_steps)
    verdict, culprit = judge(outcome), None
    if verdict and plan.model is None:
        verdict = replace(verdict, frames=[])  # none of the built-in detector is the user's to mend
    status = verdict.status if verdict else None
    if verdict and status and status.image is not None:
        culprit = unloadable(pool, status.image)
    elif verdict and status and status.batch is not None:
        step = plan.steps[status.batch]
        verdict, culprit = trace_to_data(verdict, pool, step[status.rank or 0], labels_are_ours=True)
        if culprit is None:  # sync batch norm and DDP pass one rank's NaN to the others
            everyone = [row for batch in step for row in batch]
            verdict, culprit = trace_to_data(verdict, pool, everyone, labels_are_ours=True)
    return Attempt(outcome, verdict, culprit)


def _try_command(pool: Pool, options: SmokeOptions, progress: Progress) -> Attempt:
    images = images_to_copy(pool, options) if mentions(options.command, DATA) else []
    if images and not pool.data.source.has_images:
        raise UsageError(f"{DATA} stands for a copy of some images, which --labels-only does not look for")
    attempt = _run_command(pool, images, options, progress)
    if _is_device_assert(attempt):
        attempt = _with_replay(attempt, _run_command(pool, images, replace(options, device="cpu"), progress))
    return replace(attempt, images=images, notes=[*attempt.notes, *_about_command(attempt, options)])


def _run_command(pool: Pool, images: list[int], options: SmokeOptions, progress: Progress) -> Attempt:
    steps = options.steps or COMMAND_STEPS
    with Run() as run, _counting_steps(progress, "Running the command", steps) as on_steps:
        copy = _copy(pool, images, run.scratch / "data") if images else None
        start_command(run, options.command, copy, steps, on_cpu=options.device == "cpu")
        outcome = run.watch(options.timeout, on_steps)
    verdict = judge(outcome)
    if verdict is None:
        return Attempt(outcome, None)
    return Attempt(outcome, *trace_to_data(verdict, pool, images, labels_are_ours=False))


def _copy(pool: Pool, images: list[int], folder: Path) -> Path:
    try:
        return write_subset(pool.data, pool.mask_of(images), pool.records, folder)
    except OSError as error:
        raise UsageError(f"cannot copy the riskiest images to {folder.parent.parent}: {reason(error)}") from error


def _about_command(attempt: Attempt, options: SmokeOptions) -> Iterator[str]:
    if not attempt.outcome.processes:
        yield "No Python process loaded dsguard's probe. It needs PYTHONPATH to be kept, and no -I, -E or -S."
    unused = {
        "--ranks": options.ranks != DEFAULT_RANKS,
        "--drop-last": options.drop_last,
        "--amp": options.amp,
        "--find-unused-parameters": options.find_unused_parameters,
        "--device cuda": options.device == "cuda" and attempt.device != "cuda",
    }
    if flags := [flag for flag, given in unused.items() if given]:
        yield f"The command ran with its own settings, not with {' or '.join(flags)}."
    if not mentions(options.command, DATA):
        yield f"The command read its own data. Put {DATA} in it to train on the riskiest images."
    if not mentions(options.command, SCRATCH):
        yield f"It may have written logs or checkpoints. With {SCRATCH} as its work folder they are removed."


def _is_device_assert(attempt: Attempt) -> bool:
    return attempt.verdict is not None and DEVICE_ASSERT in attempt.verdict.error + attempt.outcome.log


def _says_nothing_of_the_assert(replay: Verdict) -> bool:
    """Many commands cannot run without a GPU at all."""
    return replay.cause.name in ("no-training-step", "timeout") or bool(re.search("(?i)cuda|gpu|nccl", replay.error))


def _with_replay(on_gpu: Attempt, on_cpu: Attempt) -> Attempt:
    """A device-side assert says little and spoils its process. The same batch on CPU gives the true error."""
    assert on_gpu.verdict is not None
    if on_cpu.verdict is None or _says_nothing_of_the_assert(on_cpu.verdict):
        ending = "passed" if on_cpu.verdict is None else f"ended in: {on_cpu.verdict.error}"
        return replace(on_gpu, notes=[*on_gpu.notes, f"A replay on CPU {ending}."])
    note = "CUDA raised a device-side assert. The error shown is from a replay on CPU."
    return replace(on_gpu, verdict=on_cpu.verdict, culprit=on_cpu.culprit, notes=[*on_gpu.notes, note])


def _with_score(attempt: Attempt, pool: Pool) -> Attempt:
    score = score_against_itself(pool, sorted({*attempt.images, *riskiest(pool)}))
    attempt = replace(attempt, ground_truth_ap=score.ap)
    if score.error is None or attempt.verdict is not None:
        return attempt
    cause = replace(
        cause_named("broken-evaluation"),
        hint="pycocotools needs a sound box, `area`, `iscrowd` and a unique whole-number id from 1 in each "
        "annotation. `dsguard convert coco coco` writes a copy that has them.",
    )
    culprit = None if score.row is None else Culprit(TableName.ANNOTATIONS, score.row, "")
    return replace(attempt, verdict=Verdict(cause, score.error), culprit=culprit)
