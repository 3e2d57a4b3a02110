"""`dsguard.check` and `dsguard.load`."""

from collections.abc import Mapping

from dsguard.api.arguments import check_options, read_options, start_runner
from dsguard.checking import inspect_dataset
from dsguard.model.dataset import Dataset
from dsguard.model.options import CheckOptions, Classes, PathLike, VocOrigin
from dsguard.model.report import Report


def check(
    path: PathLike,
    *,
    format: str = "auto",
    images: PathLike | None = None,
    labels_only: bool = False,
    voc_origin: VocOrigin = "auto",
    classes: Classes | None = None,
    map: Mapping[str, str] | None = None,
    drop_unlisted: bool = False,
    num_classes: int | None = None,
    train_size: int | None = None,
    strict: bool = False,
    max_findings: int = 1000,
    smoke: bool = False,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Find what would crash or spoil training on the dataset at `path`, a folder or one annotation file.

    Faults in the data are findings in the report. Raises `UsageError` if the check cannot run at all.
    """
    read = read_options(format, images, labels_only, voc_origin)
    options = check_options(classes, map, drop_unlisted, num_classes, train_size, strict, max_findings)
    with start_runner(jobs, progress) as runner:
        if not smoke:
            return inspect_dataset(path, read, options, runner).report()
        from dsguard.smoke import SmokeOptions, require_torch, run_smoke

        require_torch()
        return run_smoke(inspect_dataset(path, read, options, runner), SmokeOptions(), runner.progress)


def load(
    path: PathLike,
    *,
    format: str = "auto",
    images: PathLike | None = None,
    labels_only: bool = False,
    voc_origin: VocOrigin = "auto",
    skip_invalid: bool = False,
    jobs: int | None = None,
    progress: bool = False,
) -> Dataset:
    """Read the dataset at `path` into Arrow tables, faulty values and all.

    Raises `DatasetError` if a file or a record could not be read, since the tables would then lack it,
    unless `skip_invalid` is set.
    """
    read = read_options(format, images, labels_only, voc_origin)
    with start_runner(jobs, progress) as runner:
        inspection = inspect_dataset(path, read, CheckOptions(), runner)
    if not skip_invalid and any(fault.loses_records for fault in inspection.data.source.faults):
        raise inspection.report().as_error("part of the dataset cannot be read (skip_invalid=True loads the rest)")
    return inspection.data.with_details()
