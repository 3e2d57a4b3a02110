"""Standard output and error as they really are: a pipe that closes, a full disk, no colour, no Unicode."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import typer

from dsguard.core.wording import printable, reason

COULD_NOT_RUN = 2
_IN_ASCII = {"·": "|", "…": "...", "→": ">"}


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """Our own marks have an ASCII form. Other characters are a dataset's, and are escaped."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _IN_ASCII.get(character) or character.encode("ascii", "backslashreplace").decode(), error.start + 1


def accept_any_text(stream: TextIO) -> None:
    if isinstance(stream, io.TextIOWrapper):
        codecs.register_error("dsguard", _spelled_out)
        stream.reconfigure(errors="dsguard")


def is_plain() -> bool:
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


def complain(message: str) -> None:
    accept_any_text(sys.stderr)
    typer.echo(f"{'error:' if is_plain() else typer.style('error:', 'red', bold=True)} {printable(message)}", err=True)


@contextmanager
def writing_output() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, does not change the exit status."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python's last flush fails again
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            complain(f"cannot write the output: {reason(error)}")
            raise typer.Exit(COULD_NOT_RUN) from None


def print_document(text: str) -> None:
    """As UTF-8, whatever the locale."""
    if sys.stdout is None:
        return
    with writing_output():
        rest = memoryview(text.encode() + b"\n")
        while rest:  # under `python -u` there is no buffer, and a write may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
