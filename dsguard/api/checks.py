"""`dsguard.check` and `dsguard.load`."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from dsguard.api.arguments import Defaults, Workers, require_paths
from dsguard.api.dataset import Dataset, Loaded
from dsguard.api.parsing import BaselineFile, Classes, RuleNames, VocOrigin, parse_class_choice
from dsguard.api.sources import Source, opened, place_of, require_sources
from dsguard.auditing.options import AuditOptions
from dsguard.checking.inspection import run_rules
from dsguard.core.errors import UsageError
from dsguard.core.options import CheckOptions, PathLike, ReadOptions
from dsguard.core.report import Report
from dsguard.core.wording import listed
from dsguard.loading import load_dataset
from dsguard.loading.changes import require_unchanged
from dsguard.output.html.page import page_for
from dsguard.rules import RULES
from dsguard.smoke.options import SmokeOptions


def check(
    path: Source | None = None,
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
    num_classes: int | None = None,
    target: str | None = None,
    task: str | None = None,
    trainer_config: PathLike | None = None,
    train_size: int | None = None,
    select: RuleNames | None = None,
    ignore: RuleNames | None = None,
    strict: bool | None = None,
    baseline: BaselineFile | None = None,
    decisions: PathLike | None = None,
    max_findings: int | None = None,
    html: PathLike | None = None,
    smoke: bool = False,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Report:
    """Find what would crash or corrupt training on the dataset at `path`: a folder, one file, or a `Dataset`.

    `path` may be left out if `trainer_config` names the data. A keyword that is None comes from the config, or has its
    default. Faults in the data are findings in the report. Raises `UsageError` if the check cannot run at all.
    """
    require_sources([path], format, images, labels_only)
    defaults = Defaults(config)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.training(defaults.classes(classes, map, drop_unlisted), target, train_size, num_classes)
    options = defaults.rules(defaults.listing(options, max_findings), select, ignore, strict, baseline, decisions)
    if options.selected and not smoke and all(RULES[name].needs_audit for name in options.selected):
        raise UsageError(
            f"only `dsguard audit` looks for {listed(sorted(options.selected))}, so nothing would be checked"
        )
    workers = defaults.workers(jobs, scheduler, progress)
    run = defaults.run(path, read, options, task, trainer_config, train_size)
    return run_check(*run, workers, SmokeOptions().as_configured(run.options.trainer_config) if smoke else None, html)


def run_check(
    path: Source,
    read: ReadOptions,
    options: CheckOptions,
    workers: Workers,
    stage: SmokeOptions | AuditOptions | None,
    html: PathLike | None,
) -> Report:
    """The check, then the smoke stage or the audit, and the page. No worker outlives the part that it serves."""
    require_paths(local=True, html=html)
    if stage:
        stage.require_packages()
    with page_for(html, place_of(path), read.images) as page:
        with workers.start() as runner:
            inspection = run_rules(opened(path, replace(read, target=options.target), runner), options, runner)
        # The stages are imported here, so that a plain check loads neither.
        if isinstance(stage, AuditOptions):
            from dsguard.auditing.stage import run_audit

            with workers._replace(scheduler=None).start() as runner:
                inspection = run_audit(inspection, stage, read.cache, runner)
        require_unchanged(inspection.data)
        if isinstance(stage, SmokeOptions):
            from dsguard.smoke.stage import run_smoke

            report = run_smoke(inspection, stage, runner.progress)
        else:
            report = inspection.report()
        if page:
            with workers._replace(scheduler=None).start() as runner:
                page.show_report(inspection, report, runner)
    return report


def load(
    path: PathLike,
    *,
    format: str | None = None,
    images: PathLike | None = None,
    labels_only: bool | None = None,
    voc_origin: VocOrigin | None = None,
    encoding: str | None = None,
    box_layout: str | None = None,
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool = False,
    skip_invalid: bool = False,
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Dataset:
    """Read the dataset at `path` into Arrow tables, faulty values and all.

    Raises `DatasetError` if a file or a record could not be read, since the tables would then lack it,
    unless `skip_invalid` is set. `classes`, `map` and `drop_unlisted` are applied to the tables, as `convert` would
    apply them. They are never taken from the config.
    """
    require_paths(path=path)
    defaults, options = Defaults(config), CheckOptions(parse_class_choice(classes, map or {}, drop_unlisted))
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    with defaults.workers(jobs, scheduler, progress).start() as runner:
        data = load_dataset(path, read, runner)
        if data.unread_count and not skip_invalid:
            report = run_rules(data, CheckOptions(), runner).report()
            raise report.as_error("part of the dataset cannot be read (skip_invalid=True loads the rest)")
        if classes is not None and not drop_unlisted and options.classes.apply(data).unlisted.any():
            report = run_rules(data, options, runner).report()
            raise report.as_error("some boxes have a class that is not listed (use map or drop_unlisted=True)")
        data = data.with_details()
    require_unchanged(data)
    if classes is not None or map:
        from dsguard.operations.writing.selection import with_chosen_classes

        data = with_chosen_classes(data, options)
    data = data.with_inventory(listed_at=0)  # it is all in memory now
    loaded = Loaded(
        path if "://" in str(path) else os.path.abspath(path), read, (len(data.images), len(data.annotations))
    )
    return Dataset(data.images, data.annotations, data.categories, data.source, loaded)
