"""The parts from which a rule builds its `identity`: what makes a finding at a row the same one in a later run.

Users store fingerprints in baselines, so a change to what goes into one turns their known faults into new ones.
No part may depend on a message, on a record's position, on how many records share a fault, or on where the dataset is.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import base_name
from dsguard.core.schemas import STATED, TableName
from dsguard.rules.context import Context

Part = Callable[[Context, Diagnostic], Sequence[str]]
"""One text for each row."""


def portable(path: str) -> str:
    """The way to a file outside the root differs from one machine to the next."""
    return base_name(path) if path.startswith(("../", "/")) or ":/" in path else path


def _texts(table: pa.Table, name: str, rows: Rows) -> list[str]:
    values = columns.take(table.select([name]), rows)[name].to_pylist()
    return ["" if value is None else str(value) for value in values]


def frozen(key: str) -> Part:
    """Tells one case of a rule from another."""
    return lambda context, found: [key] * len(found.rows)


def column(name: str) -> Part:
    return lambda context, found: _texts(context.data.table(found.table), name, found.rows)


def numbers(*names: str) -> Part:
    def part(context: Context, found: Diagnostic) -> list[str]:
        own = columns.take(context.data.table(found.table).select(names), found.rows)
        values = (columns.floats(own[name]).tolist() for name in names)
        template = " ".join(["%.10g"] * len(names))
        return [template % row for row in zip(*values, strict=True)]

    return part


box = numbers(*STATED)


def table(context: Context, found: Diagnostic) -> list[str]:
    return [found.table.value] * len(found.rows)


def file(context: Context, found: Diagnostic) -> list[str]:
    """A background image has no label file, and stands for itself."""
    data = context.data
    files = _texts(data.table(found.table), "file", found.rows)
    images = files if all(files) else _texts(data.images, "path", data.owner_rows(found.table, found.rows))
    return [portable(path or image) for path, image in zip(files, images, strict=True)]


def image(context: Context, found: Diagnostic) -> list[str]:
    """Its stated name, where a file holds more images than one."""
    data = context.data
    rows = data.owner_rows(found.table, found.rows)
    if not context.format.states_image_paths:
        rows = np.where(columns.lookup(columns.flags(data.images["background"]), rows, False), rows, NO_ROW)
    return _texts(data.images, "file_name", rows)


def trained_class(context: Context, found: Diagnostic) -> list[str]:
    """After `--map`: the first box of a class may be of any that were merged into it."""
    if found.table is TableName.CATEGORIES:
        return _texts(context.data.categories, "name", found.rows)
    return [context.labelling.names[label] for label in context.labelling.labels[found.rows].tolist()]


def _source_class(context: Context, found: Diagnostic) -> list[str]:
    return _texts(context.data.categories, "name", context.data.category_rows[found.rows])


_RECORD: dict[TableName, Sequence[Part]] = {
    TableName.ANNOTATIONS: (file, image, _source_class, box, column("unknown_image"), column("unknown_category")),
    TableName.IMAGES: (file, image),
    TableName.CATEGORIES: (file, column("name")),
}


def record(context: Context, found: Diagnostic) -> list[str]:
    """Without its own id: labelling tools number the records afresh with each export."""
    return list(map("\0".join, zip(*(part(context, found) for part in _RECORD[found.table]), strict=True)))


def boxes_of_image(context: Context, found: Diagnostic) -> list[str]:
    """In any order."""
    data = context.data
    owned = (zip(*(side[data.rows_by_image[row]] for side in data.stated_boxes), strict=True) for row in found.rows)
    return ["\n".join(sorted(" ".join(f"{number:.10g}" for number in each) for each in own)) for own in owned]
