"""Repairing and copying KITTI rows as they stand."""

from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.edits import AddBox, SetBox
from dsguard.formats.base import Ledger
from dsguard.formats.common import label_folders
from dsguard.formats.common.editing import RowEditor
from dsguard.formats.common.text import UnreadableError, parse_number, read_text, write_text
from dsguard.formats.kitti.fields import BOX
from dsguard.formats.kitti.write import decimal, label_row


class KittiEditor(RowEditor):
    def new_row(self, edit: AddBox) -> list[str]:
        """Loaders that make one array of a file need a score in every row, or in none."""
        row = label_row(edit.name, self.stated(edit.corners), {}, Ledger()).split()
        return [*row, "1.00"] if self._has_scores else row

    @cached_property
    def _has_scores(self) -> bool:
        return bool(self.data.annotations["score"].null_count * 2 < len(self.data.annotations))

    def with_class(self, row: int, name: str, fields: list[str]) -> list[str]:
        return [name, *fields[_name_length(fields) :]]

    def with_box(self, edit: SetBox, fields: list[str]) -> list[str]:
        first = _name_length(fields)
        fields[first + BOX.start : first + BOX.stop] = map(decimal, self.stated(edit.corners))
        return fields


def _name_length(fields: list[str]) -> int:
    return next(at for at, field in enumerate(fields) if at and parse_number(field) is not None)


def copy_labels(data: Dataset, root: Path) -> None:
    for path in columns.codes(data.images["calibration_file"])[1]:
        with suppress(UnreadableError):
            write_text(root / path, read_text(data.source.storage, path))
    label_folders.copy_label_files(data, root, partial(label_folders.kept_lines, data))
