"""Repairing KITTI rows where they stand."""

from pathlib import Path
from typing import Any

from dsguard.core.boxes import Convention
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.formats.common import editing
from dsguard.formats.common.text import parse_number
from dsguard.formats.kitti.fields import BOX
from dsguard.formats.kitti.write import decimal


def edit(data: Dataset, edits: Edits, root: Path) -> None:
    editing.edit_rows(data, edits, root, _rewrite)


def _rewrite(fields: list[str], row: int, values: dict[str, Any]) -> list[str]:
    words = next(at for at, field in enumerate(fields) if at and parse_number(field) is not None)
    name, numbers = values.get("class", " ".join(fields[:words])), fields[words:]
    if "corners" in values:
        numbers[BOX] = map(decimal, editing.stated_as(Convention.XYXY, values["corners"]))
    return [name, *numbers]
