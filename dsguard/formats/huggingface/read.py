"""Finding the metadata files and the Parquet files of a dataset, and reading them."""

import os
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, SourceLocation
from dsguard.core.files import Storage, base_name, inside, is_image_name, parent, stem
from dsguard.formats.base import Evidence, FormatMatch, Tree
from dsguard.formats.common import box_tables, label_folders
from dsguard.formats.common.box_tables import ONE_CLASS, Part
from dsguard.formats.common.class_lists import ClassList, find_class_list
from dsguard.formats.common.sheets import read_unicode
from dsguard.formats.common.text import UnreadableError, parse_json, read_bytes, sniff
from dsguard.formats.huggingface import features, shards
from dsguard.formats.huggingface.records import BOX_KEY, BOX_KEYS, FileRecords, take_file_name
from dsguard.images.index import ImageIndex
from dsguard.storage import read_each

_HEAD_BYTES = 1 << 18
_FILE_NAME = re.compile(r'"(?:image_)?file_?name"\s*:\s*"([^"]*)"')
_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")


def _is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def _holds_boxes(storage: Storage, path: str) -> bool | None:
    """None if it is too damaged to show."""
    try:
        if _is_parquet(path):
            with shards.opened(storage, path) as file:
                steps = {step for name in shards.leaves(file) for step in name.split(".")}
                return bool(steps.intersection(BOX_KEYS) and (shards.image_column(file) or "file_name" in steps))
        head = sniff(read_bytes(storage, path, 0, _HEAD_BYTES))
    except UnreadableError:
        return None
    return bool(BOX_KEY.search(head) and _FILE_NAME.search(head)) if "{" in head else None


def _split(tree: Tree, path: str) -> str | None:
    """The Hub calls its files `SPLIT-00000-of-00003.parquet`."""
    return shard[1] if (shard := _SHARD.match(stem(path))) else box_tables.split_of(tree, path)


def detect(tree: Tree) -> FormatMatch:
    paths = tree.candidate_files(".jsonl", ".parquet")
    found = dict(zip(paths, read_each(tree.storage, lambda path: _holds_boxes(tree.storage, path), paths), strict=True))
    files = [path for path in paths if found[path]]
    # Beside those, a file of the same name has no boxes yet, or is damaged.
    alike = label_folders.named_like(paths, files)
    damaged = [path for path in paths if found[path] is None and (stem(path) == "metadata" or _SHARD.match(stem(path)))]
    asked_for = [tree.only_file] if tree.only_file and tree.options.format != "auto" else []
    evidence = Evidence.CONTENT if files else Evidence.NAME if damaged or asked_for else Evidence.NONE
    return FormatMatch(evidence, {path: _split(tree, path) for path in sorted({*alike, *damaged, *asked_for})})


def stated_images(storage: Storage, path: str) -> list[str]:
    if not _is_parquet(path):
        return _FILE_NAME.findall(sniff(read_bytes(storage, path, 0, _HEAD_BYTES)))
    with shards.opened(storage, path) as file:
        on_disk = (record for record, has_images in islice(shards.records(file), 200) if not has_images)
        return [name for record in on_disk if (name := take_file_name(record, shards.image_column(file)))]


def _read_lines(storage: Storage, gathered: FileRecords) -> None:
    if not (text := read_unicode(storage, gathered.path)).strip():
        raise UnreadableError("is empty")
    for number, line in enumerate(text.split("\n"), 1):
        place = SourceLocation(gathered.path, number)
        try:
            if line.strip():
                gathered.add(place, parse_json(line))
        except UnreadableError as error:
            gathered.reject(place, "line", f"it {error}", line)


def _read_shard(storage: Storage, gathered: FileRecords) -> Any:
    """Returns the features that it describes."""
    with shards.opened(storage, gathered.path) as file:
        column = shards.image_column(file)
        gathered.unread = {name.partition(".")[0] for name in shards.binary_leaves(file)} - {column}
        for row, (record, has_image) in enumerate(shards.records(file)):
            if column and not has_image:
                record.setdefault("file_name", (record.pop(column, None) or {}).get("path"))
            gathered.add(SourceLocation(gathered.path, None, f"/{row}"), record, column if has_image else None)
        described = (file.schema_arrow.metadata or {}).get(b"huggingface", b"")
    with suppress(UnreadableError):
        return parse_json(described.decode(errors="replace"))


def _read_file(tree: Tree, path: str, cards: features.Cards) -> tuple[FileRecords, Part]:
    gathered = FileRecords(path)
    described = (_read_shard if _is_parquet(path) else _read_lines)(tree.storage, gathered)
    column = gathered.label_key or "category"
    declared = features.class_names(described, column, path) or cards.names(column, path)
    return gathered, gathered.part()._replace(declared=declared)


def read(tree: Tree, found: FormatMatch) -> Dataset:
    parts, faults, cards = list[Part](), list[Diagnostic](), features.Cards(tree)
    names, unread, has_classes = dict[int, str](), set[str](), False
    with tree.runner.progress("Reading labels", len(found.files)) as advance:
        for path in found.files:
            try:
                gathered, part = _read_file(tree, path, cards)
                parts.append(part)
                faults += gathered.faults
                names, unread = gathered.names | names, unread | gathered.unread
                has_classes |= gathered.label_key is not None
            except UnreadableError as error:
                faults.append(error.fault(path))
            advance(1)
    tree.used.update(part.declared.path for part in parts if part.declared)
    declared, remarks = next((part.declared for part in parts if part.declared), None), list[str]()
    if declared is None:
        declared, remarks = find_class_list(tree, found.files, {label for part in parts for label in part.labels})
    declared = declared or (ClassList(parts[0].path, names) if names else None)
    parts = [part._replace(declared=part.declared or declared) for part in parts]
    data = _with_embedded_paths(box_tables.assemble(tree, found.files, parts, faults), tree)
    if len(data.annotations) and not has_classes:
        remarks.append(f"no object has a category or a label, so every box is of the class {ONE_CLASS}")
    data = data.with_remarks(*remarks).with_inventory(unread={"binary-columns": len(unread)})
    return box_tables.with_boxes_of(data, tree, parts)


def _with_embedded_paths(data: Dataset, tree: Tree) -> Dataset:
    """As `listed_path`. An image that has no name of its own gets the suffix of its content."""
    rows = data.images["index"].to_pylist()
    files, names = (data.images[name].to_pylist() for name in ("file", "file_name"))
    holders = frozenset(file for file, row in zip(files, rows, strict=True) if row is not None)
    if not holders:
        return data
    storage = shards.WithShardImages(tree.storage, encoding=tree.storage.encoding, holders=holders, run=os.urandom(16))
    paths: list[str | None] = [None] * len(rows)
    for at, (file, row) in enumerate(zip(files, rows, strict=True)):
        if row is not None:
            name = base_name(inside(names[at].replace("\\", "/")))
            if stem(name) == f"{stem(file)}-{row}" and not tree.options.labels_only:
                name = stem(name) + _suffix(storage, f"{file}/{row}/{name}")
            names[at], paths[at] = name, f"{file}/{row}/{name}"
    data = data.with_images(file_name=names, listed_path=paths, index=[None] * len(rows))
    return data.with_source(storage=storage)


def _suffix(storage: Storage, path: str) -> str:
    from dsguard.images.decoding import open_image

    with suppress(Exception):  # decoders raise all sorts, and the scan of the images will say what is wrong
        if (kind := (open_image(storage.read(path)).format or "").lower()) != "mpo" and is_image_name(f".{kind}"):
            return ".jpg" if kind == "jpeg" else f".{kind}"
    return ".jpg"


def use_embedded_images(data: Dataset, index: ImageIndex | None) -> Dataset:
    if index is None or not isinstance(storage := data.source.storage, shards.WithShardImages):
        return data
    listed, paths = (data.images[name].to_pylist() for name in ("listed_path", "path"))
    return data.with_images(
        path=[
            own if own and parent(parent(own)) in storage.holders else path
            for own, path in zip(listed, paths, strict=True)
        ]
    )
