"""`dsguard explain`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from dsguard.cli import completion, options, running, streams
from dsguard.cli.rules import explain_rule
from dsguard.core.errors import UsageError
from dsguard.core.wording import reason


def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="[RULE|LOG]",
            help="A rule's name, or a file with a crash log.  [default: standard input]",
            autocompletion=completion.rule_or_file,
        ),
    ] = "-",
    output: options.Output = options.OutputKind.TEXT,
) -> None:
    """Show a rule's page, or name the likely causes behind a crash log."""
    if re.fullmatch(r"[a-z]+([-_][a-z]+)+", subject) and not Path(subject).is_file():
        explain_rule(subject, output)
        return
    from dsguard.smoke.explain import explain_log

    with running.usage_errors():
        explanation = explain_log(_read_log(subject))
    if output is options.OutputKind.JSON:
        streams.print_document(explanation.to_json())
    else:
        from dsguard.output.smoke import print_explanation

        print_explanation(running.console(), explanation)


def _read_log(name: str) -> bytes:
    if name != "-":
        try:
            return Path(name).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read the log {name}: {reason(error)}") from error
    if sys.stdin is None:
        raise UsageError("name a log file, or send the log to standard input")
    if sys.stdin.isatty():
        typer.echo(f"Paste the log, then press {'Ctrl-Z' if sys.platform == 'win32' else 'Ctrl-D'}.", err=True)
    return sys.stdin.buffer.read()
