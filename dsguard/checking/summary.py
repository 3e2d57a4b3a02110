"""What a report says of the dataset itself, whatever the rules find."""

from collections.abc import Iterable, Iterator

import numpy as np

from dsguard.core.columns import NO_ROW
from dsguard.core.report import DatasetSummary
from dsguard.core.roles import Role, role_of
from dsguard.core.task import Task
from dsguard.core.wording import counted, listed
from dsguard.rules.context import Context


def remarks_on(context: Context) -> Iterator[str]:
    data, options, target = context.data, context.options, context.target
    known, choice = set(data.class_names), options.classes
    yield from data.source.remarks
    if idle := [name for name in choice.renames if name not in known]:
        yield f"--map renames {listed(idle)}, which the dataset does not have"
    reachable = {*known, *choice.renames_for(data).values()}
    if (absent := [name for name in choice.listed or () if name not in reachable]) and len(data.images):
        lister = "the config" if context.config and context.config.classes else "--classes"
        yield f"{lister} lists {listed(absent)}, which the dataset does not have"
    if left := [f"{kind.replace('-', ' ')} {count:,}" for kind, count in data.inventory.unread.items() if count]:
        yield f"left unread: {', '.join(left)}"
    hidden = (each for each in data.source.diagnostics if each.case.name in options.hidden)
    if unread := sum(each.count for each in hidden if each.case.loses_records):
        yield f"{counted(unread, '{file or record|files or records}')} could not be read, under a hidden rule"
    if target and context.format not in target.formats:
        usual = next(iter(target.formats)).name
        yield f"{target.title} does not read {data.format}: judged as converted to {usual}"
        if context.format.has_no_loader:
            yield f"there is no forecast: for one, convert the dataset to {usual} and check that"
        lacking = [role for role in (Role.TRAIN, Role.VALIDATION) if role not in map(role_of, data.splits)]
        if lacking and target.needs_both_splits:
            yield f"{target.title} will also need a {' and a '.join(lacking)} split, which the dataset lacks"
    if target and context.task not in (None, Task.DETECT, *target.tasks):
        yield f"dsguard does not know how {target.title} trains the task {context.task}: the forecast is for boxes"
    if context.config:
        yield f"trainer's config from {context.config.path}" + (
            f", with the task {context.task}" if context.task else ""
        )
        yield from context.config.remarks
    if options.config_file:
        yield f"settings from {options.config_file}"


def summarise(context: Context, more_remarks: Iterable[str]) -> DatasetSummary:
    data = context.data
    counts = np.bincount(data.class_rows[data.class_rows != NO_ROW], minlength=len(data.class_names))
    return DatasetSummary(
        format=data.format,
        images=len(data.images),
        annotations=len(data.annotations),
        ignore_regions=int(data.is_region.sum()),
        classes=dict(zip(data.class_names, counts.tolist(), strict=True)),
        splits={name: len(rows) for name, rows in data.splits.items()},
        passed_over=dict(data.inventory.passed_over),
        remarks=[*remarks_on(context), *more_remarks],
    )
