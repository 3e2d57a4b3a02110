"""Choosing what is written: the valid records, under the user's classes."""

from collections import Counter, defaultdict

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.checking.inspection import Inspection, Violation
from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import CheckOptions, WriteOptions
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted
from dsguard.formats import FORMATS
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.common.adapting import as_regions, portable
from dsguard.rules.context import Context
from dsguard.rules.labels import unlisted_class
from dsguard.rules.paths import missing_label_file
from dsguard.rules.records import JOINED_ROWS, UNREAD_RECORD, unreadable_file

ANY_SIDE = 1_000_000
_CATEGORY_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


def is_invalid(violation: Violation) -> bool:
    """Whether it leaves a file or a record that cannot be written truthfully."""
    return violation.invalidates_records and violation.rule is not unlisted_class


def select(inspection: Inspection, writer: Writer, options: WriteOptions, ledger: Ledger) -> Dataset:
    """The valid and wanted records in full, with one category for each class of the output."""
    data, labelling = inspection.data, inspection.labelling
    images = ~inspection.invalid(TableName.IMAGES)
    valid = ~inspection.invalid(TableName.ANNOTATIONS) & columns.lookup(images, data.image_rows, False)
    unwanted_regions = (data.is_region | labelling.regions) & (options.ignore_regions == "drop")
    unlisted = labelling.dropped & ~labelling.regions
    cases = Counter(found.case for found in data.source.diagnostics)
    joined = sum(
        len(f.values["rows"].splitlines()) for f in data.source.diagnostics if f.case is JOINED_ROWS and f.values
    )
    ledger.lose("unreadable-files", cases[unreadable_file])
    ledger.lose("invalid-images", (~images).sum())
    ledger.lose("invalid-annotations", (~valid & ~unlisted).sum() + cases[UNREAD_RECORD] + joined)
    ledger.lose("unread-label-files", data.inventory.unread_label_files)
    ledger.lose("unlisted-boxes", unlisted.sum())
    ledger.lose("ignore-regions", (valid & unwanted_regions).sum())
    ledger.lose("frames-without-label-files", cases[missing_label_file])
    ledger.lose("unlabelled-images", len(data.inventory.unlabelled_images))

    kept = valid & ~unlisted & ~unwanted_regions
    data = data.with_images(source_row=np.arange(len(images))).with_annotations(source_row=np.arange(len(kept)))
    selected = _with_sizes(data.select(images, kept), writer, options, ledger)
    selected = selected.with_details(shapes=writer.holds_shapes or options.shapes != "box")
    ledger.change("rotated-boxes", selected.is_rotated.sum())
    selected = _with_regions(selected.with_rotations_as_polygons(), labelling.regions[kept], ledger)
    for kind, count in selected.inventory.unread.items():
        ledger.lose(kind, count)
    selected = _with_classes(selected, inspection, labelling.labels[kept], ledger)
    return _with_portable_splits(selected)


def _with_regions(data: Dataset, rows: columns.BoolArray, ledger: Ledger) -> Dataset:
    """An ignore region is a box and no more."""
    if not rows.any():
        return data
    ledger.change("dontcare-boxes-made-ignore-regions", rows.sum())
    ledger.lose("masks", (rows & data.has_mask).sum())
    ledger.lose("keypoints", (rows & (columns.integers(data.annotations["keypoint_numbers"]) > 0)).sum())
    names = "segmentation", "mask_type", "keypoints", "keypoint_numbers", "iscrowd", "rotation"
    data = data.with_annotations(**{name: columns.only_where(~rows, data.annotations[name]) for name in names})
    return as_regions(data, rows)


def with_chosen_classes(data: Dataset, options: CheckOptions) -> Dataset:
    """With one category for each of the user's classes, and without the boxes of the others."""
    inspection = Inspection(Context(data, options), [], [])
    labelling = inspection.labelling
    rows = np.flatnonzero(~labelling.unlisted)
    data = data.with_tables(annotations=columns.take(data.annotations, rows))
    data = as_regions(_with_classes(data, inspection, labelling.labels[rows], Ledger()), labelling.regions[rows])
    return data.with_source(is_rearranged=True)


def _with_classes(data: Dataset, inspection: Inspection, labels: columns.Rows, ledger: Ledger) -> Dataset:
    names, renames = inspection.labelling.names, inspection.options.classes.renames_for(inspection.data)
    label_of = {name: label for label, name in enumerate(names)}
    declared = data.categories.select(["id", "name", "file"]).to_pylist()
    is_valid = ~inspection.invalid(TableName.CATEGORIES)
    class_of_id: defaultdict[str, dict[int, int]] = defaultdict(dict)
    model_rows = np.full(len(names), NO_ROW)  # the declaration whose other fields each class keeps
    # Of several, one that has the name already, and then the first whose id is the most used.
    rows = inspection.data.category_rows
    uses = Counter[tuple[str, int]]()
    for category, count in zip(declared, np.bincount(rows[rows != NO_ROW]).tolist(), strict=False):
        uses[category["name"], category["id"]] += count
    first_file = {each["name"]: each["file"] for each in reversed(declared)}

    def rank(row: int) -> tuple[bool, bool, int]:
        name, file, identity = (declared[row][key] for key in ("name", "file", "id"))
        return name in renames, file != first_file[name], -uses[name, identity]

    for row in sorted(range(len(declared)), key=rank):
        category = declared[row]
        label = label_of.get(renames.get(category["name"], category["name"]))
        if label is not None and is_valid[row]:
            class_of_id[category["file"]][category["id"]] = label
            model_rows[label] = row if model_rows[label] == NO_ROW else model_rows[label]

    categories = columns.with_columns(columns.take(data.categories, model_rows), name=names)
    ids = categories["id"].to_pylist()
    are_usable = all(identity is not None and identity >= 0 for identity in ids) and len(set(ids)) == len(ids)
    keeps_ids = data.has_category_ids and names == data.class_names and are_usable
    if not keeps_ids:
        categories = columns.with_columns(categories, id=pa.nulls(len(names), pa.int64()))
    old_names = np.array([renames.get(name, name) != name for name in data.class_names], bool)
    ledger.change("mapped-boxes", columns.lookup(old_names, data.class_rows, False).sum())
    ledger.lose("same-name-classes-merged", len(declared) - len({(c["file"], c["name"]) for c in declared}))
    kept_fields = dict(zip(names, categories["extra"].to_pylist(), strict=True))
    others = zip(data.categories["name"].to_pylist(), data.categories["extra"].to_pylist(), strict=True)
    ledger.lose(
        "other-declarations", sum(bool(extra) and kept_fields.get(name, extra) != extra for name, extra in others)
    )
    annotations = columns.with_columns(data.annotations, category=columns.row_numbers(labels))
    images = data.images if keeps_ids else _with_new_ids_in_lists(data.images, class_of_id)
    return data.with_tables(images=images, annotations=annotations, categories=categories)


def _with_new_ids_in_lists(images: pa.Table, class_of_id: dict[str, dict[int, int]]) -> pa.Table:
    """LVIS images list category ids, which must follow when the classes are numbered from 1 again."""
    extras, only_list = images["extra"].to_pylist(), next(iter(class_of_id.values()), {})
    for row, extra in enumerate(extras):
        if extra and "_category_ids" in extra:
            fields, labels = msgspec.json.decode(extra), class_of_id.get(images["file"][row].as_py(), only_list)
            for key in _CATEGORY_LISTS:
                if isinstance(fields.get(key), list):
                    fields[key] = list(
                        dict.fromkeys(labels[at] + 1 for at in fields[key] if isinstance(at, int) and at in labels)
                    )
            extras[row] = msgspec.json.encode(fields)
    return columns.with_columns(images, extra=extras)


def _with_portable_splits(data: Dataset) -> Dataset:
    """A split's name becomes a folder's."""
    if all(portable(split) == split for split in data.splits):
        return data
    files = {
        path: file._replace(split=file.split and portable(file.split)) for path, file in data.source.label_files.items()
    }
    return data.with_source(label_files=files).with_images(
        split=[portable(split) for split in data.images["split"].to_pylist()],
        other_splits=[list(map(portable, splits or ())) for splits in data.images["other_splits"].to_pylist()],
    )


def _with_sizes(data: Dataset, writer: Writer, options: WriteOptions, ledger: Ledger) -> Dataset:
    """A size is never made up, but normalised boxes need none to stay normalised."""
    unknown = ~columns.present(data.images["width"])
    size, is_normalised = options.image_size, data.source.box_format.normalised
    if not writer.states_image_size:
        unknown &= np.bincount(data.image_rows, minlength=len(unknown)) > 0
        if is_normalised == FORMATS[options.format].boxes.normalised:
            size, unknown = (ANY_SIDE, ANY_SIDE), unknown & is_normalised
    if not unknown.any():
        return data
    if size is None:
        lacking = counted(int(unknown.sum()), "{image has|images have} none")
        raise UsageError(f"the output needs each image's size, and {lacking}: pass --image-size WxH, or the images")
    ledger.change("sizes-from-image-size", 0 if size == (ANY_SIDE, ANY_SIDE) else unknown.sum())
    width, height = data.image_sizes()
    return data.with_image_sizes(np.where(unknown, size[0], width), np.where(unknown, size[1], height))
