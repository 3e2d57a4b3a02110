"""What the formats with one label file for each image have in common."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, filterfalse, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dsguard.core import columns, kernels, schemas
from dsguard.core.classes import class_lines
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import IMAGE_SUFFIXES, base_name, by_folder_above, is_within, join, parent, stem
from dsguard.core.folders import LABEL_FOLDER, OUTPUT_FOLDER
from dsguard.core.roles import folder_role, role_word, without_splits
from dsguard.formats.base import Evidence, FormatMatch, PassedOver, Tree
from dsguard.formats.common.row_kinds import RowKind, kind_of_rows
from dsguard.formats.common.split_lists import Splits, assign_splits, copy_split_lists, missing_label_files
from dsguard.formats.common.text import UnreadableError, read_lines, write_text
from dsguard.parallel import batches
from dsguard.storage import read_each

Kind = TypeVar("Kind")
Folders = dict[str, list[str]]

CLASS_LIST = "classes.txt"
_NOT_A_LABEL = re.compile(
    r"(predefined_)?classes|labels?|label_?(map|list)|names|list|notes|(readme|licen[cs]e|requirements)\b.*",
    re.IGNORECASE,
)
_HEAD_BYTES = 4096
_ENOUGH_VOTES = 5


def is_reserved_name(name: str) -> bool:
    """Whether a text file with this stem is more likely a split's list, a class list or a note than a label."""
    return bool(_NOT_A_LABEL.fullmatch(name)) or (not name[-1:].isdigit() and role_word(name) == name)


def _is_numbered(path: str) -> bool:
    """A quick way to tell that most files have no reserved name, since none of those starts with a digit."""
    return path[path.rfind("/") + 1].isdigit()


def sort_text_folders(tree: Tree, wanted: RowKind) -> tuple[Folders, Folders, dict[str, RowKind]]:
    """The text files of the folders that hold `wanted` rows, and of those that show no kind. Then the others' kinds."""

    def is_label(path: str) -> bool:
        return not is_reserved_name(stem(path)) or bool(kind_of_rows(tree.head(path, _HEAD_BYTES) or b""))

    by_content, undecided, others = {}, {}, {}
    for folder, candidates in tree.candidates(".txt").items():
        paths = candidates if tree.only_file else [p for p in candidates if _is_numbered(p) or is_label(p)]
        votes = Counter(sample_kinds(tree, paths, kind_of_rows))
        kind = max(votes, key=lambda kind: (votes[kind], kind is RowKind.KITTI), default=None)
        if kind is wanted:
            by_content[folder] = paths
        elif kind is not None:
            others[folder] = kind
        elif paths:
            undecided[folder] = paths
    return by_content, undecided, others


def sample_kinds(tree: Tree, paths: Sequence[str], kind_of: Callable[[bytes], Kind | None]) -> list[Kind]:
    """The kinds of a few files from all over a folder. Empty and broken files have no vote, so all may be tried."""
    step = len(paths) // _ENOUGH_VOTES + 1
    spread = (path for start in range(step) for path in paths[start::step])
    kinds = read_each(tree.storage, lambda path: kind_of(tree.head(path, _HEAD_BYTES) or b""), spread)
    return list(islice(filter(None, kinds), _ENOUGH_VOTES))


def named_like(damaged: Iterable[str], files: Iterable[str]) -> list[str]:
    """An empty `val.xml` beside `train.xml`, or `batch_7.json` among other batches, must not pass in silence."""

    def pattern(path: str) -> str:
        return re.sub(r"\d+", "", without_splits(path))

    patterns = set(map(pattern, files))
    return [path for path in damaged if pattern(path) in patterns]


def match_from(
    tree: Tree,
    by_content: Mapping[str, list[str]],
    undecided: Mapping[str, list[str]],
    own_folder: re.Pattern[str] | None,
    passed_over: Mapping[str, PassedOver],
) -> FormatMatch:
    """The label files of a dataset, from the folders whose content shows the format and those that show none.

    A folder of empty or broken files belongs if its name or its place says so: it must not pass in silence.
    """
    shapes = {_shape(folder) for folder in by_content}
    label_parts = set(map(_label_part, by_content)) - {None}
    chosen = tree.options.format != "auto" and not by_content

    def belongs(folder: str) -> bool:
        name = base_name(folder) or tree.root_name
        named = (own_folder and own_folder.fullmatch(name)) or (chosen and (LABEL_FOLDER.fullmatch(name) or not folder))
        return bool(named or (folder and _shape(folder) in shapes) or _label_part(folder) in label_parts)

    folders = {**by_content, **{folder: paths for folder, paths in undecided.items() if belongs(folder)}}
    rivals = dict(_extra_label_folders(tree, folders))
    files = sorted(path for folder, paths in folders.items() if folder not in rivals for path in paths)
    if not by_content:
        evidence = Evidence.NAME if files else Evidence.NONE
    else:
        images = sum(map(len, tree.listing.paths(*IMAGE_SUFFIXES).values()))
        evidence = Evidence.STRAY if len(files) * 10 < images else Evidence.CONTENT
    return FormatMatch(evidence, dict.fromkeys(files), {**passed_over, **rivals})


def _label_part(folder: str) -> str | None:
    """`labels`, for `seq1/labels` and for `labels/day2`."""
    return next(filter(LABEL_FOLDER.fullmatch, folder.split("/")), None)


def _shape(folder: str) -> tuple[str, ...]:
    """A folder's path without its split, so that `train/labels` and `val/labels` are equal."""
    parts = folder.split("/")
    if not any(LABEL_FOLDER.fullmatch(part) for part in parts):
        return tuple(parts)
    return tuple("" if folder_role(part) else part for part in parts)


def _extra_label_folders(tree: Tree, folders: Mapping[str, list[str]]) -> Iterator[tuple[str, PassedOver]]:
    """A model's output, and folders such as `label_2_old` that label the real label folder's images again."""
    real = [f for f in folders if any(map(LABEL_FOLDER.fullmatch, f.split("/"))) and not OUTPUT_FOLDER.search(f)]
    within, others = by_folder_above(real), list(filterfalse(set(real).__contains__, folders))
    frames = {folder: set(map(stem, folders[folder])) for folder in real} if others else {}
    with_images = tree.listing.paths(*IMAGE_SUFFIXES).keys() if others else ()
    above_images, has_true_labels = set(map(parent, with_images)), not all(map(OUTPUT_FOLDER.search, folders))
    for folder in others:
        if OUTPUT_FOLDER.search(folder) and has_true_labels:
            yield folder, PassedOver("labels that a model seems to have written", holds_labels=False)
            continue
        # With images beside it, it is a part of its own, unless a real label folder is there too.
        has_images_beside = parent(folder) and parent(folder) in above_images
        for main in () if folder in with_images else within.get(parent(folder) if has_images_beside else "", ()):
            shared = sum(stem(path) in frames[main] for path in folders[folder])
            if shared * 2 > len(folders[folder]) and folder_role(folder) in (None, folder_role(main)):
                yield folder, PassedOver(f"labels for frames that {main} also labels")
                break


class Batch(NamedTuple):
    """The tables of a run of label files. `annotations.image` counts from the batch's first file."""

    images: pa.Table
    annotations: pa.Table
    names: pa.Array
    """Each annotation's class; null for an ignore region."""
    faults: list[Diagnostic]


def read_batches(
    tree: Tree, found: FormatMatch, read_batch: Callable[[Sequence[str]], Batch], size: int
) -> list[Batch]:
    return list(tree.runner.map(read_batch, batches(list(found.files), size), "Reading labels"))


def assemble(tree: Tree, found: FormatMatch, parts: list[Batch]) -> Dataset:
    """One dataset from the batches of a format whose rows name their class."""
    class_codes, used = columns.codes(pa.chunked_array([part.names for part in parts], columns.TEXT))
    classes = _declared_classes(tree, found, used) or sorted(used)
    position = {class_name: row for row, class_name in enumerate(classes)}
    category_rows = columns.lookup(np.array([position[name] for name in used], np.int32), class_codes, NO_ROW)
    splits = assign_splits(tree, list(found.files))
    data = join_batches(tree, found, parts, splits, columns.make_table(schemas.CATEGORIES, name=classes))
    data = data.with_annotations(category=columns.row_numbers(category_rows))
    return data.with_diagnostics(missing_label_files(splits))


def join_batches(tree: Tree, found: FormatMatch, parts: list[Batch], splits: Splits, categories: pa.Table) -> Dataset:
    """The boxes are as stated. They have no corners and no category yet."""
    paths = columns.repeated(list(found.files), np.arange(len(found.files)))
    firsts = np.cumsum([0, *(len(part.images) for part in parts)])
    local_rows = [columns.integers(part.annotations["image"]) for part in parts]
    owners = np.concatenate([np.empty(0, int), *map(np.add, local_rows, firsts)])
    images = columns.stack_tables(schemas.IMAGES, [part.images for part in parts])
    annotations = columns.stack_tables(schemas.ANNOTATIONS, [part.annotations for part in parts])
    faults = [fault for part in parts for fault in part.faults]
    data = tree.dataset(images, annotations, categories, faults, remarks=splits.remarks).with_images(file=paths)
    return splits.added_to(data.with_annotations(image=owners, file=kernels.take(paths, columns.row_numbers(owners))))


def _declared_classes(tree: Tree, found: FormatMatch, used: Sequence[str]) -> list[str] | None:
    """The topmost class list above all the labels, if it covers every class. It gives the order, and unused classes."""
    ends = min(found.files, default=""), max(found.files, default="")
    holders = (
        folder
        for folder, names in tree.listing.folders.items()
        if all(is_within(end, folder) for end in ends) and CLASS_LIST in names
    )
    if (folder := next(holders, None)) is None:
        return None
    try:
        lines = read_lines(tree.storage, join(folder, CLASS_LIST))
    except UnreadableError:
        return None
    tree.used.add(join(folder, CLASS_LIST))
    in_use, named = set(used), class_lines(lines)
    declared = dict.fromkeys(
        name for at, line in enumerate(lines, 1) if (name := line.strip()) in in_use or at in named
    )
    return list(declared) if declared.keys() >= in_use else None


def write_class_list(folder: Path, names: Sequence[str]) -> None:
    write_text(folder / CLASS_LIST, "".join(f"{name}\n" for name in names))


def kept_lines(data: Dataset, path: str, rows: Rows) -> str:
    """The lines of a text label file that hold these annotations."""
    lines, numbers = read_lines(data.source.storage, path), columns.integers(data.annotations["line"])[rows]
    return "".join(f"{lines[number - 1]}\n" for number in numbers)


def copy_label_files(data: Dataset, root: Path, keep: Callable[[str, Rows], str]) -> None:
    """Write each image's label file as `keep(path, annotation rows)` gives it, and the lists that name them."""
    paths = data.images["file"].to_pylist()
    has_file = ~columns.flags(data.images["background"])
    for path, rows in compress(zip(paths, data.rows_by_image, strict=True), has_file):
        with suppress(UnreadableError):
            write_text(root / path, keep(path, rows))
    copy_split_lists(data, root)
    with suppress(UnreadableError):
        write_text(root / CLASS_LIST, "\n".join(read_lines(data.source.storage, CLASS_LIST)))
