"""From files that each list many images' boxes, by a class's name or number, to a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns, schemas
from dsguard.core.boxes import BoxFormat
from dsguard.core.columns import NO_ROW, Floats, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import IMAGE_SUFFIXES, Storage, base_name, folded, is_image_name, join, parent, stem
from dsguard.core.roles import DEFAULT_SPLIT, folder_split
from dsguard.core.source import LabelFile
from dsguard.formats.base import Tree
from dsguard.formats.common import box_layouts
from dsguard.formats.common.class_lists import ClassList, classes_of
from dsguard.images.index import ImageIndex, is_label_image

ONE_CLASS = "object"
"""Of boxes that have no class."""
_IMAGES_TO_MEASURE = 200
_HEADER_BYTES = 1 << 17


class Part(NamedTuple):
    """What one file holds. The tables have only some of their columns, and `annotations.image` is a row of `images`."""

    path: str
    images: pa.Table
    annotations: pa.Table
    stated: Floats
    """A column for each box."""
    layouts: tuple[BoxFormat, ...]
    """Those that the file's own names for the four numbers allow."""
    label_rows: Rows
    labels: list[str]
    declared: ClassList | None = None


def split_of(tree: Tree, path: str) -> str | None:
    if tree.manifest and base_name(parent(path)) in tree.manifest.splits:
        return base_name(parent(path))
    return folder_split(join(parent(path), stem(path))) or tree.root_split


def image_suffixes(tree: Tree) -> dict[str, str]:
    """By stem."""
    paths = tree.image_listing.files(*IMAGE_SUFFIXES)
    return {folded(stem(path)): path[path.rindex(".") :] for path in paths if not is_label_image(path)}


def with_image_suffixes(data: Dataset, tree: Tree) -> Dataset:
    """An image's id is its name without the suffix. One that has no file gets the usual suffix."""
    names = data.images["file_name"].to_pylist()
    if all(map(is_image_name, names)):
        return data
    suffixes = image_suffixes(tree)
    [(usual, _)] = Counter(suffixes.values() or [".jpg"]).most_common(1)

    def whole(name: str) -> str:
        last = base_name(name.replace("\\", "/"))
        return name if is_image_name(name) else name + suffixes.get(folded(last), "" if "." in last else usual)

    return data.with_images(file_name=list(map(whole, names)))


def assemble(tree: Tree, files: Mapping[str, str | None], parts: Sequence[Part], faults: list[Diagnostic]) -> Dataset:
    """Its boxes have no numbers until `with_boxes_of`."""
    images, annotations, first_image = [], [], 0
    categories, category_rows, unknown, remarks = _categories(parts)
    for part, category, unknown_category in zip(parts, category_rows, unknown, strict=True):
        own = {
            "file": [part.path],
            **({} if "split" in part.images.column_names else {"split": [files[part.path] or DEFAULT_SPLIT]}),
        }
        images.append(_with_constants(part.images, own))
        table = _with_constants(part.annotations, {"file": [part.path]})
        table = columns.with_columns(table, image=columns.integers(table["image"]) + first_image)
        table = table.append_column("category", columns.row_numbers(category[part.label_rows]))
        if any(unknown_category):
            texts = columns.to_arrow(unknown_category, columns.TEXT).take(columns.row_numbers(part.label_rows))
            table = table.append_column("unknown_category", texts)
        annotations.append(table)
        first_image += len(part.images)
    # A file with no rows is still a split.
    label_files = {part.path: LabelFile(None if len(part.images) else files[part.path], {}) for part in parts}
    data = tree.dataset(
        columns.stack_tables(schemas.IMAGES, images),
        columns.stack_tables(schemas.ANNOTATIONS, annotations),
        categories,
        sorted(faults, key=lambda fault: (fault.file, fault.line or 0)),
        remarks=remarks,
        label_files=label_files,
    )
    return with_image_suffixes(data, tree)


def _with_constants(table: pa.Table, texts: Mapping[str, Sequence[str]]) -> pa.Table:
    for name, text in texts.items():
        table = table.append_column(name, columns.repeated(text, np.zeros(len(table), np.int32)))
    return table


def _categories(parts: Sequence[Part]) -> tuple[pa.Table, list[Rows], list[list[str | None]], list[str]]:
    """The table. For each part's labels, their rows in it, and those that have none. Then the remarks."""

    def key(part: Part) -> tuple[tuple[int, str], ...]:
        return tuple(part.declared.names.items()) if part.declared else ()

    groups: defaultdict[object, list[Part]] = defaultdict(list)
    for part in parts:
        groups[key(part)].append(part)
    records, remarks, row_of = list[dict[str, Any]](), list[str](), {}
    for group in groups.values():
        classes = classes_of({label for part in group for label in part.labels}, group[0].declared)
        row_of[key(group[0])] = {label: row + len(records) for label, row in classes.rows.items()}
        records += classes.records
        remarks += classes.remarks
    rows: list[Rows] = [
        np.array([row_of[key(part)].get(label, NO_ROW) for label in part.labels], np.int32) for part in parts
    ]
    unknown = [
        [None if row != NO_ROW else label for label, row in zip(part.labels, own, strict=True)]
        for part, own in zip(parts, rows, strict=True)
    ]
    return columns.table_of_records(schemas.CATEGORIES, records), rows, unknown, remarks


def with_stated_boxes(data: Dataset, stated: Floats, box_format: BoxFormat) -> Dataset:
    data = data.with_annotations(**dict(zip(schemas.STATED, stated, strict=True))).with_source(box_format=box_format)
    return data if box_format.normalised else data.with_corners()


def stated_in(parts: Iterable[Part]) -> Floats:
    return np.hstack([np.empty((4, 0)), *(part.stated for part in parts)])


def with_boxes_of(data: Dataset, tree: Tree, parts: Sequence[Part]) -> Dataset:
    """Decides their unit and their layout, unless dsguard wrote them."""
    stated, remarks = stated_in(parts), list[str]()
    is_ours = tree.manifest is not None and tree.manifest.format == data.format
    if normalised := not is_ours and box_layouts.are_fractions(stated):
        remarks.append(box_layouts.READ_AS_FRACTIONS)
    kinds = list(dict.fromkeys(part.layouts for part in parts if len(part.annotations)))
    kind_of_box = np.repeat(
        [kinds.index(p.layouts) if len(p.annotations) else 0 for p in parts], [len(p.annotations) for p in parts]
    )
    first = None
    for kind, layouts in enumerate(kinds):
        layout = tree.options.box_layout or layouts[0]
        if layouts[1:] and not (tree.options.box_layout or is_ours):
            rows = np.flatnonzero(kind_of_box == kind)
            sizes, areas = _sizes(data, tree)[:, data.image_rows[rows]], columns.floats(data.annotations["area"])[rows]
            layout, remark = box_layouts.choose_layout(
                layouts, stated[:, rows], sizes, areas, data.image_rows[rows], normalised
            )
            remarks.append(remark)
        if layout != (first := first or layout):
            stated[:, kind_of_box == kind] = box_layouts.restated(stated[:, kind_of_box == kind], layout, first)
    box_format = replace(first or data.source.box_format, normalised=normalised)
    return with_stated_boxes(data, stated, box_format).with_remarks(*remarks)


def _sizes(data: Dataset, tree: Tree) -> Floats:
    """Each image's declared size. If none has one, the real sizes of some. NaN for the others."""
    sizes = np.array(data.image_sizes("declared"))
    sizes = np.where(sizes > 0, sizes, np.nan)
    if tree.options.labels_only or not np.isnan(sizes).all():
        return sizes
    index, rows = ImageIndex(tree.image_listing), np.unique(data.image_rows)
    rows = rows[:: len(rows) // _IMAGES_TO_MEASURE + 1]
    images = columns.take(data.images.select(["file", "file_name", "listed_path"]), rows).to_pylist()
    for row, image in zip(rows.tolist(), images, strict=True):
        beside = join(parent(image["file"]), image["file_name"])
        named = index.with_name(base_name(beside), parent(beside))
        if path := image["listed_path"] or (beside if beside in named else named[0] if len(named) == 1 else None):
            sizes[:, row] = _measured(data.source.storage, path)
    return sizes


def _measured(storage: Storage, path: str) -> tuple[float, float]:
    """From the header alone. An image that EXIF turns may have been labelled either way up."""
    from PIL import ExifTags

    from dsguard.images.decoding import open_image

    with suppress(Exception):  # decoders raise all sorts, and the scan of the images will say what is wrong
        image = open_image(storage.read(path, 0, _HEADER_BYTES))
        is_turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in schemas.QUARTER_TURNS
        return (max(image.size), max(image.size)) if is_turned else image.size
    return np.nan, np.nan
