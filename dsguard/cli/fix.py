"""`dsguard fix`."""

from typing import Annotated

import typer

import dsguard
from dsguard.cli import options, running


def fix(
    path: options.DatasetPath,
    destination: Annotated[str | None, typer.Argument(metavar="[DST]", help="A new folder for the copy.")] = None,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Also make the fixes that lose or reinterpret data.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the changes, and write nothing.")] = False,
    overwrite: options.Overwrite = False,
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
    """Write a repaired copy, and list the changes."""
    with running.usage_errors():
        report = dsguard.fix(path, destination, **options.keywords(locals(), "path", "destination"))
    copy = None if dry_run else destination
    if output is options.ReportKind.TEXT:
        from dsguard.output.changes import print_changes

        print_changes(running.console(), report.edits or [], copy, report.chosen_limit)
    running.finish(report, copy or path, output)
