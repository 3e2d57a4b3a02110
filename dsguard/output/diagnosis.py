"""The answers of `dsguard explain` and `dsguard doctor`, as text."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from dsguard.core.smoke_results import Checkup, Explanation, Trial
from dsguard.output.smoke import memory
from dsguard.output.text import line, prose, show

_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red", "skipped": "yellow"}


def print_explanation(console: Console, explanation: Explanation) -> None:
    lines: list[Text] = []
    for position, cause in enumerate(explanation.causes):
        title = cause.cause if cause.evidence is None else f"{'possible' if position else 'likely'}[{cause.cause}]"
        colour = "red" if cause.evidence and not position else "yellow"
        lines += [Text()] if position else []
        lines.append(line((title, f"bold {colour}"), " ", (cause.summary, "bold")))
        if cause.evidence:
            lines += prose(console, f'The log says "{cause.evidence}".', "dim")
        if explanation.source and not position:
            lines.append(line(("  Its traceback goes through ", "dim"), (explanation.source, "cyan")))
        lines += prose(console, cause.hint, label="fix: ")
        command = line("  ", ("confirm: " if cause.evidence else "try: ", "green"), cause.confirm)
        command.no_wrap = True  # so that it can be pasted
        lines.append(command)
    show(console, lines)


def print_checkup(console: Console, checkup: Checkup) -> None:
    facts = {name: version or "not installed" for name, version in checkup.versions.items()}
    facts |= {f"GPU {index}": gpu for index, gpu in enumerate(checkup.gpus)} or {"GPUs": "none found"}
    if checkup.shared_memory is not None:
        facts["shared memory"] = f"{memory(checkup.shared_memory)} free"
    width = max(map(len, facts))
    lines = [line((name.ljust(width), "bold"), "  ", value) for name, value in facts.items()]
    show(console, [*lines, Text(), *(text for trial in checkup.trials for text in _trial(console, trial))])


def _trial(console: Console, trial: Trial) -> Iterator[Text]:
    detail = f": {trial.detail}" if trial.detail else ""
    yield line((trial.status.ljust(7), f"bold {_COLOURS[trial.status]}"), "  ", trial.name, detail)
    if trial.hint:
        yield from prose(console, trial.hint, label="fix: ")
