"""`diff`: every change from one dataset to another."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.checking.summary import summarise
from dsguard.core import columns
from dsguard.core.boxes import NOMINAL_SIDE
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.core.diff_results import ClassChange, Diff, Difference, Kind, Place
from dsguard.core.files import stem
from dsguard.core.options import MAX_FINDINGS, CheckOptions
from dsguard.core.report import Subject
from dsguard.core.roles import Role, role_of
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, listed, number
from dsguard.operations.comparing.boxes import Side
from dsguard.operations.comparing.images import Images, look_alike, pair_images
from dsguard.operations.comparing.labels import LabelChanges
from dsguard.rules.context import Context

IMAGE, BOX, CLASS = TableName.IMAGES, TableName.ANNOTATIONS, TableName.CATEGORIES


class Changed(NamedTuple):
    """A change, with the row that stands for it on each side."""

    message: str
    old: Subject | None
    new: Subject | None


class Compared(NamedTuple):
    diff: Diff
    subjects: list[Changed]
    """One for each of the diff's `changes`."""


Found = tuple[Kind, Sequence[int] | Rows, Callable[[int], Changed]]
"""All the changes of a kind, and how to put one into words."""


def compare(old: Dataset, new: Dataset, max_findings: int | None) -> Compared:
    """For datasets with their details."""
    comparison = _Comparison(old, new)
    found = {kind: (items, describe) for kind, items, describe in comparison.changes()}
    most = MAX_FINDINGS if max_findings is None else max_findings or None
    shown = [(kind, found[kind][1](int(item))) for kind in Kind for item in found[kind][0][:most]]
    counts, unread = {kind: len(found[kind][0]) for kind in Kind}, [*_unread(old, "old"), *_unread(new, "new")]
    places = _places(old, [each.old for _, each in shown]), _places(new, [each.new for _, each in shown])
    diff = Diff(
        schema_version=1,
        same=not (any(counts.values()) or unread),
        old=summarise(Context(old, CheckOptions()), ()),
        new=summarise(Context(new, CheckOptions()), ()),
        counts=counts,
        class_changes=comparison.class_changes(),
        changes=[Difference(kind, each.message, *own) for (kind, each), *own in zip(shown, *places, strict=True)],
        truncated=len(shown) < sum(counts.values()),
        warnings=list(comparison.warnings()),
        not_compared=[*unread, *comparison.not_compared, *comparison.labels.not_compared],
    )
    return Compared(diff, [each for _, each in shown])


def _unread(data: Dataset, side: str) -> Iterator[str]:
    if data.unread_count:
        yield f"{counted(data.unread_count, '{file or record|files or records}')} of the {side} dataset, as unreadable"
    if orphans := int((data.image_rows == NO_ROW).sum()):
        yield f"{counted(orphans, '{annotation|annotations}')} of the {side} dataset, with no image"


def _places(data: Dataset, subjects: list[Subject | None]) -> list[Place | None]:
    found: dict[Subject, SourceLocation] = {}
    for table in TableName:
        own = [each for each in subjects if each and each.table == table]
        found |= dict(zip(own, data.locations(table, np.array([each.row for each in own], int)), strict=True))
    return [each and Place(*found[each]) for each in subjects]


class _Comparison:
    def __init__(self, old: Dataset, new: Dataset) -> None:
        self._old, self._new = Images(old), Images(new)
        self._old_images, self._new_images = pair_images(self._old, self._new)
        self._pairs = list(zip(self._old_images.tolist(), self._new_images.tolist(), strict=True))
        self.labels = labels = LabelChanges(old, new, self._old_images, self._new_images)
        self._names = [*labels.matching.class_names, "no class"]
        self._renamed = self._renamed_classes()
        self.not_compared: list[str] = []

    def changes(self) -> Iterator[Found]:
        return (found for part in (self._image_changes, self._box_changes, self._class_changes) for found in part())

    def _image_changes(self) -> Iterator[Found]:
        old, new = self._old, self._new

        def alone(images: Images, row: int) -> str:
            boxes = counted(len(images.data.rows_by_image[row]), "{box|boxes}")
            return f"{images.names[row]}, in {' and '.join(images.splits[row])}, with {boxes}"

        def paired(kind: Kind, differs: Callable[[int, int], bool], says: Callable[[int, int], str]) -> Found:
            def describe(at: int) -> Changed:
                return Changed(says(*self._pairs[at]), *(Subject(IMAGE, row) for row in self._pairs[at]))

            return kind, [at for at, pair in enumerate(self._pairs) if differs(*pair)], describe

        def moved(one: int, other: int) -> str:
            return f"{new.names[other]} went from {' and '.join(old.splits[one])} to {' and '.join(new.splits[other])}"

        removed = np.flatnonzero(~columns.chosen(self._old_images, len(old.names)))
        added = np.flatnonzero(~columns.chosen(self._new_images, len(new.names)))
        yield Kind.IMAGE_REMOVED, removed, lambda row: Changed(alone(old, row), Subject(IMAGE, row), None)
        yield Kind.IMAGE_ADDED, added, lambda row: Changed(alone(new, row), None, Subject(IMAGE, row))
        yield paired(
            Kind.IMAGE_RENAMED,
            lambda one, other: old.names[one] != new.names[other] and stem(old.names[one]) != stem(new.names[other]),
            lambda one, other: f"{old.names[one]} is now {new.names[other]}",
        )
        yield paired(Kind.IMAGE_CHANGED_SPLIT, lambda one, other: old.roles[one] != new.roles[other], moved)
        resaved = self._resaved()
        yield paired(Kind.IMAGE_EDITED, lambda *pair: pair not in resaved and bool(self._edit(*pair)), self._edit)
        unseen = sum(old.digests[one] is None or new.digests[other] is None for one, other in self._pairs)
        reasons = {"was|were} not opened, and {was|were} matched by name": unseen}
        reasons["was|were} saved in another file format, and {looks|look} the same"] = len(resaved)
        self.not_compared += [
            f"the pixels of {counted(count, '{image|images} that {' + why)}" for why, count in reasons.items() if count
        ]

    def _resaved(self) -> set[tuple[int, int]]:
        old, new = self._old, self._new
        before, after = (columns.to_list(side.data.images["encoding"]) for side in (old, new))
        return {
            (one, other)
            for one, other in self._pairs
            if before[one] != after[other] and old.sizes[one] == new.sizes[other] and look_alike(old, one, new, other)
        }

    def _edit(self, one: int, other: int) -> str:
        old, new = self._old, self._new
        before, after = old.sizes[one], new.sizes[other]
        if before and after and before != after:
            sizes = ("x".join(map(number, size)) for size in (before, after))
            return f"{new.names[other]} went from {' to '.join(sizes)}"
        digests = old.digests[one], new.digests[other]
        return f"{new.names[other]} has other content" if None not in digests and digests[0] != digests[1] else ""

    def _box_changes(self) -> Iterator[Found]:
        labels, matching = self.labels, self.labels.matching
        old, new = matching.old, matching.new

        def box(side: Side, at: int) -> str:
            """In its own pixels. With no size of its own, in the other side's, or else as fractions."""
            data, scale = (self._old if side is old else self._new).data, np.tile(side.scale[:, at], 2)
            if data.boxes.is_nominal[side.rows[at]]:
                scale = np.where(scale == 1, NOMINAL_SIDE, 1)
            x0, y0, x1, y1 = (number(round(v, 2 if v > 1 else 4)) for v in side.corners[:, at] / scale)
            return f"({x0}, {y0})-({x1}, {y1})"

        def who(side: Side, at: int) -> str:
            return f"{self._names[side.classes[at]]} at {box(side, at)}"

        def removed(at: int) -> Changed:
            return Changed(who(old, at), Subject(BOX, old.rows[at]), Subject(IMAGE, self._new_images[old.pairs[at]]))

        def added(at: int) -> Changed:
            return Changed(who(new, at), Subject(IMAGE, self._old_images[new.pairs[at]]), Subject(BOX, new.rows[at]))

        def matched(says: Callable[[int], str]) -> Callable[[int], Changed]:
            return lambda at: Changed(
                f"{who(old, matching.first[at])} {says(at)}",
                Subject(BOX, labels.old_rows[at]),
                Subject(BOX, labels.new_rows[at]),
            )

        yield Kind.BOX_REMOVED, labels.removed, removed
        yield Kind.BOX_ADDED, labels.added, added
        yield Kind.BOX_MOVED, labels.moved, matched(lambda at: f"is now at {box(new, matching.second[at])}")
        yield Kind.BOX_EDITED, list(labels.edited), matched(lambda at: f"differs in {listed(labels.edited[at])}")
        relabelled = [
            at
            for at in labels.relabelled.tolist()
            if self._renamed.get(labels.old_classes[at]) != labels.new_classes[at]
        ]
        yield Kind.BOX_RELABELLED, relabelled, matched(lambda at: f"is now {self._names[labels.new_classes[at]]}")

    def _transitions(self) -> Counter[tuple[int, int]]:
        labels = self.labels
        old, new = labels.old_classes[labels.relabelled], labels.new_classes[labels.relabelled]
        return Counter(zip(old.tolist(), new.tolist(), strict=True))

    def _renamed_classes(self) -> dict[int, int]:
        """A class that is gone, most of whose boxes make up most of a new one."""
        had, has = (set(side.data.class_names) for side in (self._old, self._new))
        before, after = (np.bincount(each + 1) for each in (self.labels.old_classes, self.labels.new_classes))
        return {
            old: new
            for (old, new), boxes in self._transitions().items()
            if self._names[old] in had and self._names[old] not in has
            if self._names[new] in has and self._names[new] not in had
            if 2 * boxes > max(before[old + 1], after[new + 1])
        }

    def class_changes(self) -> list[ClassChange]:
        return [
            ClassChange(self._names[old], self._names[new], n) for (old, new), n in self._transitions().most_common()
        ]

    def _class_changes(self) -> Iterator[Found]:
        old, new = self._old.data, self._new.data
        rows = [{name: row for row, name in enumerate(data.categories["name"].to_pylist())} for data in (old, new)]
        names, renamed = self._names, {*self._renamed, *self._renamed.values()}
        positions = {name: at for at, name in enumerate(names)}

        def only_in(data: Dataset, other: Dataset) -> list[int]:
            """A class with no boxes is no change, if the other side has no list to declare it in."""
            has_list, theirs = columns.present(other.categories["file"]).any(), set(other.class_names)
            counts = np.bincount(data.class_rows + 1, minlength=len(data.class_names) + 1)[1:]
            own = (name for name, count in zip(data.class_names, counts, strict=True) if count or has_list)
            return [positions[name] for name in own if name not in theirs and positions[name] not in renamed]

        def subject(side: int, at: int) -> Subject:
            return Subject(CLASS, rows[side][names[at]])

        def rename(at: int) -> Changed:
            to = self._renamed[at]
            return Changed(f"{names[at]} is now called {names[to]}", subject(0, at), subject(1, to))

        yield Kind.CLASS_REMOVED, only_in(old, new), lambda at: Changed(names[at], subject(0, at), None)
        yield Kind.CLASS_ADDED, only_in(new, old), lambda at: Changed(names[at], None, subject(1, at))
        yield Kind.CLASS_RENAMED, list(self._renamed), rename

    def warnings(self) -> Iterator[str]:
        old, new = self._old, self._new
        was_trained, is_trained = _with_role(old, Role.TRAIN), _with_role(new, Role.TRAIN)
        was_evaluated = _with_role(old, Role.VALIDATION, Role.TEST) - was_trained
        trained = {new.digests[row] for row in is_trained} - {old.digests[row] for row in was_trained} - {None}
        leaked = {one for one, other in self._pairs if one in was_evaluated and other in is_trained}
        if leaked := leaked | {row for row in was_evaluated if old.digests[row] in trained}:
            count = counted(len(leaked), "old evaluation {image is|images are}")
            names = listed([old.names[row] for row in sorted(leaked)], 3)
            yield f"{count} now trained on, so do not score a new model on the old split: {names}"
        shared = set(old.data.class_names).intersection(new.data.class_names)
        before, after = ([name for name in side.data.class_names if name in shared] for side in (old, new))
        are_declared = all(columns.present(side.data.categories["file"]).any() for side in (old, new))
        if before != after and are_declared:
            yield f"the classes are in another order, so their labels differ: {listed(before)}, and now {listed(after)}"


def _with_role(images: Images, *roles: Role) -> set[int]:
    return {row for name, rows in images.data.splits.items() if role_of(name) in roles for row in rows.tolist()}
