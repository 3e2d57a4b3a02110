"""What a dataset holds beside its rows: its format's traits, its files, and what the reader met in them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from dsguard.core.boxes import XYXY, BoxFormat
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.files import Listing, Storage, join

Layout = TypeVar("Layout")


class FormatTraits(Struct, frozen=True):
    """What the rules and the operations may know of a format. They ask for a trait, and never for the name."""

    name: str
    boxes: BoxFormat
    states_image_paths: bool = False
    """A label file holds many images, and states their paths. Otherwise each image has a label file of its own name."""
    links_by_id: bool = False
    """Records find each other by their ids, and pycocotools evaluates with those ids."""
    numbers_classes: bool = False
    """A box gives its class as a number, which is its label."""
    needs_area_and_iscrowd: bool = False
    has_backgrounds: bool = False
    """An image with no label file is trained on, as background."""
    has_one_shape_per_file: bool = False
    """Loaders take every row of a file for a box, or every row for a polygon."""
    valid_range: tuple[float, float] | None = None
    """Loaders refuse a box with a number outside this."""
    image_name_field: str | None = None
    """Where an image's own label file names it again."""
    follows_image_name: bool = False
    """Its tools open the image that `image_name_field` names."""
    numbers_test_frames_again: bool = False
    """The test list names the frames of `testing/`, which count from 000000 as those of `training/` do."""
    grades_difficulty: bool = False
    """Its evaluation sorts objects into easy, moderate and hard, and leaves out those with a low 2D box."""
    image_suffix: str = ".jpg"
    richness: int = 0
    """Of two copies of the labels, the one in the richer format is read."""
    region_name: str | None = None
    """Its word for an ignore region."""
    has_no_loader: bool = False
    """No target reads it, and what one would train on depends on how it is converted. So nothing is forecast."""

    def __eq__(self, other: object) -> bool:
        """By its traits alone, so that a copy that was pickled is still the same format."""
        names = FormatTraits.__struct_fields__
        return isinstance(other, FormatTraits) and all(getattr(self, name) == getattr(other, name) for name in names)

    def __hash__(self) -> int:
        return hash(self.name)


MIXED = FormatTraits("mixed", XYXY, states_image_paths=True)
"""Of a dataset that was joined from several formats."""


class LabelFile(NamedTuple):
    """A file that labels many images."""

    split: str | None
    """None once the dataset is re-split: the header then belongs to every split."""
    header: Mapping[str, Any]
    """What it holds beside its records, such as COCO's `info`."""


class Inventory(Struct, frozen=True, eq=False):
    """The files that were seen, and what was made of those that gave no rows."""

    listing: Listing = field(default_factory=Listing)
    only_file: str | None = None
    config_file: str | None = None
    """With `only_file`: the label file or the config that the user named, if they did not name a folder."""
    trusted_folders: Sequence[str] = ()
    """Beside the root: the folder given as `--images`, and the roots of datasets that were joined to this one."""
    split_lists: Sequence[str] = ()
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """Files and folders that look like labels and were not read, with the reason."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """Valid records that are no objects with an area, such as lines and tags, by kind."""
    unlabelled_images: Sequence[str] = ()
    originals: Mapping[str, str] = field(default_factory=dict)
    """For each of those that is a copy of a labelled image, that image."""
    listed_at: int = 0
    """When reading began, in ns. 0 once the labels no longer depend on their files."""
    used: Collection[str] = ()
    """The files that were read or reported: labels, lists, configs and calibration."""
    unread_label_files: int = 0
    """How many of the files that were passed over hold labels that the tables lack."""
    frame_files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By image, or by label file if it has none: the frame's other files, such as its point cloud."""
    images_hint: str | None = None
    """If no image was found: where they may be."""

    __repr__ = object.__repr__  # a struct's own would list every file


class Source(Struct, frozen=True, eq=False, dict=True):
    storage: Storage
    format: FormatTraits
    box_format: BoxFormat
    """Of the `STATED` columns. It is the format's own unless the files, the user or a writer say otherwise."""
    diagnostics: Sequence[Diagnostic] = ()
    """The reader's. They are located by file, so they stay true when rows are selected."""
    remarks: Sequence[str] = ()
    """Choices that the user should know were made."""
    inventory: Inventory = field(default_factory=Inventory)
    label_files: Mapping[str, LabelFile] = field(default_factory=dict)
    split_files: Sequence[tuple[str, str]] = ()
    """Each split that a list or a config gives, with that file."""
    origin_format: str | None = None
    """What a stored dataset was converted from."""

    has_class_ids: bool = False
    is_origin_guessed: bool = False
    """The boxes were read as 0-based where the format counts from 1, and nobody said to."""
    has_images: bool = False
    """Image files were looked for and opened."""
    is_rearranged: bool = False
    """Its splits or its classes are no longer those of its files, so copying those files would not give it."""
    load_details: Callable[[Any, bool], Any] | None = None
    """Behind `Dataset.with_details`."""
    load_digests: Callable[[Any], Any] | None = None
    """As `load_details`, with a hash in place of each mask: that is quicker, and enough to see that two are equal."""
    layout: object = None
    """The format's own record of its files, which no other code looks into."""

    __repr__ = object.__repr__  # a struct's own would list every diagnostic

    def layout_as(self, kind: type[Layout]) -> Layout:
        assert isinstance(self.layout, kind)
        return self.layout

    def header_files(self, split: str) -> list[str]:
        return [path for _, path in sorted(self._files_by_split[split] + self._files_by_split[None])]

    @cached_property
    def _files_by_split(self) -> defaultdict[str | None, list[tuple[int, str]]]:
        """Each with its position."""
        found = defaultdict(list)
        for position, (path, file) in enumerate(self.label_files.items()):
            found[file.split].append((position, path))
        return found


def join_sources(storage: Storage, parts: Sequence[tuple[str, Source]]) -> Source:
    """Each part comes with the folder at which `storage` has its files. What all of them share is kept."""

    def moved(top: str, found: Diagnostic) -> Diagnostic:
        file, image = (path and join(top, path) for path in (found.file, found.image))
        return msgspec.structs.replace(found, file=file, image=image)

    sources, inventories = [source for _, source in parts], [(top, source.inventory) for top, source in parts]
    formats, box_formats, origins = (
        set(each) for each in zip(*((s.format, s.box_format, s.origin_format) for s in sources), strict=True)
    )
    inventory = Inventory(
        trusted_folders=[folder for s in sources for folder in (s.storage.root, *s.inventory.trusted_folders)],
        passed_over={join(top, path): why for top, each in inventories for path, why in each.passed_over.items()},
        unread=sum((Counter(each.unread) for _, each in inventories), Counter[str]()),
        unlabelled_images=[join(top, path) for top, each in inventories for path in each.unlabelled_images],
        listed_at=min(each.listed_at for _, each in inventories),
        unread_label_files=sum(each.unread_label_files for _, each in inventories),
        frame_files={
            join(top, frame): [join(top, path) for path in paths]
            for top, each in inventories
            for frame, paths in each.frame_files.items()
        },
    )
    return Source(
        storage,
        formats.pop() if len(formats) == 1 else MIXED,
        box_formats.pop() if len(box_formats) == 1 else XYXY,
        [moved(top, found) for top, source in parts for found in source.diagnostics],
        list(dict.fromkeys(remark for source in sources for remark in source.remarks)),
        inventory,
        {join(top, path): file for top, source in parts for path, file in source.label_files.items()},
        [(split, join(top, path)) for top, source in parts for split, path in source.split_files],
        origins.pop() if len(origins) == 1 else None,
        has_class_ids=len(sources) == 1 and sources[0].has_class_ids,
        has_images=sources[0].has_images,
        is_rearranged=True,
    )
