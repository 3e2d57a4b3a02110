"""Which findings the page lists, and which of those it draws. Round-robin over the rules, within a byte budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core.dataset import Dataset
from dsguard.core.report import Finding, Section, Subject
from dsguard.core.round_robin import round_robin
from dsguard.core.schemas import TableName
from dsguard.output.html.figures import Figure
from dsguard.output.html.illustrator import Illustrator
from dsguard.output.html.pictures import Cut, by_image, embed
from dsguard.output.html.subjects import Facets, find_subjects
from dsguard.parallel import Runner
from dsguard.rules import RULES
from dsguard.rules.context import Context

# The counts keep a browser responsive. The bytes leave 1.5 MB of the page's 10 for everything else.
MOST_LISTED, TEXT_BYTES = 3000, 2_500_000
MOST_DRAWN, PICTURE_BYTES = 500, 6_000_000
_MOST_BYTES_EACH = 100_000  # a card holds its finding uncut, and one vast name must not take the room of all
_NOUNS: dict[str, str] = {TableName.ANNOTATIONS: "box", TableName.IMAGES: "image", TableName.CATEGORIES: "class"}


class Entry(Struct):
    """A finding as the page shows it."""

    finding: Finding
    standalone: Finding
    """As the JSON report has it."""
    hint: str | None
    """If it is not its group's."""
    subject: Subject | None
    splits: tuple[str, ...]
    classes: tuple[str, ...]
    repair: str | None
    """What applying it would do."""
    figures: list[Figure] = field(default_factory=list)
    is_listed: bool = False
    lacks_room_for_figures: bool = False

    @property
    def is_suspicion(self) -> bool:
        return _is_ranked(self.finding.rule)


class Group(Struct, frozen=True):
    section: Section
    hint: str | None
    """The one that most of its findings have."""
    entries: list[Entry]

    @property
    def is_ranked(self) -> bool:
        return _is_ranked(self.section.rule)

    @property
    def needs_wide_cards(self) -> bool:
        """Half a row leaves a wide picture, such as KITTI's, too low to judge by."""
        return self.is_ranked and any(each.figures and each.figures[0].aspect_ratio > 2.2 for each in self.entries)

    @property
    def by_split(self) -> Counter[str]:
        """Of the listed findings."""
        return Counter(split for entry in self.entries for split in entry.splits)

    @property
    def unlisted(self) -> int:
        return self.section.count - len(self.entries)

    @property
    def undrawn(self) -> int:
        return sum(entry.lacks_room_for_figures for entry in self.entries)


class Listing(Struct, frozen=True):
    groups: list[Group]
    pictures: dict[Cut, str]
    """As `data:` URLs. Findings in one image share its picture."""


def _is_ranked(rule: str) -> bool:
    """An audit's own rules have a score, and their findings come with the highest first."""
    return RULES[rule].needs_audit


def list_findings(
    context: Context, sections: Sequence[Section], bytes_of: Callable[[Entry], int], runner: Runner
) -> Listing:
    data, facets = context.data, Facets(context.data)
    illustrator = Illustrator(data, facets, context.scene)
    groups = [_candidates(context, facets, section) for section in sections]
    listed, room = [], TEXT_BYTES
    for entry in islice(_by_priority(groups, illustrator), MOST_LISTED):
        if (size := bytes_of(entry)) > _MOST_BYTES_EACH:
            continue
        if (room := room - size) < 0:
            break
        entry.is_listed = True
        listed.append(entry)
    pictures = _illustrate(data, listed, illustrator, bytes_of, runner)
    return Listing([replace(group, entries=_as_shown(group)) for group in groups], pictures)


def _as_shown(group: Group) -> list[Entry]:
    """In the report's order. Unless that is a ranking, those with pictures go first, then those with blank frames."""
    listed = [entry for entry in group.entries if entry.is_listed]
    if group.is_ranked:
        return listed
    return sorted(listed, key=lambda entry: (not entry.figures, not any(figure.cut for figure in entry.figures)))


def _by_priority(groups: Sequence[Group], illustrator: Illustrator) -> Iterator[Entry]:
    """Within a rule, by rank, or else round-robin over its splits and classes, so that each filter has some to show."""
    queues: list[Iterable[Entry]] = []
    for own in _grouped((entry for group in groups for entry in group.entries), lambda entry: entry.finding.rule):
        if own[0].is_suspicion:
            queues.append(own)
            continue
        own.sort(key=lambda entry: not illustrator.has_image_file(entry.subject))
        queues.append(round_robin(_grouped(own, lambda entry: (entry.finding.severity, entry.splits, entry.classes))))
    return round_robin(queues)


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _candidates(context: Context, facets: Facets, section: Section) -> Group:
    """No more findings than the page could list: the first of a ranking, or else spread over all in the report."""
    held = min(len(section.findings), MOST_LISTED) if _is_ranked(section.rule) else len(section.findings)
    positions = np.linspace(0, held - 1, min(held, MOST_LISTED)).round().astype(int).tolist()
    subjects = {position: section.subjects[position] for position in positions}
    unknown = [position for position, subject in subjects.items() if subject is None]
    subjects.update(zip(unknown, find_subjects(context, [section.findings[at] for at in unknown]), strict=True))
    hints = Counter(section.findings[position].hint for position in positions)
    usual_hint = next((hint for hint, count in hints.items() if 2 * count > len(positions)), None)
    entries = []
    for position, subject in subjects.items():
        finding = section.findings[position]
        hint = None if finding.hint == usual_hint else finding.hint
        splits, classes = facets.splits(finding, subject), facets.classes(finding, subject)
        repair = _repair(section.repairs[position], section.subjects[position])
        entries.append(Entry(finding, section.standalone[position], hint, subject, splits, classes, repair))
    return Group(section, usual_hint, entries)


def _repair(action: str | None, subject: Subject | None) -> str | None:
    """A card shows a box and its image, so an action must say which of them goes or moves."""
    is_bare = subject and action and action.startswith(("removed", "moved"))
    return f"{_NOUNS[subject.table]} {action}" if subject and is_bare else action


def _illustrate(
    data: Dataset, entries: Sequence[Entry], illustrator: Illustrator, bytes_of: Callable[[Entry], int], runner: Runner
) -> dict[Cut, str]:
    """Give figures to the first entries, and return their pictures. Images are decoded only while there is room."""
    drawable = [(entry, entry.subject) for entry in entries if entry.subject and illustrator.can_draw(entry.subject)]
    for entry, _ in drawable:
        entry.lacks_room_for_figures = True

    def draw(entry: Entry, subject: Subject) -> list[Figure]:
        suggestion = entry.finding.suggestion or None
        return illustrator.suspicion(subject, suggestion) if entry.is_suspicion else illustrator.figures(subject)

    drafts = [(entry, draw(entry, subject)) for entry, subject in drawable[:MOST_DRAWN]]
    tasks = by_image(figure.cut for _, figures in drafts for figure in figures if figure.cut)

    pictures: dict[Cut, str] = {}
    by_path: dict[str, dict[Cut, str]] = {}
    room = PICTURE_BYTES
    with closing(runner.map(partial(embed, data.source.storage), tasks, "Drawing pictures")) as results:
        for entry, figures in drafts:
            cuts = [figure.cut for figure in figures if figure.cut]
            for cut in cuts:
                if cut.path not in by_path:  # the tasks are in the order in which their images are first needed
                    by_path[cut.path] = next(results)
            urls = {cut: by_path[cut.path][cut] for cut in cuts if by_path[cut.path]}
            figures = [each.without_picture() if each.cut and each.cut not in urls else each for each in figures]
            room -= bytes_of(replace(entry, figures=figures)) - bytes_of(entry)
            room -= sum(len(url) for cut, url in urls.items() if cut not in pictures)
            if room < 0:
                break
            entry.figures, entry.lacks_room_for_figures = figures, False
            pictures |= urls
    return pictures
