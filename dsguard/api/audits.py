"""`dsguard.audit`."""

from collections.abc import Mapping

from dsguard.api.arguments import Defaults, require_paths
from dsguard.api.checks import run_check
from dsguard.api.parsing import BaselineFile, Classes, RuleNames, VocOrigin
from dsguard.api.sources import Source, require_sources
from dsguard.auditing.options import AuditOptions
from dsguard.core.options import PathLike
from dsguard.core.report import Report


def audit(
    path: Source | None = None,
    *,
    predictions: PathLike | None = None,
    embedder: PathLike | None = None,
    min_score: float | None = None,
    device: str = "auto",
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
    jobs: int | None = None,
    cache: bool | None = None,
    scheduler: str | None = None,
    config: PathLike | bool = True,
    progress: bool = False,
) -> Report:
    """Check the dataset at `path`, and then compare its labels with its pixels, or with a detector's `predictions`.

    Each finding has a `score` and a `suggestion`. Without `predictions`, the model `embedder` is downloaded unless it
    is a folder. The other keywords are those of `check`. Raises `UsageError` if the audit cannot run at all.
    """
    require_sources([path], format, images, labels_only)
    require_paths(local=True, predictions=predictions, embedder=embedder)
    defaults, stage = Defaults(config), AuditOptions(predictions, embedder, min_score, device)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.training(defaults.classes(classes, map, drop_unlisted), target, train_size, num_classes)
    options = defaults.rules(defaults.listing(options, max_findings), select, ignore, strict, baseline, decisions)
    run = defaults.run(path, read, options, task, trainer_config, train_size)
    return run_check(*run, defaults.workers(jobs, scheduler, progress), stage, html)
