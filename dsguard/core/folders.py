"""What a folder's name says of what it holds."""

import re
from collections.abc import Iterable

from dsguard.core.files import and_above, parent
from dsguard.core.roles import role_of

LABEL_FOLDER = re.compile(r"labels?(_0?2)?|annotations?", re.IGNORECASE)
OUTPUT_FOLDER = re.compile(r"(^|/)(runs|results?|predictions?)(/|$)", re.IGNORECASE)
_DEMO_FOLDER = re.compile(r"(^|.*?/)(tests|demos?|examples?|samples?|fixtures|third_party|vendor)(?=/)", re.IGNORECASE)


def demo_folder(path: str) -> str | None:
    """The folder above a file whose name says that it comes with somebody's code."""
    return found[0] if (found := _DEMO_FOLDER.match(path)) else None


def dataset_folder(label_folder: str) -> str:
    """Above any part that names a split or the labels: `VOC2007` for `VOC2007/Annotations`."""
    parts = label_folder.split("/")
    inner = (at for at, part in enumerate(parts) if LABEL_FOLDER.fullmatch(part) or role_of(part))
    return "/".join(parts[: next(inner, len(parts))])


class Territory:
    """The folders in which other labels count as lying among a dataset's own."""

    def __init__(self, label_files: Iterable[str]) -> None:
        folders = set(map(parent, label_files))
        self.datasets = sorted(set(map(dataset_folder, folders)))
        self._tops = {parent(top) if top in folders else top for top in self.datasets}
        self._demos = {demo_folder(f"{folder}/") for folder in folders}

    def __contains__(self, path: str) -> bool:
        if demo_folder(path) not in (None, *self._demos):
            return False
        top = next(filter(self._tops.__contains__, and_above(parent(path))), None)
        return top is not None and not OUTPUT_FOLDER.search(path[len(top) :])
