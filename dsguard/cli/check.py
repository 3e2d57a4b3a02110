"""`dsguard check`."""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options, running


def check(
    path: options.DatasetPath,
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
    smoke: Annotated[
        bool,
        typer.Option("--smoke", help="Then train a small detector for a few steps on the riskiest images."),
    ] = False,
    output: options.Output = options.OutputKind.TEXT,
    max_findings: options.MaxFindings = None,
    jobs: options.Jobs = None,
) -> None:
    """Find what would crash or spoil training."""
    with running.usage_errors():
        report = dsguard.check(
            path,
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
            smoke=smoke,
            jobs=jobs,
            progress=True,
        )
    running.finish(report, output, max_findings)
