"""Text for the smoke stage's part of a report, `dsguard explain` and `dsguard doctor`."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from dsguard.core.smoke_results import Checkup, Explanation, SmokeResult, Trial
from dsguard.core.wording import counted
from dsguard.output.text import line, prose, show

_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red", "skipped": "yellow"}
_SUBJECTS = {"built-in": "built-in detector", "model": "your model", "command": "your command"}
_SYNC_BN = {"native": "sync BN", "substitute": "sync BN (CPU substitute)", "custom": "custom batch norm"}


def _memory(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def smoke_lines(result: SmokeResult) -> list[Text]:
    """A failure's fix is shown with its finding, not here."""
    title = (f"smoke {result.status}", f"bold {_COLOURS[result.status]}")
    lines = [line(title) if result.status == "skipped" else line(title, " · ", " · ".join(_facts(result)))]
    if result.reached:
        lines.append(line((f"  reached: {', '.join(result.reached)}", "dim")))
    for entry in result.trace:
        is_blamed = result.source is not None and entry.startswith(f"{result.source} ")
        lines.append(line(("  → ", "red"), (entry, "bold")) if is_blamed else line((f"    {entry}", "dim")))
    if result.error:
        lines.append(line(f"  {result.error}"))
    return lines + [line((f"  {note}", "dim")) for note in result.remarks]


def _facts(result: SmokeResult) -> list[str]:
    facts = [_SUBJECTS[result.mode], counted(result.steps, "{step|steps}")]
    if result.images:
        facts.append(f"{counted(result.images, '{image|images}')}, {counted(result.boxes, '{box|boxes}')}")
    if result.device != "none":
        facts.append(f"{counted(result.ranks, '{rank|ranks}')} on {result.device}")
    if result.sync_bn in _SYNC_BN:
        facts.append(_SYNC_BN[result.sync_bn])
    if result.peak_memory:
        facts.append(f"peak {_memory(result.peak_memory)}")
    return facts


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
        facts["shared memory"] = f"{_memory(checkup.shared_memory)} free"
    width = max(map(len, facts))
    lines = [line((name.ljust(width), "bold"), "  ", value) for name, value in facts.items()]
    show(console, [*lines, Text(), *(text for trial in checkup.trials for text in _trial(console, trial))])


def _trial(console: Console, trial: Trial) -> Iterator[Text]:
    detail = f": {trial.detail}" if trial.detail else ""
    yield line((trial.status.ljust(7), f"bold {_COLOURS[trial.status]}"), "  ", trial.name, detail)
    if trial.hint:
        yield from prose(console, trial.hint, label="fix: ")
