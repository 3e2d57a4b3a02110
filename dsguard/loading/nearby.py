"""Looking for a dataset's images above the path that the user gave, without taking a neighbouring dataset's."""

from collections.abc import Sequence

from dsguard.core.files import Listing, base_name, folded, parent
from dsguard.images.index import ImageIndex, is_label_image
from dsguard.storage import DatasetPath

LEVELS_UP = 2
_FOLDERS_DOWN = 3


def find_nearby(
    folder: DatasetPath, names: Sequence[str], by_stated_name: bool
) -> tuple[DatasetPath, Listing, str] | None:
    """The nearest of `folder` and its parents that holds one of these images, what it holds, and that image's path.

    `names` are the paths that the labels state, or else the label files' stems.
    """
    names = [name.replace("\\", "/").lstrip("./") for name in names]
    depth = _FOLDERS_DOWN + min(3, max((name.count("/") for name in names), default=0))
    for level, root in enumerate(folder.and_above(LEVELS_UP)):
        own = folder.path.relative_to(root.path).parts[0] if level else ""
        listing = root.storage().walk(depth=depth)
        listing = listing.without(
            [inner for inner in listing.generated if inner and not folder.path.is_relative_to(root.path / inner)]
        )
        if level == LEVELS_UP:
            listing = listing.without(_other_datasets(listing) - {own})
        index = ImageIndex(listing)
        for name in names:
            paths = index.with_name(base_name(name), parent(name)) if by_stated_name else index.with_stem(name, own)
            # A relative path's folders must match too, unless the image lies right beside its labels.
            needs_folders = level and by_stated_name and "/" in name and not _is_foreign_path(name)
            for path in paths:
                if not is_label_image(path) and (not needs_folders or folded(f"/{path}").endswith(folded(f"/{name}"))):
                    return root, listing, path
    return None


def _is_foreign_path(name: str) -> bool:
    return name[1:2] == ":" or name.count("/") > 2


def _other_datasets(listing: Listing) -> set[str]:
    """The top folders that have labels of their own, apart from their images."""
    with_labels = listing.paths(".json", ".xml", ".txt").keys() - ImageIndex(listing).folders.keys()
    return {folder.partition("/")[0] for folder in with_labels if folder}
