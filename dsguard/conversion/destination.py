"""The output folder, which appears whole or not at all, and never at the cost of anything else."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dsguard.formats.manifest import read_manifest
from dsguard.model.errors import UsageError
from dsguard.storage import LocalStorage, reason


def check_destination(destination: Path, sources: Iterable[Path], overwrite: bool) -> None:
    real = Path(os.path.realpath(destination))
    for source in sources:
        if Path(os.path.realpath(source)).is_relative_to(real):
            raise UsageError(f"{destination} holds the source, which is never changed: choose another destination")
    if not os.path.lexists(destination):
        return
    try:
        if real.is_dir() and not any(real.iterdir()):
            return
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {reason(error)}") from error
    if not real.is_dir() or read_manifest(LocalStorage(real)) is None:
        raise UsageError(f"{destination} exists, and dsguard did not write it: choose another destination")
    if not overwrite:
        raise UsageError(f"{destination} exists: pass --overwrite to replace it")


def check_apart_from_files(destination: Path, root: str, folders: Iterable[str]) -> None:
    """The output may lie under the source's root, but not among its files, nor be where any of them are."""
    real = Path(os.path.realpath(destination))
    for folder in folders:
        source = Path(os.path.realpath(os.path.join(root, folder)))
        if source.is_relative_to(real) or (
            folder and real.is_relative_to(source) and not Path(root).is_relative_to(source)
        ):
            raise UsageError(f"{destination} is among the source's own files: choose another destination")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A hidden folder to write in, which takes the destination's place only if the block succeeds."""
    real = Path(os.path.realpath(destination))
    new_parents = [folder for folder in real.parents if not folder.exists()]
    scratch = None
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".dsguard-", dir=real.parent))
        (scratch / "new").mkdir()  # with the user's usual permissions, which a temporary folder lacks
        yield scratch / "new"
        _swap(scratch, real)
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {reason(error)}") from error
    finally:
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
        for folder in new_parents:
            with suppress(OSError):  # it is not empty once the output is in it
                folder.rmdir()


def _swap(scratch: Path, destination: Path) -> None:
    try:
        if destination.exists():
            destination.rename(scratch / "old")
        (scratch / "new").rename(destination)
    finally:
        if not destination.exists() and (scratch / "old").exists():
            (scratch / "old").rename(destination)
