"""Which findings can be repaired, and which repairs are withheld because they could do harm."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import Fix
from dsguard.core.report import Suggestion
from dsguard.core.schemas import TableName
from dsguard.core.wording import shortened
from dsguard.formats.base import format_of
from dsguard.formats.common.text import parse_number
from dsguard.rules.context import Context
from dsguard.rules.records import UNREAD_RECORD
from dsguard.rules.suggestions import NoRepairError, suggested_fix

_LEAST_FOR_A_CLASS, _LEAST_FOR_AN_UNKNOWN_CLASS = 2, 3
_Protection = tuple[BoolArray, set[str], str]


class Repair(NamedTuple):
    """Of one diagnostic with rows, or of those in one file that are alike: a reader may report every record."""

    found: Sequence[Diagnostic]
    fix: Fix
    """The first one's."""
    withheld: str | None = None
    """Why. It is then made only with `--unsafe`, and if `--select` names the rule."""

    @property
    def findings(self) -> int:
        return sum(each.count for each in self.found)

    @property
    def rule(self) -> str:
        return self.found[0].case.name


def _has_editor(context: Context) -> bool:
    return bool((own := format_of(context.data)) and own.edit)


@np.errstate(all="ignore")
def actions(context: Context, found: Diagnostic) -> list[str | None]:
    """For each of its findings, what `apply` would do."""
    if not _has_editor(context):
        return [None] * found.count
    if found.rating and found.key is None:
        return [_suggested_action(context, found, row, found.rating(row).suggestion) for row in found.rows.tolist()]
    fix = found.fix(context) if found.count else None
    return [fix.action if fix else None] * found.count


def _suggested_action(context: Context, found: Diagnostic, row: int, suggestion: Suggestion | None) -> str | None:
    try:
        return suggested_fix(context, found, row, suggestion).action
    except NoRepairError:
        return None


@np.errstate(all="ignore")
def plan_repairs(context: Context, diagnostics: Iterable[Diagnostic]) -> list[Repair]:
    if not _has_editor(context):
        return []
    alike = defaultdict[object, list[Diagnostic]](list)
    for found in diagnostics:
        alike[found if found.key is None else (found.case, found.file, found.mend, found.doubt)].append(found)
    repairs = [Repair(group, fix, group[0].doubt) for group in alike.values() if (fix := group[0].fix(context))]
    removals = [each for each in repairs if each.fix.removes and not (each.fix.is_safe or each.withheld)]
    if not removals:
        return repairs
    after = _Aftermath(context, removals)
    for rows, files, why in (*after.emptied_splits(), *after.emptied_classes()):
        repairs = [part for each in repairs for part in _withholding(context, each, rows, files, why)]
    return repairs


def _withholding(context: Context, repair: Repair, rows: BoolArray, files: set[str], why: str) -> Iterator[Repair]:
    found = repair.found[0]
    if repair.withheld or repair.fix.is_safe or not repair.fix.removes:
        yield repair
    elif found.key is not None:
        yield repair._replace(withheld=why if found.file in files else None)
    else:
        is_kept = (context.per_image(rows) > 0 if found.table is TableName.IMAGES else rows)[found.rows]
        is_kept |= is_kept.mean() > 0.5  # the few others have the same cause
        parts = (Repair([found.only(is_kept)], repair.fix, why), Repair([found.only(~is_kept)], repair.fix))
        yield from (part for part in parts if part.findings)


class _Aftermath:
    """What some removals would leave. Each public method gives the boxes and the files that must stay, and why."""

    def __init__(self, context: Context, removals: list[Repair]) -> None:
        data, firsts = context.data, [each.found[0] for each in removals]
        self._context, self._data, self._removals = context, data, removals
        self._files = {found.file for found in firsts if found.key is not None}
        gone = {name: columns.flags(data.table(name)["malformed"]) & bool(self._files) for name in TableName}
        for found in (found for found in firsts if found.key is None):
            rows = found.affected_rows  # an image that is its own partner only leaves a list
            gone[found.table][rows if found.partners is None else rows[found.partners[rows] != rows]] = True
        self._is_gone = ~data.is_region & (gone[TableName.ANNOTATIONS] | context.of_images(gone[TableName.IMAGES]))
        self._is_left = ~data.is_region & (data.image_rows != NO_ROW) & ~self._is_gone

    def _files_of(self, table: TableName, rows: BoolArray) -> set[str]:
        codes, names = columns.codes(self._data.table(table)["file"])
        return {names[code] for code in np.unique(codes[rows]).tolist() if code != NO_ROW}

    def _in_files(self, table: TableName, files: Collection[str | None]) -> BoolArray:
        codes, names = columns.codes(self._data.table(table)["file"])
        return columns.lookup(np.array([name in files for name in names], bool), codes, False)

    def emptied_splits(self) -> Iterator[_Protection]:
        context, data, is_orphan = self._context, self._data, self._is_gone & (self._data.image_rows == NO_ROW)
        has_more = self._in_files(TableName.IMAGES, self._files | self._files_of(TableName.ANNOTATIONS, is_orphan))
        left, lost = context.per_image(self._is_left), context.per_image(self._is_gone) + has_more
        lists = {path: name for name, path in data.source.split_files if path in self._files}
        splits = dict.fromkeys(lists.values(), np.empty(0, int)) | data.splits
        emptied = [name for name, rows in splits.items() if lost[rows].any() or name in lists.values()]
        if emptied := [name for name in emptied if not left[splits[name]].any()]:
            images = columns.chosen(np.concatenate([splits[name] for name in emptied]), len(left))
            files = self._files_of(TableName.IMAGES, images) | {path for path in lists if lists[path] in emptied}
            boxes = context.of_images(images) | (is_orphan & self._in_files(TableName.ANNOTATIONS, files))
            yield boxes, files, f"removal would leave no box in {_first_of(emptied)}"
        if not self._is_left.any():
            yield self._is_gone, {file or "" for file in self._files}, "removal would leave no box"

    def emptied_classes(self) -> Iterator[_Protection]:
        context, data = self._context, self._data
        codes, unknown = columns.codes(data.annotations["unknown_category"])
        names = [*data.class_names, *unknown]
        classes = np.where(codes == NO_ROW, data.class_rows, codes + len(data.class_names))
        least = np.array([*[_LEAST_FOR_A_CLASS] * len(data.class_names), *map(_least_for_id, unknown)])
        is_emptied: BoolArray = np.zeros(len(names), bool)
        for among in (classes != NO_ROW, (classes != NO_ROW) & context.of_images(context.training_images)):
            gone, left = (np.bincount(classes[among & m], minlength=len(names)) for m in (self._is_gone, self._is_left))
            is_emptied |= (gone >= least) & (left == 0)
        boxes = columns.lookup(is_emptied, classes, False) & self._is_gone
        unread = _classes_in_unread_rows(context, self._removals, self._is_left)
        if emptied := [*(names[at] for at in np.flatnonzero(is_emptied)), *unread]:
            files = self._files_of(TableName.ANNOTATIONS, boxes).union(*unread.values())
            yield boxes, files, f"removal would leave no box of the class {_first_of(emptied)}"


def _least_for_id(written: str) -> float:
    """A negative id says that the class is not known."""
    return np.inf if written.startswith("-") else _LEAST_FOR_AN_UNKNOWN_CLASS


def _classes_in_unread_rows(context: Context, removals: list[Repair], is_left: BoolArray) -> dict[str, set[str]]:
    """The classes that start several unread rows and no row that is left, each with its files."""
    counts, files = Counter[str](), defaultdict[str, set[str]](set)
    for found in (found for each in removals if each.found[0].case is UNREAD_RECORD for found in each.found):
        name, *others = (found.key or "").split(maxsplit=2) or [""]
        if others and parse_number(others[0]) is not None:  # or else it is a title
            counts[name] += 1
            files[name].add(found.file or "")
    rows = np.unique(context.data.category_rows[is_left]) if counts else np.empty(0, int)
    left = columns.take(context.data.categories.select(["id", "name"]), rows).to_pylist()
    names = {str(value) for category in left for value in category.values()}
    return {name: files[name] for name, n in counts.items() if n >= _LEAST_FOR_AN_UNKNOWN_CLASS and name not in names}


def _first_of(names: Sequence[str]) -> str:
    return shortened(names[0]) + (f" and {len(names) - 1:,} more" if names[1:] else "")
