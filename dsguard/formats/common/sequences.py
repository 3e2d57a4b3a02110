"""What the formats with one label file for each video sequence have in common: its frames, and their images."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct, field
from msgspec.structs import replace

from dsguard.core import columns, schemas
from dsguard.core.columns import NO_ROW, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import (
    IMAGE_SUFFIXES,
    Storage,
    base_name,
    by_folder_above,
    folded,
    is_within,
    join,
    parent,
    stem,
)
from dsguard.core.kernels import pc
from dsguard.core.namesakes import Namesakes
from dsguard.core.roles import folder_role
from dsguard.core.wording import counted, listed
from dsguard.formats.base import Tree
from dsguard.formats.common.adapting import ATTRIBUTES, SEQUENCE
from dsguard.formats.common.fixed_columns import Layout, Records, read_records, read_text_rows
from dsguard.formats.common.json_columns import as_text
from dsguard.formats.common.label_folders import Batch
from dsguard.formats.common.split_lists import assign_splits
from dsguard.images.index import ImageIndex
from dsguard.rules.paths import NO_LABEL_FILES
from dsguard.rules.records import unreadable_file

MOST_UNSEEN_FRAMES = 100_000
"""In one sequence, the frames that have neither a row nor an image. A slip in one number must not make millions."""
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})(\D*)")
_NOT_FRAMES = re.compile(r"(^|/)(image_0[013]|instances?|masks?|depth|gt)(/|$)", re.IGNORECASE)


class Clip(Struct, frozen=True, dict=True):
    """One sequence, before its rows are read."""

    file: str
    name: str
    first_frame: int
    digits: int
    """With `suffix`: how the format names a frame's image."""
    suffix: str
    home: str | None = None
    """A folder that is the sequence's alone, if the format gives it one."""
    inner_folder: str = ""
    """Where in that the images belong."""
    length: int | None = None
    size: tuple[float | None, float | None] = (None, None)
    classes: Sequence[str] = ()
    """If a file beside the labels names them."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Of each of its frames."""
    images: Sequence[str] = ()

    @cached_property
    def numbered_images(self) -> dict[int, str]:
        """By the last number in their names. Of two files, the one with the expected suffix."""
        paths = sorted(self.images, key=lambda path: path.lower().endswith(self.suffix.lower()))
        return {int(name[2]): path for path in paths if (name := _LAST_NUMBER.fullmatch(stem(path)))}


class _Frames(NamedTuple):
    numbers: Rows
    paths: list[str]
    """Where each one's image is, or should be."""
    remark: str | None = None
    fault: Diagnostic | None = None


def read_clip(storage: Storage, clip: Clip, layout: Layout) -> Records:
    """The rows whose `frame` the sequence can have."""
    records = read_records(read_text_rows(storage, [clip.file], layout), layout)
    first = 0 if 0 in clip.numbered_images else clip.first_frame
    records = records.within("frame", first, np.inf, f"and {layout.title} counts frames from {clip.first_frame}")
    if clip.length is None:
        return records
    length = counted(clip.length, "{frame|frames}")
    return records.within("frame", first, clip.first_frame + clip.length - 1, f"and the sequence has {length}")


def track_texts(records: Records) -> pa.Array:
    """-1 is how the formats say that an object is on no track."""
    return as_text(records["track"], records["track"] >= 0)


def batch_of(records: Records, annotations: Mapping[str, Any], names: pa.Array) -> Batch:
    """Its `image` column holds frame numbers, until `read_clips` has made the frames."""
    place = {"image": records["frame"], "line": records.lines, "track": track_texts(records)}
    images = columns.partial_table(schemas.IMAGES, {"malformed": records.text.unreadable})
    return Batch(
        images, columns.partial_table(schemas.ANNOTATIONS, {**place, **annotations}), names, records.text.faults()
    )


def read_clips(
    tree: Tree, clips: Sequence[Clip], read: Callable[[Storage, Clip], Batch], order: Sequence[str] = ()
) -> Dataset:
    """Every frame is an image, whether or not it has an object. Classes are in `order`, and then sorted.

    The boxes have no corners yet.
    """
    clips = _with_images(tree, clips)
    parts = list(tree.runner.map(partial(read, tree.storage), clips, "Reading labels"))
    splits, uses = assign_splits(tree, [clip.file for clip in clips]), Counter(clip.name for clip in clips)
    images, annotations, faults, remarks = list[pa.Table](), [], [], defaultdict[str, list[str]](list)
    first_row = 0
    for clip, part, names in zip(clips, parts, splits.of_file, strict=True):
        labelled = columns.integers(part.annotations["image"])
        frames = _frames_of(clip, np.unique(labelled))
        label = clip.name if uses[clip.name] == 1 else clip.home or clip.file.rpartition(".")[0]
        images.append(_image_table(clip, label, frames, names, is_unread=part.images["malformed"][0].as_py()))
        owners = first_row + np.searchsorted(frames.numbers, labelled)
        files = columns.repeated([clip.file], np.zeros(len(owners), int))
        annotations.append(columns.with_columns(part.annotations, image=owners).append_column("file", files))
        faults += [*part.faults, *filter(None, [frames.fault])]
        remarks[frames.remark or ""].append(label)
        first_row += len(frames.numbers)

    class_codes, used = columns.codes(pa.chunked_array([part.names for part in parts], columns.TEXT))
    classes = {name: row for row, name in enumerate(dict.fromkeys([*order, *sorted(used)]))}
    category = columns.lookup(np.array([classes[name] for name in used], np.int32), class_codes, NO_ROW)
    data = tree.dataset(
        columns.stack_tables(schemas.IMAGES, images),
        columns.stack_tables(schemas.ANNOTATIONS, annotations),
        columns.make_table(schemas.CATEGORIES, name=list(classes)),
        [*faults, *splits.faults, *_unlabelled_clips(tree, clips)],
        remarks=[*splits.remarks, *(f"in {listed(names, 3)}, {what}" for what, names in remarks.items() if what)],
        split_files=splits.files,
    )
    data = data.with_annotations(category=columns.row_numbers(category)).with_inventory(split_lists=splits.lists)
    return data.with_remarks(*_repeated_tracks(data))


def name_missing_frames(data: Dataset, index: ImageIndex | None) -> Dataset:
    """After pairing, which would otherwise give a missing frame the image of its number from another sequence."""
    return data.with_images(file_name=pc.coalesce(data.images["file_name"], data.images["listed_path"]))


def _with_images(tree: Tree, clips: Sequence[Clip]) -> list[Clip]:
    """Each folder of images goes to the nearest sequence whose name it has, and never to another split's."""
    folders = tree.image_listing.paths(*IMAGE_SUFFIXES)
    by_top = by_folder_above(folders)
    tops = Namesakes(by_top, lambda top: folded(base_name(top)))
    is_told = tree.options.images is not None and len(clips) == len(folders) == 1
    pairs = []
    for at, clip in enumerate(clips):
        role = folder_role(parent(clip.file))
        named = (folder for top in tops.near(folded(clip.name), parent(clip.file)) for folder in by_top[top])
        for folder in folders if is_told or clip.home == "" else named:
            parts = folder.split("/")
            shared = len(list(takewhile(bool, map(str.__eq__, parts, clip.file.split("/")))))
            is_other = role is not None and folder_role(folder) not in (role, None)
            if is_told or not (is_other or _NOT_FRAMES.search("/".join(parts[shared:]))):
                is_inner = folded(base_name(folder)) == folded(clip.inner_folder)
                pairs.append((-shared, not is_inner, -len(folders[folder]), folder, at))
    chosen, taken = dict[int, str](), set[str]()
    for *_, folder, at in sorted(pairs):
        if at not in chosen and folder not in taken:
            chosen[at] = folder
            taken.add(folder)
    return [replace(clip, images=folders[chosen[at]]) if at in chosen else clip for at, clip in enumerate(clips)]


def _images_by_frame(clip: Clip, labelled: Rows) -> tuple[Mapping[int, str], str | None]:
    """With a remark, if the images' names are not the frames' numbers."""
    numbered, last = clip.numbered_images, max(labelled.max(initial=0), clip.length or 0)
    has_numbers = len(numbered) * 2 >= len(clip.images)
    if not clip.images or (has_numbers and (min(numbered) <= last or not len(labelled))):
        if 0 in numbered and clip.first_frame == 1 and 0 not in labelled:
            shifted = {number + 1: path for number, path in numbered.items()}
            return shifted, "the images count from 0 and the labels from 1, so the image numbered 0 is frame 1"
        return numbered, None
    paths = [numbered[number] for number in sorted(numbered)] if has_numbers else clip.images
    return dict(enumerate(paths, clip.first_frame)), "the images are not named by frame, and are taken in order"


def _frames_of(clip: Clip, labelled: Rows) -> _Frames:
    """Those that have a row or an image. With a stated length, or no image at all, also the ones between."""
    found, remark = _images_by_frame(clip, labelled)
    numbers, fault = np.union1d(labelled, np.array(list(found), np.int64)), None
    first = min(clip.first_frame, labelled.min(initial=clip.first_frame))
    if clip.length is not None:
        end = first + clip.length
        numbers = numbers[(numbers < end) | np.isin(numbers, labelled)]
    else:
        end = first if found else int(labelled.max(initial=first - 1)) + 1
    if end - first - len(numbers) > MOST_UNSEEN_FRAMES:
        message = f"the sequence has {end - first:,} frames, and over {MOST_UNSEEN_FRAMES:,} have no row and no image"
        fault = unreadable_file.in_file(message, clip.file, key="too many frames")
    else:
        numbers = np.union1d(numbers, np.arange(first, end))
    model = _LAST_NUMBER.fullmatch(stem(clip.images[0])) if clip.images and not remark else None
    folder = parent(clip.images[0]) if clip.images else join(clip.name, clip.inner_folder)
    before, digits, after = (model[1], len(model[2]), model[3]) if model else ("", clip.digits, "")
    after += posixpath.splitext(clip.images[0])[1] if clip.images else clip.suffix
    # After a shift or a pairing by order, a frame's own number may be another frame's image.
    before = "frame " if remark else before
    paths = [found.get(number) or join(folder, f"{before}{number:0{digits}d}{after}") for number in numbers.tolist()]
    return _Frames(numbers, paths, remark, fault)


def _image_table(clip: Clip, label: str, frames: _Frames, splits: list[str], is_unread: bool) -> pa.Table:
    """A frame whose image was not found has no `file_name` yet, and its `listed_path` holds that name."""
    count, present = len(frames.paths), set(clip.images)
    parts = folded(frames.paths[0]).split("/")[::-1] if count else []
    depth = parts.index(folded(clip.name)) + 1 if folded(clip.name) in parts else 1 + (clip.home == "")
    names = ["/".join(path.split("/")[-depth:]) for path in frames.paths]
    fields = ({SEQUENCE: label, "frame": number, **clip.attributes} for number in frames.numbers.tolist())
    pairs = list(zip(names, frames.paths, strict=True))
    same = {"file": clip.file, "split": splits[0], "declared_width": clip.size[0], "declared_height": clip.size[1]}
    same |= {"malformed": is_unread}
    table = {
        "file_name": [name if path in present else None for name, path in pairs],
        "listed_path": [path if path in present else name for name, path in pairs],
        "extra": [msgspec.json.encode({ATTRIBUTES: each}) for each in fields],
        **({"other_splits": [splits[1:]] * count} if splits[1:] else {}),
    }
    return columns.partial_table(schemas.IMAGES, table | {name: [value] * count for name, value in same.items()})


def _unlabelled_clips(tree: Tree, clips: Sequence[Clip]) -> Iterator[Diagnostic]:
    """Folders of frames that lie beside the labelled ones, and are laid out like them."""
    own = {parent(clip.images[0]): clip.name for clip in clips if clip.images}
    around = set()
    for folder, name in own.items():
        before, found, after = f"/{folder}/".rpartition(f"/{name}/")
        around |= {(before.lstrip("/"), after.rstrip("/"))} if found else set()
    for folder, paths in () if tree.only_file else tree.listing.paths(*IMAGE_SUFFIXES).items():
        ways = {(parent(folder), ""), (parent(parent(folder)), base_name(folder))}
        if folder not in own and ways & around and not any(is_within(folder, top) for top in tree.listing.generated):
            tree.used.update(paths)
            yield NO_LABEL_FILES.in_file(f"{counted(len(paths), '{frame|frames}')}, and no label file", folder)


def _repeated_tracks(data: Dataset) -> Iterator[str]:
    tracks, known = columns.codes(data.annotations["track"])
    rows = np.flatnonzero((tracks != NO_ROW) & ~data.is_region)
    _, firsts = np.unique(data.image_rows[rows].astype(np.int64) * len(known) + tracks[rows], return_index=True)
    if len(repeats := np.delete(rows, firsts)):
        file, line = (data.annotations[name][int(repeats[0])].as_py() for name in ("file", "line"))
        count = counted(len(repeats), "{row repeats|rows repeat} a track in its frame")
        yield f"{count}, which tracking evaluators refuse, first {file}:{line}"
