"""Telling text label files apart by their rows, because folder names mislead."""

import re
from collections import Counter
from enum import StrEnum

from dsguard.formats.common.text import parse_number, sniff

_ROWS_TO_JUDGE = 8
_CALIBRATION_KEY = re.compile(r"\w+:|R_rect|Tr_\w+")


class RowKind(StrEnum):
    KITTI = "KITTI labels"
    TRACKING = "KITTI tracking labels, which hold a whole sequence in each file"
    YOLO = "YOLO labels"
    CALIBRATION = "calibration"


def kind_of_rows(head: bytes) -> RowKind | None:
    """What most of a file's first rows are. None for an empty file, and for any other text."""
    rows = [line.split() for line in sniff(head).splitlines() if line.strip()][:_ROWS_TO_JUDGE]
    votes = Counter(filter(None, map(_kind_of_row, rows)))
    return votes.most_common(1)[0][0] if votes else None


def _kind_of_row(fields: list[str]) -> RowKind | None:
    numbers = [parse_number(field) for field in fields]
    words = [position for position, number in enumerate(numbers) if number is None]
    if _CALIBRATION_KEY.fullmatch(fields[0]) and words == [0] and len(fields) > 1:
        return RowKind.CALIBRATION
    if words == [2] and len(fields) in (17, 18):
        return RowKind.TRACKING
    if words[:1] == [0]:
        # Rows that were written with no line break between them are long, and still KITTI's.
        is_mostly_numbers = len(fields) >= 15 and len(words) <= max(6, len(fields) // 10)
        return RowKind.KITTI if is_mostly_numbers and len(fields) - len(words) >= 14 else None
    if words or len(fields) < 5:
        return None
    # A class may be a number in KITTI too. Its box is in pixels, where a YOLO polygon stays within 1.
    in_pixels = any((number or 0) > 2 for number in numbers[4:8])
    if len(fields) in (15, 16) and in_pixels and abs(numbers[1] or 0) <= 1:
        return RowKind.KITTI
    return RowKind.YOLO if (numbers[0] or 0.0).is_integer() else None
