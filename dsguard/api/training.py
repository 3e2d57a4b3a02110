"""Joining what a trainer's config says to the user's own options, which win."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import CheckOptions, PathLike, ReadOptions
from dsguard.core.trainer_config import TrainerConfig


class Run(NamedTuple):
    """What to read, and how to judge it."""

    path: PathLike | Dataset
    read: ReadOptions
    options: CheckOptions


def is_trainer_config(path: PathLike | None) -> bool:
    if path is None or not os.fspath(path).lower().endswith((".py", ".yaml", ".yml")) or not os.path.isfile(path):
        return False
    from dsguard.trainers import configs

    return configs.is_trainer_config(os.fspath(path))


def with_trainer_config(
    file: PathLike, path: PathLike | None, read: ReadOptions, options: CheckOptions, has_train_size: bool
) -> Run:
    from dsguard.trainers.configs import read_trainer_config, reader
    from dsguard.trainers.configs.locating import locate

    config = read_trainer_config(os.fspath(file))
    if options.target and options.target.name != config.trainer.name:
        remark = f"it is for {config.trainer.title}, and the data is judged for {options.target.title}"
        config = replace(config, trainer=options.target, remarks=[*config.remarks, remark])
    given = {
        reader.PATH: path,
        reader.CLASSES: options.classes.listed,
        reader.NUM_CLASSES: options.num_classes,
        reader.TASK: options.task,
    }
    for flag, message in config.unreadable:
        if given[flag] is None:
            raise UsageError(message)
    if lacking := [message.partition(". ")[0] for flag, message in config.unreadable if flag == reader.PATH]:
        config = replace(config, remarks=[*config.remarks, f"{lacking[0]}, so its paths are not all checked"])

    found, read, config = locate(_overridden(config, options), None if path is None else os.fspath(path), read)
    names = config.classes and list(dict.fromkeys(config.classes.value))
    options = replace(
        options,
        target=config.trainer,
        trainer_config=config,
        task=options.task or (config.task and config.task.value),
        classes=replace(options.classes, listed=names) if names else options.classes,
        num_classes=options.num_classes or min((each.value for each in config.heads), default=None),
        train_size=options.train_size if has_train_size else config.train_size or config.trainer.train_size,
    )
    return Run(found, read, options)


def _overridden(config: TrainerConfig, options: CheckOptions) -> TrainerConfig:
    return replace(
        config,
        task=config.task if config.task and options.task in (None, config.task.value) else None,
        heads=() if options.num_classes else config.heads,
        splits=[replace(each, classes=None) if options.classes.listed else each for each in config.splits],
    )
