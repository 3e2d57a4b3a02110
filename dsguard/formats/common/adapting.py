"""Steps that writers share in fitting a dataset to their format. Each counts what it costs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dsguard.core import columns, schemas
from dsguard.core.boxes import Convention, Quad
from dsguard.core.dataset import Dataset
from dsguard.core.files import base_name, stem
from dsguard.core.wording import listed
from dsguard.formats.base import Ledger
from dsguard.images.index import folded, is_image_name
from dsguard.storage.local import is_litter

Fields = dict[str, Any]
ATTRIBUTES = "attributes"
_KEYPOINT_FIELDS = ("keypoints", "num_keypoints")
_LONGEST_NAME = 240  # bytes, leaving room for a suffix. The end is kept, since it holds the extension
_UNPORTABLE = re.compile(r'[\x00-\x1f<>:"|?*\\/]')
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}\w", re.ASCII)
_SAYS_NOTHING: tuple[object, ...] = (None, False, "", "0", "Unspecified", "Unknown", [], {})


def extras(table: pa.Table) -> Iterator[Fields]:
    for chunk in table["extra"].chunks:
        for extra in chunk.to_pylist():
            yield msgspec.json.decode(extra) if extra else {}


def attributes_of(fields: Fields) -> Fields:
    attributes = fields.get(ATTRIBUTES)
    return attributes if isinstance(attributes, dict) else {}


def count_lost_fields(data: Dataset, ledger: Ledger, holds: Callable[[str, str, Any], bool], keeps: str = "") -> None:
    """Count all that a format of plain boxes drops, but for what it `keeps`: `masks` or `keypoints`.

    It keeps an attribute if `holds(noun, name, value)`.
    """
    annotations = data.annotations
    for kind, column in (("masks", "mask_type"), ("keypoints", "keypoint_numbers")):
        ledger.lose(kind, 0 if kind == keeps else (columns.integers(annotations[column]) > 0).sum())
    tables = {"image": data.images, "annotation": annotations, "category": data.categories}
    ledger.lose("ids", sum((columns.present(t["id"]) | columns.present(t["text_id"])).sum() for t in tables.values()))
    lost = Counter[str]()
    for noun, table in tables.items():
        for fields in extras(table.select(["extra"]).drop_null()):
            attributes = attributes_of(fields)
            others = [(name, value) for name, value in fields.items() if value is not attributes]
            others = [item for item in others if keeps != "keypoints" or item[0] not in _KEYPOINT_FIELDS]
            dropped = others + [item for item in attributes.items() if not holds(noun, *item)]
            lost.update(f"{noun}-field:{name}" for name, value in dropped if value not in _SAYS_NOTHING)
    for header in data.source.headers.values():
        lost.update(f"file-field:{name}" for name, value in header.items() if value not in _SAYS_NOTHING)
    ledger.losses.update(dict(sorted(lost.items())))


def rename_classes(data: Dataset, respell: Callable[[str], str], ledger: Ledger) -> Dataset:
    """Give classes names that the format can hold, without merging any."""
    names = data.categories["name"].to_pylist()
    taken = {name for name in names if respell(name) == name}
    renamed = []
    for row, name in enumerate(names):
        if respell(name) != name:
            names[row] = _unique(respell(name) or "class", "", lambda new: new not in taken)
            taken.add(names[row])
            renamed.append(f"{name!r} as {names[row]!r}")
    if renamed:
        ledger.change("renamed-classes", len(renamed))
        ledger.remarks.append(f"class names that the format cannot hold are written anew: {listed(renamed, 4)}")
    return replace(data, categories=columns.with_columns(data.categories, name=names))


def _unique(name: str, suffix: str, is_free: Callable[[str], bool]) -> str:
    if is_free(name + suffix):
        return name + suffix
    return next(filter(is_free, (f"{name}_{count}{suffix}" for count in range(2, 1 << 62))))


def portable(name: str) -> str:
    """A file name that every system takes, that is not hidden, and that cannot lead out of its folder."""
    if _PLAIN_NAME.fullmatch(name) and not is_litter(name):
        return name
    safe = _UNPORTABLE.sub("_", name).strip().encode()[-_LONGEST_NAME:].decode(errors="ignore")
    safe = f"_{safe}" if is_litter(safe) and safe[0] != "." else safe
    return re.sub(r"^\.+|\.+$", "_", safe) or "_"


def _source_name(data: Dataset, stated: str | None, path: str | None, label_file: str, is_background: bool) -> str:
    """The image's name in the source, with any folders that the labels themselves give it."""
    stated = (stated or "").replace("\\", "/")
    if not data.source.pairs_by_name:
        if path or is_background:
            return base_name(path or stated)
        usual = ".png" if data.format == "kitti" else ".jpg"
        own_name, suffix = stem(label_file), posixpath.splitext(stated)[1] if is_image_name(stated) else usual
        return own_name if is_image_name(own_name) else own_name + suffix
    stated = posixpath.normpath(stated)
    if path:
        return stated if f"/{path}".endswith(f"/{stated}") and not stated.startswith("..") else base_name(path)
    return base_name(stated) if re.match(r"/|\.\./|\w+:/", stated) else stated


def name_images(
    data: Dataset,
    ledger: Ledger,
    *,
    keep_folders: bool = False,
    across_splits: bool = False,
    suffix: str | None = None,
    reserved: Callable[[str], bool] = lambda name: False,
) -> Dataset:
    """Set `file_name` to each image's name in the output, where no two images may collide.

    Without `keep_folders` a label file takes the image's stem, so it is the stems that must differ.
    """
    splits_of: defaultdict[int, list[str]] = defaultdict(list)
    for split, rows in data.splits.items():
        for row in rows.tolist():
            splits_of[row].append("" if across_splits else split)
    sources = zip(*(data.images[name].to_pylist() for name in ("file_name", "path", "file", "background")), strict=True)
    wanted = [_source_name(data, *source) for source in sources]
    taken: set[tuple[str, str]] = set()

    def keys(row: int, name: str) -> Iterable[tuple[str, str]]:
        return ((split, folded(name if keep_folders else stem(name))) for split in splits_of[row])

    names = []
    for row, source in enumerate(wanted):
        parts = source.split("/") if keep_folders else [base_name(source)]
        body, extension = posixpath.splitext("/".join(map(portable, parts)))
        extension = suffix or extension or ("" if keep_folders else ".jpg")
        body = f"{body}_frame" if reserved(body) else body.strip()
        name = _unique(body, extension, lambda name, row=row: taken.isdisjoint(keys(row, name)))  # type: ignore[misc]
        taken.update(keys(row, name))
        names.append(name)
        ledger.change("renamed-images", stem(name) != stem(source))
    return replace(data, images=columns.with_columns(data.images, file_name=names))


def with_boxes(data: Dataset, corners: Quad, convention: Convention) -> Dataset:
    """With these corners, stated in `convention`. Boxes that do not change keep the source's own numbers."""
    stated = [np.round(side, 10) for side in convention.from_corners(corners)]  # 38.99, not 38.99000000000001
    if convention is data.source.convention:
        same = np.logical_and.reduce([new == old for new, old in zip(corners, data.corners, strict=True)])
        stated = [np.where(same, old, new) for new, old in zip(stated, data.stated_boxes, strict=True)]
    sides = dict(zip((*schemas.CORNERS, *schemas.STATED), (*corners, *stated), strict=True))
    annotations = columns.with_columns(data.annotations, **sides)
    return replace(data, annotations=annotations).with_source(convention=convention)


def as_regions(data: Dataset, rows: columns.BoolArray) -> Dataset:
    """With these annotations turned into ignore regions."""
    is_region = columns.to_arrow(rows | data.is_region, pa.bool_())
    category = pc.if_else(is_region, pa.nulls(len(rows), pa.int32()), data.annotations["category"])
    return replace(data, annotations=columns.with_columns(data.annotations, ignore_region=is_region, category=category))
