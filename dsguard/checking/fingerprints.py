"""What makes a finding the same finding in a later run.

Users store fingerprints in baselines, so a change to what goes into one turns their known faults into new ones.
Nothing may depend on a record's position, on how many records share a fault, or on where the dataset lies. The
phrases of `Oddities` and of a YOLO config's faults are their `content`, so rewording one is such a change.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.faults import Fault
from dsguard.core.files import base_name
from dsguard.core.schemas import STATED, TableName
from dsguard.rules.context import Context
from dsguard.rules.registry import Hits

Trait = Callable[[Context, Hits], Sequence[str]]
"""One part of an identity, for each row."""


class Fingerprints:
    """Equal faults are numbered, so that a second one is not taken for the first."""

    def __init__(self, taken: Counter[str] | None = None) -> None:
        self._taken = Counter(taken)

    def peek(self, identity: str) -> str:
        return xxhash.xxh3_128_hexdigest(f"{identity}\0{self._taken[identity]}".encode(errors="surrogatepass"))

    def take(self, identity: str) -> str:
        fingerprint = self.peek(identity)
        self._taken[identity] += 1
        return fingerprint

    def copy(self) -> "Fingerprints":
        return Fingerprints(self._taken)


def _portable(path: str) -> str:
    """The way to a file outside the root differs from one machine to the next."""
    return base_name(path) if path.startswith(("../", "/")) or ":/" in path else path


def _texts(table: pa.Table, column: str, rows: Rows) -> list[str]:
    values = table[column].take(columns.row_numbers(rows)).to_pylist()
    return ["" if value is None else str(value) for value in values]


def _column(name: str) -> Trait:
    return lambda context, hits: _texts(context.data.table(hits.table), name, hits.rows)


def _numbers(*names: str) -> Trait:
    def trait(context: Context, hits: Hits) -> list[str]:
        table, template = context.data.table(hits.table), " ".join(["%.10g"] * len(names))
        values = (columns.floats(table[name])[hits.rows].tolist() for name in names)
        return [template % row for row in zip(*values, strict=True)]

    return trait


def _table(context: Context, hits: Hits) -> list[str]:
    return [hits.table.value] * len(hits.rows)


def _case(context: Context, hits: Hits) -> list[str]:
    return [hits.kind] * len(hits.rows)


def _file(context: Context, hits: Hits) -> list[str]:
    """A background image has no label file, and stands for itself."""
    data = context.data
    files = _texts(data.table(hits.table), "file", hits.rows)
    images = files if all(files) else _texts(data.images, "path", data.owner_rows(hits.table, hits.rows))
    return [_portable(file or image) for file, image in zip(files, images, strict=True)]


def _image(context: Context, hits: Hits) -> list[str]:
    """Its stated name, where a file holds more images than one."""
    data = context.data
    rows = data.owner_rows(hits.table, hits.rows)
    if not data.source.pairs_by_name:
        rows = np.where(columns.lookup(columns.flags(data.images["background"]), rows, False), rows, NO_ROW)
    return _texts(data.images, "file_name", rows)


def _class(context: Context, hits: Hits) -> list[str]:
    data = context.data
    return _texts(data.categories, "name", data.category_rows[hits.rows])


def _trained_class(context: Context, hits: Hits) -> list[str]:
    """After `--map`: the first box of a class may be of any that were merged into it."""
    if hits.table is TableName.CATEGORIES:
        return _texts(context.data.categories, "name", hits.rows)
    return [context.labelling.names[label] for label in context.labelling.labels[hits.rows].tolist()]


def _files_covered(context: Context, hits: Hits) -> list[str]:
    """One finding stands for all of them, and one more file with the fault is news."""
    files = columns.codes(context.data.annotations["file"].take(columns.row_numbers(hits.affected_rows)))[1]
    return ["\n".join(sorted(files))] * len(hits.rows)


def _shapes_compared(context: Context, hits: Hits) -> list[str]:
    """Unless they are mixed within one file, YOLO's shapes are compared over the whole dataset."""
    return [""] * len(hits.rows) if context.data.format == "yolo" and not hits.kind else _file(context, hits)


_BOX = _numbers(*STATED)

# A record's own id is left out: labelling tools number the records afresh with each export.
_RECORD: dict[TableName, tuple[Trait, ...]] = {
    TableName.ANNOTATIONS: (_file, _image, _class, _BOX, _column("unknown_image"), _column("unknown_category")),
    TableName.IMAGES: (_file, _image),
    TableName.CATEGORIES: (_file, _column("name")),
}

# These rules report a class, a file or a pair at one of its records, and which one is a matter of order.
_GROUP: dict[str, tuple[Trait, ...]] = {
    **dict.fromkeys(("class-missing-from-train", "rare-class", "suspicious-crowd", "unused-class"), (_trained_class,)),
    "similar-class-names": (_trained_class, _case),
    "duplicate-id": (_file, _table, _column("id"), _column("text_id")),
    "unsafe-id": (_file, _table),
    "zero-annotation-id": (_file,),
    "nonstandard-syntax": (_case,),
    "wrong-box-convention": (_files_covered,),
    "mixed-shapes": (_shapes_compared,),
    "conflicting-labels": (_file, _image, _BOX),
    "duplicate-image": (_column("split"), _column("digest")),
}


# The file that these point at is the first of several, or their common folder.
_OF_NO_FILE = ("empty-dataset", "num-classes-mismatch")


def _traits(rule: str, hits: Hits) -> tuple[Trait, ...]:
    record = _RECORD[hits.table]
    match rule:
        case "bad-area" if hits.spoils is not None:  # a habit of the whole file
            return _file, _case
        case "bad-area":
            return *record, _numbers("area")
        case "missing-field":
            return *record, _case
        case "size-mismatch":
            return *record, _numbers("declared_width", "declared_height")
    return _GROUP.get(rule, record)


def identities(context: Context, rule: str, found: Hits | Fault) -> list[str]:
    """For each finding, all that its fingerprint covers."""
    if isinstance(found, Fault):
        file = "" if rule in _OF_NO_FILE else _portable(found.file or "")
        return ["\0".join((rule, file, " ".join(found.content.split())))]
    traits = (trait(context, found) for trait in _traits(rule, found))
    return list(map("\0".join, zip(repeat(rule), *traits)))
