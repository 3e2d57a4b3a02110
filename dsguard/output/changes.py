"""What a repair changed, as text for a person."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from dsguard.core.report import Change
from dsguard.core.wording import counted
from dsguard.output.terminal import EXAMPLES, finding_lines
from dsguard.output.text import line, show


def print_changes(console: Console, changes: Sequence[Change], destination: str | None, limit: int | None) -> None:
    """No destination is a dry run, which lists everything: the list is all that it gives."""
    groups: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.rule, change.action), []).append(change)
    shown = (limit or None) if limit is not None or destination is None else EXAMPLES
    lines: list[Text] = []
    for (rule, action), group in groups.items():
        lines += [
            line((f"fix[{rule}]", "bold green"), " ", (f"{action}: {len(group):,}", "bold")),
            *finding_lines(group[:shown]),
        ]
        if shown and len(group) > shown:
            lines.append(line((f"  … {len(group) - shown:,} more", "dim")))
        lines.append(Text())
    count = counted(len(changes), "{change|changes}")
    if destination is None:
        verdict = f"{count} would be made, and nothing was written. The copy would check as follows."
    else:
        listed = ", which its .dsguard.json lists" if changes else ""
        verdict = f"wrote {destination} with {count}{listed}. The copy checks as follows."
    show(console, [*lines, line((verdict, "bold")), Text()])
