"""`dsguard.convert`."""

from collections.abc import Mapping
from pathlib import Path

from dsguard.api.arguments import check_options, read_options, start_runner
from dsguard.model.options import Classes, PathLike, VocOrigin, WriteOptions, one_of, parse_image_size
from dsguard.model.report import ConversionResult


def convert(
    source: PathLike,
    destination: PathLike,
    *,
    to: str,
    format: str = "auto",
    images: PathLike | None = None,
    labels_only: bool = False,
    voc_origin: VocOrigin = "auto",
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool = False,
    skip_invalid: bool = False,
    ignore_regions: str = "keep",
    image_mode: str = "copy",
    image_size: str | tuple[int, int] | None = None,
    overwrite: bool = False,
    max_findings: int = 1000,
    jobs: int | None = None,
    progress: bool = False,
) -> ConversionResult:
    """Write the dataset at `source` to the new folder `destination`, in the format `to`.

    Raises `DatasetError` if the source's errors stop the conversion, and `UsageError` if it cannot run.
    Either way nothing is written.
    """
    from dsguard.conversion.converting import convert_dataset
    from dsguard.conversion.image_files import IMAGE_MODES
    from dsguard.formats import FORMATS

    target = one_of("the output's format", to, FORMATS)
    read = read_options(format, images, labels_only, voc_origin)
    check = check_options(classes, map, drop_unlisted, max_findings=max_findings)
    write = WriteOptions(
        skip_invalid,
        overwrite,
        one_of("--ignore-regions", ignore_regions, ("keep", "crowd", "drop")),
        one_of("--image-mode", image_mode, IMAGE_MODES),
        parse_image_size(image_size),
        voc_origin=0 if read.voc_origin == 0 else 1,
    )
    with start_runner(jobs, progress) as runner:
        return convert_dataset(Path(source), Path(destination), target, read, check, write, runner)
