"""Finding and reading Pascal VOC labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from dsguard.core import columns, limits, schemas
from dsguard.core.boxes import XYWH, BoxFormat
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostics
from dsguard.core.files import Storage, base_name
from dsguard.core.schemas import TableName, stated_columns
from dsguard.core.wording import counted
from dsguard.formats.base import FormatMatch, Tree
from dsguard.formats.common import label_folders
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.text import read_all
from dsguard.formats.common.xml import root_tag
from dsguard.formats.voc.records import BOX_TAGS, ImageRecord, ObjectRecord, read_file
from dsguard.formats.voc.templates import read_by_template
from dsguard.rules.context import Context
from dsguard.rules.records import RARELY_REFUSED

_OWN_FOLDER = re.compile(r"annotations?", re.IGNORECASE)


def detect(tree: Tree) -> FormatMatch:
    by_content, undecided = {}, {}
    for folder, paths in tree.candidates(".xml").items():
        votes = Counter(label_folders.sample_kinds(tree, paths, root_tag))
        if "annotation" in votes:
            by_content[folder] = paths
        elif not votes:
            undecided[folder] = paths
    return label_folders.match_from(tree, by_content, undecided, _OWN_FOLDER, {})


def read(tree: Tree, found: FormatMatch) -> Dataset:
    parts = label_folders.read_batches(tree, found, partial(_read_batch, tree.storage), size=500)
    data = label_folders.assemble(tree, found, parts)
    origin = tree.options.voc_origin
    if origin is None and tree.manifest:
        origin = tree.manifest.voc_origin
    if origin is None:
        xmin, ymin, _, _ = data.stated_boxes
        origin = 0 if (xmin == 0).any() or (ymin == 0).any() else 1
        if origin == 0:
            remark = "boxes are read as 0-based, because some start at 0 (--voc-origin 1 overrides this)"
            data = data.with_remarks(remark).with_source(is_origin_guessed=True)
    return data.with_source(box_format=BoxFormat("xyxy", origin=origin), load_details=_with_part_boxes).with_corners()


def check_names(context: Context) -> Diagnostics:
    if context.data.inventory.split_lists:
        file_codes, paths = columns.codes(context.data.images["file"])
        has_space = np.array([" " in path and " " in base_name(path) for path in paths], bool)
        rows = np.flatnonzero(columns.lookup(has_space, file_codes, False))
        message = f"{counted(len(rows), '{name has|names have}')} a space, which splits the rows of VOC's result files"
        yield RARELY_REFUSED.in_rows(TableName.IMAGES, rows[:1], message, hint="Rename the files.", whole_file=True)


def _read_batch(storage: Storage, paths: Sequence[str]) -> Batch:
    files = [
        (isinstance(content, bytes) and read_by_template(content)) or read_file(content, path, storage.encoding)
        for path, content in zip(paths, read_all(storage, paths, limits.LABEL_FILE_BYTES), strict=True)
    ]
    heads, by_file, faults = zip(*files, strict=True)
    images = dict(zip(ImageRecord._fields, zip(*heads, strict=True), strict=True))
    records, counts = list(chain.from_iterable(by_file)), np.array(list(map(len, by_file)))
    names, boxes, lines, extras, malformed = zip(*records, strict=True) if records else [()] * len(ObjectRecord._fields)
    objects = {
        "image": np.repeat(np.arange(len(files)), counts),
        "index": np.arange(len(records)) - np.repeat(np.cumsum(counts) - counts, counts),
        "line": lines,
        "extra": extras,
        "malformed": malformed,
    }
    return Batch(
        columns.partial_table(schemas.IMAGES, images),
        columns.partial_table(schemas.ANNOTATIONS, objects | stated_columns(boxes)),
        columns.to_arrow(names, columns.TEXT),
        list(chain.from_iterable(faults)),
    )


def _with_part_boxes(data: Dataset, shapes: bool) -> Dataset:
    """Turn each `<part>` into an entry of `parts` with a COCO `bbox`, now that the origin is known."""
    extras = data.annotations["extra"].to_pylist()
    for row, extra in enumerate(extras):
        if extra and '"part":' in extra:
            fields = msgspec.json.decode(extra)
            if found := fields["attributes"].pop("part", None):
                parts = found if isinstance(found, list) else [found]
                fields["attributes"]["parts"] = [_part(part, data.source.box_format) for part in parts]
                extras[row] = msgspec.json.encode(fields)
    return data.with_annotations(extra=extras)


def _part(part: Any, box_format: BoxFormat) -> Any:
    try:
        a, b, c, d = np.array([[float(part["bndbox"][tag])] for tag in BOX_TAGS])
    except (KeyError, TypeError, ValueError):
        return part  # carried as it is
    bbox = np.round(XYWH.from_corners(box_format.to_corners((a, b, c, d))), 10).ravel()
    return {**{key: value for key, value in part.items() if key != "bndbox"}, "bbox": bbox.tolist()}
