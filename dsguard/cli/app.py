"""The `dsguard` command and its subcommands."""

from collections.abc import Callable, Iterable
from typing import Annotated

import typer
from typer.core import TyperCommand

from dsguard.core.lazy_table import LazyTable
from dsguard.core.version import VERSION

COMMANDS = LazyTable[Callable[..., None]](
    {
        "check": "dsguard.cli.check:check",
        "smoke": "dsguard.cli.smoke:smoke",
        "audit": "dsguard.cli.audit:audit",
        "convert": "dsguard.cli.convert:convert",
        "fix": "dsguard.cli.fix:fix",
        "merge": "dsguard.cli.convert:merge",
        "split": "dsguard.cli.convert:split",
        "diff": "dsguard.cli.diff:diff",
        "stats": "dsguard.cli.stats:stats",
        "explain": "dsguard.cli.explain:explain",
        "rules": "dsguard.cli.rules:rules",
        "doctor": "dsguard.cli.doctor:doctor",
    }
)
_CLASSES = LazyTable[type[TyperCommand]]({"smoke": "dsguard.cli.smoke:SmokeCommand"})


def make_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """Typer builds the options of every command before it runs one, so a run asks only for its own."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_dsguard)
    for name in commands:
        app.command(cls=_CLASSES.get(name))(COMMANDS[name])
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dsguard {VERSION}")
        raise typer.Exit


def _dsguard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, convert and smoke-train object detection datasets, before a GPU run finds the fault.

    Exit status: 0 passed, 1 the data or the model has errors, 2 could not run.
    """
