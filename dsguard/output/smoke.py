"""The smoke stage's part of a report, as text. A failure's remedy is shown with its finding."""

from rich.text import Text

from dsguard.core.smoke_results import SmokeResult
from dsguard.core.wording import counted
from dsguard.output.text import line

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
_SUBJECTS = {"built-in": "built-in detector", "model": "your model", "command": "your command"}
_SYNC_BN = {"native": "sync BN", "substitute": "sync BN (CPU substitute)", "custom": "custom batch norm"}


def memory(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def smoke_lines(result: SmokeResult) -> list[Text]:
    title = (f"smoke {result.status}", f"bold {_COLOURS[result.status]}")
    lines = [line(title) if result.status == "skipped" else line(title, " · ", " · ".join(_facts(result)))]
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
        facts.append(f"peak {memory(result.peak_memory)}")
    return facts
