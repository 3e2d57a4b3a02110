"""Saying what a command's run did not show, and how to make it."""

from collections.abc import Iterator

from dsguard.core.trainer import Trainer
from dsguard.core.wording import counted
from dsguard.smoke.command.coverage import Coverage
from dsguard.smoke.command.stopping import MOST_SECONDS, MOST_STEPS
from dsguard.smoke.diagnosis.summary import RunSummary
from dsguard.smoke.options import DATA, DEFAULT_RANKS, SCRATCH, SmokeOptions
from dsguard.smoke.probe.events import CHECKPOINT, EPOCH_END, EVALUATION, OPTIMIZER_STEP

_MILESTONES = {
    OPTIMIZER_STEP: "an optimizer step",
    EPOCH_END: "the end of an epoch",
    EVALUATION: "evaluation",
    CHECKPOINT: "a checkpoint",
}


def how_to_pass_the_copy(trainer: Trainer | None) -> str:
    general = "Check that the command uses the option which holds {data}, and that no config overrides it."
    return trainer.passing_data if trainer and trainer.passing_data else general


def about_the_command(summary: RunSummary, options: SmokeOptions) -> Iterator[str]:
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


def not_reached(summary: RunSummary, options: SmokeOptions, trainer: Trainer | None, hit_limit: bool) -> Iterator[str]:
    missing = [words for name, words in _MILESTONES.items() if name not in summary.reached]
    if not missing:
        return
    if not options.mentions(DATA):
        advice = f"With {DATA} and no --steps, the command runs to the end of a short epoch."
    elif not summary.run.trained_enough:
        advice = "The command ended first: give it the settings of the real run."
    elif options.steps:
        advice = "Leave out --steps to run to the end of an epoch."
    else:
        advice = (trainer and trainer.shortening) or "For this run, make the command do so every epoch or few steps."
        if hit_limit:
            advice = f"A run is stopped after {MOST_STEPS:,} steps or {MOST_SECONDS // 60} minutes. {advice}"
    yield f"Not reached: {', '.join(missing)}. {advice}"


def about_the_images(coverage: Coverage, options: SmokeOptions) -> Iterator[str]:
    loader, plan = coverage.loader, coverage.copy.plan
    untrained = [row for row in coverage.untrained if plan.eligible.box_counts[row]]
    if not coverage.read:
        yield "No image of the copy was seen being opened."
    elif coverage.trained and untrained:
        why = "the loader does not give every image" if coverage.is_complete else "the run ended first"
        yield f"{counted(len(untrained), 'risky {image was|images were}')} not trained on: {why}."
    elif not coverage.is_complete:
        yield "The run ended before every risky image was known to have been trained on."
    is_whole = plan.count(plan.whole) == plan.whole.size
    if options.steps or is_whole or coverage.group or not (loader and loader.batches):
        return
    if (loader.batch_size or 1) > 1 and not loader.drop_last:
        held = f"The loader holds {loader.samples} samples, which is no split of the copy"
        yield f"{held}, so the real epoch's last batch may have another size."
