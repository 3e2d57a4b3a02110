"""Options that several commands share, in groups. Each has the name of the API's keyword."""

import inspect
from collections.abc import Callable, Sequence
from enum import StrEnum
from inspect import Parameter
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from dsguard.cli.completion import READ, TRAINERS, among, either, rule_list
from dsguard.core.errors import UsageError
from dsguard.core.task import Task


class OutputKind(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportKind(StrEnum):
    """The outputs of the commands that end in findings."""

    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    JUNIT = "junit"


DatasetPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A dataset's folder, archive or URL, or one annotation or config file.")
]
CheckedPath = Annotated[
    str | None,
    typer.Argument(
        metavar="[PATH]",
        help="A dataset's folder, archive or URL, one annotation or config file, or a trainer's config.",
    ),
]
Output = Annotated[OutputKind, typer.Option("--output", help="What to print on standard output.")]
Command = TypeVar("Command", bound=Callable[..., None])


def option(kind: Any, flags: str, metavar: str | None, help: str, default: Any = None, **more: Any) -> Parameter:
    name = flags.partition("/")[0].removeprefix("--").replace("-", "_")
    annotation = Annotated[kind | None, typer.Option(flags, metavar=metavar, help=help, **more)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def choice(flag: str, choices: str, help: str, default: str | None = None) -> Parameter:
    """Its value is among `a|b|c`. The API refuses others, and names the nearest."""
    return option(str, flag, choices, help, default, autocompletion=among(*choices.split("|")))


def switch(flags: str, help: str) -> Parameter:
    """With two flags, the config decides unless one is given."""
    return option(bool, flags, None, help, None if "/" in flags else False)


def with_options(*groups: Sequence[Parameter]) -> Callable[[Command], Command]:
    """The command gets them in its `**given`, but for those that it names after a `*`."""

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *chain.from_iterable(groups)])
        return command

    return add


FORMAT = [
    option(str, "--format", "FORMAT", f"auto (the default), {either(READ)}.", autocompletion=among("auto", *READ))
]
READING = [
    option(str, "--images", "DIR", "Where the images are, if they cannot be found."),
    switch("--labels-only/--no-labels-only", "Do not look for, open or write image files."),
    choice("--voc-origin", "auto|0|1", "VOC's first pixel. auto reads 0 if any box starts at 0, else 1, and writes 1."),
    option(str, "--encoding", "NAME", "Of the label files that are not Unicode, such as cp1251.  [default: a guess]"),
    choice("--box-layout", "auto|xyxy|xywh|cxcywh", "What a box's four numbers are, in csv and huggingface."),
]
CLASSES = [
    option(str, "--classes", "A,B,C|FILE", "The classes that will be trained, in label order."),
    option(list[str], "--map", "OLD=NEW", "Rename a class, or merge it into another. Repeatable."),
    switch("--drop-unlisted/--no-drop-unlisted", "Leave out the boxes whose class --classes does not list."),
]
TRAINING = [
    option(str, "--target", "TRAINER", f"Judge for {either(TRAINERS)}.", autocompletion=among(*TRAINERS)),
    option(
        int,
        "--train-size",
        "N",
        "The size that training resizes to.  [default: the target's, else a short side of 800]",
    ),
]
TASK = [
    choice("--task", "|".join(Task), "What will be trained.  [default: what the trainer's config says]"),
    option(Path, "--trainer-config", "FILE", "The trainer's own config, which is read and never run. Flags win."),
]
RULES = [
    option(int, "--num-classes", "N", "The size of the model's head, as the target counts it."),
    option(list[str], "--select", "RULES", "Report only these rules, comma-separated.", autocompletion=rule_list),
    option(list[str], "--ignore", "RULES", "Do not report these rules.", autocompletion=rule_list),
    switch("--strict/--no-strict", "Fail on warnings too."),
    option(Path, "--baseline", "FILE", "An earlier JSON report. Its findings count as known, and pass."),
    switch("--no-baseline", "Use no baseline, even if the settings name one."),
    option(Path, "--decisions", "FILE", "Findings marked apply or keep, as the page saves them."),
]
OUTPUT = [option(OutputKind, "--output", None, "What to print on standard output.", OutputKind.TEXT)]
REPORT = [option(ReportKind, "--output", None, "What to print on standard output.", ReportKind.TEXT)]
LISTING = [
    option(int, "--max-findings", "N", "How many to list for each rule; 0 for all.  [default: 5 as text, else 1000]")
]
OVERWRITE = [switch("--overwrite", "Replace a folder that dsguard wrote.")]
PAGE = [option(Path, "--html", "FILE", "Also write a page with pictures.")]
RUNNING = [
    option(int, "--jobs", "N", "The most processes to use.  [default: one for each core]"),
    switch("--cache/--no-cache", "Remember what was found in each image file.  [default: cache]"),
    option(str, "--scheduler", "ADDRESS", "Read the files on a Dask cluster, such as tcp://head:8786."),
    option(Path, "--config", "FILE", "Settings.  [default: the nearest dsguard.toml or [tool.dsguard]]"),
    switch("--no-config", "Read no settings file."),
]
CHECKING = [*FORMAT, *READING, *CLASSES, *TRAINING, *TASK, *RULES, *REPORT, *LISTING, *PAGE, *RUNNING]
"""Those of every command that ends in a report."""


def parse_renames(pairs: list[str] | None) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs or ():
        # `A=B,C=D` is two pairs, while a lone pair may have commas in its names.
        is_list = all(part.count("=") == 1 for part in pair.split(","))
        for part in pair.split(",") if is_list else [pair]:
            old, _, new = part.rpartition("=")
            if not (old and new):
                raise UsageError(f"--map needs OLD=NEW, not {part!r}")
            if renames.setdefault(old, new) != new:
                raise UsageError(f"--map renames {old} twice, to {renames[old]} and to {new}")
    return renames


def keywords(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the keywords of the function behind it."""
    given = dict(given)
    no_config = given.pop("no_config")
    if given["config"] is None:
        given["config"] = not no_config
    elif no_config:
        raise UsageError("--config and --no-config contradict each other: pass one of them")
    if given.pop("no_baseline", False):
        if given["baseline"] is not None:
            raise UsageError("--baseline and --no-baseline contradict each other: pass one of them")
        given["baseline"] = False
    return {**given, "map": parse_renames(given["map"]) or None, "progress": True}
