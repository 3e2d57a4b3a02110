"""Reading a table that has a row for each box."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dsguard.core import columns, schemas
from dsguard.core.boxes import BoxFormat
from dsguard.core.columns import NO_ROW, BoolArray, Floats, Rows
from dsguard.core.files import Storage, is_image_name
from dsguard.core.kernels import pc
from dsguard.core.wording import number
from dsguard.formats.base import Tree
from dsguard.formats.coco.lenient import shown
from dsguard.formats.coco.records import encode
from dsguard.formats.common import sheets
from dsguard.formats.common.box_tables import ONE_CLASS, Part
from dsguard.formats.common.sheet_numbers import Cells, Numbers, numbers_in
from dsguard.formats.common.sheets import Header, Sheet
from dsguard.formats.common.text import UnreadableError
from dsguard.storage import read_each

_PIECE = r"([^\s,;()\[\]]+)"
_LIST_OF_FOUR = r"^[\s(\[]*" + r"[\s,;]+".join(_PIECE.replace("(", f"(?P<n{at}>", 1) for at in range(4)) + r"[\s)\]]*$"
_EMPTY_LIST = r"(?i)^[\s(\[]*(nan|none|null)?[\s)\]]*$"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})([.,]\d{1,20})?", re.ASCII)
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}


class Attribute(NamedTuple):
    name: str
    read: Callable[[str], Any]
    """From a cell that is not empty. None leaves the attribute out."""


class BoxColumns(NamedTuple):
    """Where a table has what, as positions among its columns."""

    header: Header
    image: int
    box: tuple[int, ...]
    """Four columns, or one that holds a list."""
    layouts: tuple[BoxFormat, ...]
    label: int | None = None
    size: tuple[int, ...] = ()
    split: int | None = None
    crowd: int | None = None
    area: int | None = None
    attributes: Mapping[int, Attribute] = {}
    names: tuple[str, ...] = ()
    """Of the first few images."""
    is_assumed: bool = False
    """The table has no header."""


class ReadSheet(NamedTuple):
    part: Part
    sheet: Sheet
    rows: Rows
    """The sheet's row of each annotation."""
    classes_without_boxes: int
    """Rows that tag a whole image, such as `No finding`."""
    decimal_comma_line: int | None


def value_of(text: str) -> Any:
    """As JSON would hold it. `007` stays text."""
    if _PLAIN_NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdecimal() else float(text.replace(",", "."))
    return {"true": True, "false": False}.get(text.lower(), text)


def flag_of(text: str) -> bool | None:
    return _FLAGS.get(text.lower())


def recognised(
    tree: Tree, columns_of: Callable[[Storage, str], BoxColumns | None]
) -> Iterator[tuple[str, BoxColumns | UnreadableError | None]]:
    """What `columns_of` makes of each table."""

    def attempt(path: str) -> BoxColumns | UnreadableError | None:
        try:
            return columns_of(tree.storage, path)
        except UnreadableError as error:
            return error

    paths = [path for paths in tree.candidates(*sheets.SUFFIXES).values() for path in paths]
    return zip(paths, read_each(tree.storage, attempt, paths), strict=True)


def stated_images(columns_of: Callable[[Storage, str], BoxColumns | None], storage: Storage, path: str) -> list[str]:
    names = found.names if (found := columns_of(storage, path)) else ()
    return [name + suffix for name in names for suffix in ([""] if is_image_name(name) else [".jpg", ".png"])]


def _box_cells(sheet: Sheet, found: BoxColumns) -> list[Cells]:
    cells = [sheet.cells.column(at) for at in found.box]
    if cells[1:]:
        return cells
    pieces, name = pc.extract_regex(cells[0], _LIST_OF_FOUR), found.header.names[found.box[0]]
    is_wrong = ~columns.present(pieces) & ~columns.flags(pc.match_substring_regex(cells[0], _EMPTY_LIST))
    sheet.reject(is_wrong, lambda row: f"{name} is {shown(sheet.cell(found.box[0], row))}, which is not four numbers")
    return [pc.struct_field(pieces, at).cast(columns.TEXT).fill_null(columns.text_scalar("")) for at in range(4)]


def _first_rows(codes: Rows, among: BoolArray, count: int) -> Rows:
    """For each code, the first of these rows that has it, or `NO_ROW`."""
    firsts, rows = np.full(count, NO_ROW), np.flatnonzero(among)[::-1]
    firsts[codes[rows]] = rows
    return firsts


def _is_blank(codes: Rows, texts: list[str]) -> BoolArray:
    blank: BoolArray = codes == (texts.index("") if "" in texts else NO_ROW)
    return blank


@np.errstate(all="ignore")
def _are_box_sides(sizes: Floats, boxes: Floats, layouts: tuple[BoxFormat, ...]) -> bool:
    """Many tables give the box's width and height beside its corners, under the usual names of the image's."""
    a, b, c, d = boxes
    fits = ((np.abs(sizes - each.sides((a, b, c, d))) <= 1).all(axis=0) for each in layouts)
    return any(each.sum() > 0.9 * np.isfinite(a).sum() and (boxes[:2, each] > 1).any() for each in fits)


def _image_sizes(sheet: Sheet, sizes: Floats, images: Rows, count: int) -> Floats:
    """Of each image, from the first row that gives it. A row that gives another is rejected."""
    is_given = ~np.isnan(sizes).any(axis=0)
    firsts = _first_rows(images, is_given & sheet.is_read, count)
    own = np.array([columns.lookup(side, firsts, np.nan) for side in sizes])

    def why(row: int) -> str:
        here, there = ("x".join(map(number, sizes[:, at])) for at in (row, firsts[images[row]]))
        return f"its image is {here} here, and {there} in line {sheet.line[firsts[images[row]]]}"

    sheet.reject(is_given & (sizes != own[:, images]).any(axis=0), why)
    return own


def attributes_json(sheet: Sheet, attributes: Mapping[int, Attribute], rows: Rows) -> pa.Array:
    """The `extra` column. Each distinct cell is encoded once."""
    members, text = [], columns.text_scalar
    for at, (name, read) in attributes.items():
        codes, texts = sheet.texts(at)
        values, start = (read(each) if each else None for each in texts), b"," + encode(name) + b":"
        encoded = [b"" if value is None else start + encode(value) for value in values]
        members.append(columns.to_arrow(encoded, columns.TEXT).take(columns.row_numbers(codes[rows])))
    joined = pc.binary_join_element_wise(*members, text(""))
    whole = pc.binary_join_element_wise(
        text('{"attributes":{'), pc.binary_replace_slice(joined, 0, 1, ""), text("}}"), text("")
    )
    return columns.only_where(columns.integers(pc.binary_length(joined)) > 0, whole)


def _by_cell(sheet: Sheet, at: int, rows: Rows, kind: pa.DataType, read: Callable[[str], Any]) -> pa.Array:
    codes, texts = sheet.texts(at)
    return columns.to_arrow([read(text) if text else None for text in texts], kind).take(
        columns.row_numbers(codes[rows])
    )


def _float_of(read: Callable[[str], Any], text: str) -> float | None:
    return float(value) if type(value := read(text)) in (int, float) else None


def _other_columns(sheet: Sheet, found: BoxColumns, rows: Rows) -> Iterator[tuple[str, pa.Array]]:
    if found.crowd is not None:
        yield "iscrowd", _by_cell(sheet, found.crowd, rows, pa.bool_(), flag_of)
    if found.area is not None:
        yield "area", _by_cell(sheet, found.area, rows, pa.float64(), partial(_float_of, value_of))
    for at, (name, read) in found.attributes.items():
        if name == "score":
            yield "score", _by_cell(sheet, at, rows, pa.float64(), partial(_float_of, read))
        elif name == "track_id":
            yield "track", _by_cell(sheet, at, rows, columns.TEXT, str)
    if found.attributes:
        yield "extra", attributes_json(sheet, found.attributes, rows)


def _rows_with_a_box(sheet: Sheet, numbers: Numbers, names: list[str], labels: Rows, has_label: BoolArray) -> BoolArray:
    """A class that is never given a box, such as `No finding`, is a tag of the whole image."""
    is_empty = numbers.is_empty[:4]
    has_box: BoolArray = ~np.logical_and.reduce(np.where(has_label, is_empty, np.isnan(numbers.values[:4])))
    sheet.reject(has_box & is_empty.any(axis=0), lambda row: f"it has no {names[is_empty[:, row].argmax()]}")
    sheet.reject(has_label & ~has_box & np.isin(labels, labels[has_box]), "it has a class and no box")
    return has_box


def _images(sheet: Sheet, found: BoxColumns, numbers: Numbers) -> tuple[pa.Table, Rows]:
    """Their table, and each row's image."""
    images, names = sheet.texts(found.image)
    sheet.reject(_is_blank(images, names), "it names no image")
    keys, splits, split_names = images, images, list[str]()
    if found.split is not None:  # one name in two splits is two images, or a leak
        splits, split_names = sheet.texts(found.split)
        sheet.reject(_is_blank(splits, split_names), "it names no split")
        keys = np.unique(images.astype(np.int64) * len(split_names) + splits, return_inverse=True)[1]
    count, (boxes, sizes) = int(keys.max(initial=NO_ROW)) + 1, np.split(numbers.values, [4])
    has_sizes = found.size and not _are_box_sides(sizes, boxes, found.layouts)
    sizes = _image_sizes(sheet, sizes, keys, count) if has_sizes else np.full((2, count), np.nan)
    # Only a row that was read makes an image, or one with all of its boxes unread would be trained on as background.
    firsts = np.sort(_first_rows(keys, sheet.is_read, count))
    firsts = firsts[firsts != NO_ROW]
    image_rows = np.full(count, NO_ROW)
    image_rows[keys[firsts]] = np.arange(len(firsts))
    width, height = (columns.nullable(side, np.isnan(side)) for side in sizes[:, keys[firsts]])
    own = {
        "file_name": columns.to_arrow(names, columns.TEXT).take(columns.row_numbers(images[firsts])),
        "line": sheet.line[firsts],
        "declared_width": width,
        "declared_height": height,
        **({"split": columns.repeated(split_names, splits[firsts])} if split_names else {}),
    }
    return columns.partial_table(schemas.IMAGES, own), image_rows[keys]


def read_boxes(storage: Storage, path: str, found: BoxColumns) -> ReadSheet:
    """A row with an image and no box says that the image has no objects."""
    sheet = sheets.read_sheet(storage, path, found.header)
    names = [found.header.names[at] for at in (*found.box * (4 // len(found.box)), *found.size)]
    numbers = numbers_in(sheet, [*_box_cells(sheet, found), *map(sheet.cells.column, found.size)], names)
    is_labelled = found.label is not None
    labels, classes = (np.zeros(len(sheet.line), int), [ONE_CLASS]) if found.label is None else sheet.texts(found.label)
    has_label = ~_is_blank(labels, classes) & is_labelled
    has_box = _rows_with_a_box(sheet, numbers, names, labels, has_label)
    sheet.reject(has_box & ~has_label & is_labelled, "it has no class")
    images, image_rows = _images(sheet, found, numbers)

    rows = np.flatnonzero(sheet.is_read & has_box)
    is_used = np.bincount(labels[rows], minlength=len(classes)) > 0
    own = {"image": image_rows[rows], "line": sheet.line[rows], **dict(_other_columns(sheet, found, rows))}
    part = Part(
        path,
        images,
        columns.partial_table(schemas.ANNOTATIONS, own),
        numbers.values[:4] if len(rows) == len(has_box) else numbers.values[:4, rows],
        found.layouts,
        (np.cumsum(is_used) - 1)[labels[rows]],
        list(compress(classes, is_used)),
    )
    return ReadSheet(part, sheet, rows, int((sheet.is_read & has_label & ~has_box).sum()), numbers.decimal_comma_line)
