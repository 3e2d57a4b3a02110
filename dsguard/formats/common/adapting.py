"""Steps that writers share in fitting a dataset to their format. Each counts what it costs."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from typing import Any

import msgspec
import pyarrow as pa

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.files import base_name, folded, stem
from dsguard.core.wording import listed
from dsguard.formats.base import Ledger, format_of
from dsguard.storage.local import is_junk

Fields = dict[str, Any]
ATTRIBUTES = "attributes"
SEQUENCE = "sequence"
_KEYPOINT_FIELDS = ("keypoints", "num_keypoints")
_LONGEST_NAME = 240  # bytes, leaving room for a suffix. The end is kept, since it holds the extension
_UNPORTABLE = re.compile(r'[\x00-\x1f<>:"|?*\\/]')
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}\w", re.ASCII)
_EMPTY_TEXTS = ("0", "Unspecified", "Unknown")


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
        dropped = Counter(_dropped_fields(table, partial(holds, noun), _KEYPOINT_FIELDS * (keeps == "keypoints")))
        lost.update({f"{noun}-field:{name}": count for name, count in dropped.items()})
    for _, header in data.source.label_files.values():
        lost.update(f"file-field:{name}" for name, value in header.items() if value and value not in _EMPTY_TEXTS)
    ledger.losses.update(dict(sorted(lost.items())))


def _dropped_fields(table: pa.Table, holds: Callable[[str, Any], bool], kept: tuple[str, ...]) -> Iterator[str]:
    for fields in extras(table.select(["extra"]).drop_null()):
        for name, value in fields.items():
            if name == ATTRIBUTES and isinstance(value, dict):
                yield from (
                    key for key, each in value.items() if each and each not in _EMPTY_TEXTS and not holds(key, each)
                )
            elif value and value not in _EMPTY_TEXTS and name not in kept:
                yield name


def header_of(
    data: Dataset, split: str, ledger: Ledger, adapt: Callable[[str, Any, str], Any] = lambda key, value, path: value
) -> Fields:
    """What the split's label files hold beside their records. Where they disagree, the first one's value is kept."""
    header: Fields = {}
    for path in data.source.header_files(split):
        for key, value in data.source.label_files[path].header.items():
            value = adapt(key, value, path)
            ledger.lose(f"file-field:{key}", header.setdefault(key, value) != value)
    return header


def rename_classes(data: Dataset, respell: Callable[[str], str], ledger: Ledger) -> Dataset:
    """Give classes names that the format can hold, without merging any."""
    names = data.categories["name"].to_pylist()
    taken = {name for name in names if respell(name) == name}
    renamed, numbers = [], defaultdict[str, Iterator[int]](partial(count, 2))
    for row, name in enumerate(names):
        if respell(name) != name:
            wanted = respell(name) or "class"
            names[row] = _unique(wanted, "", lambda new: new not in taken, numbers[wanted])
            taken.add(names[row])
            renamed.append(f"{name!r} as {names[row]!r}")
    if renamed:
        ledger.change("renamed-classes", len(renamed))
        ledger.remarks.append(f"class names that are invalid in this format were renamed: {listed(renamed, 4)}")
    return data.with_categories(name=names)


def _unique(name: str, suffix: str, is_free: Callable[[str], bool], numbers: Iterator[int]) -> str:
    """`numbers` go on from where the last search for this name ended, since there may be thousands of namesakes."""
    return next(filter(is_free, chain([name + suffix], (f"{name}_{number}{suffix}" for number in numbers))))


def portable(name: str) -> str:
    """A file name that every system takes, that is not hidden, and that cannot lead out of its folder."""
    if _PLAIN_NAME.fullmatch(name) and not is_junk(name):
        return name
    safe = _UNPORTABLE.sub("_", name).strip().encode()[-_LONGEST_NAME:].decode(errors="ignore")
    safe = f"_{safe}" if is_junk(safe) and safe[0] != "." else safe
    return re.sub(r"^\.+|\.+$", "_", safe) or "_"


def _sequence_prefixes(data: Dataset) -> dict[int, str]:
    """By image row. Out of its folder, a frame's number no longer says which sequence it is of."""
    if not ((own := format_of(data)) and own.numbers_frames):
        return {}
    sequences = (attributes_of(fields).get(SEQUENCE) for fields in extras(data.images))
    return {row: f"{name}_" for row, name in enumerate(sequences) if name}


def _can_stay(names: list[str], reserved: Callable[[str], bool]) -> bool:
    """As is usual, and much quicker to see than to name each."""
    if not all(map(_PLAIN_NAME.fullmatch, names)) or any(map(is_junk, names)):
        return False
    stems = [name.rpartition(".")[0] for name in names]
    return all(stems) and len(set(map(str.lower, stems))) == len(stems) and not any(map(reserved, stems))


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
    sources, prefixes = data.image_names(), _sequence_prefixes(data)
    if not (prefixes or suffix) and _can_stay(sources, reserved):
        return data.with_images(file_name=sources)
    splits_of: defaultdict[int, list[str]] = defaultdict(list)
    for split, rows in data.splits.items():
        for row in rows.tolist():
            splits_of[row].append("" if across_splits else split)
    taken: set[tuple[str, str]] = set()
    numbers = defaultdict[object, Iterator[int]](partial(count, 2))

    def keys(row: int, name: str) -> tuple[tuple[str, str], ...]:
        key = folded(name if keep_folders else stem(name))
        return tuple((split, key) for split in splits_of[row])

    def is_free(row: int, name: str) -> bool:
        return taken.isdisjoint(keys(row, name))

    names = []
    for row, source in enumerate(sources):
        parts = source.split("/") if keep_folders else [prefixes.get(row, "") + base_name(source)]
        body, extension = posixpath.splitext("/".join(map(portable, parts)))
        extension = suffix or extension or ("" if keep_folders else ".jpg")
        body = f"{body}_frame" if reserved(body) else body.strip()
        if not is_free(row, name := body + extension):
            name = _unique(body, extension, partial(is_free, row), numbers[keys(row, name)])
        taken.update(keys(row, name))
        names.append(name)
        ledger.change("renamed-images", stem(name) != stem(source))
    return data.with_images(file_name=names)


def as_regions(data: Dataset, rows: columns.BoolArray) -> Dataset:
    """With these annotations turned into ignore regions."""
    is_region = rows | data.is_region
    category = columns.only_where(~is_region, data.annotations["category"])
    return data.with_annotations(ignore_region=is_region, category=category)
