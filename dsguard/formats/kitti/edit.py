"""Repairing and copying KITTI rows as they stand."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.edits import SetBox
from dsguard.formats.common import label_folders
from dsguard.formats.common.editing import RowEditor
from dsguard.formats.common.text import UnreadableError, parse_number, read_text, write_text
from dsguard.formats.kitti.fields import BOX
from dsguard.formats.kitti.write import decimal


class KittiEditor(RowEditor):
    def with_class(self, name: str, fields: list[str]) -> list[str]:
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
