"""What each finding is about: its row, and through that its image, its splits and its classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.report import Finding, Subject
from dsguard.core.schemas import TableName

_Place = tuple[str | None, int | None, str | None]
_LAST_INDEX = re.compile(r"/(\d{1,9})$")


def find_subjects(data: Dataset, findings: Sequence[Finding]) -> list[Subject | None]:
    """For findings that know only their place: the record that stands there, or else their image."""
    if not findings:
        return []
    records = {place: subject for table in TableName for place, subject in _records_at(data, table, findings).items()}
    paths, files = (data.images[name].to_pylist() for name in ("path", "file"))
    by_path = {path: Subject(TableName.IMAGES, row) for row, path in enumerate(paths) if path}
    is_labels, images_in = ~columns.flags(data.images["background"]), Counter(files)
    by_file = {
        file: Subject(TableName.IMAGES, row)
        for row, file in enumerate(files)
        if file and images_in[file] == 1 and is_labels[row] and not data.source.format.states_image_paths
    }
    return [
        records.get((each.file, each.line, each.pointer)) or by_path.get(each.image) or by_file.get(each.file)
        for each in findings
    ]


def _records_at(data: Dataset, name: TableName, findings: Sequence[Finding]) -> dict[_Place, Subject]:
    """A place that several records share, as in XML on one line, points at none of them."""
    table = data.table(name)

    def among(column: str, wanted: set[str | None]) -> BoolArray:
        codes, texts = columns.codes(table[column])
        return columns.lookup(np.array([text in wanted for text in texts], bool), codes, False)

    lines = [each.line for each in findings if each.line]
    indexes = [int(found[1]) for each in findings if (found := _LAST_INDEX.search(each.pointer or ""))]
    is_near = np.isin(columns.integers(table["line"]), lines) | np.isin(columns.integers(table["index"]), indexes)
    is_near |= among("pointer", {each.pointer for each in findings})
    rows = np.flatnonzero(is_near & among("file", {each.file for each in findings}))
    places = [origin[:3] for origin in data.locations(name, rows)]
    sharing = Counter(places)
    pairs = zip(places, rows.tolist(), strict=True)
    return {place: Subject(name, row) for place, row in pairs if sharing[place] == 1 and any(place[1:])}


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

    def classes(self, subject: Subject | None) -> tuple[str, ...]:
        names = [self.class_of(subject.table, row) for row in rows_of(subject)] if subject else []
        return tuple(dict.fromkeys(filter(None, names)))
