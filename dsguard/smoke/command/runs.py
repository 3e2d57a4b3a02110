"""Running a training command, and running it again on another copy where the first could mislead."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from dsguard.core.errors import UsageError
from dsguard.core.files import IMAGE_SUFFIXES
from dsguard.core.wording import counted, reason, shortened
from dsguard.operations.subset import write_subset
from dsguard.parallel import Progress
from dsguard.smoke.command import remarks, sizing
from dsguard.smoke.command.coverage import Coverage, WrittenCopy
from dsguard.smoke.command.stopping import Stopper
from dsguard.smoke.diagnosis.bad_records import with_bad_record
from dsguard.smoke.diagnosis.causes import cause_named
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.heads import largest_needed_head, with_commands_head_verdict
from dsguard.smoke.diagnosis.numbering import their_numberings, trainer_of
from dsguard.smoke.diagnosis.replay import is_device_assert, with_replay
from dsguard.smoke.diagnosis.root_cause import diagnose
from dsguard.smoke.diagnosis.summary import RunSummary
from dsguard.smoke.diagnosis.tracebacks import one_line
from dsguard.smoke.options import DATA, SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.small_copy import SmallCopy
from dsguard.smoke.probe import status
from dsguard.smoke.probe.events import EPOCH_END
from dsguard.smoke.running.launching import start_command
from dsguard.smoke.running.supervisor import Supervisor

STEPS_ON_OWN_DATA = 4
MOST_RUNS = 4


@dataclass(frozen=True)
class Attempt:
    summary: RunSummary
    coverage: Coverage | None = None
    """None without `{data}`, and if the command did not train on it."""
    hit_limit: bool = False

    @property
    def copied(self) -> str:
        return counted(len(self.coverage.copy.plan.rows) if self.coverage else 0, "{image|images}")


def run_command(eligible: EligibleRows, options: SmokeOptions, progress: Progress) -> RunSummary:
    if options.mentions(DATA) and not eligible.data.source.has_images:
        raise UsageError(f"{DATA} stands for a copy of some images, which --labels-only does not look for")
    copy = SmallCopy.first(eligible, options) if options.mentions(DATA) else None
    attempts = [_attempt(eligible, copy, options, progress)]
    while len(attempts) < MOST_RUNS and (better := _next_copy(attempts, options)):
        copy = better
        attempts.append(_attempt(eligible, copy, options, progress, may_refit=len(attempts) < MOST_RUNS - 1))
    last, notes = _conclusion(attempts)
    summary = last.summary
    if is_device_assert(summary):
        on_cpu = _attempt(eligible, copy, structs.replace(options, device="cpu"), progress, may_refit=False)
        summary = with_replay(summary, on_cpu.summary)
    if summary.failure is None:
        notes += remarks.about_the_images(last.coverage, options) if last.coverage else ()
        notes += remarks.not_reached(summary, options, trainer_of(eligible, summary.run), last.hit_limit)
    return replace(summary, notes=[*summary.notes, *notes, *remarks.about_the_command(summary, options)])


def _next_copy(attempts: list[Attempt], options: SmokeOptions) -> SmallCopy | None:
    failure, coverage = attempts[-1].summary.failure, attempts[-1].coverage
    if coverage is None or is_device_assert(attempts[-1].summary):
        return None
    if failure:
        is_repeat = any(each.summary.failure and each.summary.failure.cause == failure.cause for each in attempts[:-1])
        return sizing.to_confirm(failure, coverage, has_grown=is_repeat)
    return sizing.for_a_passing_run(coverage, options)


def _conclusion(attempts: list[Attempt]) -> tuple[Attempt, list[str]]:
    """The attempt that counts, and what the earlier ones showed."""
    last = attempts[-1]
    earlier = next((each for each in attempts[:-1] if each.summary.failure), None)
    if earlier is None or earlier.summary.failure is None:
        return last, []
    if last.summary.failure:
        return last, [f"It failed on a copy of {earlier.copied}, and again on one of {last.copied}."]
    if _may_have_missed(earlier.summary.failure, earlier, last):
        return earlier, [f"The copy's small size may be the cause: on {last.copied}, the run did not get as far."]
    error = shortened(one_line(earlier.summary.failure.error), 120)
    return last, [f"It passed on a copy of {last.copied}, after failing on one of {earlier.copied}: {error}"]


def _may_have_missed(failure: Failure, earlier: Attempt, last: Attempt) -> bool:
    """A pass on a larger copy clears a failure only if it met the same images, and got as far."""
    is_loading = any("/torch/utils/data/_utils/" in frame.file for frame in failure.frames)
    if not (earlier.summary.run.steps or is_loading or (failure.process and failure.process.images_in_use)):
        return False
    is_cut_short = last.hit_limit or (not last.summary.run.was_stopped and failure.cause.name != "batch-of-one")
    has_seen_all = last.coverage is not None and last.coverage.is_complete and EPOCH_END in last.summary.reached
    return is_cut_short and not has_seen_all


def _attempt(
    eligible: EligibleRows, plan: SmallCopy | None, options: SmokeOptions, progress: Progress, may_refit: bool = True
) -> Attempt:
    steps = options.steps or (None if plan else STEPS_ON_OWN_DATA)
    variables = {status.STEPS_VARIABLE: str(steps or "")}
    with Supervisor() as supervisor, progress("Running the command", steps or 0) as advance:
        path = copy = stopper = None
        if plan:
            path = _write(plan, supervisor.scratch / "data")
            copy = WrittenCopy.at(plan, supervisor.scratch / "data")
            stopper = Stopper(copy, may_refit, to_epoch_end=steps is None)
            variables[status.COPY_VARIABLE] = copy.folder
            variables[status.IMAGE_SUFFIXES_VARIABLE] = " ".join(IMAGE_SUFFIXES)
            variables[status.LARGEST_HEAD_VARIABLE] = str(largest_needed_head(eligible))
        start_command(supervisor, options, path, variables)
        run = supervisor.watch(options.timeout, advance, stopper)
        was_opened = copy is not None and copy.was_opened(run)
    failure = diagnose(run)
    if copy is None or stopper is None:
        summary = RunSummary(run, failure, reached=run.milestones(failure is None))
        return Attempt(with_commands_head_verdict(summary, eligible, saw_every_class=False))
    coverage = Coverage(run, copy)
    summary = RunSummary(run, failure, sorted(coverage.read), reached=coverage.reached(failure is None))
    advice = remarks.how_to_pass_the_copy(trainer_of(eligible, run))
    if failure and coverage.has_other_labels and not eligible.raw:
        return Attempt(_not_read(summary, f"took its images from {DATA}, and its labels from elsewhere", advice))
    if not was_opened:
        return Attempt(_never_opened(summary, advice))
    if coverage.trains_on_the_source:
        return Attempt(_not_read(summary, f"trained on images that are not in {DATA}", advice))
    if run.was_stopped and may_refit and not failure and sizing.for_a_passing_run(coverage, options):
        return Attempt(summary, coverage)  # it has seen too little to be judged
    return Attempt(_with_data_blamed(summary, coverage), coverage, stopper.hit_limit)


def _write(plan: SmallCopy, folder: Path) -> Path:
    try:
        return write_subset(plan.eligible.data, sorted(plan.rows), plan.eligible.records, folder)
    except OSError as error:
        raise UsageError(f"cannot copy the riskiest images to {folder.parent.parent}: {reason(error)}") from error


def _not_read(summary: RunSummary, what_it_did: str, advice: str) -> RunSummary:
    cause = replace(cause_named("data-not-read"), hint=advice)
    return replace(summary, images=[], failure=Failure(cause, f"the command {what_it_did}"))


def _never_opened(summary: RunSummary, advice: str) -> RunSummary:
    """A command that crashed may not have got as far as its data, so its own error stands."""
    run, failure = summary.run, summary.failure
    if failure is None or run.steps or (failure.cause.name == "no-training-step" and run.exit_status == 0):
        return _not_read(summary, f"opened no file in {DATA}", advice)
    looked_elsewhere = failure.error.startswith("FileNotFoundError")
    notes = [f"The command had opened no file in {DATA}. {advice}"] if looked_elsewhere else []
    return replace(summary, images=[], notes=notes)


def _with_data_blamed(summary: RunSummary, coverage: Coverage) -> RunSummary:
    eligible, copy = coverage.copy.plan.eligible, coverage.copy
    summary = with_commands_head_verdict(summary, eligible, saw_every_class=coverage.is_complete)
    failure = summary.failure
    if failure is None:
        return summary
    batch = sorted(copy.rows(failure.images or (failure.process.images_in_use if failure.process else ())))
    numberings = their_numberings(eligible, summary.run)
    for images in filter(None, (batch, sorted(copy.plan.rows))):
        if (failure := with_bad_record(failure, eligible, images, numberings)).record:
            break
    return replace(summary, failure=failure)
