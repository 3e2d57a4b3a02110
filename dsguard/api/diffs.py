"""`dsguard.diff`."""

from collections.abc import Mapping

from dsguard.api.arguments import Defaults, require_paths
from dsguard.api.dataset import with_chosen_classes
from dsguard.api.parsing import VocOrigin, parse_class_choice
from dsguard.api.sources import Source, opened, place_of, require_sources
from dsguard.core.diff_results import Diff
from dsguard.core.options import CheckOptions, PathLike
from dsguard.loading.changes import require_unchanged
from dsguard.output.html.page import page_for


def diff(
    old: Source,
    new: Source,
    *,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
    encoding: str | None = None,
    box_layout: str | None = None,
    map: Mapping[str, str] | None = None,
    max_findings: int | None = None,
    html: PathLike | None = None,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Diff:
    """What has changed from `old` to `new`, which are paths or datasets in any formats.

    The keywords are those of `check`, and apply to both. `map` is never taken from the config.
    """
    from dsguard.operations.comparing.diff import compare
    from dsguard.operations.comparing.labels import with_comparable_details
    from dsguard.operations.comparing.relisted import with_each_image_once

    require_sources([old, new], format, images, labels_only)
    require_paths(local=True, html=html)
    defaults = Defaults(config)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.listing(CheckOptions(parse_class_choice(None, map or {}, False)), max_findings)
    with (
        page_for(html, place_of(new), read.images, also=place_of(old)) as page,
        defaults.workers(jobs, scheduler, progress).start() as runner,
    ):
        sides = [opened(each, read, runner) for each in (old, new)]
        sides = [with_each_image_once(each) for each in with_comparable_details(sides, are_drawn=page is not None)]
        before, after = (with_chosen_classes(each, options) if map else each for each in sides)
        compared = compare(before, after, options.max_findings)
        for each in sides:
            require_unchanged(each)
        if page:
            page.show_diff(before, after, compared, runner)
    return compared.diff
