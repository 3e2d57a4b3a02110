"""Finding and reading DOTA labels. A box is kept as the polygon of its corners, in their order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from dsguard.core import columns, schemas
from dsguard.core.dataset import Dataset
from dsguard.core.files import IMAGE_SUFFIXES, Storage, base_name, parent, stem
from dsguard.core.kernels import pc
from dsguard.core.roles import folder_role
from dsguard.core.schemas import MaskType
from dsguard.formats.base import FormatMatch, PassedOver, Tree
from dsguard.formats.common import fixed_columns, label_folders
from dsguard.formats.common.adapting import ATTRIBUTES
from dsguard.formats.common.fixed_columns import NAME, Layout, as_text
from dsguard.formats.common.label_folders import Batch, Folders
from dsguard.formats.common.text import sniff

LABEL_FOLDER, DIFFICULT, LEVEL = "labelTxt", "difficult", "difficulty"
HEADER_KEYS = ("imagesource", "gsd", "acquisition dates")
_CORNERS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
_LAYOUT = Layout("DOTA", (*_CORNERS, NAME, DIFFICULT), 9, _CORNERS, (DIFFICULT,), is_uniform=False)
_HEADER = rf"(?i)^({'|'.join(HEADER_KEYS)})\s*:"
_OWN_FOLDER = re.compile(LABEL_FOLDER, re.IGNORECASE)
_UPRIGHT_COPY = re.compile(r"hbb|task_?2", re.IGNORECASE)


def _kind(head: bytes) -> str:
    is_dota = re.match(_HEADER, sniff(head)) or fixed_columns.mostly(head, _LAYOUT.fits)
    return _LAYOUT.title if is_dota else ""


def detect(tree: Tree) -> FormatMatch:
    by_kind, undecided = fixed_columns.sort_folders(tree, _kind)
    # DOTA 2.0 has the header lines alone in `meta/`.
    folders = {folder: paths for folder, paths in by_kind.get(_LAYOUT.title, {}).items() if base_name(folder) != "meta"}
    named = {folder: paths for folder, paths in undecided.items() if _OWN_FOLDER.fullmatch(base_name(folder))}
    again = dict(_other_versions(tree, folders | named))
    folders, undecided = ({at: paths for at, paths in each.items() if at not in again} for each in (folders, undecided))
    return label_folders.match_from(tree, folders, undecided, _OWN_FOLDER, again)


def _other_versions(tree: Tree, folders: Folders) -> Iterator[tuple[str, PassedOver]]:
    """The download labels each image several times: in versions 1.0 and 1.5, and with upright boxes."""
    with_images = set[str]()
    for folder in tree.listing.paths(*IMAGE_SUFFIXES) if len(folders) > 1 else ():
        with_images.update("/".join(folder.split("/")[:depth]) for depth in range(folder.count("/") + 2))
    read: defaultdict[object, dict[str, str]] = defaultdict(dict)
    for folder in sorted(folders, key=lambda at: (bool(_UPRIGHT_COPY.search(at)), base_name(at) != LABEL_FOLDER, at)):
        top = folder
        while top and top not in with_images:
            top = parent(top)
        taken, names = read[top, folder_role(folder)], list(map(stem, folders[folder]))
        if len(shared := [taken[name] for name in names if name in taken]) * 2 > len(names):
            yield folder, PassedOver(f"labels for images that {shared[0]} also labels: give this folder to read them")
        else:
            taken.update(dict.fromkeys(names, folder))


def read(tree: Tree, found: FormatMatch) -> Dataset:
    plain = fixed_columns.without_guessing(tree)
    parts = label_folders.read_batches(tree, found, partial(_read_batch, plain.storage), size=200)
    return label_folders.assemble(plain, found, parts).with_source(storage=tree.storage).with_corners()


def _read_batch(storage: Storage, paths: Sequence[str]) -> Batch:
    text = fixed_columns.read_text_rows(storage, paths, _LAYOUT)
    is_header, headers = columns.flags(pc.match_substring_regex(text.text, _HEADER)), [dict[str, str]() for _ in paths]
    for row in np.flatnonzero(is_header).tolist():
        key, _, value = text.text[row].as_py().partition(":")
        headers[text.file[row]][key.strip().lower()] = value.strip(" \t,;")
    records = fixed_columns.read_records(text, _LAYOUT, is_header)

    corners = np.array([records[name] for name in _CORNERS])
    xs, ys, is_finite = corners[::2], corners[1::2], np.isfinite(corners).all(axis=0)
    box = xs.min(axis=0), ys.min(axis=0), xs.max(axis=0), ys.max(axis=0)
    annotations: dict[str, Any] = {"image": text.file[records.rows], "line": records.lines}
    annotations |= zip(schemas.STATED, box, strict=True)
    annotations |= zip(schemas.MASK_EXTENT, (columns.nullable(side, ~is_finite) for side in box), strict=True)
    annotations["segmentation"] = fixed_columns.as_list([fixed_columns.as_list(list(map(as_text, corners)))])
    annotations |= {"mask_type": is_finite * MaskType.POLYGON, "polygon_points": is_finite * 4}
    # The devkit's tiles have 2 for an object that was cut, and its evaluation takes any but 0 for difficult.
    level = np.nan_to_num(records[DIFFICULT])
    flag = fixed_columns.one_of(["false", "true"], (level != 0).astype(int))
    levels = {DIFFICULT: flag, LEVEL: as_text(level, ~np.isin(level, (0, 1)))}
    annotations["extra"] = fixed_columns.as_extra(levels)

    extras = [msgspec.json.encode({ATTRIBUTES: header}) if header else None for header in headers]
    images = columns.partial_table(schemas.IMAGES, {"malformed": text.unreadable, "extra": extras})
    return Batch(images, columns.partial_table(schemas.ANNOTATIONS, annotations), records.names(_LAYOUT), text.faults())
