"""MOTChallenge and its kin: a folder for each sequence, with `gt/gt.txt`, `seqinfo.ini` and `img1/`."""

import configparser
import json
import re
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dsguard.core import columns, limits, schemas
from dsguard.core.boxes import XYWH
from dsguard.core.columns import BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import Storage, base_name, folded, join, parent, stem
from dsguard.core.wording import listed, shortened
from dsguard.formats.base import Evidence, Format, FormatMatch, Holds, PassedOver, Tree
from dsguard.formats.common import fixed_columns, sequences
from dsguard.formats.common.fixed_columns import HEAD_BYTES, Layout, Records
from dsguard.formats.common.json_columns import as_extra, as_list, as_text, one_of
from dsguard.formats.common.label_folders import Batch, is_reserved_name
from dsguard.formats.common.sequences import Clip
from dsguard.formats.common.text import UnreadableError, parse_number, read_text

_BOX = ("left", "top", "width", "height")
# MOT15 has a place in the world where the later ones have a class and a visibility.
_COLUMNS = ("frame", "track", *_BOX, "flag", "class", "visibility", "z")
_LAYOUT = Layout("MOT", _COLUMNS, 6, _BOX, ("frame", "track"), limit=limits.WHOLE_FILE_BYTES)
_CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle", "static person"),
    *("distractor", "occluder", "occluder on the ground", "occluder full", "reflection", "crowd"),
)
_HEAD_CLASSES = ("pedestrian", "static", "ignore", "person on vehicle")
_OFFICIAL = re.compile(r"(MOT(16|17|20)|CVPR19|HT21)-\d\d(-\w+)?")
_MASK_ROW = re.compile(rb"\d+ \d+ \d+ \d+ \d+ [0-o]{8}")
_TRUTH, _SETTINGS, _CLASS_LIST = "gt.txt", "seqinfo.ini", "labels.txt"
_NUMBERED = "the classes are not MOTChallenge's, and are named by number: --map 2=NAME names one"
_DETECTIONS = PassedOver("a detector's output, which is not labels", holds_labels=False)


def detect(tree: Tree) -> FormatMatch:
    files, passed_over, is_shown = [], dict[str, PassedOver](), False
    for folder, paths in tree.candidates(".txt").items():
        place = folded(base_name(folder) or tree.root_name)
        truth = [path for path in paths if folded(base_name(path)) == _TRUTH]
        if not truth and (place == "det" or folded(base_name(paths[0])) == "det.txt"):
            passed_over |= {path: _DETECTIONS for path in paths if _holds_rows(tree, path)}
            continue
        others = [path for path in paths if path not in truth and not is_reserved_name(stem(path))]
        if truth and place == "gt":  # such as the halves that trackers' scripts cut from it
            again = PassedOver(f"MOT rows beside {base_name(truth[0])}, which is read in their place")
            passed_over |= {path: again for path in others if _holds_rows(tree, path)}
        for path in truth or (others if place == "gt" or (tree.only_file and tree.options.format != "auto") else ()):
            if _MASK_ROW.match(tree.head(path, HEAD_BYTES) or b""):
                passed_over[path] = PassedOver("MOTS masks, which dsguard does not read")
            elif (has_rows := _holds_rows(tree, path)) or (place == "gt" and truth):
                files.append(path)
                is_shown |= has_rows
    evidence = Evidence.CONTENT if is_shown else Evidence.NAME if files else Evidence.NONE
    return FormatMatch(evidence, dict.fromkeys(files), passed_over)


def _holds_rows(tree: Tree, path: str) -> bool:
    """Rows of four corners, as in ICDAR's `gt/`, have too few small numbers at their end."""

    def fits(row: fixed_columns.Numbers) -> bool:
        return _LAYOUT.fits(row) and (abs(row[6] or 0) <= 1 if row[6:] and row[1] != -1 else True)

    return fixed_columns.mostly(tree.head(path, HEAD_BYTES) or b"", fits)


def stated_images(storage: Storage, path: str) -> list[str]:
    return [f"img1/{1:0{digits}d}{suffix}" for digits in (6, 8) for suffix in (".jpg", ".png")]


def read(tree: Tree, found: FormatMatch) -> Dataset:
    plain, faults = fixed_columns.without_guessing(tree), list[Diagnostic]()
    clips = [_clip(plain, path, faults) for path in found.files]
    declared = [name for clip in clips for name in clip.classes]
    data = sequences.read_clips(plain, clips, partial(_read_clip, False), declared)
    if numbers := {name for name in data.class_names if name.isdecimal()}.difference(declared):
        # Then class 1 is no pedestrian either in the sequences that happen to have no other.
        numbers |= {"1"} if _CLASSES[0] in set(data.class_names).difference(declared) else set()
        order = [*declared, *sorted(numbers, key=int)]
        data = sequences.read_clips(plain, clips, partial(_read_clip, True), order).with_remarks(_NUMBERED)
    if folded(tree.root_name) == "gt" and any(clip.home == "" for clip in clips):
        data = data.with_remarks(f"{_SETTINGS} is not read from above gt/: for that, give the sequence's folder")
    return _with_origin(data.with_source(storage=tree.storage).with_diagnostics(faults), clips).with_corners()


def _clip(tree: Tree, path: str, faults: list[Diagnostic]) -> Clip:
    if folded(base_name(path)) != _TRUTH:
        return Clip(path, stem(path), 1, 6, ".jpg", inner_folder="img1")
    home = parent(parent(path)) if folded(base_name(parent(path))) == "gt" else parent(path)
    is_inside = not parent(path) and folded(tree.root_name) == "gt"
    root_name = PurePath(tree.storage.root).parent.name if is_inside else tree.root_name
    clip = Clip(path, base_name(home) or root_name, 1, 6, ".jpg", home, "img1")
    for folder, name, with_file in ((home, _SETTINGS, _with_settings), (parent(path), _CLASS_LIST, _with_classes)):
        for file in (join(folder, each) for each in tree.listing.folders.get(folder, ()) if folded(each) == name):
            tree.used.add(file)
            try:
                clip = with_file(clip, read_text(tree.storage, file, faults, limits.CONFIG_BYTES))
            except UnreadableError as error:
                faults.append(error.fault(file))
    return clip


def _with_classes(clip: Clip, text: str) -> Clip:
    names = [line.strip() for line in text.rstrip().split("\n")]
    if "" in names:
        raise UnreadableError("has a blank line, so it is not clear which number each class has", names.index("") + 1)
    return replace(clip, classes=names)


def _with_settings(clip: Clip, text: str) -> Clip:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        raise UnreadableError("is not an INI file: a line is no [section], nor a key=value under one", line) from error
    values = {key: value for section in parser.values() for key, value in section.items() if value}

    def count(key: str) -> int | None:
        if (stated := values.get(key.lower())) is None:
            return None
        if not ((value := parse_number(stated)) and 0 < value < 2**31 and value.is_integer()):
            line = next((at for at, each in enumerate(text.lower().split("\n"), 1) if key.lower() in each), None)
            raise UnreadableError(f"has the {key} {shortened(stated)!r}, which is not a whole number above 0", line)
        return int(value)

    rate = parse_number(values.get("framerate", ""))
    return replace(
        clip,
        length=count("seqLength"),
        size=(count("imWidth"), count("imHeight")),
        inner_folder=base_name(values.get("imdir", clip.inner_folder).replace("\\", "/").rstrip("/")),
        suffix="." + values.get("imext", clip.suffix).lstrip("."),
        attributes={"frame_rate": rate} if rate and np.isfinite(rate) else {},
    )


def _read_clip(is_numbered: bool, storage: Storage, clip: Clip) -> Batch:
    records = sequences.read_clip(storage, clip, _LAYOUT)
    stated, has_place = records["class"], ~np.isnan(records["z"])
    is_class = (stated >= 0) & (stated == np.floor(stated))
    has_classes = bool((clip.classes and is_class.any()) or ((stated > 0).any() and is_class[has_place].all()))
    if has_classes:
        records = records.without(~is_class, lambda at: f"class is {stated[at]:g}, not a whole number from 0")
    if has_classes and clip.classes:
        records = records.within("class", 1, len(clip.classes), f"and {_CLASS_LIST} names 1 to {len(clip.classes)}")
    flag, is_placed = records["flag"], (records["class"] != -1) | (records["visibility"] != -1)
    names, is_region = _classes(records, clip, has_classes, is_numbered)
    attributes = {
        "track_id": sequences.track_texts(records),
        "class": columns.only_where(is_region, _quoted(names)),
        "score": as_text(flag, is_score := ~np.isin(flag, (0, 1, -1)) & ~np.isnan(flag)),
    }
    if has_classes or np.isnan(records["z"]).all():
        attributes["visibility"] = as_text(records["visibility"], records["visibility"] != -1)
    else:
        attributes["world_position"] = as_list([as_text(records[x], is_placed) for x in _COLUMNS[-3:]])
    annotations: dict[str, Any] = dict(zip(schemas.STATED, map(records.values.get, _BOX), strict=True))
    annotations |= {"ignore_region": is_region, "extra": as_extra(attributes)}
    annotations["score"] = columns.nullable(flag, ~is_score)
    return sequences.batch_of(records, annotations, columns.only_where(~is_region, names))


def _classes(records: Records, clip: Clip, has_classes: bool, is_numbered: bool) -> tuple[pa.Array, BoolArray]:
    """Each row's class, and whether evaluation leaves the row out."""
    numbers = records["class"] if has_classes else np.ones(len(records))
    is_region = records["flag"] == 0
    table = clip.classes or (_HEAD_CLASSES if clip.name.startswith("HT21") else _CLASSES)
    if not clip.classes and _OFFICIAL.fullmatch(clip.name):
        is_region |= numbers != 1
    elif not clip.classes and (is_numbered or (numbers[~is_region] != 1).any()):
        table = ()  # MOTChallenge evaluates pedestrians alone, so these are somebody's own classes
    used, choice = np.unique(numbers, return_inverse=True)
    names = [table[int(number) - 1] if 1 <= number <= len(table) else f"{number:.0f}" for number in used]
    return one_of(names, choice), is_region


def _quoted(names: pa.Array) -> pa.Array:
    codes, used = columns.codes(names)
    return one_of([json.dumps(name) for name in used], codes)


def _with_origin(data: Dataset, clips: list[Clip]) -> Dataset:
    """CVAT and Datumaro add the class list, and write boxes from 0."""
    if not (exported := [clip for clip in clips if clip.classes]):
        return data
    names = listed([clip.name for clip in exported], 3)
    data = data.with_remarks(f"boxes count from 0 in {names}, since {_CLASS_LIST} shows an export of CVAT or Datumaro")
    if len(exported) == len(clips):
        return data.with_source(box_format=XYWH)
    codes, files = columns.codes(data.annotations["file"])
    shift, (left, top, _, _) = np.isin(files, [clip.file for clip in exported])[codes], data.stated_boxes
    return data.with_annotations(stated_1=left + shift, stated_2=top + shift)


MOT = Format(
    "mot",
    replace(XYWH, origin=1),
    detect=detect,
    read=read,
    stated_images=stated_images,
    add_images=sequences.name_missing_frames,
    numbers_frames=True,
    holds=Holds.IGNORE_REGIONS | Holds.TRACKS | Holds.ATTRIBUTES,
    has_no_loader=True,
)
