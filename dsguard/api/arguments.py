"""From the public functions' keywords to checked options."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from dsguard.api.config import known_rule, load_settings
from dsguard.api.parsing import (
    BaselineFile,
    Classes,
    RuleNames,
    VocOrigin,
    parse_box_layout,
    parse_class_choice,
    parse_encoding,
    parse_voc_origin,
)
from dsguard.api.training import Run, is_trainer_config, with_trainer_config
from dsguard.checking.baseline import read_baseline
from dsguard.checking.decisions import read_decisions
from dsguard.core.boxes import TrainSize
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import CheckOptions, PathLike, ReadOptions, at_least, one_of
from dsguard.core.report import Severity
from dsguard.core.task import Task
from dsguard.parallel import Progress, Runner, no_progress
from dsguard.rules import RULES
from dsguard.rules.records import malformed_record, unreadable_file
from dsguard.trainers import TRAINERS

# What could not be read was not checked by the selected rules either.
_ALWAYS_SELECTED = {unreadable_file.name, malformed_record.name}
_URL = re.compile(r"([A-Za-z][\w+.-]+:)[\\/]")


Value = TypeVar("Value")


class Workers(NamedTuple):
    jobs: int | None
    scheduler: str | None
    progress: bool

    @contextmanager
    def start(self) -> Iterator[Runner]:
        bar: Progress = no_progress
        if self.progress:
            from dsguard.output.progress import progress_bar as bar
        cluster = None
        if self.scheduler is not None:
            from dsguard.parallel.cluster import Cluster

            cluster = Cluster(self.scheduler, bar)
        try:
            with Runner(self.jobs, bar, cluster) as runner:
                yield runner
        except RecursionError as error:  # deep enough to be read, and too deep to be written
            raise UsageError("a value in the dataset is nested too deeply") from error


def require_paths(*, local: bool = False, **paths: object) -> None:
    for name, value in paths.items():
        if not isinstance(value, str | os.PathLike | None):
            raise UsageError(f"{name} must be a path, not {value!r}")
        # A `Path` has lost the second slash.
        if local and value and (scheme := _URL.match(os.fspath(value))) and not os.path.exists(scheme[1]):
            raise UsageError(f"{name} must be on this machine, not a URL")


def _either(given: Value | None, stored: Value) -> Value:
    return stored if given is None else given


class Defaults:
    """The config. Each method makes options of one group of keywords, and takes the config's value for None."""

    def __init__(self, config: PathLike | bool) -> None:
        self._stored, self._path = load_settings(_either(config, True))

    def workers(self, jobs: int | None, scheduler: str | None, progress: bool) -> Workers:
        return Workers(at_least("--jobs", _either(jobs, self._stored.jobs), 1), scheduler, progress)

    def reading(
        self,
        format: str | None,
        images: PathLike | None,
        labels_only: bool | None,
        origin: VocOrigin | None,
        encoding: str | None,
        box_layout: str | None,
        cache: bool | None,
    ) -> ReadOptions:
        require_paths(images=images)
        stored = self._stored
        if images is None and not labels_only:  # each flag also overrides the config's opposite
            images, labels_only = stored.images, _either(labels_only, stored.labels_only)
        origin = parse_voc_origin(_either(origin, stored.voc_origin))
        format, cache = _either(format, stored.format), _either(cache, stored.cache)
        encoding = parse_encoding(_either(encoding, stored.encoding))
        layout = parse_box_layout(_either(box_layout, stored.box_layout))
        return ReadOptions(format, images, bool(labels_only), origin, cache, encoding, box_layout=layout)

    def classes(self, classes: Classes | None, renames: Mapping[str, str] | None, drop: bool | None) -> CheckOptions:
        """The other groups add to what this returns."""
        stored = self._stored
        given = _either(classes, stored.classes), _either(renames, stored.map), _either(drop, stored.drop_unlisted)
        return CheckOptions(parse_class_choice(*given), config_file=None if self._path is None else str(self._path))

    def training(
        self, options: CheckOptions, target: str | None, train_size: int | None, num_classes: int | None = None
    ) -> CheckOptions:
        target = _either(target, self._stored.target)
        trainer = None if target is None else TRAINERS[one_of("--target", target, TRAINERS)]
        size = trainer.train_size if trainer else TrainSize()
        if short_side := at_least("--train-size", _either(train_size, self._stored.train_size), 1):
            size = size.scaled_to(short_side)
        num_classes = at_least("--num-classes", _either(num_classes, self._stored.num_classes), 1)
        return replace(options, target=trainer, train_size=size, num_classes=num_classes)

    def run(
        self,
        path: PathLike | Dataset | None,
        read: ReadOptions,
        options: CheckOptions,
        task: str | None,
        trainer_config: PathLike | None,
        train_size: int | None,
    ) -> Run:
        """The last of the groups: a trainer's config fills in what the others have left open."""
        if isinstance(path, Dataset):
            return Run(path, read, self.run(path.root, read, options, task, trainer_config, train_size).options)
        require_paths(path=path)
        require_paths(local=True, trainer_config=trainer_config)
        task = _either(task, self._stored.task)
        options = replace(options, task=None if task is None else Task(one_of("--task", task, Task)))
        if is_trainer_config(path):
            if trainer_config is not None and os.path.realpath(trainer_config) != os.path.realpath(path or ""):
                raise UsageError(f"{path} is a trainer's config too: give the dataset as PATH, or leave it out")
            path, trainer_config = None, path
        if (file := _either(trainer_config, self._stored.trainer_config)) is not None:
            return with_trainer_config(file, path, read, options, bool(train_size or self._stored.train_size))
        if path is None:
            raise UsageError("name a dataset, or pass --trainer-config with a config that names one")
        return Run(path, read, options)

    def listing(self, options: CheckOptions, most: int | None) -> CheckOptions:
        return replace(options, max_findings=at_least("--max-findings", _either(most, self._stored.max_findings), 0))

    def rules(
        self,
        options: CheckOptions,
        select: RuleNames | None,
        ignore: RuleNames | None,
        strict: bool | None,
        baseline: BaselineFile | None,
        decisions: PathLike | None = None,
    ) -> CheckOptions:
        stored, rules = self._stored, self._stored.rules.items()
        ignored = _rule_names("--ignore", _either(ignore, stored.ignore if select is None else ()))
        select, file = _either(select, stored.select), None if baseline is False else _either(baseline, stored.baseline)
        selected = set(RULES) if select is None else _rule_names("--select", select, at_least_one=True)
        require_paths(local=True, baseline=file, decisions=decisions)
        return replace(
            options,
            strict=_either(strict, stored.strict),
            hidden=frozenset(RULES.keys() - selected - _ALWAYS_SELECTED | ignored),
            selected=None if select is None else frozenset(selected),
            severities={name: v for name, values in rules for v in values.values() if isinstance(v, Severity)},
            thresholds={name: {k: v for k, v in each.items() if not isinstance(v, Severity)} for name, each in rules},
            baseline={} if file is None else read_baseline(file),
            decisions=None if decisions is None else read_decisions(decisions),
        )


def _rule_names(flag: str, names: RuleNames, at_least_one: bool = False) -> set[str]:
    texts = [names] if isinstance(names, str) else names
    found = {known_rule(name.strip()) for text in texts for name in text.split(",") if name.strip()}
    if at_least_one and not found:
        raise UsageError(f"{flag} names no rule, so nothing would be checked")
    return found
