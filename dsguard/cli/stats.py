"""`dsguard stats`."""

from typing import Any

import typer

import dsguard
from dsguard.cli import options, running, streams
from dsguard.cli.options import CLASSES, FORMAT, OUTPUT, PAGE, READING, RUNNING, TRAINING


@options.with_options(FORMAT, READING, CLASSES, TRAINING, OUTPUT, PAGE, RUNNING)
def stats(path: options.DatasetPath, *, output: options.OutputKind, **given: Any) -> None:
    """Count the classes, and measure the boxes and images."""
    with running.usage_errors():
        statistics = dsguard.stats(path, **options.keywords(given))
    if output is options.OutputKind.JSON:
        streams.print_document(statistics.to_json())
    else:
        from dsguard.output.statistics import print_statistics

        print_statistics(running.console(), statistics)
    raise typer.Exit(running.FAILED if statistics.left_out.unreadable else 0)
