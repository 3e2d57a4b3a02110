"""Write the files that follow from dsguard's own code: `make generate`."""

import json
import re
from pathlib import Path

import msgspec

from dsguard.api.config import Settings
from dsguard.core.decisions import DecisionsDocument
from dsguard.core.diff_results import Diff
from dsguard.core.report import ConversionResult, ReportDocument, Severity
from dsguard.core.smoke_results import ExplanationDocument
from dsguard.core.statistics import Statistics
from dsguard.core.wording import first_sentence
from dsguard.formats import FORMATS, WRITERS
from dsguard.formats.base import Format, Holds
from dsguard.output.rule_pages import RulePage, page_of
from dsguard.rules import RULES
from dsguard.trainers import TRAINERS

ROOT = Path(__file__).parent.parent


def schema_of(struct: type) -> dict:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(struct)}


def config_schema() -> dict:
    schema = schema_of(Settings)
    del schema["$defs"]["Severity"]
    settings = schema["$defs"]["Settings"]["properties"]
    settings["target"] = {"enum": list(TRAINERS)}
    settings["select"] = settings["ignore"] = {"type": "array", "items": {"enum": list(RULES)}}

    def closed(properties: dict) -> dict:
        return {"type": "object", "additionalProperties": False, "properties": properties}

    def of_rule(thresholds: dict) -> dict:
        numbers = {key: {"type": "number", "minimum": 0, "default": value} for key, value in thresholds.items()}
        return closed({"severity": {"$ref": "#/$defs/Severity"}, **numbers})

    settings["rules"] = closed({name: of_rule(rule.thresholds) for name, rule in RULES.items()})
    schema["$defs"]["Severity"] = {"enum": list(Severity)}
    return schema


def markdown_section(page: RulePage) -> list[str]:
    traits = [page.severity, *(["needs the images"] if page.needs_images else [])]
    traits += [f"`{key} = {value:g}`" for key, value in page.thresholds.items()]
    targets = "\n".join(f"- `{name}` {'; '.join(texts)}" for name, texts in page.targets.items())
    return [
        f"## {page.name}",
        " · ".join(traits),
        f"{page.summary} {page.consequence}",
        f"**Fix:** {page.hint}",
        targets,
    ]


def markdown_reference() -> str:
    pages = list(map(page_of, RULES.values()))
    rows = [f"| [{page.name}](#{page.name}) | {page.severity} | {first_sentence(page.summary)} |" for page in pages]
    parts = [
        "# Rules",
        "<!-- Generated from dsguard/rules and dsguard/trainers by `make generate`. -->",
        "An **error** is unreadable, or crashes or corrupts training or evaluation in a mainstream trainer. "
        "A **warning** is probably wrong, or is dropped in silence. A **note** is worth knowing. "
        "[`--target`](trainers.md) and the [config](configuration.md) change these levels. "
        "`dsguard explain RULE` prints a rule's section.",
        "\n".join(["| Rule | Level | Fires when |", "|---|---|---|", *rows]),
        *(paragraph for page in pages for paragraph in markdown_section(page) if paragraph),
    ]
    return "\n\n".join(parts) + "\n"


def format_row(each: Format) -> list[str]:
    boxes = each.boxes
    numbers = [boxes.layout, *["fractions"] * boxes.normalised, *[f"from {boxes.origin}"] * bool(boxes.origin)]
    abilities = [each.writer, each.edit, *(kind in each.holds for kind in Holds)]
    return [f"`{each.name}`", ", ".join(numbers), *("yes" if able else "" for able in abilities)]


def with_table_of_formats(page: str) -> str:
    """The rest of the page is written by hand."""
    kinds = ["3D" if kind is Holds.BOXES_3D else kind.name.replace("_", " ").capitalize() for kind in Holds]
    rows = [["Format", "Boxes", "Written", "Fixed", *kinds], *(format_row(FORMATS[name]) for name in sorted(FORMATS))]
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    table = "\n".join([header, "|---" * len(rows[0]) + "|", *body])
    return re.sub(r"(?<=`make generate`\. -->\n\n)(\|.*\n)+", lambda _: table + "\n", page)


def generated_files() -> dict[str, str]:
    schemas = {
        "report": schema_of(ReportDocument),
        "conversion": schema_of(ConversionResult),
        "diff": schema_of(Diff),
        "statistics": schema_of(Statistics),
        "explanation": schema_of(ExplanationDocument),
        "decisions": schema_of(DecisionsDocument),
        "config": config_schema(),
    }
    texts = {f"schemas/{name}.schema.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
    names = {"read": list(FORMATS), "written": list(WRITERS), "trainers": list(TRAINERS), "rules": sorted(RULES)}
    texts["docs/formats.md"] = with_table_of_formats((ROOT / "docs/formats.md").read_text(encoding="utf-8"))
    return texts | {"docs/rules.md": markdown_reference(), "dsguard/cli/names.json": json.dumps(names, indent=2) + "\n"}


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_bytes(text.encode())
