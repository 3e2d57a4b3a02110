"""Making sure that nothing in a repaired copy leads back to its source."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dsguard.core import columns, limits
from dsguard.core.dataset import Dataset
from dsguard.core.report import Change
from dsguard.rules.paths import broken_path

CONFIG_SUFFIXES = (".yaml", ".yml", ".data", ".txt", ".list")


def point_at_copy(source: Dataset, root: Path, destination: Path) -> Iterator[Change]:
    """Rewrites the source's path in the configs and lists under `root`, which is about to become `destination`."""
    if not os.path.isdir(source.root):
        return
    names = sorted({os.path.abspath(source.root), os.path.realpath(source.root)}, key=len, reverse=True)
    encoded = list(map(os.fsencode, names))
    either = b"|".join(map(re.escape, encoded))
    pattern, new = re.compile(rb"(?<![\w./-])(?:%b)(?![^/\s'\",\]])" % either), os.fsencode(destination.absolute())
    label_files = set(columns.codes(source.images["file"])[1]).difference(source.inventory.split_lists)
    for path in source.inventory.listing.files(*CONFIG_SUFFIXES):
        if path in label_files or not (file := root / path).is_file() or file.stat().st_size > limits.WHOLE_FILE_BYTES:
            continue
        mentions = ((at, text) for at, text in enumerate(_lines(file), 1) if any(name in text for name in encoded))
        if line := next((at for at, text in mentions if pattern.search(text)), None):
            with tempfile.TemporaryFile(dir=root) as edited:
                edited.writelines(pattern.sub(lambda _: new, text) for text in _lines(file))
                edited.seek(0)
                with file.open("wb") as copy:
                    shutil.copyfileobj(edited, copy)
            yield Change(broken_path.name, "pointed at the copy", "it names the source's folder", path, line, None)


def _lines(file: Path) -> Iterator[bytes]:
    """It may be a log of any size."""
    with file.open("rb") as lines:
        yield from iter(partial(lines.readline, limits.LINE_BYTES), b"")
