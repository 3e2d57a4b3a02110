"""What a format provides, and what it is given."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Flag, IntEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import Struct, field
from msgspec.structs import force_setattr

from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import Edit
from dsguard.core.files import Listing, Storage
from dsguard.core.options import ReadOptions, WriteOptions
from dsguard.core.roles import role_word
from dsguard.core.source import FormatTraits, Inventory, Source
from dsguard.formats.manifest import Manifest
from dsguard.images.index import ImageIndex
from dsguard.parallel import Runner
from dsguard.rules.context import Context
from dsguard.storage import DatasetPath


class Tree(Struct, frozen=True, eq=False, dict=True):
    """The files in which a dataset is sought."""

    storage: Storage
    listing: Listing
    options: ReadOptions
    runner: Runner
    root_name: str = ""
    """The root folder's own name, which may be a split's."""
    only_file: str | None = None
    """The label file that the user named, if they named a file."""
    manifest: Manifest | None = None
    config_file: str | None = None
    """The config file that the user named."""
    format: FormatTraits | None = None
    """Once it has been chosen."""
    used: set[str] = field(default_factory=set)
    """A reader adds what it reads beside the label files and split lists, such as configs and class lists."""

    @cached_property
    def image_listing(self) -> Listing:
        images = self.options.images
        return self.storage.walk(self.storage.relative(images)) if images else self.listing

    @property
    def root_split(self) -> str | None:
        """A root called `train` is a split. One called `my_test_data` is not."""
        return self.root_name if role_word(self.root_name) == self.root_name else None

    def candidates(self, *suffixes: str) -> dict[str, list[str]]:
        """By folder, the files that could be labels."""
        if self.only_file is None:
            return self.listing.paths(*suffixes)
        is_candidate = self.only_file.lower().endswith(suffixes) or self.options.format != "auto"
        return {self.only_file.rpartition("/")[0]: [self.only_file]} if is_candidate else {}

    def candidate_files(self, *suffixes: str) -> list[str]:
        return [path for paths in self.candidates(*suffixes).values() for path in paths]

    def head(self, path: str, length: int) -> bytes | None:
        """The start of a file, or None if it cannot be read, which its reader will report."""
        try:
            return self.storage.read(path, 0, length)
        except OSError:
            return None

    def size(self, path: str) -> int:
        try:
            return self.storage.size(path)
        except OSError:
            return 0

    def dataset(
        self, images: pa.Table, annotations: pa.Table, categories: pa.Table, faults: list[Diagnostic], **more: Any
    ) -> Dataset:
        """What a reader returns. `more` are fields of `Source`."""
        assert self.format is not None
        trusted = [os.fspath(self.options.images)] if self.options.images else []
        inventory = Inventory(self.listing, self.only_file, self.config_file, trusted)
        source = Source(self.storage, self.format, self.format.boxes, faults, inventory=inventory, **more)
        return Dataset(images, annotations, categories, source)


class Evidence(IntEnum):
    NONE = 0
    NAME = 1  # only names say so: the files are empty or broken
    STRAY = 2  # a few files, beside many images that they do not describe
    EXPORT = 3  # a labelling tool's own files, which often lie beside the dataset that was made from them
    CONTENT = 4


class PassedOver(NamedTuple):
    reason: str
    holds_labels: bool = True
    """False for what is no loss to leave: a model's output, captions, or a copy that was compared."""
    has_yielded: bool = False
    """Its format gave way. It is a finding only where it would be one if no format could read it."""


class FormatMatch(Struct, frozen=True):
    evidence: Evidence = Evidence.NONE
    files: Mapping[str, str | None] = field(default_factory=dict)
    """The label files, each with its split where its name gives one."""
    passed_over: Mapping[str, PassedOver] = field(default_factory=dict)
    ambiguity: str | None = None
    """Why the user has to choose, should this be the dataset's format."""
    yields: bool = False
    """As `Format.yields`, for one form of a format that otherwise does not."""


class Ledger(Struct):
    """What a conversion could not carry, and what it changed without loss."""

    losses: Counter[str] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def lose(self, kind: str, count: int = 1) -> None:
        if count:
            self.losses[kind] += int(count)

    def change(self, kind: str, count: int = 1) -> None:
        if count:
            self.changes[kind] += int(count)


class Writer(Struct, frozen=True, eq=False):
    adapt: Callable[[Dataset, WriteOptions, Ledger], Dataset]
    """Returns the dataset as it will read back, with each image's new `file_name`, and counts the cost."""
    write: Callable[[Dataset, Path, WriteOptions, Ledger, Runner], None]
    """Writes the labels of an adapted dataset."""
    image_folder: str = "images/{split}"
    shapes: Sequence[str] = ("box",)
    """The values of `--shapes` that it takes."""
    states_image_size: bool = False
    states_class_ids: bool = False
    frame_folder: str | None = None
    """Where a frame's other files go, by the `{folder}` that they came from. None: they are counted as lost."""
    needs_jpeg: bool = False
    holds_shapes: bool = False
    """It writes masks and keypoints without being asked to."""
    holds_any_field: bool = False
    for_folds: "Writer | None" = None
    """Writes cross-validation, with each image once."""
    fold_config: str | None = None
    """If each `{fold}` is read through a config of its own."""


class Holds(Flag):
    """What is read from a format beside its boxes and classes. The table in docs/formats.md is made from this."""

    BOXES_ONLY = 0
    MASKS = auto()
    KEYPOINTS = auto()
    ROTATION = auto()
    CROWDS = auto()
    IGNORE_REGIONS = auto()
    TRACKS = auto()
    BOXES_3D = auto()
    ATTRIBUTES = auto()


class Format(FormatTraits, frozen=True, kw_only=True):
    detect: Callable[[Tree], FormatMatch]
    read: Callable[[Tree, FormatMatch], Dataset]
    holds: Holds = Holds.BOXES_ONLY
    yields: bool = True
    """Unless `--format` names it, it gives way to any format that does not yield, whatever their sizes.

    So adding a format never changes how a folder is read that could be read before.
    """
    copy_labels: Callable[[Dataset, Path], None] | None = None
    """Writes a selection from a dataset of this format under another root, in the source's own layout."""
    writer: Writer | None = None
    stated_images: Callable[[Storage, str], Sequence[str]] | None = None
    """Some of the image names in a label file. None where labels pair with images by their own name."""
    add_images: Callable[[Dataset, ImageIndex | None], Dataset] | None = None
    """Adds the images that pairing does not find: YOLO's backgrounds, and those inside a label file."""
    configured_folder: Callable[[DatasetPath], DatasetPath | None] | None = None
    """For a config file: the folder of the data that it describes. Else None."""
    check: Callable[[Context], Diagnostics] | None = None
    """Finds the cases of a rule that only this format can have."""
    with_causes: Callable[[Context, Diagnostic], Diagnostics] | None = None
    """Gives a diagnostic the fix of its cause, where the format knows one."""
    edit: Callable[[Dataset, Path, Collection[Edit]], set[Edit]] | None = None
    """Changes the label files of a copy of the dataset, and returns the edits that it made."""
    numbers_frames: bool = False
    """Its images are named by their place in a sequence, so each sequence has the same names."""

    def __post_init__(self) -> None:
        force_setattr(self, "states_image_paths", self.stated_images is not None)


def format_of(data: Dataset) -> Format | None:
    """None for a dataset that was joined from several formats."""
    return data.source.format if isinstance(data.source.format, Format) else None
