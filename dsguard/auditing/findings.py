"""What an audit suspects, and its wording."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, field

from dsguard.auditing.arrays import Array
from dsguard.core.columns import NO_ROW
from dsguard.core.diagnostics import Diagnostic, Rule
from dsguard.core.report import Rating, Suggestion
from dsguard.core.schemas import TableName
from dsguard.core.wording import number, shortened
from dsguard.rules.context import Context
from dsguard.rules.suspicions import (
    labels_miss_objects,
    suspect_box,
    suspect_class,
    suspect_missing_box,
    suspect_pairing,
)

LIKELY = 0.6
"""The least score that is reported by default."""
_DECIMALS = 4


class Suspicion(NamedTuple):
    rule: Rule[Context]
    row: int
    """Of an annotation for `suspect-class` and `suspect-box`, and else of an image."""
    score: float
    label: int = NO_ROW
    box: Array | None = None
    """With `label`, what is suggested."""
    detail: str = ""


class Misfit(NamedTuple):
    """A split whose `boxes` or `classes` are read wrongly."""

    split: str
    kind: str
    message: str
    score: float


class Outcome(Struct):
    min_score: float
    hidden: Container[str]
    suspicions: list[Suspicion] = field(default_factory=list)
    misfits: list[Misfit] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, suspicions: Iterable[Suspicion]) -> None:
        self.suspicions += [each for each in suspicions if round(each.score, _DECIMALS) >= self.min_score]

    def add_misfit(self, misfit: Misfit | None, unaudited: str = "") -> None:
        """`unaudited` is what is left out on its account, if that is more than its kind."""
        if misfit:
            self.misfits.append(misfit)
            self.remarks.append(
                f"not audited one by one: the {unaudited or misfit.kind} of {misfit.split}, which are wrong as a whole"
            )

    def add_of_image(self, suspicions: Iterable[Suspicion]) -> None:
        """Where the labels are those of another image, each of them is suspect, and that says nothing more."""
        found = [each for each in suspicions if each.rule.name not in self.hidden]
        mixed = [each for each in found if each.rule is suspect_pairing and each.score >= max(LIKELY, self.min_score)]
        self.add(mixed or found)


class _Wording:
    def __init__(self, context: Context) -> None:
        self._context, self._data = context, context.data
        self._sizes = np.column_stack(self._data.image_sizes() * 2)

    @cached_property
    def _source_names(self) -> dict[int, str]:
        """A repair writes the source's own name: of those that `--map` merges, the commonest."""
        labels, names = self._context.labelling.labels, self._data.class_names
        pairs, counts = np.unique(labels.astype(int) * len(names) + self._data.class_rows, return_counts=True)
        found = dict(enumerate(self._context.labelling.names))
        return found | {
            pair // len(names): names[pair % len(names)] for pair in pairs[counts.argsort()].tolist() if pair >= 0
        }

    def suggestion(self, each: Suspicion) -> Suggestion | None:
        if each.label == NO_ROW:
            return None
        if each.box is None:
            corners, decimals = np.array([side[each.row] for side in self._context.boxes.corners]), _DECIMALS
        else:
            image = self._data.image_rows[each.row] if each.rule is suspect_box else each.row
            corners, decimals = each.box * self._sizes[image], 1
        x, y, width, height = np.round([*corners[:2], *(corners[2:] - corners[:2])], decimals).tolist()
        return Suggestion(self._source_names[each.label], (x, y, width, height))

    def message(self, each: Suspicion) -> str:
        """What follows the name of the box or the image."""
        if each.rule is suspect_pairing:
            return "has boxes that miss the objects in it"
        if (suggestion := self.suggestion(each)) is None:
            return each.detail or "seems to be on no object"
        name = shortened(self._context.labelling.names[each.label])
        place = f"xywh [{', '.join(map(number, suggestion.bbox))}]"
        if each.rule is suspect_class:
            return f"looks like {name}"
        if each.rule is suspect_missing_box:
            return f"seems to have an unlabelled {name} at {place}"
        return f"misses its object, which seems to be at {place}"

    def of_rows(self, rule: Rule[Context], by_row: dict[int, Suspicion]) -> Diagnostic:
        is_box = rule in (suspect_class, suspect_box)
        return rule.in_rows(
            TableName.ANNOTATIONS if is_box else TableName.IMAGES,
            np.array(list(by_row)),
            "{who} at {box} {doubt}" if is_box else "{name} {doubt}",
            values={"doubt": lambda row: self.message(by_row[row])},
            rating=lambda row: Rating(round(float(by_row[row].score), _DECIMALS), self.suggestion(by_row[row])),
        )

    def of_split(self, misfit: Misfit) -> Diagnostic:
        """At the split's first image with boxes, which the page then draws."""
        rows = self._data.splits[misfit.split]
        first = rows[(self._context.per_image(self._context.objects)[rows] > 0).argmax()]
        file, image = (self._data.images[name][first].as_py() for name in ("file", "path"))
        found = labels_miss_objects.in_file(misfit.message, file, image=image, key=f"{misfit.kind} {misfit.split}")
        return msgspec.structs.replace(found, rating=lambda row: Rating(round(misfit.score, _DECIMALS)))


def diagnostics(context: Context, outcome: Outcome) -> Iterator[Diagnostic]:
    wording = _Wording(context)
    yield from map(wording.of_split, outcome.misfits)
    # A diagnostic has a row once, so an image's second missing box goes into a second one.
    layers = defaultdict[tuple[Rule[Context], int], dict[int, Suspicion]](dict)
    taken = defaultdict[tuple[Rule[Context], int], int](int)
    for each in sorted(outcome.suspicions, key=lambda each: -each.score):
        layers[each.rule, taken[each.rule, each.row]][int(each.row)] = each
        taken[each.rule, each.row] += 1
    yield from (wording.of_rows(rule, by_row) for (rule, _), by_row in layers.items())
