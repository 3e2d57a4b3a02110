"""Finding what each decision is about in the data as it is now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsguard.checking.findings import in_words
from dsguard.checking.fingerprints import fingerprint_of, identities
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.dataset import FilePosition
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Diagnostic, Rule
from dsguard.core.files import stem
from dsguard.core.report import Suggestion
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.rules.suggestions import SAME_OBJECT, overlap
from dsguard.rules.suspicions import poor_image, suspect_box, suspect_class, suspect_missing_box, suspect_pairing

_AT_BOXES, _AT_IMAGES = (suspect_class, suspect_box), (suspect_missing_box, suspect_pairing, poor_image)
_MOST_MISSING_BOXES = 1000  # in one image


class Spot(NamedTuple):
    """One finding of a diagnostic."""

    whole: Diagnostic
    at: int
    identity: str

    @property
    def found(self) -> Diagnostic:
        return self.whole.only(slice(self.at, self.at + 1))

    @property
    def row(self) -> int:
        return int(self.whole.rows[self.at]) if self.whole.key is None else NO_ROW

    @property
    def suggestion(self) -> Suggestion | None:
        return self.whole.rating(self.row).suggestion if self.whole.rating else None

    def place(self, context: Context) -> FilePosition:
        return next(in_words(context, self.found)).location[:3]


def spots_of(context: Context, diagnostics: Iterable[Diagnostic]) -> Iterator[Spot]:
    return (Spot(found, *each) for found in diagnostics for each in enumerate(identities(context, found)))


def parts_of(spots: Iterable[Spot]) -> dict[Diagnostic, BoolArray]:
    """For each diagnostic that has one of them, which of its findings they are."""
    positions = defaultdict(list)
    for spot in spots:
        positions[spot.whole].append(spot.at)
    return {found: columns.chosen(each, found.count) for found, each in positions.items()}


def is_about_a_record(rule: Rule[Context]) -> bool:
    """Whether its decisions are matched to records, which needs no audit."""
    return rule in (*_AT_BOXES, *_AT_IMAGES)


class Review:
    """Decisions, set against what the rules have found. `unrun` are the rules that did not look."""

    def __init__(
        self, context: Context, found: Iterable[Diagnostic], decisions: Sequence[Decision], unrun: Collection[str]
    ) -> None:
        self._context, self._found = context, defaultdict[str, list[Diagnostic]](list)
        by_rule = defaultdict[str, list[Decision]](list)
        for each in dict.fromkeys(decisions):
            by_rule[each.rule].append(each)
        for diagnostic in (each for each in found if each.case.name in by_rule):
            self._found[diagnostic.case.name].append(diagnostic)
        self.matches: dict[Decision, Spot] = {}
        for name, marks in by_rule.items():
            rule = RULES[name]
            candidates = [_records(context, rule, marks)] if is_about_a_record(rule) else self._found[name]
            self.matches |= _matched(context, marks, spots_of(context, candidates), rule is suspect_missing_box)
        unmatched = [each for each in dict.fromkeys(decisions) if each not in self.matches]
        self.unjudged = [each for each in unmatched if each.rule in unrun and not is_about_a_record(RULES[each.rule])]
        self.stale = [each for each in unmatched if each.rule not in unrun or is_about_a_record(RULES[each.rule])]
        """Their finding no longer occurs, or their record has changed or is gone."""

    @cached_property
    def findings(self) -> dict[Decision, Spot]:
        """The decisions about something that this run has found. For an audit's, it is not enough that they match."""
        audited = defaultdict[tuple[str, int], list[Spot]](list)
        for name in (name for name in self._found if is_about_a_record(RULES[name])):
            for spot in spots_of(self._context, self._found[name]):
                audited[name, spot.row].append(spot)
        found = {}
        for decision, spot in self.matches.items():
            if not is_about_a_record(RULES[decision.rule]):
                found[decision] = spot
            elif again := _found_again(decision, there := audited[decision.rule, spot.row]):
                there.remove(again)
                found[decision] = again
        return found

    @cached_property
    def kept(self) -> dict[Decision, Spot]:
        return {decision: spot for decision, spot in self.findings.items() if decision.is_kept}


def _found_again(decision: Decision, spots: Sequence[Spot]) -> Spot | None:
    """Among an audit's findings at the decision's record."""
    if decision.rule != suspect_missing_box.name or not spots:
        return next(iter(spots), None)
    nearest = max(spots, key=lambda spot: overlap(spot.suggestion, decision.suggestion))
    return nearest if overlap(nearest.suggestion, decision.suggestion) >= SAME_OBJECT else None


def _records(context: Context, rule: Rule[Context], decisions: Sequence[Decision]) -> Diagnostic:
    """As if the audit had reported every record of the images that the decisions name."""
    data, named = context.data, {stem(each.image) if each.image else None for each in decisions}
    names = zip(data.images["path"].to_pylist(), data.image_names(), strict=True)
    images = np.array([None in named or stem(path or name) in named for path, name in names], bool)
    if rule in _AT_IMAGES:
        return rule.images(images, "{name}")
    return rule.annotations(context.of_images(images) & data.boxes.known, "{who} at {box}")


def _matched(
    context: Context, decisions: Sequence[Decision], spots: Iterable[Spot], are_many: bool
) -> dict[Decision, Spot]:
    """With `are_many`, any number of decisions may be about one record."""
    twins = defaultdict[str, list[Spot]](list)
    for spot in spots:
        twins[spot.identity].append(spot)
    identity_of = _identities({each.fingerprint for each in decisions}, twins, _MOST_MISSING_BOXES * are_many)
    claims = defaultdict[str, list[Decision]](list)
    for each in (each for each in decisions if each.fingerprint in identity_of):
        claims[identity_of[each.fingerprint]].append(each)
    matches: dict[Decision, Spot] = {}
    for identity, marks in claims.items():
        matches |= _shared_out(context, marks, twins[identity], are_many)
    return matches


def _identities(fingerprints: set[str], twins: dict[str, list[Spot]], least_numbers: int) -> dict[str, str]:
    """By fingerprint. It hides the number that it had among its equals, so each number is tried."""
    found, pool, number = dict[str, str](), list(twins), 0
    while pool and len(found) < len(fingerprints):
        found |= {own: each for each in pool if (own := fingerprint_of(each, number)) in fingerprints}
        number += 1
        pool = pool if number < least_numbers else [each for each in pool if len(twins[each]) > number]
    return found


def _shared_out(
    context: Context, decisions: Sequence[Decision], twins: Sequence[Spot], are_many: bool
) -> dict[Decision, Spot]:
    """Among equal findings the place decides. Those that have moved are taken in their order."""
    if len(twins) == 1 and (are_many or len(decisions) == 1):
        return dict.fromkeys(decisions, twins[0])
    at_place, matches = defaultdict[FilePosition, list[Spot]](list), dict[Decision, Spot]()
    for spot in reversed(twins):
        at_place[spot.place(context)].append(spot)
    for each in decisions:
        if there := at_place[each.file, each.line, each.pointer]:
            matches[each] = there[-1] if are_many else there.pop()
    moved, taken = [each for each in decisions if each not in matches], set(matches.values())
    free = [twins[0]] * len(moved) if are_many else [spot for spot in twins if spot not in taken]
    return matches | dict(zip(moved, free, strict=False))
