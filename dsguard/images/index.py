"""Looking image files up by name or stem, ignoring case and how accents are composed."""

import re
from collections import defaultdict

from dsguard.core.files import Listing, base_name, folded, is_image_name, join, parent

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
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for folder, names in listing.folders.items():
            names = [name for name in names if not name.lower().endswith(_LABEL_SUFFIXES)]
            paths = [join(folder, name) for name in names]
            for name, path in zip(names, paths, strict=True):
                self._by_stem[folded(name.rpartition(".")[0] or name)].append(path)
            if paths:
                self.folders[folder] = paths
        self.paths = {path for paths in self.folders.values() for path in paths}
        self._stems_in: dict[str, defaultdict[str, list[str]]] = {}

    def in_folder(self, folder: str, stem: str) -> list[str]:
        """Like `with_stem`, and quick even when a thousand other folders use the same stems."""
        if folder not in self._stems_in:
            stems = self._stems_in[folder] = defaultdict(list)
            for path in filter(is_image_name, self.folders.get(folder, ())):
                stems[folded(base_name(path).rpartition(".")[0])].append(path)
        return self._stems_in[folder].get(folded(stem), [])

    def with_stem(self, stem: str) -> list[str]:
        return [path for path in self._by_stem.get(folded(stem), ()) if is_image_name(path)]

    def with_name(self, name: str) -> list[str]:
        name = folded(name)
        same_stem = self._by_stem.get(name.rpartition(".")[0] or name, ())
        return [path for path in same_stem if folded(base_name(path)) == name]
