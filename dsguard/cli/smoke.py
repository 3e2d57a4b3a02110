"""`dsguard smoke`."""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options, running
from dsguard.smoke.options import DEFAULT_BATCH_SIZE, DEFAULT_RANKS, DEFAULT_TIMEOUT

Command = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND",
        help="Your training command. {data} becomes a small copy of the dataset, {tmp} a scratch folder.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="FILE.py:NAME",
        help="A function that takes num_classes (with background) and returns your model.",
    ),
]
Step = Annotated[
    str | None,
    typer.Option(
        "--step",
        metavar="FILE.py:NAME",
        help="A function of (model, images, targets) that returns the loss, for other conventions.",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option("--steps", metavar="N", help="At least 2.  [default: what the riskiest images need; 4 for a command]"),
]
FindUnused = Annotated[
    bool,
    typer.Option("--find-unused-parameters", help="Allow parameters with no gradient, as DDP's option does."),
]
Raw = Annotated[bool, typer.Option("--raw", help="Feed in the records with errors too, and unlisted classes as -1.")]


def smoke(
    path: options.DatasetPath,
    command: Command = None,
    model: Model = None,
    step: Step = None,
    device: Annotated[str, options.one_of("auto|cpu|cuda", "Where to train.")] = "auto",
    ranks: Annotated[int, typer.Option(metavar="N", help="Processes that train together.")] = DEFAULT_RANKS,
    steps: Steps = None,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images for each rank.")] = DEFAULT_BATCH_SIZE,
    drop_last: Annotated[bool, typer.Option("--drop-last", help="Your loader drops an epoch's short batch.")] = False,
    amp: Annotated[bool, typer.Option("--amp", help="Train in mixed precision.")] = False,
    find_unused_parameters: FindUnused = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the run may go without progress.")
    ] = DEFAULT_TIMEOUT,
    seed: Annotated[int, typer.Option(metavar="N", help="For the weights and the choice of images.")] = 0,
    raw: Raw = False,
    format: options.Format = None,
    images: options.Images = None,
    labels_only: options.LabelsOnly = None,
    voc_origin: options.VocOrigin = None,
    classes: options.Classes = None,
    map: options.Renames = None,
    drop_unlisted: options.DropUnlisted = None,
    num_classes: options.NumClasses = None,
    target: options.Target = None,
    train_size: options.TrainSize = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    strict: options.Strict = None,
    baseline: options.Baseline = None,
    no_baseline: options.NoBaseline = False,
    output: options.ReportOutput = options.ReportKind.TEXT,
    max_findings: options.MaxFindings = None,
    html: options.Html = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
) -> None:
    """Check, then train a few steps on the riskiest images.

    \b
    The built-in detector:
      dsguard smoke data/
    Your model:
      dsguard smoke data/ --model net.py:build
    Your training command, unchanged:
      dsguard smoke data/ -- python train.py --data {data}
    """
    with running.usage_errors():
        report = dsguard.smoke_train(path, command=command or None, **options.keywords(locals(), "path", "command"))
    running.finish(report, path, output)
