"""`dsguard convert`."""

import os
from typing import Annotated

import typer

import dsguard
from dsguard.cli import completion, options, running, streams
from dsguard.core.errors import DatasetError


def convert(
    source_format: Annotated[
        str,
        typer.Argument(
            metavar="FROM",
            help="auto, any TO, cvat, labelme or labelstudio.",
            autocompletion=completion.among(*completion.READ_FORMATS),
        ),
    ],
    target_format: Annotated[
        str,
        typer.Argument(
            metavar="TO",
            help="coco, kitti, voc, yolo or parquet.",
            autocompletion=completion.among(*completion.WRITTEN_FORMATS),
        ),
    ],
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SRC]", help="The dataset.  [default: ./FROM if it exists, else .]"),
    ] = None,
    destination: Annotated[
        str | None, typer.Argument(metavar="[DST]", help="A new folder for the output.  [default: ./TO]")
    ] = None,
    classes: options.Classes = None,
    map: options.Renames = None,
    drop_unlisted: options.DropUnlisted = None,
    skip_invalid: Annotated[
        bool,
        typer.Option("--skip-invalid", help="Leave out the files and records with errors, and list them."),
    ] = False,
    ignore_regions: Annotated[
        str,
        options.one_of("keep|crowd|drop", "DontCare in COCO: on its image, as crowds, or left out."),
    ] = "keep",
    shapes: Annotated[str, options.one_of("box|polygon|pose|obb", "The rows of YOLO output.")] = "box",
    voc_origin: options.VocOrigin = None,
    images: options.Images = None,
    labels_only: options.LabelsOnly = None,
    image_mode: Annotated[str, options.one_of("copy|link|symlink", "How the images get into the output.")] = "copy",
    image_size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="The size of images that are absent and have none declared."),
    ] = None,
    overwrite: options.Overwrite = False,
    output: options.Output = options.OutputKind.TEXT,
    max_findings: options.MaxFindings = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
) -> None:
    """Write another format, and count what it cannot hold."""
    try:
        with running.usage_errors():
            keywords = options.keywords(locals(), "source_format", "target_format", "source", "destination")
            source = source or (source_format if os.path.isdir(source_format) else ".")
            result = dsguard.convert(
                source, destination or target_format, to=target_format, format=source_format, **keywords
            )
    except DatasetError as refusal:
        running.print_report(refusal.report, output)
        streams.complain(str(refusal).partition("\n")[0])
        raise typer.Exit(running.FAILED) from None
    if output is options.OutputKind.JSON:
        streams.print_document(result.to_json())
    else:
        from dsguard.output.conversion import print_conversion

        print_conversion(running.console(), result, running.elapsed())
