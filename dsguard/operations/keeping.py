"""Leaving the findings marked `keep` alone, while other repairs move and change their records."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from dsguard.checking.fingerprints import Fingerprints
from dsguard.checking.inspection import Inspection
from dsguard.checking.review import parts_of, spots_of
from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.edits import Edit, Remove
from dsguard.core.schemas import TableName
from dsguard.operations.deciding import fixes_of


def unkept(inspection: Inspection) -> Iterator[Diagnostic]:
    kept = parts_of(inspection.review.kept.values())
    for found in (each.found for each in inspection.violations):
        if found not in kept:
            yield found
        elif not kept[found].all():
            yield found.only(~kept[found])


@np.errstate(all="ignore")
def spared_edits(inspection: Inspection) -> set[Edit]:
    """The kept findings' own repairs, which another finding may ask for too."""
    fixes = fixes_of(inspection.context, inspection.review.kept.values())
    return {edit for spot, fix in fixes.items() for edit in fix.edits(spot.row)}


def followed(before: Inspection, applied: Collection[Edit], after: Inspection) -> list[Decision]:
    """The decisions to keep, as they would be written for the data after these edits."""
    if not (kept := before.review.kept):
        return [each for each in before.decisions if each.is_kept]
    rules, fingerprints = {each.rule for each in kept}, Fingerprints()
    spots = list(spots_of(after.context, (each.found for each in after.violations if each.rule.name in rules)))
    at_row, identities = {(s.whole.case, s.whole.table, s.row): s for s in spots}, {s.identity for s in spots}
    new_rows = {
        table: _new_rows(before, applied, after.data, table) for table in {s.whole.table for s in kept.values()}
    }
    found = [each for each in before.decisions if each.is_kept and each not in kept]
    for decision, old in kept.items():
        case, table = old.whole.case, old.whole.table
        if old.row != NO_ROW and old.row not in new_rows[table]:
            continue
        new = None if old.row == NO_ROW else at_row.get((case, table, new_rows[table][old.row]))
        # Lines that have become readable shift the rows, so a record that has not changed is told by its content.
        if new and (new.identity == old.identity or old.identity not in identities):
            (file, line, pointer), old = new.place(after.context), new
            decision = msgspec.structs.replace(decision, file=file, line=line, pointer=pointer)
        found.append(msgspec.structs.replace(decision, fingerprint=fingerprints.take(old.identity)))
    return found


def _new_rows(before: Inspection, applied: Collection[Edit], after: Dataset, table: TableName) -> dict[int, int]:
    """By old row. Within a file, the records that are left keep their order, and added ones come after them."""

    def removed(name: TableName) -> BoolArray:
        rows = [edit.row for edit in applied if isinstance(edit, Remove) and edit.table is name]
        return columns.chosen(rows, len(before.data.table(name)))

    is_gone = removed(table)
    if table is TableName.ANNOTATIONS:
        is_gone |= before.context.of_images(removed(TableName.IMAGES))
    old, new = (
        _by_file(before.data, table, ~is_gone),
        _by_file(after, table, columns.chosen(None, len(after.table(table)))),
    )
    return {row: new_row for key, rows in old.items() for row, new_row in zip(rows, new[key], strict=False)}


def _by_file(data: Dataset, table: TableName, among: BoolArray) -> defaultdict[object, list[int]]:
    """Ignore regions apart, since a box is added before them. A background image stands for itself."""
    files, rows = data.table(table)["file"].to_pylist(), defaultdict[object, list[int]](list)
    kinds = data.is_region.tolist() if table is TableName.ANNOTATIONS else [None] * len(files)
    if table is TableName.IMAGES and not data.source.format.states_image_paths:
        files = [path or file for path, file in zip(data.images["path"].to_pylist(), files, strict=True)]
    for row in np.flatnonzero(among).tolist():
        rows[files[row], kinds[row]].append(row)
    return rows
