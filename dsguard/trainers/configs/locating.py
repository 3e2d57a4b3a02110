"""Following a config's paths to the data, and reporting those that lead nowhere."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from dsguard.core.diagnostics import Diagnostic
from dsguard.core.errors import UsageError
from dsguard.core.options import ReadOptions
from dsguard.core.trainer_config import ConfiguredSplit, LabelSource, Setting, TrainerConfig
from dsguard.core.wording import nearest
from dsguard.rules.configured import NO_SUCH_LABELS, NO_SUCH_PATH, OTHER_DATA, OTHER_EVALUATED_FILE

_LEVELS_UP = 5


class Located(NamedTuple):
    path: str
    read: ReadOptions
    config: TrainerConfig


class _Start(NamedTuple):
    """Where the config's paths start. The leading `dropped` parts of a path are replaced by the folder."""

    folder: Path
    dropped: PurePath = PurePath()

    def __call__(self, stated: str) -> Path:
        path = PurePath(stated)
        inner = path.relative_to(self.dropped) if self.dropped.parts and path.is_relative_to(self.dropped) else path
        return Path(os.path.abspath(self.folder / inner))


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _start_of(config: TrainerConfig, *tries: Sequence[str]) -> _Start:
    """A trainer starts from the working directory. If nothing is there, it may be run from above its config."""
    starts = [_Start(folder) for folder in (Path.cwd(), *Path(os.path.abspath(config.path)).parents[:_LEVELS_UP])]
    fitting = (start for paths in tries for start in starts if any(os.path.exists(start(path)) for path in paths))
    return next(fitting, starts[0])


def _with_start_remark(config: TrainerConfig, start: _Start) -> TrainerConfig:
    remark = f"its paths lead to the data from {_shown(start.folder)}, not from here: start training there"
    return config if start.folder == Path.cwd() else replace(config, remarks=[*config.remarks, remark])


def locate(config: TrainerConfig, path: str | None, read: ReadOptions) -> Located:
    if config.dataset:
        return _by_dataset_file(config, config.dataset, path, read)
    if not config.splits:
        if path is None:
            raise UsageError(f"{config.path} names no data: give the dataset as PATH")
        return Located(path, read, config)
    roots = [each.root.value for each in config.splits if each.root]
    start = _start_of(config, [each.labels.value for each in config.splits], roots)
    if path is None:
        return _by_splits(_with_start_remark(config, start), start, None, read)
    given = Path(os.path.realpath(path))
    named = (start(stated) for each in config.splits for stated in (each.labels.value, *roots))
    if any(os.path.exists(each) and each.resolve().is_relative_to(given) for each in named):
        return _by_splits(_with_start_remark(config, start), start, path, read)
    return _in_place_of(config, start, path, read)


def _in_place_of(config: TrainerConfig, start: _Start, path: str, read: ReadOptions) -> Located:
    """PATH wins over the config's own data. If it has the files that the config names, those are read."""
    first = config.splits[0].labels
    message = (
        f"{first.key} leads to {first.value}{'' if os.path.exists(start(first.value)) else ', which is not there'}"
    )
    if config.are_splits_stock:
        config = replace(config, remarks=[*config.remarks, f"{message}: {path} is checked in its place"])
    else:
        hint = "Point the config at this data before you train."
        fault = first.fault(OTHER_DATA, f"{message}, and {path} is checked in its place", hint)
        config = replace(config, faults=[*config.faults, fault])
    moved = (_Start(Path(path), top) for top in reversed(PurePath(first.value).parents))
    found = next(
        (each for each in moved if os.path.isfile(each(first.value)) and each(first.value) != start(first.value)), None
    )
    if found is None or config.are_splits_stock:
        return Located(path, read, config)
    return _by_splits(config, found, path, read)


def _by_dataset_file(config: TrainerConfig, dataset: Setting[str], path: str | None, read: ReadOptions) -> Located:
    start = _start_of(config, [dataset.value])
    file, message = start(dataset.value), f"{dataset.key} is {dataset.value}"
    if os.path.exists(file) and (path is None or file.resolve().is_relative_to(os.path.realpath(path))):
        return Located(_shown(file), read, _with_start_remark(config, start))
    if path is not None:
        message += f"{'' if os.path.exists(file) else ', which is not there'}, and {path} is checked in its place"
        fault = dataset.fault(OTHER_DATA, message, "Point the config at this data before you train.")
        return Located(path, read, replace(config, faults=[*config.faults, fault]))
    if "://" in dataset.value or PurePath(dataset.value).name == dataset.value:
        raise UsageError(f"{dataset.origin}: {message}, which is not here. If the trainer fetches it, give it as PATH")
    read = replace(read, format=next(iter(config.trainer.formats)).name, sources=[], lists_whole_root=False)
    fault = _leads_nowhere(dataset, file, None, start, is_labels=True)
    return Located(os.curdir, read, replace(config, faults=[*config.faults, fault]))


def _leads_nowhere(
    setting: Setting[str], path: Path, root: Setting[str] | None, start: _Start, is_labels: bool
) -> Diagnostic:
    if root and not os.path.exists(start(root.value)) and path.is_relative_to(start(root.value)):
        setting, path = root, start(root.value)
    absent = next(each for each in (*reversed(path.parents), path) if not os.path.exists(each) or each == path)
    try:
        meant = nearest(absent.name, set(os.listdir(absent.parent)) - {absent.name}, cutoff=0.6)
    except OSError:
        meant = None
    hint = f"Perhaps it is {_shown(absent.parent / meant)}." if meant else "Correct the path."
    problem = "is not there" if not os.path.exists(path) else "is a folder" if is_labels else "is not a folder"
    message = f"{setting.key} leads to {_shown(path)}, which {problem}"
    return setting.fault(NO_SUCH_LABELS if is_labels else NO_SUCH_PATH, message, hint)


def _label_faults(split: ConfiguredSplit, start: _Start) -> Iterator[Diagnostic]:
    if not os.path.isfile(start(split.labels.value)):
        yield _leads_nowhere(split.labels, start(split.labels.value), split.root, start, is_labels=True)
    elif split.label_folder and not os.path.isdir(start(split.label_folder)):
        yield _leads_nowhere(split.images, start(split.label_folder), split.root, start, is_labels=True)


def _evaluator_faults(config: TrainerConfig, start: _Start) -> Iterator[Diagnostic]:
    loaded = [start(each.labels.value) for each in config.splits if each.split != config.splits[0].split]
    for each in config.evaluated:
        file = start(each.value)
        if file in loaded or not loaded:
            continue
        if os.path.isfile(file) and any(
            os.path.isfile(one) and filecmp.cmp(file, one, shallow=False) for one in loaded
        ):
            continue
        message = f"{each.key} is {_shown(file)}{'' if os.path.isfile(file) else ', which is not there'}"
        case, hint = (
            OTHER_EVALUATED_FILE if os.path.isfile(file) else NO_SUCH_PATH,
            "Give both the same file. The evaluator does not add data_root.",
        )
        yield each.fault(case, f"{message}, and the validation loader reads {_shown(loaded[0])}", hint)


def _by_splits(config: TrainerConfig, start: _Start, path: str | None, read: ReadOptions) -> Located:
    faults, found, wants_images = list(_evaluator_faults(config, start)), [], not (read.images or read.labels_only)
    for each in config.splits:
        faults += (absent := list(_label_faults(each, start)))
        has_images = os.path.isdir(start(each.images.value))
        if wants_images and not (absent or has_images):
            faults.append(_leads_nowhere(each.images, start(each.images.value), each.root, start, is_labels=False))
        found += [] if absent else [(each, wants_images and has_images)]
    once = {(each.file, each.line, each.message.partition(" ")[2]): each for each in reversed(faults)}  # one data_root
    config = replace(config, faults=[*config.faults, *once.values()])
    if path is not None and not (found and os.path.isdir(path)):
        return Located(path, read, config)

    folders = [start(each.labels.value).parent for each, _ in found] or [Path.cwd()]
    folders += [start(each.images.value) for each, has_images in found if has_images]
    folders += [start(each.label_folder) for each, _ in found if each.label_folder]
    folders += [start(each.root.value) for each, _ in found if each.root and os.path.isdir(start(each.root.value))]
    root = Path(os.path.abspath(path) if path else os.path.commonpath(folders))

    def inner(stated: str) -> str:
        return "" if start(stated) == root else os.path.relpath(start(stated), root).replace(os.sep, "/")

    sources = {
        id(each): LabelSource(
            each.split,
            inner(each.labels.value),
            inner(each.images.value) if has_images else None,
            each.label_folder and inner(each.label_folder),
        )
        for each, has_images in found
    }
    splits = [replace(each, source=sources.get(id(each))) for each in config.splits]
    read = replace(
        read, format=splits[0].format.name, sources=list(sources.values()), lists_whole_root=path is not None
    )
    return Located(path or _shown(root), read, replace(config, splits=splits))
