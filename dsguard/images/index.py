"""Looking image files up by name or stem, ignoring case and how accents are composed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from dsguard.core.files import Listing, base_name, folded, is_image_name, join, parent, stem
from dsguard.core.namesakes import Namesakes

_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml", ".cache", ".names", ".data", ".csv", ".md")
_LABEL_IMAGE_FOLDER = re.compile(
    r"masks?|segmentation\w*|(semantic|instance|panoptic|depth|disp)(_\w+)?|gt|labels?", re.IGNORECASE
)


def is_label_image(path: str) -> bool:
    """A mask or a depth map, which shares its frame's name and is not its picture."""
    return path.lower().endswith(".png") and bool(_LABEL_IMAGE_FOLDER.fullmatch(base_name(parent(path))))


class ImageIndex:
    def __init__(self, listing: Listing) -> None:
        self.folders: dict[str, list[str]] = {}
        """The files that could be images, by folder."""
        for folder, names in listing.folders.items():
            if paths := [join(folder, name) for name in names if not name.lower().endswith(_LABEL_SUFFIXES)]:
                self.folders[folder] = paths
        self.paths = {path for paths in self.folders.values() for path in paths}
        self._stems_in: dict[str, defaultdict[str, list[str]]] = {}

    def in_folder(self, folder: str, stem: str) -> list[str]:
        """The images with this stem in one folder."""
        if folder not in self._stems_in:
            stems = self._stems_in[folder] = defaultdict(list)
            for path in filter(is_image_name, self.folders.get(folder, ())):
                stems[folded(base_name(path).rpartition(".")[0])].append(path)
        return self._stems_in[folder].get(folded(stem), [])

    def with_stem(self, stem: str, near: str) -> list[str]:
        """Of very many, only those in folders that are named like `near`, and a few others."""
        return self._by_stem.near(folded(stem), near)

    def with_name(self, name: str, near: str) -> list[str]:
        return self._by_name.near(folded(name), near)

    def _in_order(self) -> Iterator[str]:
        return (path for paths in self.folders.values() for path in paths)

    @cached_property
    def _by_stem(self) -> Namesakes:
        return Namesakes(filter(is_image_name, self._in_order()), lambda path: folded(stem(path)))

    @cached_property
    def _by_name(self) -> Namesakes:
        return Namesakes(self._in_order(), lambda path: folded(base_name(path)))
