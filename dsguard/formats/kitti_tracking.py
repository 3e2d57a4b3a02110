"""KITTI tracking: `label_02/SEQUENCE.txt`, whose rows are KITTI's after a frame and a track."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns, limits, schemas
from dsguard.core.boxes import XYXY
from dsguard.core.classes import DONT_CARE
from dsguard.core.dataset import Dataset
from dsguard.core.files import Storage, base_name, join, parent, stem
from dsguard.core.kernels import pc
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, Tree
from dsguard.formats.common import adapting, fixed_columns, label_folders, sequences
from dsguard.formats.common.fixed_columns import NAME, Layout, Records
from dsguard.formats.common.json_columns import as_extra, as_list, as_text
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.sequences import Clip
from dsguard.formats.common.text import UnreadableError, read_text
from dsguard.formats.kitti.fields import ATTRIBUTES, BOX, CALIBRATION, COLUMN_NAMES
from dsguard.formats.kitti.read import note_impossible_fields

_COLUMNS = ("frame", "track", NAME, *COLUMN_NAMES)
_WHOLE, _ANY_NUMBER = ("frame", "track", "occluded"), COLUMN_NAMES[BOX]
_LAYOUT = Layout("KITTI tracking", _COLUMNS, 17, _ANY_NUMBER, _WHOLE, limit=limits.WHOLE_FILE_BYTES)
_OWN_FOLDER = re.compile(r"label_02", re.IGNORECASE)
_OBJECT_KEYS = {"R_rect": "R0_rect:", "Tr_velo_cam": "Tr_velo_to_cam:", "Tr_imu_velo": "Tr_imu_to_velo:"}
_TRACKING_KEY = re.compile(rf"^({'|'.join(_OBJECT_KEYS)})\b:?", re.MULTILINE)
_OTHER_SENSORS = {"velodyne": "point-clouds", "image_03": "right-camera-images"}


def detect(tree: Tree) -> FormatMatch:
    by_kind, undecided = fixed_columns.sort_folders(
        tree, lambda head: _LAYOUT.title if fixed_columns.mostly(head, _LAYOUT.fits) else ""
    )
    if not (by_kind or tree.options.format != "auto"):
        return FormatMatch()
    found = label_folders.match_from(tree, by_kind.get(_LAYOUT.title, {}), undecided, _OWN_FOLDER, {})
    return replace(found, evidence=Evidence.CONTENT) if by_kind else found


def stated_images(storage: Storage, path: str) -> list[str]:
    return [f"{stem(path)}/000000.png"]


def read(tree: Tree, found: FormatMatch) -> Dataset:
    plain = fixed_columns.without_guessing(tree)
    clips = [Clip(path, stem(path), 0, 6, ".png") for path in found.files]
    data = sequences.read_clips(plain, clips, _read_clip).with_source(storage=tree.storage, load_details=_load_details)
    texts = set(tree.listing.files(".txt"))
    codes, files = columns.codes(data.images["file"])
    calibrations = [path if path in texts else None for path in map(_calibration_of, files)]
    data = data.with_images(calibration_file=[calibrations[code] for code in codes])
    data = data.with_images(point_cloud_file=_point_clouds(tree, data))
    unread = Counter[str]()
    for clip in clips:
        for folder, kind in _OTHER_SENSORS.items():
            unread[kind] += len(tree.listing.folders.get(join(join(parent(parent(clip.file)), folder), clip.name), ()))
    return data.with_corners().with_inventory(unread=dict(+unread))


def _point_clouds(tree: Tree, data: Dataset) -> list[str | None]:
    present = set(tree.listing.files(".bin"))
    frames = zip(
        data.images["file"].to_pylist(), map(adapting.attributes_of, adapting.extras(data.images)), strict=True
    )
    paths = (join(parent(parent(file)), f"velodyne/{stem(file)}/{own['frame']:06d}.bin") for file, own in frames)
    return [path if path in present else None for path in paths]


def _calibration_of(label_file: str) -> str:
    return join(join(parent(parent(label_file)), CALIBRATION), base_name(label_file))


def _read_clip(storage: Storage, clip: Clip) -> Batch:
    records = sequences.read_clip(storage, clip, _LAYOUT)
    names, as_kitti = records.names(_LAYOUT), np.column_stack([records[name] for name in COLUMN_NAMES])
    as_kitti[records["truncated"] == 2, 0] = 1
    note_impossible_fields(records.text, records.rows, as_kitti)
    is_region = columns.flags(pc.equal(pc.utf8_lower(names), columns.text_scalar(DONT_CARE.lower())))
    annotations: dict[str, Any] = dict(zip(schemas.STATED, map(records.values.get, COLUMN_NAMES[BOX]), strict=True))
    attributes = {"track_id": sequences.track_texts(records)}
    for name, where, stored_in, placeholder in ATTRIBUTES:
        values = np.array([records[column] for column in COLUMN_NAMES[where]])
        # The official files have DontCare's placeholders in other columns than the devkit writes them.
        is_known = ~((values == placeholder).all(axis=0) | np.isnan(values[0]) | is_region)
        annotations |= zip(stored_in, (columns.nullable(each, ~is_known) for each in values), strict=True)
        texts = [as_text(each, is_known) for each in values]
        attributes[name] = as_list(texts) if texts[1:] else texts[0]
    annotations["truncated"] = columns.nullable(as_kitti[:, 0], is_region)
    attributes |= _truncation(records, attributes["truncated"])
    annotations |= {"ignore_region": is_region, "extra": as_extra(attributes)}
    return sequences.batch_of(records, annotations, columns.only_where(~is_region, names))


def _truncation(records: Records, stated: pa.Array) -> dict[str, pa.Array]:
    """Here it is a level, 0 to 2. To other formats `truncated` is a flag or a fraction, which 2 would not fit."""
    is_level = np.isin(records["truncated"], (1, 2)) & columns.present(stated)
    flag = pc.if_else(columns.to_arrow(is_level, pa.bool_()), columns.text_scalar("true"), stated)
    return {"truncated": flag, "truncation_level": as_text(records["truncated"], is_level)}


def _load_details(data: Dataset, shapes: bool) -> Dataset:
    """Each frame gets its sequence's calibration, under the keys that the loaders of KITTI's objects look for."""
    codes, paths = columns.codes(data.images["calibration_file"])
    found, outside = dict[int, dict[str, str]](), data.links_outside(paths)
    for code in (code for code, path in enumerate(paths) if path not in outside):
        with suppress(UnreadableError):
            text = read_text(data.source.storage, paths[code], limit=limits.CONFIG_BYTES)
            found[code] = {CALIBRATION: _TRACKING_KEY.sub(lambda key: _OBJECT_KEYS[key[1]], text)}
    frames = zip(map(adapting.attributes_of, adapting.extras(data.images)), codes.tolist(), strict=True)
    extras = [msgspec.json.encode({adapting.ATTRIBUTES: own | found.get(code, {})}) for own, code in frames]
    unread = {**data.inventory.unread, "unreadable-calibration-files": len(paths) - len(found)}
    return data.with_images(extra=extras).with_inventory(unread=unread)


KITTI_TRACKING = Format(
    "kitti-tracking",
    XYXY,
    detect=detect,
    read=read,
    stated_images=stated_images,
    add_images=sequences.name_missing_frames,
    numbers_frames=True,
    holds=Holds.IGNORE_REGIONS | Holds.TRACKS | Holds.BOXES_3D | Holds.ATTRIBUTES,
    has_no_loader=True,
    image_suffix=".png",
    region_name=DONT_CARE,
)
