"""Options that several commands share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from dsguard.cli import completion
from dsguard.core.errors import UsageError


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


def one_of(choices: str, help: str) -> Any:
    """An option whose value is among `a|b|c`. The API refuses others, and names the nearest."""
    return typer.Option(metavar=choices, help=help, autocompletion=completion.among(*choices.split("|")))


DatasetPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A dataset's folder, zip or URL, or one annotation or config file.")
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="auto (the default), coco, kitti, voc, yolo, parquet, cvat, labelme or labelstudio.",
        autocompletion=completion.among(*completion.READ_FORMATS),
    ),
]
Images = Annotated[
    str | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if they cannot be found."),
]
LabelsOnly = Annotated[
    bool | None, typer.Option("--labels-only/--no-labels-only", help="Do not look for, open or write image files.")
]
VocOrigin = Annotated[
    str | None,
    one_of("auto|0|1", "The number of VOC's first pixel. auto reads 0 if any box starts at 0, else 1, and writes 1."),
]
Classes = Annotated[
    str | None,
    typer.Option("--classes", metavar="A,B,C|FILE", help="The classes that will be trained, in label order."),
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OLD=NEW", help="Rename a class, or merge it into another. Repeatable."),
]
DropUnlisted = Annotated[
    bool | None,
    typer.Option("--drop-unlisted/--no-drop-unlisted", help="Leave out the boxes whose class --classes does not list."),
]
NumClasses = Annotated[
    int | None,
    typer.Option("--num-classes", metavar="N", help="The size of the model's head, as the target counts it."),
]
TrainSize = Annotated[
    int | None,
    typer.Option(
        "--train-size",
        metavar="N",
        help="The size that training resizes to.  [default: the target's, else a short side of 800]",
    ),
]
Strict = Annotated[bool | None, typer.Option("--strict/--no-strict", help="Fail on warnings too.")]
Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TRAINER",
        help="Judge for torchvision, detectron2, mmdet, ultralytics, detr or yolox.",
        autocompletion=completion.among(*completion.TARGETS),
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select",
        metavar="RULES",
        help="Report only these rules, comma-separated.",
        autocompletion=completion.rule_list,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="RULES", help="Do not report these rules.", autocompletion=completion.rule_list),
]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings.  [default: the nearest dsguard.toml or [tool.dsguard]]"),
]
NoConfig = Annotated[bool, typer.Option("--no-config", help="Read no settings file.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a folder that dsguard wrote.")]
Output = Annotated[OutputKind, typer.Option("--output", help="What to print on standard output.")]
ReportOutput = Annotated[ReportKind, typer.Option("--output", help="What to print on standard output.")]
MaxFindings = Annotated[
    int | None,
    typer.Option(
        "--max-findings",
        metavar="N",
        help="How many findings to list for each rule; 0 for all.  [default: 5 as text, else 1000]",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", metavar="N", help="The most processes to use.  [default: one for each core]"),
]
Cache = Annotated[
    bool | None,
    typer.Option("--cache/--no-cache", help="Remember what was found in each image file.  [default: cache]"),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Read the files on a Dask cluster, such as tcp://head:8786."),
]
Baseline = Annotated[
    Path | None,
    typer.Option("--baseline", metavar="FILE", help="An earlier JSON report. Its findings count as known, and pass."),
]
NoBaseline = Annotated[bool, typer.Option("--no-baseline", help="Use no baseline, even if the settings name one.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write a page with pictures.")]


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


def keywords(parameters: Mapping[str, Any], *positional: str) -> dict[str, Any]:
    """A command's parameters as the keywords of the function behind it, which have the same names."""
    given = {name: value for name, value in parameters.items() if name not in (*positional, "output")}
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
