"""`dsguard check`."""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options, running


def check(
    path: options.DatasetPath,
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
    smoke: Annotated[
        bool,
        typer.Option("--smoke", help="Then train a small detector for a few steps on the riskiest images."),
    ] = False,
    output: options.ReportOutput = options.ReportKind.TEXT,
    max_findings: options.MaxFindings = None,
    html: options.Html = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
) -> None:
    """Find what would crash or spoil training."""
    with running.usage_errors():
        report = dsguard.check(path, **options.keywords(locals(), "path"))
    running.finish(report, path, output)
