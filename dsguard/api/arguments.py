"""From the public functions' keywords to checked options."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from dsguard.api.config import known_rule, load_settings
from dsguard.core.boxes import TrainSize
from dsguard.core.errors import UsageError
from dsguard.core.options import (
    CheckOptions,
    PathLike,
    ReadOptions,
    RuleNames,
    at_least,
    one_of,
    parse_class_choice,
    parse_voc_origin,
)
from dsguard.core.report import Severity
from dsguard.parallel import Progress, Runner, no_progress
from dsguard.rules import RULES
from dsguard.trainers import TARGETS

# What could not be read was not checked by the selected rules either.
_ALWAYS_SELECTED = {"unreadable-file", "malformed-record"}
_LOCAL_PATHS = ("destination", "baseline", "html")
_PATHS = ("path", "source", "images", *_LOCAL_PATHS)
_URL = re.compile(r"([A-Za-z][\w+.-]+:)[\\/]")


class Resolved(NamedTuple):
    read: ReadOptions
    check: CheckOptions
    jobs: int | None
    scheduler: str | None

    @contextmanager
    def runner(self, progress: bool) -> Iterator[Runner]:
        bar: Progress = no_progress
        if progress:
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


def resolve(config: PathLike | bool, arguments: Mapping[str, Any]) -> Resolved:
    """A public function's `arguments` over the config. Those that are None, or that are no setting, do not count."""
    for name in _PATHS:
        value = arguments.get(name)
        if not (isinstance(value, str | os.PathLike | None) or (name, value) == ("baseline", False)):
            raise UsageError(f"{name} must be a path, not {value!r}")
        # A `Path` has lost the second slash.
        if (
            name in _LOCAL_PATHS
            and value
            and (scheme := _URL.match(os.fspath(value)))
            and not os.path.exists(scheme[1])
        ):
            raise UsageError(f"{name} must be on this machine, not a URL")
    stored, path = load_settings(True if config is None else config)
    given = {name: value for name, value in arguments.items() if value is not None and hasattr(stored, name)}
    if "images" in given or given.get("labels_only"):  # each flag also overrides the config's opposite
        given = {"images": None, "labels_only": False, **given}
    if "select" in given:
        given = {"ignore": (), **given}
    settings = msgspec.structs.replace(stored, **given)

    target = None if settings.target is None else one_of("--target", settings.target, TARGETS)
    train_size = TARGETS[target].train_size if target else TrainSize()
    short_side = at_least("--train-size", settings.train_size, 1)
    selected = set(RULES) if settings.select is None else _rule_names("--select", settings.select, at_least_one=True)
    rules = settings.rules.items()
    check = CheckOptions(
        parse_class_choice(settings.classes, settings.map, settings.drop_unlisted),
        at_least("--num-classes", settings.num_classes, 1),
        train_size.scaled_to(short_side) if short_side else train_size,
        settings.strict,
        at_least("--max-findings", settings.max_findings, 0),
        target,
        hidden=frozenset(RULES.keys() - selected - _ALWAYS_SELECTED | _rule_names("--ignore", settings.ignore)),
        unselected=frozenset(RULES.keys() - selected),
        severities={name: value for name, values in rules for value in values.values() if isinstance(value, Severity)},
        thresholds={name: {k: v for k, v in values.items() if not isinstance(v, Severity)} for name, values in rules},
        config_file=None if path is None else str(path),
        baseline=settings.baseline,
    )
    voc_origin = parse_voc_origin(settings.voc_origin)
    read = ReadOptions(settings.format, settings.images, settings.labels_only, voc_origin, settings.cache)
    return Resolved(read, check, at_least("--jobs", settings.jobs, 1), arguments.get("scheduler"))


def _rule_names(flag: str, names: RuleNames, at_least_one: bool = False) -> set[str]:
    texts = [names] if isinstance(names, str) else names
    found = {known_rule(name.strip()) for text in texts for name in text.split(",") if name.strip()}
    if at_least_one and not found:
        raise UsageError(f"{flag} names no rule, so nothing would be checked")
    return found
