"""`dsguard stats`."""

import typer

import dsguard
from dsguard.cli import options, running, streams


def stats(
    path: options.DatasetPath,
    format: options.Format = None,
    images: options.Images = None,
    labels_only: options.LabelsOnly = None,
    voc_origin: options.VocOrigin = None,
    classes: options.Classes = None,
    map: options.Renames = None,
    drop_unlisted: options.DropUnlisted = None,
    target: options.Target = None,
    train_size: options.TrainSize = None,
    output: options.Output = options.OutputKind.TEXT,
    html: options.Html = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
) -> None:
    """Count the classes, and measure the boxes and images."""
    with running.usage_errors():
        statistics = dsguard.stats(path, **options.keywords(locals(), "path"))
    if output is options.OutputKind.JSON:
        streams.print_document(statistics.to_json())
    else:
        from dsguard.output.statistics import print_statistics

        print_statistics(running.console(), statistics)
    raise typer.Exit(running.FAILED if statistics.left_out.unreadable else 0)
