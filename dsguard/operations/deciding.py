"""The edits that the decisions marked `apply` ask for, or a refusal that names the entries at fault."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.checking.findings import in_words
from dsguard.checking.inspection import Inspection
from dsguard.checking.review import Spot, is_about_a_record, parts_of
from dsguard.core.boxes import iou
from dsguard.core.dataset import Dataset
from dsguard.core.decisions import Decision
from dsguard.core.edits import AddBox, Edit, Fix, MergeClass, Remove, SetBox, SetClass, SetClassId
from dsguard.core.errors import UsageError
from dsguard.core.report import Change
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, listed, number
from dsguard.rules import RULES
from dsguard.rules.context import Context
from dsguard.rules.suggestions import NoRepairError, suggested_fix

_SAME_BOX, _SAME_BOX_OF_ANOTHER_CLASS = 0.7, 0.9  # IoU
_ROUNDING = 0.05  # pixels that a format's digits may lose
_EXPLAINED, _NUMBERED = 3, 40
Faults = Iterator[tuple[Decision, str]]


class Planned(NamedTuple):
    change: Change
    edits: frozenset[Edit]


class Label(NamedTuple):
    name: str | None
    corners: tuple[float, ...]


def fixes_of(context: Context, spots: Collection[Spot]) -> dict[Spot, Fix]:
    """Their own, where they have one. It is planned once for each diagnostic, which can take a pass over the data."""
    fixes = {found: found.only(part).fix(context) for found, part in parts_of(spots).items()}
    return {spot: fix for spot in spots if (fix := fixes[spot.whole])}


class MarkedRepairs:
    """Raises `UsageError` unless every one of them can be made."""

    @np.errstate(all="ignore")
    def __init__(self, inspection: Inspection, unsafe: bool) -> None:
        self._inspection, self._data, self._review = inspection, inspection.data, inspection.review
        self._fixes = fixes_of(inspection.context, self._review.findings.values())
        self._planned: dict[Decision, Planned] = {}
        self._refuse([*self._unmatched(unsafe), *self._plan()])
        self._removed = {edit for edit in self.edits if isinstance(edit, Remove)}
        overtaken = [decision for decision, each in self._planned.items() if all(map(self._is_in_vain, each.edits))]
        idle = counted(len(overtaken), "{decision is|decisions are} about what another removes")
        self.remarks = [idle] if overtaken else []
        for decision in overtaken:
            del self._planned[decision]
        self._moved = {edit.row: edit.corners for edit in self.edits if isinstance(edit, SetBox)}
        self._refuse([*self._contradictions(), *self._boxes_already_there()])

    @property
    def edits(self) -> set[Edit]:
        return {edit for each in self._planned.values() for edit in each.edits}

    def changes(self, applied: Collection[Edit]) -> list[Change]:
        self._refuse(
            [(each, "it changes nothing") for each, plan in self._planned.items() if plan.edits.isdisjoint(applied)]
        )
        return [each.change for each in self._planned.values()]

    def read_back(self, after: Dataset) -> None:
        """An audit's finding is not looked for again in the copy, so nothing else would show an edit that failed."""
        rows = {key: row for row, key in enumerate(_image_keys(after))}
        images = [rows.get(key) for key in _image_keys(self._data)]
        suggested = ((each, plan) for each, plan in self._planned.items() if is_about_a_record(RULES[each.rule]))
        failed = (each for each, plan in suggested if not all(self._is_in(after, images, edit) for edit in plan.edits))
        self._refuse([(each, "the copy does not read back with that change") for each in failed])

    def _refuse(self, faults: Sequence[tuple[Decision, str]]) -> None:
        if not (faults and (file := self._inspection.options.decisions)):
            return
        numbers = {each: at for at, each in reversed(list(enumerate(file.marks, 1)))}
        ordered = sorted(dict(reversed(faults)).items(), key=lambda fault: numbers[fault[0]])
        named = [f"Entry {numbers[each]} ({each}): {why}" for each, why in ordered[:_EXPLAINED]]
        if others := [str(numbers[each]) for each, _ in ordered[_EXPLAINED:]]:
            named.append(f"The others are {listed(others, _NUMBERED)}")
        entries = counted(len(ordered), "{entry|entries}")
        raise UsageError(". ".join([f"{entries} of {file.file} cannot be followed, so nothing was written", *named]))

    def _unmatched(self, unsafe: bool) -> Faults:
        for each in self._review.stale:
            gone = "its record has changed or is gone" if RULES[each.rule].needs_audit else "it is no longer found"
            if not each.is_kept:
                yield each, gone
            elif unsafe:
                yield each, f"{gone}, so --unsafe might change what was to be kept"
        for each in (each for each in self._review.unjudged if not each.is_kept):
            has_none = RULES[each.rule].needs_audit or not any(case.fix for case in RULES[each.rule].cases)
            yield each, "dsguard has no repair for it" if has_none else "with these options, its rule is not run"

    def _plan(self) -> Faults:
        context = self._inspection.context
        for decision, spot in self._review.matches.items():
            if decision.is_kept:
                continue
            try:
                fix = self._fix(decision, spot)
            except NoRepairError as error:
                yield decision, str(error)
                continue
            edits, worded = frozenset(fix.edits(spot.row)), next(in_words(context, spot.found))
            message = worded.message + ("".join(map(_outcome, edits)) if RULES[decision.rule].needs_audit else "")
            self._planned[decision] = Planned(Change(decision.rule, fix.action, message, *worded.location[:3]), edits)

    def _fix(self, decision: Decision, spot: Spot) -> Fix:
        if is_about_a_record(RULES[decision.rule]):
            return suggested_fix(self._inspection.context, spot.whole, spot.row, decision.suggestion)
        if spot not in self._fixes:
            raise NoRepairError("dsguard has no repair for it")
        return self._fixes[spot]

    def _is_in_vain(self, edit: Edit) -> bool:
        match edit:
            case AddBox(image):
                return Remove(TableName.IMAGES, image) in self._removed
            case SetBox(row) | SetClass(row):
                owner = Remove(TableName.IMAGES, int(self._data.image_rows[row]))
                return Remove(TableName.ANNOTATIONS, row) in self._removed or owner in self._removed
        return False

    def _contradictions(self) -> Faults:
        kept = ((each, spot) for each, spot in self._review.kept.items() if spot in self._fixes)
        spared = {(each.rule, edit): each for each, spot in kept for edit in self._fixes[spot].edits(spot.row)}
        merges = {e.old: each for each, plan in self._planned.items() for e in plan.edits if isinstance(e, MergeClass)}
        setters: dict[tuple[bool, int], tuple[Decision, Edit]] = {}
        for decision, edit in ((each, edit) for each, plan in self._planned.items() for edit in plan.edits):
            other = spared.get((decision.rule, edit))
            if isinstance(edit, SetClass | AddBox):
                other = other or merges.get(edit.name)
            if isinstance(edit, SetBox | SetClass | SetClassId):
                first, its_edit = setters.setdefault((isinstance(edit, SetBox), edit.row), (decision, edit))
                other = other or (first if its_edit != edit else None)
            if other:
                yield decision, f"it contradicts {other}"

    def _boxes_already_there(self) -> Faults:
        """Among the boxes as the other decisions leave them."""
        data, moved = self._data, self._moved
        named = {edit.row: edit.name for edit in self.edits if isinstance(edit, SetClass)}
        added = defaultdict[int, list[tuple[Decision, Label]]](list)
        for decision, edit in ((each, edit) for each, plan in self._planned.items() for edit in plan.edits):
            if isinstance(edit, AddBox):
                added[edit.image].append((decision, Label(edit.name, edit.corners)))
        for image, new in added.items():
            there = [
                Label(named.get(row, label.name), moved.get(row, label.corners))
                for row, label in _labels(data, image).items()
                if label.name is not None and Remove(TableName.ANNOTATIONS, row) not in self._removed
            ]
            for decision, label in new:
                if _repeats(label, there):
                    yield decision, "its box is already there, or another decision puts it there"
                there.append(label)

    def _is_in(self, after: Dataset, images: Sequence[int | None], edit: Edit) -> bool:
        match edit:
            case Remove(TableName.IMAGES, row):  # another record may name the same file
                return images[row] is None or len(after.images) < len(self._data.images)
            case AddBox(image, name, corners):
                return _count(Label(name, corners), _labels(after, images[image])) > 0
            case Remove(_, row) | SetBox(row) | SetClass(row):
                image = int(self._data.image_rows[row])
                before, now = _labels(self._data, image), _labels(after, images[image])
                if isinstance(edit, Remove):
                    return _count(before[row], now) < _count(before[row], before)
                new_name = edit.name if isinstance(edit, SetClass) else None
                return _count(Label(new_name, self._moved.get(row, before[row].corners)), now) > 0
        return False


def _outcome(edit: Edit) -> str:
    if not isinstance(edit, AddBox | SetBox):
        return ""
    x0, y0, x1, y1 = (number(round(side, 2)) for side in edit.corners)
    return f"{f' gains {edit.name}' if isinstance(edit, AddBox) else ' is now'} at ({x0}, {y0})-({x1}, {y1})"


def _image_keys(data: Dataset) -> list[object]:
    """What no repair changes of an image."""
    paths, files, names = (data.images[name].to_pylist() for name in ("path", "file", "file_name"))
    is_shared = data.source.format.states_image_paths
    return [
        (is_shared and file, path) if path else (file, name)
        for path, file, name in zip(paths, files, names, strict=True)
    ]


def _labels(data: Dataset, image: int | None) -> dict[int, Label]:
    """By row. An ignore region has no name."""
    rows = [] if image is None else data.rows_by_image[image].tolist()
    names = (data.class_names[at] if at >= 0 else None for at in data.class_rows[rows].tolist())
    boxes = zip(*(side[rows].tolist() for side in data.boxes.corners), strict=True)
    return dict(zip(rows, map(Label, names, boxes), strict=True))


def _repeats(label: Label, others: Sequence[Label]) -> bool:
    overlaps = iou(np.array(label.corners)[:, None], np.array([each.corners for each in others]).reshape(-1, 4).T)
    least = [_SAME_BOX if each.name == label.name else _SAME_BOX_OF_ANOTHER_CLASS for each in others]
    return bool((overlaps >= least).any())


def _count(label: Label, labels: Mapping[int, Label]) -> int:
    """With no name, a box of any class counts."""
    boxes = [each.corners for each in labels.values() if label.name in (None, each.name)]
    return int(np.isclose(np.reshape(boxes, (-1, 4)), label.corners, atol=_ROUNDING, equal_nan=True).all(axis=1).sum())
