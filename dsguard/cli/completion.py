"""The values that help lists and a shell can complete. Nothing here imports numpy or Arrow."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

# `make generate` copies them from the tables, since importing those would triple the wait.
_NAMES: dict[str, list[str]] = json.loads(Path(__file__).with_name("names.json").read_bytes())
READ, WRITTEN, TRAINERS, RULES = (_NAMES[key] for key in ("read", "written", "trainers", "rules"))


def either(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def among(*values: str) -> Callable[[], list[str]]:
    """Typer keeps those that start with what has been typed."""
    return lambda: list(values)


def rule_list(incomplete: str) -> list[str]:
    """The last name of a comma-separated list."""
    before, comma, _ = incomplete.rpartition(",")
    return [before + comma + name for name in RULES if name not in before.split(",")]


def rule_or_file(incomplete: str) -> list[str]:
    """A shell falls back on file names only when nothing is offered, so rules wait for a first letter."""
    return RULES if incomplete else []
