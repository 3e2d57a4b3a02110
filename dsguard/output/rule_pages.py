"""The rules' own words as a list, as a page in the terminal, and as the reference in docs/."""

from collections.abc import Iterator

import msgspec
from rich.console import Console
from rich.text import Text

from dsguard.core.json_text import as_json
from dsguard.core.report import Severity
from dsguard.core.wording import first_sentence
from dsguard.output.terminal import COLOURS
from dsguard.output.text import edge_of, line, prose, show
from dsguard.rules import RULES
from dsguard.rules.registry import Rule
from dsguard.trainers import TARGETS, Effect, Outcome

_LEAST_ROOM = 35  # beside the names, for the severity and a few words
_DROPS = {
    Outcome.REFUSES_IMAGE: "drops the whole image",
    Outcome.DROPS_IMAGE: "drops the image",
    Outcome.DROPS_BOX: "drops the box",
    Outcome.FILTERS_BOX: "leaves the box out by design",
}
_CASES = {
    "absent": "a split lacks a class",
    "alpha": "alpha",
    "annotations": "annotation ids",
    "beyond-limits": "a number is outside -0.01 to 1.01",
    "collapses": "it collapses",
    "collapses.float32": "it collapses in float32",
    "layout": "DontCare first, or a space in a name",
    "relative": "a relative path",
    "config": "in the config",
    "deep": "16 bits",
    "dropped": "under its own limit",
    "harmless": "ids such as 1.0",
    "ignore": "the ignore key",
    "image": "in an image",
    "images": "image ids",
    "list": "in a list or a config",
    "mark": "a byte order mark",
    "near": "with another mask",
    "validation": "in validation",
    "negative": "a negative id",
    "not-positive": "not positive",
    "one-file": "within one file",
    "order": "only the order differs",
    "stored": "labelled before rotation",
    "undeclared": "an undeclared id",
}


class RulePage(msgspec.Struct):
    name: str
    severity: Severity
    summary: str
    consequence: str
    hint: str
    needs_images: bool
    thresholds: dict[str, float]
    targets: dict[str, list[str]]


def _effect_text(key: str, effect: Effect) -> str:
    dataset_format, _, rest = key.rpartition("/")
    kind = rest.partition(":")[2]
    case = ", ".join(filter(None, (dataset_format.upper(), _CASES.get(kind, kind))))
    return f"{f'({case}) ' if case else ''}{effect.text or _DROPS[effect.outcome]}"


def page_of(rule: Rule) -> RulePage:
    def is_about_rule(key: str) -> bool:
        return key.rpartition("/")[2].partition(":")[0] == rule.name

    effects = {
        name: [
            _effect_text(*item)
            for item in sorted(target.effects.items(), key=lambda item: len(item[0]))
            if is_about_rule(item[0])
        ]
        for name, target in TARGETS.items()
    }
    words = rule.summary, rule.consequence, rule.hint
    targets = {name: texts for name, texts in effects.items() if texts}
    return RulePage(rule.name, rule.severity, *words, rule.needs_images, dict(rule.thresholds), targets)


def pages_as_json(pages: RulePage | list[RulePage]) -> str:
    members = {"rules": pages} if isinstance(pages, list) else msgspec.to_builtins(pages)
    return as_json({"schema_version": 1, **members})


def print_rules(console: Console) -> None:
    width, edge = max(map(len, RULES)), edge_of(console)
    has_room = edge is None or edge >= width + _LEAST_ROOM
    rows = [
        line(
            (f"{rule.name:<{width}}  ", "bold"),
            (rule.severity, COLOURS[rule.severity]),
            " " * (9 - len(rule.severity)) + first_sentence(rule.summary) if has_room else "",
        )
        for rule in RULES.values()
    ]
    if edge and has_room:
        for row in rows:
            row.truncate(edge - 2, overflow="ellipsis")  # without Unicode the ellipsis is three dots
    show(console, [*rows, Text(), line(("`dsguard explain RULE` gives a rule's page.", "dim"))])


def print_page(console: Console, page: RulePage) -> None:
    lines = [line((f"{page.severity}[{page.name}]", f"bold {COLOURS[page.severity]}"))]
    lines += [*prose(console, page.summary), Text(), *prose(console, page.consequence), Text()]
    lines += prose(console, page.hint, label="fix: ")
    if page.thresholds:
        lines += [Text(), line((f"  [rules.{page.name}]", "dim"))]
        lines += [line(f"  {key} = {value:g}") for key, value in page.thresholds.items()]
    lines += [Text()] if page.targets else []
    for name, texts in page.targets.items():
        lines += prose(console, "; ".join(texts), label=f"{name:<13}")
    show(console, lines)


def _markdown_section(page: RulePage) -> Iterator[str]:
    traits = [page.severity, *(["needs the images"] if page.needs_images else [])]
    traits += [f"`{key} = {value:g}`" for key, value in page.thresholds.items()]
    yield from (f"## {page.name}", " · ".join(traits), f"{page.summary} {page.consequence}", f"**Fix:** {page.hint}")
    if page.targets:
        yield "\n".join(f"- `{name}` {'; '.join(texts)}" for name, texts in page.targets.items())


def markdown_reference() -> str:
    pages = list(map(page_of, RULES.values()))
    rows = [f"| [{page.name}](#{page.name}) | {page.severity} | {first_sentence(page.summary)} |" for page in pages]
    parts = [
        "# Rules",
        "<!-- Generated from dsguard/rules and dsguard/targets.py by `make generate`. -->",
        "An **error** is unreadable, or crashes or corrupts training or evaluation in a mainstream trainer. "
        "A **warning** is probably wrong, or is dropped in silence. A **note** is worth knowing. "
        "[`--target`](trainers.md) and the [config](configuration.md) change these levels. "
        "`dsguard explain RULE` prints a rule's section.",
        "\n".join(["| Rule | Level | Fires when |", "|---|---|---|", *rows]),
        *(paragraph for page in pages for paragraph in _markdown_section(page)),
    ]
    return "\n\n".join(parts) + "\n"
