"""`dsguard.convert`."""

from collections.abc import Mapping
from pathlib import Path

from dsguard.api.arguments import resolve
from dsguard.core.options import CheckOptions, Classes, PathLike, VocOrigin, WriteOptions, one_of, parse_image_size
from dsguard.core.report import ConversionResult


def convert(
    source: PathLike,
    destination: PathLike,
    *,
    to: str,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool | None = None,
    skip_invalid: bool = False,
    ignore_regions: str = "keep",
    shapes: str = "box",
    image_mode: str = "copy",
    image_size: str | tuple[int, int] | None = None,
    overwrite: bool = False,
    max_findings: int | None = None,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> ConversionResult:
    """Write the dataset at `source` to the new folder `destination`, in the format `to`.

    Raises `DatasetError` if the source's errors stop the conversion, and `UsageError` if it cannot run.
    Either way nothing is written.
    """
    settings = resolve(config, locals())
    from dsguard.formats import FORMATS
    from dsguard.formats.yolo.write import SHAPES
    from dsguard.operations.convert import convert_dataset
    from dsguard.operations.writing.image_files import IMAGE_MODES

    to = one_of("the output's format", to, [name for name, each in FORMATS.items() if each.writer])
    # What a config says of trainers and rules does not change which records can be written truthfully.
    read, given = settings.read, settings.check
    check = CheckOptions(given.classes, max_findings=given.max_findings, config_file=given.config_file)
    write = WriteOptions(
        skip_invalid,
        overwrite,
        one_of("--ignore-regions", ignore_regions, ("keep", "crowd", "drop")),
        one_of("--image-mode", image_mode, IMAGE_MODES),
        parse_image_size(image_size),
        voc_origin=0 if voc_origin is not None and read.voc_origin == 0 else 1,  # a config's is about the source
        shapes=one_of("--shapes", shapes, SHAPES if to == "yolo" else SHAPES[:1]),
    )
    with settings.runner(progress) as runner:
        return convert_dataset(source, Path(destination), to, read, check, write, runner)
