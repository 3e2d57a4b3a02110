"""Which findings can be repaired, and which repairs are withheld because they could do harm."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import Fix
from dsguard.core.schemas import TableName
from dsguard.core.wording import shortened
from dsguard.formats.base import format_of
from dsguard.formats.common.text import parse_number
from dsguard.rules.context import Context
from dsguard.rules.records import UNREAD_RECORD

_LEAST_FOR_A_CLASS, _LEAST_FOR_AN_UNKNOWN_CLASS = 2, 3


class Repair(NamedTuple):
    """Of one diagnostic with rows, or of those in one file that are alike: a reader may report every record."""

    found: Sequence[Diagnostic]
    fix: Fix
    """The first one's."""
    withheld: str | None = None
    """Why. It is then made only with `--unsafe`, and if `--select` names the rule."""

    @property
    def findings(self) -> int:
        return self.found[0].count * len(self.found)

    @property
    def rule(self) -> str:
        return self.found[0].case.name


@np.errstate(all="ignore")
def plan_repairs(context: Context, diagnostics: Iterable[Diagnostic]) -> list[Repair]:
    if not ((own := format_of(context.data)) and own.edit):
        return []
    alike = defaultdict[object, list[Diagnostic]](list)
    for found in diagnostics:
        alike[found if found.key is None else (found.case, found.file, found.mend, found.doubt)].append(found)
    repairs = [Repair(group, fix, group[0].doubt) for group in alike.values() if (fix := group[0].fix(context))]
    removals = [each for each in repairs if each.fix.removes and not (each.fix.is_safe or each.withheld)]
    if not removals:
        return repairs
    for rows, files, why in _emptied(context, removals):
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
        parts = (Repair([found.only(is_kept)], repair.fix, why), Repair([found.only(~is_kept)], repair.fix))
        yield from (part for part in parts if part.findings)


def _emptied(context: Context, removals: list[Repair]) -> Iterator[tuple[BoolArray, set[str], str]]:
    """For splits, then for classes that these removals would leave with no box: their boxes, their files and why."""
    data, in_files = context.data, {each.found[0].file for each in removals if each.found[0].key is not None}
    gone = {name: columns.flags(data.table(name)["malformed"]) & bool(in_files) for name in TableName}
    for found in (each.found[0] for each in removals if each.found[0].key is None):
        rows = found.affected_rows
        gone[found.table][rows if found.partners is None else rows[found.partners[rows] != rows]] = True
    is_gone = gone[TableName.ANNOTATIONS] | context.of_images(gone[TableName.IMAGES])
    is_box = ~data.is_region & (data.image_rows != NO_ROW)
    is_left, (file_codes, file_names) = is_box & ~is_gone, columns.codes(data.images["file"])
    has_unread = columns.lookup(np.array([name in in_files for name in file_names], bool), file_codes, False)

    def files_of(images: BoolArray) -> set[str]:
        return {file_names[code] for code in np.unique(file_codes[images]).tolist() if code != NO_ROW}

    left, lost = context.per_image(is_left), context.per_image(is_box & is_gone) + has_unread
    if splits := [name for name, rows in data.splits.items() if lost[rows].any() and not left[rows].any()]:
        images = columns.chosen(np.concatenate([data.splits[name] for name in splits]), len(left))
        yield context.of_images(images), files_of(images), f"removal would leave no box in {_first_of(splits)}"
    if not data.images or not (is_left.any() or left.any()):
        yield ~data.is_region, files_of(np.ones(len(left), bool)), "removal would leave no box"

    codes, unknown = columns.codes(data.annotations["unknown_category"])
    names = [*data.class_names, *unknown]
    classes = np.where(codes == NO_ROW, data.class_rows, codes + len(data.class_names))
    least = np.array([*[_LEAST_FOR_A_CLASS] * len(data.class_names), *map(_least_for_id, unknown)])
    is_emptied: BoolArray = np.zeros(len(names), bool)
    for among in (is_box, is_box & context.of_images(context.training_images)):
        total, kept = (
            np.bincount(classes[m & (classes != NO_ROW)], minlength=len(names)) for m in (among, among & is_left)
        )
        is_emptied |= (total >= least) & (kept == 0)
    boxes = columns.lookup(is_emptied, classes, False)
    unread = _classes_in_unread_rows(context, removals, is_left)
    if emptied := [*(names[at] for at in np.flatnonzero(is_emptied)), *unread]:
        files = files_of(context.per_image(boxes & is_gone) > 0).union(*unread.values())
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
