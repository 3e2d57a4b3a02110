"""The output folder, which appears whole or not at all, and never at the cost of anything else."""

import ctypes
import os
import platform
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import parent
from dsguard.core.options import PathLike
from dsguard.core.wording import reason
from dsguard.formats.manifest import read_manifest
from dsguard.storage import DatasetPath, LocalStorage


def check_destination(destination: Path, sources: Iterable[PathLike | None], overwrite: bool) -> None:
    real = Path(os.path.realpath(destination))
    for source in (DatasetPath.named(each) for each in sources if each is not None):
        if source.store is None and source.resolved().path.is_relative_to(real):
            raise UsageError(f"{destination} holds the source, which is never changed: choose another destination")
    if not os.path.lexists(destination):
        return
    try:
        if real.is_dir() and all(entry.name.startswith(_scratch_prefix(real)) for entry in real.iterdir()):
            return
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {reason(error)}") from error
    if not real.is_dir() or read_manifest(LocalStorage(real)) is None:
        raise UsageError(f"{destination} exists, and dsguard did not write it: choose another destination")
    if not overwrite:
        raise UsageError(f"{destination} exists: pass --overwrite to replace it")
    if _must_stay(real):
        raise UsageError(f"{destination} is a mount point or the working directory, and cannot be replaced: empty it")


def _must_stay(folder: Path) -> bool:
    """Such a folder is filled and not replaced."""
    return folder.is_dir() and (os.path.ismount(folder) or os.path.samefile(folder, os.curdir))


def check_overlap(destination: Path, data: Dataset) -> None:
    """The output may lie under the source's root, but not among its files, nor be where any of them are."""
    real, root, storage = Path(os.path.realpath(destination)), Path(data.root), data.source.storage
    files = [*columns.codes(data.images["file"])[1], *columns.codes(data.images["path"])[1]]
    folders = {parent(path) for path in (*files, *data.source.label_files, *data.inventory.split_lists)}
    for source in map(Path, filter(None, map(storage.real_path, folders))):
        if source.is_relative_to(real) or (real.is_relative_to(source) and not root.is_relative_to(source)):
            raise UsageError(f"{destination} is among the source's own files: choose another destination")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A hidden folder to write in, which takes the destination's place only if the block succeeds."""
    real = Path(os.path.realpath(destination))
    new_parents = [folder for folder in real.parents if not folder.exists()]
    scratch = None
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        holder = real if _must_stay(real) else real.parent
        _clear_after_killed_runs(real, holder)
        scratch = Path(tempfile.mkdtemp(prefix=f"{_scratch_prefix(real)}{os.getpid()}-", dir=holder))
        (scratch / "new").mkdir()  # with the user's usual permissions, which a temporary folder lacks
        yield scratch / "new"
        (_fill if holder == real else _swap)(scratch, real)
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {reason(error)}") from error
    finally:
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
        for folder in new_parents:
            with suppress(OSError):  # it is not empty once the output is in it
                folder.rmdir()


def _scratch_prefix(destination: Path) -> str:
    """It names the machine, because a process id means nothing on another that shares the file system."""
    return f".dsguard-{zlib.crc32(os.fsencode(f'{platform.node()}/{destination.name}')):08x}-"


def _clear_after_killed_runs(destination: Path, holder: Path) -> None:
    prefix = _scratch_prefix(destination)
    for scratch in holder.glob(f"{prefix}[0-9]*-*") if os.name == "posix" else ():
        try:
            os.kill(int(scratch.name.removeprefix(prefix).partition("-")[0]), 0)
        except ProcessLookupError:
            _restore(scratch, destination)
            shutil.rmtree(scratch, ignore_errors=True)
        except (PermissionError, ValueError, OverflowError):
            continue


def _fill(scratch: Path, destination: Path) -> None:
    for entry in sorted((scratch / "new").iterdir(), reverse=True):  # so that the manifest comes last
        entry.rename(destination / entry.name)


def _swap(scratch: Path, destination: Path) -> None:
    if destination.exists() and _exchange(scratch / "new", destination):
        return
    try:
        if destination.exists():
            destination.rename(scratch / "old")
        (scratch / "new").rename(destination)
    finally:
        _restore(scratch, destination)


def _restore(scratch: Path, destination: Path) -> None:
    if not destination.exists() and (scratch / "old").exists():
        (scratch / "old").rename(destination)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can, so that not even a kill finds the destination absent."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return bool(renameat2 and renameat2(here, os.fsencode(first), here, os.fsencode(second), exchange) == 0)


def check_links(data: Dataset, paths: Iterable[str]) -> None:
    """A link in a dataset must not get a private file copied into something that is then shared."""
    if outside := data.links_outside(paths):
        path, real = next(iter(outside.items()))
        raise UsageError(
            f"{path} is a link to {real}, outside the dataset, and is not copied: "
            "name the images' folder with --images if you trust it"
        )
