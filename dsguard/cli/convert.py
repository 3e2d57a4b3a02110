"""`dsguard convert`."""

import os
from typing import Annotated, Any

import typer

import dsguard
from dsguard.cli import options, running, streams
from dsguard.cli.completion import READ, WRITTEN, among, either
from dsguard.cli.options import CLASSES, LISTING, OUTPUT, OVERWRITE, READING, RUNNING, choice, option, switch

From = Annotated[
    str, typer.Argument(metavar="FROM", help=f"auto, {either(READ)}.", autocompletion=among("auto", *READ))
]
To = Annotated[str, typer.Argument(metavar="TO", help=f"{either(WRITTEN)}.", autocompletion=among(*WRITTEN))]
Source = Annotated[
    str | None, typer.Argument(metavar="[SRC]", help="The dataset.  [default: ./FROM if it exists, else .]")
]
Destination = Annotated[
    str | None, typer.Argument(metavar="[DST]", help="A new folder for the output.  [default: ./TO]")
]
_WRITING = [
    switch("--skip-invalid", "Leave out the files and records with errors, and list them."),
    choice("--ignore-regions", "keep|crowd|drop", "DontCare in COCO: on its image, as crowds, or left out.", "keep"),
    choice("--shapes", "box|polygon|pose|obb", "The rows of YOLO output.", "box"),
    choice("--image-mode", "copy|link|symlink", "How the images get into the output.", "copy"),
    option(str, "--image-size", "WxH", "The size of images that are absent and have none declared."),
    option(str, "--format", "FORMAT", "Takes the place of FROM.", autocompletion=among("auto", *READ)),
]


@options.with_options(CLASSES, _WRITING, READING, OVERWRITE, OUTPUT, LISTING, RUNNING)
def convert(
    source_format: From,
    target_format: To,
    source: Source = None,
    destination: Destination = None,
    *,
    output: options.OutputKind,
    **given: Any,
) -> None:
    """Write another format, and count what is lost."""
    source = source or (source_format if os.path.isdir(source_format) else ".")
    given |= {"to": target_format, "format": given["format"] or source_format}
    try:
        with running.usage_errors():
            result = dsguard.convert(source, destination or target_format, **options.keywords(given))
    except dsguard.DatasetError as refusal:
        running.print_report(refusal.report, source, options.ReportKind(output), given)
        streams.complain(str(refusal).partition("\n")[0])
        raise typer.Exit(running.FAILED) from None
    if output is options.OutputKind.JSON:
        streams.print_document(result.to_json())
    else:
        from dsguard.output.conversion import print_conversion

        print_conversion(running.console(), result, running.elapsed())
