"""The `dsguard` command and its subcommands."""

import atexit
import gc
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from dsguard.cli.audit import audit
from dsguard.cli.check import check
from dsguard.cli.convert import convert, merge, split
from dsguard.cli.diff import diff
from dsguard.cli.doctor import doctor
from dsguard.cli.explain import explain
from dsguard.cli.fix import fix
from dsguard.cli.rules import rules
from dsguard.cli.smoke import SmokeCommand, smoke
from dsguard.cli.stats import stats
from dsguard.cli.streams import COULD_NOT_RUN, accept_any_text, complain
from dsguard.core.version import VERSION

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (check, smoke, audit, convert, fix, merge, split, diff, stats, explain, rules, doctor):
    app.command(cls=SmokeCommand if command is smoke else None)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dsguard {VERSION}")
        raise typer.Exit


@app.callback()
def _dsguard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check, convert and smoke-train object detection datasets, before a GPU run finds the fault.

    Exit status: 0 passed, 1 the data or the model has errors, 2 could not run.
    """


def _unwind(number: int, frame: object) -> None:
    """As for Ctrl-C, so that workers end and half-written output is removed. A closing terminal signals twice."""
    for each in _ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    # Typer builds the options of every command before it runs one.
    named = [each for each in app.registered_commands if each.callback and each.callback.__name__ in sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    if not any(each.callback in (audit, smoke, doctor) for each in app.registered_commands):
        # As numpy is imported it starts a thread for each core, and they spin on the cores that the workers need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        accept_any_text(stream)
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _unwind)
    # Looking for garbage among the imported modules, at the start and again at the end, takes a quarter of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="dsguard")
    except Exception:  # Python would exit with 1, which says that the data has errors
        traceback.print_exc()
        complain("dsguard stopped on a fault of its own: please report it, with the lines above")
        sys.exit(COULD_NOT_RUN)
