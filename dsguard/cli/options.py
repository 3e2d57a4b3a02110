"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dsguard.model.errors import UsageError


class OutputKind(StrEnum):
    TEXT = "text"
    JSON = "json"


DatasetPath = Annotated[str, typer.Argument(metavar="PATH", help="A dataset's folder, or one annotation file.")]
Format = Annotated[
    str, typer.Option("--format", metavar="FORMAT", help="auto, coco, kitti or voc.", show_default=False)
]
Images = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="Where the images are, if they cannot be found."),
]
LabelsOnly = Annotated[bool, typer.Option("--labels-only", help="Do not look for, open or write image files.")]
VocOrigin = Annotated[
    str,
    typer.Option(
        "--voc-origin",
        metavar="auto|0|1",
        help="The number of VOC's first pixel. auto reads 0 if any box starts at 0, else 1, and writes 1.",
        show_default=False,
    ),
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
    bool, typer.Option("--drop-unlisted", help="Leave out the boxes whose class --classes does not list.")
]
NumClasses = Annotated[
    int | None, typer.Option("--num-classes", metavar="N", help="The number of classes in the model's head.")
]
TrainSize = Annotated[
    int | None,
    typer.Option("--train-size", metavar="N", help="The short side that training resizes to.  [default: 800]"),
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")]
Output = Annotated[OutputKind, typer.Option("--output", help="What to print on standard output.")]
MaxFindings = Annotated[
    int | None,
    typer.Option(
        "--max-findings",
        metavar="N",
        help="How many findings to list for each rule; 0 for all.  [default: 5 as text, 1000 as JSON]",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", metavar="N", help="The most processes to use.  [default: one for each core]"),
]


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


def findings_kept(max_findings: int | None) -> int:
    return 1000 if max_findings is None else max_findings
