"""`dsguard.stats`."""

from collections.abc import Mapping

from dsguard.api.arguments import resolve
from dsguard.core.options import Classes, PathLike, VocOrigin
from dsguard.core.statistics import Statistics
from dsguard.loading import load_dataset
from dsguard.output.html import page_for


def stats(
    path: PathLike,
    *,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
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
    settings = resolve(config, locals())
    from dsguard.operations.stats import describe_unchecked

    with page_for(html, path, settings.read.images) as page, settings.runner(progress) as runner:
        statistics = describe_unchecked(load_dataset(path, settings.read, runner), settings.check)
        if page:
            page.show_statistics(statistics)
    return statistics
