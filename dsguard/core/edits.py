"""Repairs, as data: a rule says what should change, and a format's editor changes its own files to match."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import msgspec

from dsguard.core.schemas import TableName


class _Operation(msgspec.Struct, frozen=True, order=True, gc=False):
    pass


class ReplaceLine(_Operation, frozen=True):
    file: str
    line: int
    text: str
    """It may be several lines."""


class DropColumn(_Operation, frozen=True):
    file: str
    line: int
    column: int


class SetClassId(_Operation, frozen=True):
    row: int
    id: int


class SetClass(_Operation, frozen=True):
    row: int
    name: str


class MergeClass(_Operation, frozen=True):
    old: str
    new: str


class SetBox(_Operation, frozen=True):
    row: int
    corners: tuple[float, ...]
    normalises_points: bool = False
    """The row's polygon or keypoints are in pixels too."""


class AddBox(_Operation, frozen=True):
    image: int
    name: str
    corners: tuple[float, ...]


class FillField(_Operation, frozen=True):
    row: int
    field: Literal["area", "iscrowd"]


class SetImageSize(_Operation, frozen=True):
    row: int
    width: int
    height: int


class SetFileName(_Operation, frozen=True):
    row: int
    name: str


class ClearOrientation(_Operation, frozen=True):
    """Of an image's file."""

    row: int
    turns_pixels: bool


class Renumber(_Operation, frozen=True):
    table: TableName
    row: int


class RenumberAll(_Operation, frozen=True):
    table: TableName
    file: str


class AddInfo(_Operation, frozen=True):
    file: str


class CorrectPaths(_Operation, frozen=True):
    """In a config or a list."""

    file: str


class UnifyClasses(_Operation, frozen=True):
    """Give every label file the first one's class ids."""


class CountFromOne(_Operation, frozen=True):
    """Add 1 to the minimum of every box."""


class RemoveLine(_Operation, frozen=True):
    file: str
    line: int


class Unlist(_Operation, frozen=True):
    """Take an image off some splits' lists, and leave it on the others."""

    row: int
    splits: tuple[str, ...]


class Remove(_Operation, frozen=True):
    """An annotation, or an image with its annotations and its files."""

    table: TableName
    row: int


_Cause = ReplaceLine | DropColumn | SetClassId | ClearOrientation
_Label = MergeClass | SetClass | SetBox | AddBox
_Correction = FillField | SetImageSize | SetFileName | Renumber | RenumberAll | AddInfo
Edit = _Cause | _Label | _Correction | CorrectPaths | UnifyClasses | CountFromOne | RemoveLine | Unlist | Remove
"""Editors apply them in this order, so that an area follows its new box and nothing is edited after its removal."""


class Fix(NamedTuple):
    """A safe fix changes no label's meaning. An unsafe one loses or reinterprets data."""

    action: str
    """What is done, in the past tense."""
    edits: Callable[[int], Iterable[Edit]]
    """For the finding at a row, or at `NO_ROW` if it is located by file. A check counts fixes and never calls this."""
    is_safe: bool = True
    removes: bool = False
