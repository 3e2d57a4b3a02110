"""Making sure that nothing in a repaired copy leads back to its source."""

import os
import re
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
    either = b"|".join(re.escape(os.fsencode(name)) for name in names)
    pattern, new = re.compile(rb"(?<![\w./-])(?:%b)(?![^/\s'\",\]])" % either), os.fsencode(destination.absolute())
    label_files = set(columns.codes(source.images["file"])[1]).difference(source.inventory.split_lists)
    for path in (path for paths in source.inventory.listing.paths(*CONFIG_SUFFIXES).values() for path in paths):
        if path in label_files or not (file := root / path).is_file() or file.stat().st_size > limits.WHOLE_FILE_BYTES:
            continue
        if _holds(file, pattern) and (first := pattern.search(content := file.read_bytes())):
            file.write_bytes(pattern.sub(lambda _: new, content))
            line = content.count(b"\n", 0, first.start()) + 1
            yield Change(broken_path.name, "pointed at the copy", "it names the source's folder", path, line, None)


def _holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    """Line by line, since it may be a log of any size."""
    with file.open("rb") as lines:
        return any(map(pattern.search, iter(partial(lines.readline, limits.LINE_BYTES), b"")))
