"""What `convert`, `merge` and `split` do alike: from their keywords to open sources and an output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dsguard.api.arguments import Defaults, require_paths
from dsguard.api.parsing import parse_image_size
from dsguard.api.sources import Source, opened, place_of, require_sources
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import WriteOptions, one_of
from dsguard.core.wording import listed
from dsguard.formats import WRITERS

if TYPE_CHECKING:
    from dsguard.operations.writing.dataset import Output


@contextmanager
def writing(
    sources: list[Source], given: dict[str, Any], has_folds: bool = False
) -> Iterator[tuple[list[Dataset], "Output"]]:
    """`given` are the function's own arguments. With no `to`, the output has the first source's format."""
    from dsguard.operations.writing.dataset import Output
    from dsguard.operations.writing.destination import check_destination

    def keywords(*names: str) -> list[Any]:
        return [given[name] for name in names]

    require_paths(local=True, destination=given["destination"])
    require_sources([*sources], *keywords("format", "images", "labels_only"))
    defaults, destination = Defaults(given["config"]), Path(given["destination"])
    read = defaults.reading(
        *keywords("format", "images", "labels_only", "voc_origin", "encoding", "box_layout", "cache")
    )
    # What a config says of trainers and rules does not change which records can be written truthfully.
    check = defaults.listing(defaults.classes(*keywords("classes", "map", "drop_unlisted")), given["max_findings"])
    origin = 0 if given["voc_origin"] is not None and read.voc_origin == 0 else 1  # a config's is about the source
    chosen = None if given["to"] is None else _write_options(given["to"], given, origin, has_folds)
    with defaults.workers(*keywords("jobs", "scheduler", "progress")).start() as runner:
        trusted = [folder for each in sources if isinstance(each, Dataset) for folder in each.inventory.trusted_folders]
        check_destination(destination, [*map(place_of, sources), *trusted, read.images], given["overwrite"])
        datasets = [opened(each, read, runner) for each in sources]
        if chosen is None and datasets[0].format not in WRITERS:
            raise UsageError(
                f"dsguard does not write {datasets[0].format}: pass --to, with one of {', '.join(WRITERS)}"
            )
        options = chosen or _write_options(datasets[0].format, given, origin, has_folds)
        if given["shapes"] is None:
            options = replace(options, shapes=_shapes_of(datasets, options.format))
        yield datasets, Output(destination, options, check, runner)


def _shapes_of(datasets: list[Dataset], to: str) -> str:
    """Rows stay what they are, when a format is written as itself."""
    own = {each.row_shapes if each.format == to else "box" for each in datasets}
    shapes = own.pop() if len(own) == 1 else "polygon" if own == {"polygon", "obb"} else "box"
    return shapes if shapes in WRITERS[to].shapes else "box"


def _write_options(to: str, given: dict[str, Any], voc_origin: int, has_folds: bool) -> WriteOptions:
    from dsguard.operations.writing.image_files import IMAGE_MODES

    to = one_of("the output's format", to, WRITERS)
    if has_folds and not WRITERS[to].for_folds:
        able = listed([name for name, writer in WRITERS.items() if writer.for_folds])
        raise UsageError(f"{to} has no way to share images between folds: pass --to, with one of {able}")
    return WriteOptions(
        to,
        given["skip_invalid"],
        given["overwrite"],
        one_of("--ignore-regions", given["ignore_regions"], ("keep", "crowd", "drop")),
        one_of("--image-mode", given["image_mode"], IMAGE_MODES),
        parse_image_size(given["image_size"]),
        voc_origin,
        one_of("--shapes", given["shapes"] or "box", WRITERS[to].shapes),
        has_folds,
    )
