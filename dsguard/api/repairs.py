"""`dsguard.fix`."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dsguard.api.arguments import Defaults, require_paths
from dsguard.api.dataset import Dataset
from dsguard.api.parsing import BaselineFile, Classes, RuleNames, VocOrigin
from dsguard.api.sources import Source, place_of, require_sources
from dsguard.core import dataset
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike, ReadOptions
from dsguard.core.report import Report
from dsguard.output.html.page import page_for


def fix(
    source: Source | None = None,
    destination: PathLike | None = None,
    *,
    unsafe: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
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
    """Write a repaired copy of `source` to the new folder `destination`, in the same format and layout.

    Returns the report on the copy, with `changes` and `edits` filled in. Rules that are left out are not fixed.
    With `decisions`, only the repairs marked apply are made, unless `unsafe` is set too.
    """
    require_sources([source], format, images, labels_only)
    require_paths(local=True, destination=destination, html=html)
    defaults = Defaults(config)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.training(defaults.classes(classes, map, drop_unlisted), target, train_size, num_classes)
    options = defaults.rules(defaults.listing(options, max_findings), select, ignore, strict, baseline, decisions)
    source, read, options = defaults.run(source, read, options, task, trainer_config, train_size)
    if destination is None and not dry_run:
        raise UsageError("name a folder for the repaired copy, or pass --dry-run")
    from dsguard.operations.fix import repaired

    folder = None if dry_run or destination is None else Path(destination)
    with (
        page_for(html, place_of(source), read.images, copy=folder) as page,
        _as_files(source, read, folder, overwrite) as (path, read),
        defaults.workers(jobs, scheduler, progress).start() as runner,
        repaired(path, folder, read, options, unsafe, overwrite, runner) as (inspection, report),
    ):
        if page:
            page.show_report(inspection, report, runner)
    return report


@contextmanager
def _as_files(
    source: Source, read: ReadOptions, destination: Path | None, overwrite: bool
) -> Iterator[tuple[PathLike, ReadOptions]]:
    """A repair edits files. A `Dataset` stands for those that it was read from, or for a copy of its part of them."""
    from dsguard.operations.subset import write_subset
    from dsguard.operations.writing.destination import check_destination, check_overlap

    if not isinstance(source, dataset.Dataset):
        yield source, read
        return
    loaded = source.loaded if isinstance(source, Dataset) and not source.source.is_rearranged else None
    if loaded and loaded.rows == (len(source.images), len(source.annotations)):
        yield loaded.path, loaded.read
        return
    if destination is not None:
        check_destination(destination, [source.root], overwrite)
        check_overlap(destination, source)
    with tempfile.TemporaryDirectory(prefix="dsguard-") as folder:
        path = write_subset(
            source, list(range(len(source.images))), np.ones(len(source.annotations), bool), Path(folder)
        )
        yield path, replace(loaded.read if loaded else read, images=None, format=source.format)
