"""`dsguard.stats`."""

from collections.abc import Mapping

from msgspec.structs import replace

from dsguard.api.arguments import Defaults, require_paths
from dsguard.api.parsing import Classes, VocOrigin
from dsguard.api.sources import Source, opened, place_of, require_sources
from dsguard.core.options import PathLike
from dsguard.core.statistics import Statistics
from dsguard.loading.changes import require_unchanged
from dsguard.output.html.page import page_for


def stats(
    path: Source,
    *,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
    encoding: str | None = None,
    box_layout: str | None = None,
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool | None = None,
    target: str | None = None,
    train_size: int | None = None,
    html: PathLike | None = None,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Statistics:
    """Count the classes of the dataset at `path`, and measure its boxes and images.

    What could not be read, counted or measured is in the result's `left_out`. The keywords are those of `check`.
    Raises `UsageError` if it cannot run at all.
    """
    from dsguard.operations.stats.describing import describe_unchecked

    require_sources([path], format, images, labels_only)
    require_paths(local=True, html=html)
    defaults = Defaults(config)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.training(defaults.classes(classes, map, drop_unlisted), target, train_size)
    with (
        page_for(html, place_of(path), read.images) as page,
        defaults.workers(jobs, scheduler, progress).start() as runner,
    ):
        data = opened(path, replace(read, target=options.target), runner)
        # Beyond that, a target only sets the training size.
        options = replace(options, target=None)
        statistics = describe_unchecked(data, options)
        require_unchanged(data)
        if page:
            page.show_statistics(data, options, statistics, runner)
    return statistics
