"""A run's settings, checked once. The names match the command line's flags."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from dsguard.core.baseline import Baseline, read_baseline
from dsguard.core.boxes import TrainSize
from dsguard.core.classes import ClassChoice
from dsguard.core.errors import UsageError
from dsguard.core.report import Severity
from dsguard.core.wording import nearest

PathLike = str | os.PathLike[str]
Classes = str | os.PathLike[str] | Iterable[str]
BaselineFile = PathLike | Literal[False]
"""False for none, whatever the config names."""
RuleNames = str | Iterable[str]
VocOrigin = str | int
"""`"auto"`, 0 or 1."""

MAX_FINDINGS = 1000


@dataclass(frozen=True)
class ReadOptions:
    format: str = "auto"
    images: PathLike | None = None
    labels_only: bool = False
    voc_origin: int | None = None
    """None: decide from the data."""
    cache: bool = True

    def __post_init__(self) -> None:
        if self.labels_only and self.images is not None:
            raise UsageError("--images and --labels-only contradict each other: pass one of them")


@dataclass(frozen=True)
class CheckOptions:
    classes: ClassChoice = field(default_factory=ClassChoice)
    num_classes: int | None = None
    train_size: TrainSize = field(default_factory=TrainSize)
    strict: bool = False
    max_findings: int | None = None
    """For each rule; 0 for all, and None for `MAX_FINDINGS`."""
    target: str | None = None
    hidden: frozenset[str] = frozenset()
    """The rules that `--select` and `--ignore` leave out of the report."""
    unselected: frozenset[str] = frozenset()
    """Those that `--select` does not name. A few are reported all the same, and none is fixed."""
    severities: Mapping[str, Severity] = field(default_factory=dict)
    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    config_file: str | None = None
    baseline: BaselineFile | None = None

    @cached_property
    def _known(self) -> Baseline | None:
        return read_baseline(self.baseline) if self.baseline else None

    def load_baseline(self) -> Baseline | None:
        """The file is read once. Call this before any slow work, since it raises if the file will not do."""
        return self._known


@dataclass(frozen=True)
class WriteOptions:
    skip_invalid: bool = False
    overwrite: bool = False
    ignore_regions: str = "keep"
    image_mode: str = "copy"
    image_size: tuple[int, int] | None = None
    voc_origin: int = 1
    shapes: str = "box"


def one_of(flag: str, value: object, valid: Iterable[str]) -> str:
    choices = list(valid)
    text = str(value).lower()
    if text in choices:
        return text
    guess = nearest(text, choices)
    advice = f"did you mean {guess}?" if guess else f"choose from {', '.join(choices)}"
    raise UsageError(f"{flag} cannot be {str(value)!r}: {advice}")


def at_least(flag: str, value: int | None, minimum: int) -> int | None:
    if value is not None and not (hasattr(value, "__index__") and value >= minimum):
        raise UsageError(f"{flag} must be a whole number, {minimum} or more, not {value!r}")
    return value


def parse_voc_origin(value: VocOrigin) -> int | None:
    origin = one_of("--voc-origin", value, ("auto", "0", "1"))
    return None if origin == "auto" else int(origin)


def parse_class_choice(classes: Classes | None, renames: Mapping[str, str] | None, drop_unlisted: bool) -> ClassChoice:
    listed = None if classes is None else _class_list(classes)
    if drop_unlisted and listed is None:
        raise UsageError("--drop-unlisted needs --classes, to say which classes are listed")
    if not isinstance(renames, Mapping | None):
        raise UsageError(f"map needs a mapping from old names to new ones, not {renames!r}")
    for old, new in (renames or {}).items():
        if not (isinstance(old, str) and isinstance(new, str) and old and new):
            raise UsageError(f"--map needs two class names, not {old!r} and {new!r}")
        if listed is not None and new not in listed:
            raise UsageError(f"--map {old}={new} renames to a class that --classes does not list")
    return ClassChoice(listed, dict(renames or {}), drop_unlisted)


def _class_list(classes: Classes) -> list[str]:
    if isinstance(classes, os.PathLike) or (isinstance(classes, str) and names_a_file(classes)):
        if os.fspath(classes).lower().endswith((".yaml", ".yml", ".json")):
            raise UsageError(f"--classes needs a file with one name on each line, which {os.fspath(classes)} is not")
        try:
            lines = Path(classes).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            reason = getattr(error, "strerror", None) or "it is not UTF-8"
            raise UsageError(f"cannot read the class list {os.fspath(classes)}: {reason}") from error
        names = [line.strip() for line in lines if line.strip()]
    elif isinstance(classes, str):
        names = [name.strip() for name in classes.split(",") if name.strip()]
    else:
        names = list(classes)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UsageError("--classes needs class names, such as Car,Pedestrian, or a file with one on each line")
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"--classes lists {repeats[0]!r} twice")
    return names


def names_a_file(text: str) -> bool:
    """A mistyped file name must not become a class called `classes.txt`."""
    return os.path.isfile(text) or ("," not in text and text.lower().endswith((".txt", ".names")))


def parse_image_size(value: str | tuple[int, int] | None) -> tuple[int, int] | None:
    if value is None:
        return None
    sides = value.lower().split("x") if isinstance(value, str) else [str(side) for side in value]
    if len(sides) != 2 or not all(side.isdecimal() and int(side) > 0 for side in sides):
        raise UsageError(f"--image-size must be a width and a height, such as 1242x375, not {value!r}")
    return int(sides[0]), int(sides[1])
