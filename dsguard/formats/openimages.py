"""Open Images: tables of boxes as fractions of the image, with classes as codes that another table names."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from dsguard.core import columns, schemas
from dsguard.core.boxes import XYXY, BoxFormat
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import Storage, base_name, folded, stem
from dsguard.core.roles import DEFAULT_SPLIT
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, Tree
from dsguard.formats.common import box_sheets, box_tables, label_folders, sheets
from dsguard.formats.common.box_sheets import Attribute, BoxColumns, flag_of, value_of
from dsguard.formats.common.box_tables import Part
from dsguard.formats.common.class_lists import ClassList
from dsguard.formats.common.json_values import encode
from dsguard.formats.common.sheets import Header, Sheet, key_of
from dsguard.formats.common.text import DECIMAL_COMMAS, UnreadableError

_FRACTIONS = BoxFormat("xyxy", normalised=True)
_NEEDED = ("imageid", "labelname", "xmin", "ymin", "xmax", "ymax")
_BOX_FILE, _DESCRIPTIONS = re.compile(r"annotations-bbox", re.I), re.compile(r"class.?descriptions", re.I)
_MOST_UNUSED_CLASSES = 1000
"""600 classes have boxes. The list of all 20,000 is a dictionary, and no head's classes."""
_OTHER_LABELS = {"maskpath": "mask-files", "labelname1": "relationship-files", "labelname": "image-label-files"}


def _unless(dummy: int) -> Callable[[str], Any]:
    return lambda text: None if (value := value_of(text)) == dummy else value


_ATTRIBUTES = {
    "source": Attribute("source", str),
    "confidence": Attribute("score", _unless(1)),
    **{f"is{flag}": Attribute(flag, flag_of) for flag in ("occluded", "truncated", "depiction", "inside")},
}


def is_box_header(header: Header) -> bool:
    return set(map(key_of, header.names)).issuperset(_NEEDED)


def _header(storage: Storage, path: str) -> tuple[Header, list[sheets.Row]] | None:
    """Every table but the class descriptions has an `ImageID`."""
    for separator, rows in sheets.openings(storage, path, r"image[\W_]*id"):
        for at, row in enumerate(rows):
            if "imageid" in map(key_of, row.cells):
                return Header(separator, row.cells, row.last_line), rows[at + 1 :]
    return None


def _columns_of(storage: Storage, path: str) -> BoxColumns | None:
    if not ((found := _header(storage, path)) and is_box_header(header := found[0])):
        return None
    keys = list(map(key_of, header.names))
    image, label, *box = map(keys.index, _NEEDED)
    others = {key: at for at, key in enumerate(keys) if key and key not in (*_NEEDED, "isgroupof")}
    # -1 is "unknown" in every other column.
    attributes = {at: _ATTRIBUTES.get(key, Attribute(header.names[at], _unless(-1))) for key, at in others.items()}
    names = tuple(row.cells[image] for row in found[1] if row.cells[image:])
    crowd = header.position("isgroupof")
    return BoxColumns(header, image, tuple(box), (XYXY,), label, crowd=crowd, attributes=attributes, names=names)


def detect(tree: Tree) -> FormatMatch:
    tables = dict(box_sheets.recognised(tree, _columns_of))
    files = [path for path, found in tables.items() if isinstance(found, BoxColumns)]
    damaged = [path for path, found in tables.items() if isinstance(found, UnreadableError)]
    damaged = label_folders.named_like(damaged, files) + [path for path in damaged if _BOX_FILE.search(base_name(path))]
    evidence = Evidence.CONTENT if files else Evidence.NAME if damaged else Evidence.NONE
    return FormatMatch(evidence, {path: box_tables.split_of(tree, path) for path in sorted({*files, *damaged})})


def read(tree: Tree, found: FormatMatch) -> Dataset:
    parts, faults, unread = list[Part](), list[Diagnostic](), Counter[str]()
    for path in found.files:
        try:
            if (own := _columns_of(tree.storage, path)) is None:
                raise UnreadableError("has no header with ImageID, LabelName, XMin, XMax, YMin and YMax")
            part, sheet, _, tags, comma_line = box_sheets.read_boxes(tree.storage, path, own)
            parts.append(part)
            faults += sheet.faults + ([DECIMAL_COMMAS.fault(path, comma_line)] if comma_line else [])
            unread["classes-without-a-box"] += tags
        except UnreadableError as error:
            faults.append(error.fault(path))
    others = [path for path in tree.listing.files(*sheets.SUFFIXES) if path not in found.files]
    declared, codes = _descriptions(tree, others, {label for part in parts for label in part.labels}, faults)
    parts = [p._replace(labels=[codes.get(label, label) for label in p.labels], declared=declared) for p in parts]
    data = box_tables.assemble(tree, found.files, parts, faults)
    data = box_tables.with_stated_boxes(data, box_tables.stated_in(parts), _FRACTIONS)
    extras = {name: encode({"attributes": {"mid": code}}) for code, name in codes.items()}
    data = data.with_categories(extra=[extras.get(name) for name in data.categories["name"].to_pylist()])
    if not declared and any(name.startswith("/m/") for name in data.class_names):
        data = data.with_remarks("classes are named by their codes: put the class descriptions beside the boxes")
    for path in () if tree.only_file else others:
        data = _with_other_table(data, tree, path, found, unread)
    return _with_sizes(data, tree).with_inventory(unread=dict(unread))


def _descriptions(
    tree: Tree, paths: Sequence[str], used: set[str], faults: list[Diagnostic]
) -> tuple[ClassList | None, dict[str, str]]:
    """The classes, and the name of each code. Two codes with one name stay two classes."""
    found: list[tuple[str, dict[str, str]]] = []
    for path in filter(lambda path: _DESCRIPTIONS.search(base_name(path)), paths):
        try:
            separator = next((each.separator for each in sheets.openings(tree.storage, path)), ",")
            sheet = sheets.read_sheet(tree.storage, path, Header(separator, ["LabelName", "DisplayName"], 0))
        except UnreadableError as error:
            faults.append(error.fault(path))
            continue
        tree.used.add(path)
        pairs = ((sheet.cell(0, row), sheet.cell(1, row)) for row in range(len(sheet.line)))
        found.append((path, {code: name for code, name in pairs if name and key_of(code) != "labelname"}))
    if not found:
        return None, {}
    path, names = max(found, key=lambda each: (len(used.intersection(each[1])), -len(each[1])))
    if len(names) > _MOST_UNUSED_CLASSES:
        names = {code: name for code, name in names.items() if code in used or name in used}
    counts = Counter(names.values())
    names = {code: name if counts[name] == 1 else f"{name} ({code})" for code, name in names.items()}
    return ClassList(path, dict(enumerate(names.values()))), {
        code: name for code, name in names.items() if code != name
    }


def _with_other_table(data: Dataset, tree: Tree, path: str, found: FormatMatch, unread: Counter[str]) -> Dataset:
    try:
        if (header := (_header(tree.storage, path) or [None])[0]) is None:
            return data
        if kind := next((kind for key, kind in _OTHER_LABELS.items() if header.position(key) is not None), None):
            unread[kind] += 1
        elif header.position("subset", "rotation", "originalurl") is not None or sum(map(bool, header.names)) == 1:
            sheet = sheets.read_sheet(tree.storage, path, header, least_cells=2)
            data = _with_image_list(data, tree, sheet, found).with_diagnostics(sheet.faults)
        else:
            return data
    except UnreadableError as error:
        return data.with_diagnostics([error.fault(path)])
    tree.used.add(path)
    return data


def _with_image_list(data: Dataset, tree: Tree, sheet: Sheet, found: FormatMatch) -> Dataset:
    """The lists name millions of images, of which few are downloaded. One with no boxes counts if its file is there."""
    image, subset = sheet.header.position("imageid") or 0, sheet.header.position("subset")
    suffixes, names = box_tables.image_suffixes(tree), data.images["file_name"].to_pylist()
    row_of = {folded(stem(name)): row for row, name in enumerate(names)}
    codes, ids = sheet.texts(image)
    is_wanted = np.array([folded(each) in row_of or folded(each) in suffixes for each in ids], bool)
    rows = np.flatnonzero(is_wanted[codes])
    others = {
        at: Attribute(name, _unless(0))
        for at, name in enumerate(sheet.header.names)
        if name and at not in (image, subset)
    }
    extras = box_sheets.attributes_json(sheet, others, rows).to_pylist() if others else [None] * len(rows)
    files, splits, own_extras = (data.images[name].to_pylist() for name in ("file", "split", "extra"))
    added = {}
    for row, extra in zip(rows.tolist(), extras, strict=True):
        name, split = (
            ids[codes[row]],
            (subset is not None and sheet.cell(subset, row)) or box_tables.split_of(tree, sheet.path),
        )
        if (at := row_of.get(folded(name))) is None:
            place = {"file": sheet.path, "line": int(sheet.line[row]), "split": split or DEFAULT_SPLIT}
            added[name] = place | {"file_name": name + suffixes[folded(name)], "extra": extra}
        else:
            splits[at], own_extras[at] = found.files.get(files[at]) or split or splits[at], extra or own_extras[at]
    images = [columns.with_columns(data.images, split=splits, extra=own_extras)]
    images += [columns.table_of_records(schemas.IMAGES, list(added.values()))] if added else []
    return data.with_tables(images=columns.stack_tables(schemas.IMAGES, images))


def _stated_sizes(tree: Tree) -> Iterator[tuple[str, tuple[float, float]]]:
    """Datumaro and CVAT add `images.meta`, whose lines are an id, a height and a width."""
    for path in tree.listing.files("images.meta"):
        with suppress(UnreadableError):
            lines = re.findall(r"^([^#\n].*) (\d{1,9}) (\d{1,9})$", sheets.read_unicode(tree.storage, path), re.M)
            yield from ((name, (float(width), float(height))) for name, height, width in lines)


def _with_sizes(data: Dataset, tree: Tree) -> Dataset:
    if not (sizes := dict(_stated_sizes(tree))):
        return data
    own = [sizes.get(name.rpartition(".")[0], (None, None)) for name in data.images["file_name"].to_pylist()]
    return data.with_images(declared_width=[each[0] for each in own], declared_height=[each[1] for each in own])


OPEN_IMAGES = Format(
    "openimages",
    _FRACTIONS,
    detect=detect,
    read=read,
    stated_images=partial(box_sheets.stated_images, _columns_of),
    holds=Holds.CROWDS | Holds.ATTRIBUTES,
)
