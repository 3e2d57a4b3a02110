"""`dsguard smoke`."""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options, running
from dsguard.smoke.options import DEFAULT_BATCH_SIZE, DEFAULT_RANKS, DEFAULT_TIMEOUT

Command = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- COMMAND]",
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
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to train.")] = "auto",
    ranks: Annotated[int, typer.Option(metavar="N", help="Processes that train together.")] = DEFAULT_RANKS,
    steps: Steps = None,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Images for each rank.")] = DEFAULT_BATCH_SIZE,
    amp: Annotated[bool, typer.Option("--amp", help="Train in mixed precision.")] = False,
    find_unused_parameters: FindUnused = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the run may go without progress.")
    ] = DEFAULT_TIMEOUT,
    seed: Annotated[int, typer.Option(metavar="N", help="For the weights and the choice of images.")] = 0,
    raw: Raw = False,
    format: options.Format = "auto",
    images: options.Images = None,
    labels_only: options.LabelsOnly = False,
    voc_origin: options.VocOrigin = "auto",
    classes: options.Classes = None,
    renames: options.Renames = None,
    drop_unlisted: options.DropUnlisted = False,
    num_classes: options.NumClasses = None,
    train_size: options.TrainSize = None,
    strict: options.Strict = False,
    output: options.Output = options.OutputKind.TEXT,
    max_findings: options.MaxFindings = None,
    jobs: options.Jobs = None,
) -> None:
    """Check, then train a few steps on the riskiest images.

    \b
    dsguard smoke data/                                    the built-in detector
    dsguard smoke data/ --model net.py:build               your model
    dsguard smoke data/ -- python train.py --data {data}   your training command, unchanged
    """
    with running.usage_errors():
        report = dsguard.smoke_train(
            path,
            model=model,
            step=step,
            command=command or None,
            device=device,
            ranks=ranks,
            steps=steps,
            batch_size=batch_size,
            amp=amp,
            find_unused_parameters=find_unused_parameters,
            timeout=timeout,
            seed=seed,
            raw=raw,
            format=format,
            images=images,
            labels_only=labels_only,
            voc_origin=voc_origin,
            classes=classes,
            map=options.parse_renames(renames),
            drop_unlisted=drop_unlisted,
            num_classes=num_classes,
            train_size=train_size,
            strict=strict,
            max_findings=options.findings_kept(max_findings),
            jobs=jobs,
            progress=True,
        )
    running.finish(report, output, max_findings)
