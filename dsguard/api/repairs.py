"""`dsguard.fix`."""

from collections.abc import Mapping
from pathlib import Path

from dsguard.api.arguments import resolve
from dsguard.core.errors import UsageError
from dsguard.core.options import BaselineFile, Classes, PathLike, RuleNames, VocOrigin
from dsguard.core.report import Report
from dsguard.output.html import page_for


def fix(
    source: PathLike,
    destination: PathLike | None = None,
    *,
    unsafe: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool | None = None,
    num_classes: int | None = None,
    target: str | None = None,
    train_size: int | None = None,
    select: RuleNames | None = None,
    ignore: RuleNames | None = None,
    strict: bool | None = None,
    baseline: BaselineFile | None = None,
    max_findings: int | None = None,
    html: PathLike | None = None,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Report:
    """Write a repaired copy of `source` to the new folder `destination`, in the same format and layout.

    Returns the report on the copy, with `changes` and `edits` filled in. Rules that are left out are not fixed.
    """
    settings = resolve(config, locals())
    if destination is None and not dry_run:
        raise UsageError("name a folder for the repaired copy, or pass --dry-run")
    from dsguard.operations.fix import repaired

    folder = None if dry_run or destination is None else Path(destination)
    with (
        page_for(html, source, settings.read.images, copy=folder) as page,
        settings.runner(progress) as runner,
        repaired(source, folder, settings.read, settings.check, unsafe, overwrite, runner) as copy,
    ):
        if page:  # a dry run's images are links into the source
            page.show_report(copy.inspection, copy.report, runner, copy.source_root)
    return copy.report
