"""The other files of each frame, such as its point cloud, depth map or second camera's image."""

from collections import defaultdict
from collections.abc import Collection

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.files import is_image_name, join, parent, stem
from dsguard.core.roles import role_of

_LABEL_SUFFIXES = (".xml", ".json")


def _place(folder: str) -> tuple[str, ...]:
    """A folder without the part that says what kind of file it holds: `training/velodyne` is `training/image_2`'s."""
    parts = folder.split("/")
    kind = max((at for at, part in enumerate(parts) if not role_of(part)), default=None)
    return () if kind is None or not folder else (*parts[:kind], "", *parts[kind + 1 :])


def frame_files(data: Dataset, label_files: Collection[str]) -> dict[str, list[str]]:
    """They have the frame's name, in a folder beside that of its labels or its image."""
    files, paths = data.images["file"], data.images["path"]
    own_folders = {parent(path) for column in (files, paths) for path in columns.codes(column)[1]}
    places = set(map(_place, own_folders)) - {()}
    taken = own_folders | set(map(parent, label_files))
    others = [folder for folder in data.inventory.listing.folders if folder not in taken and _place(folder) in places]
    by_frame: defaultdict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
    for folder in others:
        for name in data.inventory.listing.folders[folder]:
            # With no image found, it cannot be told which folder of images is the frames' own.
            if not name.lower().endswith(_LABEL_SUFFIXES) and (data.source.has_images or not is_image_name(name)):
                by_frame[_place(folder), stem(name)].append(join(folder, name))
    found = {}
    for file, path in zip(files.to_pylist(), paths.to_pylist(), strict=True) if by_frame else ():
        homes = [path] if data.source.format.states_image_paths else [file, path]
        own = (each for home in homes if home for each in by_frame.pop((_place(parent(home)), stem(home)), ()))
        if names := list(own):
            found[path or file] = names
    return found
