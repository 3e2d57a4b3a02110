"""The `dsguard` command and its subcommands."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from dsguard.core.version import VERSION

COMMANDS = (
    "check",
    "smoke",
    "audit",
    "convert",
    "fix",
    "merge",
    "split",
    "diff",
    "stats",
    "explain",
    "rules",
    "doctor",
)
_MODULES = {"merge": "convert", "split": "convert"}  # each other command has a module of its own name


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
        module = import_module(f"dsguard.cli.{_MODULES.get(name, name)}")
        app.command(cls=module.SmokeCommand if name == "smoke" else None)(getattr(module, name))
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
