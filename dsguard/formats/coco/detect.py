"""Telling which JSON files are a COCO dataset's ground truth, and which split each holds."""

import json
import re
from collections import defaultdict
from enum import Enum
from functools import cache, partial
from typing import NamedTuple

import msgspec

from dsguard.core import roles
from dsguard.core.files import Storage, base_name, parent, stem
from dsguard.core.wording import listed
from dsguard.formats.base import Evidence, FormatMatch, PassedOver, Tree
from dsguard.formats.coco.document import JsonFile
from dsguard.formats.common.text import UnreadableError
from dsguard.storage import read_each

_SNIFF_BYTES = 1 << 16
_ARRAY_KEY = re.compile(rb'"(images|annotations|categories)"\s*:')
_ANNOTATIONS = re.compile(rb'"annotations"\s*:\s*\[\s*(?=[\]{])')
_IMAGES = re.compile(rb'"images"\s*:\s*\[')
_COCO_KEY = re.compile(rb'"(?:file_name|image_id|coco_url)"|"images"\s*:\s*\[\s*\]')
_TOP_KEY = re.compile(rb'\{\s*"(?:info|licenses|images|annotations|categories)"')
_JSON_LINES = re.compile(rb"\A\{[^\n]*\}[ \t\r]*\n\{")
_IMAGE_NAME = re.compile(rb'"(?:file_name|coco_url)"\s*:\s*("(?:[^"\\]|\\.)*")')
_OFFICIAL_NAME = re.compile(r"(?:instances|person_keypoints|captions|panoptic|stuff|labels|image_info)_(.+)")
_LABEL_NAME = re.compile(r"instances|annotation|coco|label", re.IGNORECASE)


class _Kind(Enum):
    """In order of preference among the files of one split."""

    INSTANCES = "COCO instances"
    BROKEN = "not readable as COCO"
    KEYPOINTS = "COCO keypoints"
    STUFF = "COCO stuff"
    SCORED = "detections with scores"
    NO_BOXES = "COCO annotations without boxes"
    NO_ANNOTATIONS = "a COCO file without annotations"
    CAPTIONS = "COCO captions, which have no boxes"
    PANOPTIC = "COCO panoptic segments, which dsguard does not read"
    RESULTS = "COCO results: a model's detections, not ground truth"
    PART = "a part of a COCO file, or an empty one"
    OTHER = "JSON that is not COCO"


_PREFERENCE = list(_Kind)
# A keypoints file is another task's, and repeats the boxes of the file beside it.
_NO_LOSS_BESIDE_BOXES = (_Kind.KEYPOINTS, _Kind.SCORED, _Kind.NO_BOXES, _Kind.NO_ANNOTATIONS)
_NEVER_READ = (_Kind.CAPTIONS, _Kind.PANOPTIC, _Kind.RESULTS, _Kind.PART, _Kind.OTHER)


class _File(NamedTuple):
    path: str
    kind: _Kind


def detect(tree: Tree) -> FormatMatch:
    paths = tree.candidate_files(".json")
    files = list(map(_File, paths, read_each(tree.storage, partial(_kind_of, tree), paths)))
    valid = [file.path for file in files if file.kind not in (_Kind.BROKEN, *_NEVER_READ)]
    shapes = set(map(roles.without_splits, valid))
    candidates, passed_over = [], {}
    for path, kind in files:
        # A damaged split must not pass in silence, while `package.json` is none of our business.
        is_sibling = roles.without_splits(path) in shapes or stem(path).startswith("instances_")
        is_suspect = is_sibling or path == tree.only_file or _is_named_like_labels(path)
        if kind is _Kind.PART and is_sibling:
            candidates.append(_File(path, _Kind.BROKEN))
        elif kind not in _NEVER_READ and (kind is not _Kind.BROKEN or is_suspect):
            candidates.append(_File(path, kind))
        elif kind in (_Kind.CAPTIONS, _Kind.PANOPTIC, _Kind.RESULTS):
            passed_over[path] = PassedOver(kind.value, holds_labels=kind is _Kind.PANOPTIC)
        elif kind is not _Kind.BROKEN and (is_sibling or path == tree.only_file):
            passed_over[path] = PassedOver(_Kind.OTHER.value)
    chosen, ambiguity = _choose(tree, candidates, passed_over)
    has_boxes = any(kind not in (_Kind.BROKEN, _Kind.NO_BOXES) for _, kind in candidates)
    evidence = Evidence.CONTENT if has_boxes else Evidence.NAME if chosen else Evidence.NONE
    return FormatMatch(evidence, chosen, passed_over, ambiguity)


def _is_named_like_labels(path: str) -> bool:
    name = stem(path)
    return bool(_LABEL_NAME.search(name) or (roles.role_word(name) == name and not re.search(r"\d{5}", name)))


def _kind_of(tree: Tree, path: str) -> _Kind:
    try:
        file = JsonFile(tree.storage, path)
        head = file.read(file.start, _SNIFF_BYTES).lstrip()
        tail = file.read(file.size - _SNIFF_BYTES, _SNIFF_BYTES) if file.size > _SNIFF_BYTES else head
        if head.startswith(b"["):
            is_results = b'"image_id"' in head and b'"score"' in head
            return _Kind.RESULTS if is_results else _Kind.OTHER if head[1:].strip(b"] \r\n") else _Kind.PART
        keys, is_closed = set(_ARRAY_KEY.findall(head + tail)), tail.rstrip().endswith(b"}")
        if head.startswith(b"{") and keys and not _JSON_LINES.search(head):
            first = file.after(_ANNOTATIONS, _SNIFF_BYTES) or b""
            if len(keys) == 3 or _COCO_KEY.search(head + tail + first):
                kind = _kind_of_annotations(path, first or None)
                if not is_closed:
                    return kind if kind in _NEVER_READ else _Kind.INSTANCES
                # Other tools also have annotations with an image_id, for one image or with no boxes.
                has_classes = b"categories" in keys or b'"category_id"' in first
                has_images = b"images" in keys or file.after(_IMAGES, 1) is not None
                is_coco = (has_images or (has_classes and b"categories" in keys)) and (
                    has_classes or not first or kind is not _Kind.NO_BOXES
                )
                return kind if is_coco or kind in _NEVER_READ else _Kind.PART
        is_whole = is_closed if file.size > _SNIFF_BYTES else _is_json(head)
    except (UnreadableError, OSError):
        return _Kind.BROKEN
    if is_whole:
        return _Kind.PART if not head.strip(b"{} \r\n") or _TOP_KEY.match(head) else _Kind.OTHER
    # What a strict parser refuses may be another tool's: JSON lines, or JSON with comments.
    is_foreign = is_closed and not keys and b'"' in head
    return _Kind.OTHER if is_foreign or _JSON_LINES.search(head) else _Kind.BROKEN


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


def _kind_of_annotations(path: str, start: bytes | None) -> _Kind:
    if start is None or start.startswith(b"]"):
        named = {"captions": _Kind.CAPTIONS, "panoptic": _Kind.PANOPTIC, "instances": _Kind.INSTANCES}
        return named.get(stem(path).partition("_")[0], _Kind.NO_ANNOTATIONS)
    first = re.split(rb"\}\s*\]\s*[,}]\s*(?:\"(?:categories|images|info|licenses)\"|$)", start, maxsplit=1)[0]
    if b'"segments_info"' in first:
        return _Kind.PANOPTIC
    if b'"bbox"' not in first and b'"segmentation"' not in first:
        return _Kind.CAPTIONS if b'"caption"' in first else _Kind.NO_BOXES
    if stem(path).startswith("instances_"):
        return _Kind.INSTANCES
    if stem(path).startswith("stuff_"):
        return _Kind.STUFF
    if b'"keypoints"' in first:
        return _Kind.KEYPOINTS
    return _Kind.SCORED if b'"score"' in first else _Kind.INSTANCES


def _split_name(tree: Tree, path: str) -> str | None:
    if (official := _OFFICIAL_NAME.fullmatch(stem(path))) and official[1] != "default":
        return official[1]
    return roles.role_word(stem(path)) or roles.folder_split(parent(path)) or tree.root_split


def _choose(tree: Tree, files: list[_File], passed_over: dict[str, PassedOver]) -> tuple[dict[str, str], str | None]:
    """Each file to read with its split, and why the user must choose, if so."""
    rivals: defaultdict[tuple[str, str | None], list[_File]] = defaultdict(list)
    for file in files:
        rivals[parent(file.path), _split_name(tree, file.path)].append(file)
    chosen: dict[str, str | None] = {}
    ambiguity = None
    for (_, split), group in rivals.items():
        best = min((file.kind for file in group), key=_PREFERENCE.index)
        paths = [file.path for file in group if file.kind is best]
        for path, kind in (file for file in group if file.kind is not best):
            passed_over[path] = PassedOver(f"{kind.value}, beside {paths[0]}", kind not in _NO_LOSS_BESIDE_BOXES)
        if len(paths) > 1 and all(roles.role_word(stem(path)) for path in paths):
            chosen |= {path: stem(path) for path in paths}  # train_part1, train_part2
        else:
            chosen |= dict.fromkeys(paths, split)
    _skip_combined_files(tree, chosen, {file.path for file in files if file.kind is _Kind.BROKEN}, passed_over)
    for group in rivals.values():
        alike = [file.path for file in group if file.path in chosen]
        if len({chosen[path] for path in alike}) < len(alike):
            ambiguity = f"{listed(alike, 8)} are equally good COCO files: give one of them as the path"
    is_written = tree.manifest and tree.manifest.splits
    if len(chosen) == 1 and not is_written and not roles.role_of(next(iter(chosen.values())) or ""):
        return dict.fromkeys(chosen, roles.DEFAULT_SPLIT), ambiguity
    named = {path: split or base_name(_own_folder(path)) or roles.DEFAULT_SPLIT for path, split in chosen.items()}
    return dict(sorted(named.items(), key=lambda item: (roles.split_order(item[1]), item[0]))), ambiguity


def _own_folder(path: str) -> str:
    folder = parent(path)
    return parent(folder) if _LABEL_NAME.match(base_name(folder)) and parent(folder) else folder


def _skip_combined_files(
    tree: Tree, chosen: dict[str, str | None], broken: set[str], passed_over: dict[str, PassedOver]
) -> None:
    """Leave out `all.json` and `trainval.json` beside the training and validation files cut from them."""
    folders: defaultdict[roles.Role | None, set[str]] = defaultdict(set)
    for path, split in chosen.items():
        if split and not roles.is_train_and_val(split):
            folders[roles.role_of(split)].add(parent(path))
    around_training = {each for folder in folders[roles.Role.TRAIN] for each in (folder, parent(folder))}
    has_others = bool(folders[roles.Role.VALIDATION] or folders[roles.Role.TEST])
    parts = [path for path, name in chosen.items() if name and roles.role_of(name) and not roles.is_train_and_val(name)]
    in_parts = cache(lambda: {base_name(name) for path in parts for name in stated_images(tree.storage, path)})
    for path, split in list(chosen.items()):
        is_cut_up = has_others and parent(path) in around_training
        if is_cut_up and path not in broken and (split is None or roles.is_train_and_val(split)):
            if split or in_parts().intersection(map(base_name, stated_images(tree.storage, path))):
                passed_over[path] = PassedOver("beside files that each hold one split")
                del chosen[path]
            else:
                chosen[path] = stem(path)


def stated_images(storage: Storage, path: str) -> list[str]:
    try:
        start = JsonFile(storage, path).after(_IMAGES, 16 * _SNIFF_BYTES) or b""
        return [msgspec.json.decode(name, type=str) for name in _IMAGE_NAME.findall(start)]
    except (UnreadableError, OSError, msgspec.MsgspecError, ValueError):
        return []  # the reader will say why
