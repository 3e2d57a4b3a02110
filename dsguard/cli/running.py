"""How every command ends: with its output and its exit status, or with one line that says why it could not run."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from dsguard.cli.options import OutputKind
from dsguard.model.errors import UsageError
from dsguard.model.wording import printable

if TYPE_CHECKING:
    from rich.console import Console

    from dsguard.model.report import Report

FAILED, COULD_NOT_RUN = 1, 2
_STARTED = time.perf_counter()


def elapsed() -> float:
    return time.perf_counter() - _STARTED


def console() -> "Console":
    from rich.console import Console

    return Console(highlight=False, markup=False, emoji=False)


def complain(message: str) -> None:
    typer.echo(typer.style("error:", "red", bold=True) + f" {printable(message)}", err=True)


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, MemoryError) as error:
        complain(str(error) if isinstance(error, UsageError) else "out of memory")
        raise typer.Exit(COULD_NOT_RUN) from None


def print_json(text: str) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode() + b"\n")
    sys.stdout.buffer.flush()


def print_report(report: "Report", output: OutputKind, max_findings: int | None) -> None:
    if output is OutputKind.JSON:
        print_json(report.to_json())
        return
    from dsguard.output import terminal

    terminal.print_report(console(), report, elapsed(), terminal.EXAMPLES if max_findings is None else None)


def finish(report: "Report", output: OutputKind, max_findings: int | None) -> NoReturn:
    print_report(report, output, max_findings)
    raise typer.Exit(0 if report.ok else FAILED)
