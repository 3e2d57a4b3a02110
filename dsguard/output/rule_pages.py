"""The rules' own words as a list, and as a page for each."""

from collections.abc import Iterator

import msgspec
from rich.console import Console
from rich.text import Text

from dsguard.core.diagnostics import Rule
from dsguard.core.json_text import as_json
from dsguard.core.report import Severity
from dsguard.core.trainer import Outcome, Trainer
from dsguard.core.wording import first_sentence
from dsguard.output.terminal import COLOURS
from dsguard.output.text import edge_of, line, prose, show
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.trainers import TRAINERS

_LEAST_ROOM = 35  # beside the names, for the severity and a few words
_DROPS = {
    Outcome.REFUSES_IMAGE: "drops the whole image",
    Outcome.DROPS_IMAGE: "drops the image",
    Outcome.DROPS_BOX: "drops the box",
    Outcome.FILTERS_BOX: "leaves the box out by design",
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


def _effect_texts(trainer: Trainer, rule: Rule[Context]) -> Iterator[str]:
    loaders = {"": trainer.effects} | {each.name.upper(): effects for each, effects in trainer.formats.items()}
    for case in rule.cases:
        for loader, effect in ((loader, effects[case]) for loader, effects in loaders.items() if case in effects):
            where = ", ".join(filter(None, (loader, case.description)))
            yield f"{f'({where}) ' if where else ''}{effect.text or _DROPS[effect.outcome]}"


def page_of(rule: Rule[Context]) -> RulePage:
    effects = {name: list(_effect_texts(trainer, rule)) for name, trainer in TRAINERS.items()}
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
