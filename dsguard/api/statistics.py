"""`dsguard.stats`."""

from collections.abc import Mapping

from dsguard.api.arguments import resolve
from dsguard.checking import Inspection
from dsguard.loading import load_dataset
from dsguard.model.options import CheckOptions, Classes, PathLike, VocOrigin
from dsguard.model.statistics import Statistics
from dsguard.output.html import page_for
from dsguard.rules.context import Context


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
    from dsguard.statistics import describe

    # What a config says of rules and baselines has no bearing on the figures.
    given = settings.check
    options = CheckOptions(given.classes, train_size=given.train_size, config_file=given.config_file)
    with page_for(html, path, settings.read.images) as page, settings.runner(progress) as runner:
        context = Context(load_dataset(path, settings.read, runner), options, thresholds={})
        statistics = describe(context, Inspection(context, violations=[], skipped_rules=[]).report().dataset)
        if page:
            page.show_statistics(statistics)
    return statistics
