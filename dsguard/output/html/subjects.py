"""What each finding is about: its row, and through that its image, its splits and its classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.report import Finding, Subject
from dsguard.core.schemas import TableName
from dsguard.rules.context import Context


def find_subjects(context: Context, findings: Sequence[Finding]) -> Iterator[Subject | None]:
    """For findings that know only their place: the one record that stands there, or else their image."""
    records = context.data.records_at({(each.file, each.line, each.pointer) for each in findings})
    paths = context.data.images["path"].to_pylist() if findings else ()
    by_path = {path: row for row, path in enumerate(paths) if path}
    for each in findings:
        found = records[each.file, each.line, each.pointer]
        image = by_path.get(each.image, context.label_file_rows.get(each.file))
        yield Subject(*found[0]) if len(found) == 1 else None if image is None else Subject(TableName.IMAGES, image)


def rows_of(subject: Subject) -> list[int]:
    return [subject.row] if subject.partner in (None, NO_ROW) else [subject.row, subject.partner]


class Facets:
    """The splits and the classes that the page's filters know a finding by."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._splits_of_file: defaultdict[str | None, list[str]] = defaultdict(list)
        label_files = ((each.split, file) for file, each in data.source.label_files.items() if each.split)
        for split, file in (*label_files, *data.source.split_files):
            self._splits_of_file[file].append(split)

    def image_of(self, table: str, row: int) -> int:
        return int(self._data.owner_rows(TableName(table), np.array([row]))[0])

    def splits_of_image(self, image: int) -> list[str]:
        split, others = (self._data.images[name][image].as_py() for name in ("split", "other_splits"))
        return [split, *(others or ())] if split else []

    def class_of(self, table: str, row: int) -> str | None:
        if table == TableName.CATEGORIES:
            name: str | None = self._data.categories["name"][row].as_py()
            return name
        position = self._data.class_rows[row] if table == TableName.ANNOTATIONS else NO_ROW
        return None if position == NO_ROW else self._data.class_names[position]

    def splits(self, finding: Finding, subject: Subject | None) -> tuple[str, ...]:
        images = [self.image_of(subject.table, row) for row in rows_of(subject)] if subject else []
        names = [name for image in images if image != NO_ROW for name in self.splits_of_image(image)]
        return tuple(dict.fromkeys(names or self._splits_of_file.get(finding.file, [])))

    def classes(self, finding: Finding, subject: Subject | None) -> tuple[str, ...]:
        names = [self.class_of(subject.table, row) for row in rows_of(subject)] if subject else []
        names += [finding.suggestion.class_name] if finding.suggestion else []
        return tuple(dict.fromkeys(filter(None, names)))
