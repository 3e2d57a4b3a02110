"""The changes that a diff's page shows, each with its figures from both datasets."""

from collections import defaultdict
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core.dataset import Dataset
from dsguard.core.diff_results import Difference, Kind
from dsguard.core.options import CheckOptions
from dsguard.core.report import Subject
from dsguard.core.round_robin import round_robin
from dsguard.core.schemas import TableName
from dsguard.operations.comparing.diff import Compared
from dsguard.output.html.figures import Figure
from dsguard.output.html.illustrator import Illustrator
from dsguard.output.html.pictures import Cut, embed_all
from dsguard.output.html.subjects import Facets
from dsguard.parallel import Runner
from dsguard.rules.context import Context

MOST_SHOWN, _MOST_DRAWN = 2000, 150


class Card(Struct):
    change: Difference
    subjects: tuple[Subject | None, Subject | None]
    figures: list[Figure] = field(default_factory=list)


def cards_of(
    old: Dataset, new: Dataset, compared: Compared, runner: Runner
) -> tuple[dict[Kind, list[Card]], dict[Cut, str]]:
    """By kind, and their pictures. Every kind gets its turn before any gets a second."""
    by_kind: defaultdict[Kind, list[Card]] = defaultdict(list)
    for change, changed in zip(compared.diff.changes, compared.subjects, strict=True):
        by_kind[change.kind].append(Card(change, (changed.old, changed.new)))
    shown, pictures = list(islice(round_robin(list(by_kind.values())), MOST_SHOWN)), dict[Cut, str]()
    for at, (side, data) in enumerate((("before", old), ("after", new))):
        pictures |= _illustrate(shown[:_MOST_DRAWN], at, side, data, runner)
    return {kind: [card for card in shown if card.change.kind is kind] for kind in by_kind}, pictures


def _illustrate(cards: list[Card], at: int, side: str, data: Dataset, runner: Runner) -> dict[Cut, str]:
    illustrator, drafts = Illustrator(data, Facets(data), Context(data, CheckOptions()).scene), []
    for card in cards:
        subject = card.subjects[at]
        if subject and subject.table != TableName.CATEGORIES and illustrator.can_draw(subject):
            drafts.append((card, illustrator.figures(subject)[0]))
    urls = embed_all(data.source.storage, (figure.cut for _, figure in drafts if figure.cut), runner)

    def own(cut: Cut) -> Cut:
        """The two sides may have different pictures under one path."""
        return cut._replace(path=f"{side}/{cut.path}")

    for card, figure in drafts:
        figure = figure.without_picture() if figure.cut and figure.cut not in urls else figure
        card.figures.append(replace(figure, cut=figure.cut and own(figure.cut), caption=f"{side} · {figure.caption}"))
    return {own(cut): url for cut, url in urls.items()}
