"""Filling in the templates. Every value passes through `_as_text` and is then escaped, so data stays text."""

import base64
import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any

import jinja2
import xxhash
from markupsafe import Markup, escape

from dsguard.checking.inspection import Inspection
from dsguard.core.dataset import Dataset
from dsguard.core.options import CheckOptions
from dsguard.core.report import DatasetSummary, Report
from dsguard.core.statistics import Statistics
from dsguard.core.version import VERSION
from dsguard.core.wording import counted, listed, printable, shortened
from dsguard.operations.comparing.diff import Compared
from dsguard.operations.stats.describing import describe
from dsguard.output import charts, diff, sentences
from dsguard.output.html import wording
from dsguard.output.html.before_and_after import cards_of
from dsguard.output.html.gallery import gallery_of
from dsguard.output.html.geometry import FIGURE_WIDTH
from dsguard.output.html.listing import list_findings
from dsguard.output.html.pictures import Cut
from dsguard.output.html.review import review_of
from dsguard.output.smoke import smoke_lines
from dsguard.output.terminal import contents
from dsguard.parallel import Runner
from dsguard.rules.context import Context

# With these, nothing that a dataset holds can make the page large.
_LONGEST_TEXT, _LONGEST_NAME = 1000, 80
_MOST_CLASSES, _MOST_SPLITS = 1500, 12
_SCRIPTS = ("page.js", "enlarging.js", "tables.js", "filters.js", "review.js", "start.js")
_CODE = re.compile(r"`([^`]+)`|(?<!\S)(--[a-z][a-z-]*)")


def report_page(name: str, inspection: Inspection, report: Report, runner: Runner) -> str:
    review, card_bytes = review_of(name, inspection, report), _bytes_of("finding.html.jinja", "card")
    listing = list_findings(inspection.context, report.sections, lambda entry: card_bytes(entry, review), runner)
    return _render(
        "report.html.jinja",
        name,
        report.dataset,
        statistics=describe(inspection.context, report.dataset),
        report=report,
        verdict=wording.verdict(report, inspection.is_audited),
        subject=wording.subject_of(report, inspection.is_audited),
        review=review,
        omissions=list(wording.omissions(report, listing.groups, inspection.options.hidden)),
        repairs=wording.repairs(report),
        smoke_facts=report.smoke and smoke_lines(report.smoke)[0].plain.partition(" · ")[2],
        groups=listing.groups,
        pictures=listing.pictures,
    )


def statistics_page(name: str, data: Dataset, options: CheckOptions, statistics: Statistics, runner: Runner) -> str:
    gallery = gallery_of(Context(data, options), _bytes_of("figures.html.jinja", "sample"), runner)
    values = {"statistics": statistics, "gallery": gallery, "pictures": gallery.pictures}
    return _render("statistics.html.jinja", name, statistics.dataset, **values)


def diff_page(name: str, old: Dataset, new: Dataset, compared: Compared, runner: Runner) -> str:
    cards, pictures = cards_of(old, new, compared, runner)
    return _render(
        "diff.html.jinja",
        name,
        compared.diff.new,
        diff=compared.diff,
        words=diff,
        old_contents=contents(compared.diff.old),
        cards=cards,
        pictures=pictures,
    )


def _render(template: str, name: str, dataset: DatasetSummary, **values: Any) -> str:
    script = Markup("\n").join(map(_asset, _SCRIPTS))
    values |= {"name": name, "contents": contents(dataset), "dataset": dataset}
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(values, style=_asset("page.css"), script=script, script_hash=script_hash)


def _bytes_of(template: str, macro: str) -> Callable[..., int]:
    """How much room a macro's output takes."""
    render = getattr(_environment().get_template(template).module, macro)
    return lambda *values: len(render(*values).encode())


def _asset(name: str) -> Markup:
    return Markup((files("dsguard.output.html") / "assets" / name).read_text("utf-8"))


def _as_text(value: object, limit: int = _LONGEST_TEXT) -> object:
    is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
    return shortened(printable(str(value)[: limit + 1]), limit) if is_plain_text else value


def _with_code(sentence: str) -> Markup:
    """Our own prose, with its flags and what it has in backticks set as code."""
    escaped = escape(_as_text(sentence))
    return Markup(_CODE.sub(lambda found: f"<code>{found[1] or found[2]}</code>", str(escaped)))


def _picture_id(cut: Cut) -> str:
    return "p" + xxhash.xxh3_64_hexdigest(ascii(cut).encode())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dsguard.output.html"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        name=lambda text: _as_text(text, _LONGEST_NAME),
        prose=_with_code,
        thousands="{:,}".format,
        percentage=lambda fraction: f"{fraction:.2%}",
        flatten=chain.from_iterable,
        counted=counted,
        listed=listed,
        picture_id=_picture_id,
    )
    environment.globals.update(
        charts=charts,
        sentences=sentences,
        version=VERSION,
        figure_width=FIGURE_WIDTH,
        most_classes=_MOST_CLASSES,
        most_splits=_MOST_SPLITS,
    )
    return environment
