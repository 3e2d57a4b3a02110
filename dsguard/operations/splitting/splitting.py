"""From a dataset and the user's wishes to the written splits."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from msgspec import Struct

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.report import ConversionResult
from dsguard.core.roles import Role, role_of, split_order
from dsguard.core.wording import counted, listed
from dsguard.operations.comparing.relisted import with_each_image_once
from dsguard.operations.splitting.grouping import Groups
from dsguard.operations.splitting.stratifying import stratify
from dsguard.operations.writing.dataset import Output
from dsguard.rules.splits import near_duplicate_leak

_NEAR_ENOUGH = 0.05
"""Of all the images, for a split's share."""


class SplitOptions(Struct, frozen=True):
    ratios: Mapping[str, float]
    """Weights. For cross-validation, those of the folds."""
    group_by: str | None
    joins_relatives: bool
    seed: int


def split(source: Dataset, output: Output, options: SplitOptions) -> ConversionResult:
    taken = output.take(source)
    data = with_each_image_once(taken)
    output.ledger.change("repeated-images", len(taken.images) - len(data.images))
    names, total = sorted(options.ratios, key=split_order), sum(options.ratios.values())
    shares, apart = [options.ratios[name] / total for name in names], _unlabelled_tests(data)
    is_pooled = ~columns.chosen(np.concatenate([np.empty(0, int), *apart.values()]), len(data.images))
    if apart:
        fate = "is left out of the folds" if output.options.has_folds else "is kept as it is"
        output.ledger.remarks.append(f"{listed(list(apart))} has no labels, and {fate}")
    pool, rows = data.select(is_pooled), np.flatnonzero(is_pooled)
    parts = _assign(pool, names, shares, output, options)
    if output.options.has_folds:
        output.ledger.lose("unlabelled-images", (~is_pooled).sum())
        folds = {
            f"{name}_{role}": (parts == at) == (role == "val")
            for at, name in enumerate(names)
            for role in ("train", "val")
        }
        return output.write_taken(pool.with_splits(folds))
    splits = {f"{name}_unlabelled" if name in names else name: own for name, own in apart.items()}
    return output.write_taken(data.with_splits({name: rows[parts == at] for at, name in enumerate(names)} | splits))


def _unlabelled_tests(data: Dataset) -> dict[str, Rows]:
    """Their images are not known to be empty, so they must not be trained on as background."""
    has_boxes = columns.chosen(data.image_rows, len(data.images))
    tests = {name: rows for name, rows in data.splits.items() if role_of(name) is Role.TEST and len(rows)}
    return {name: rows for name, rows in tests.items() if has_boxes.any() and not has_boxes[rows].any()}


def _assign(data: Dataset, names: list[str], shares: list[float], output: Output, options: SplitOptions) -> Rows:
    if len(data.images) < len(names):
        raise UsageError(f"{counted(len(data.images), '{image|images}')} cannot fill {len(names)} splits")
    groups = Groups(
        data, {**near_duplicate_leak.thresholds, **output.check.thresholds.get(near_duplicate_leak.name, {})}
    )
    if options.group_by is not None and (strays := groups.join_as_told(options.group_by)):
        output.warnings.append(f"--group-by is not found in {counted(strays, '{path|paths}')}, which it does not group")
    is_object = (data.class_rows != NO_ROW) & ~data.is_crowd
    owners, labels = data.image_rows[is_object], data.class_rows[is_object]
    with output.runner.progress("Grouping images", 0), np.errstate(all="ignore"):
        if options.joins_relatives:
            groups.join_relatives()
        while True:  # each round joins some groups, so they end
            numbers = groups.numbers()
            _require_enough(numbers, groups, len(names))
            parts = stratify(numbers, owners, labels, shares, options.seed)
            if not (options.joins_relatives and groups.join_across(_sides(parts, names, output.options.has_folds))):
                break
    if groups.reasons:
        sizes = np.bincount(numbers)
        together = (
            f"{sizes[sizes > 1].sum():,} images stay together in {counted(int((sizes > 1).sum()), '{group|groups}')}"
        )
        output.ledger.remarks.append(f"{together}, as {listed(groups.reasons)}")
    if options.joins_relatives and not data.source.has_images:
        output.ledger.remarks.append("no image was opened, so copies of a picture may be in different splits")
    output.warnings += _missed_ratios(data, numbers, parts, names, shares)
    output.warnings += _missed_classes(data, parts[owners], labels, names)
    return parts


def _require_enough(numbers: Rows, groups: Groups, parts: int) -> None:
    if (count := int(numbers.max()) + 1) < parts:
        raise UsageError(
            f"the images form only {counted(count, '{group|groups}')}, as {listed(groups.reasons)}, which cannot "
            f"fill {parts} splits. --no-auto-groups keeps only exact copies and --group-by together"
        )


def _sides(parts: Rows, names: list[str], has_folds: bool) -> Iterator[tuple[Rows, Rows]]:
    """What is trained on or chosen by, and what is then scored, as `check` pairs them."""
    members: list[BoolArray] = [parts == at for at in range(len(names))]
    if has_folds:
        pairs = [(~own, own) for own in members]
    else:
        by_role: dict[str, BoolArray] = {}
        for name, own in zip(names, members, strict=True):
            by_role[role_of(name) or f"{name}/"] = own | by_role.get(role_of(name) or "", False)
        pairs = list(combinations(by_role.values(), 2))
    return ((np.flatnonzero(known), np.flatnonzero(others)) for known, others in pairs)


def _missed_ratios(data: Dataset, groups: Rows, parts: Rows, names: list[str], shares: list[float]) -> Iterator[str]:
    sizes, reached = np.bincount(groups), np.bincount(parts, minlength=len(names)) / len(parts)
    if np.abs(reached - shares).max() <= max(_NEAR_ENOUGH, 1 / len(parts)):
        return
    got = ", ".join(f"{name} {share:.0%}" for name, share in zip(names, reached, strict=True))
    if sizes.max() <= max(1, min(shares) * len(parts) / 2):
        yield f"the images miss the ratios, because each class's boxes were shared out first: {got}"
        return
    example = data.image_names()[int(np.argmax(groups == sizes.argmax()))]
    largest = f"the largest group, with {example}, has {sizes.max():,} of the {len(parts):,} images"
    yield f"the ratios cannot be reached, since {largest}: {got}"


def _missed_classes(data: Dataset, parts: Rows, labels: Rows, names: list[str]) -> Iterator[str]:
    for at, name in enumerate(names):
        if absent := [data.class_names[label] for label in np.setdiff1d(labels, labels[parts == at])]:
            yield f"{name} has no {listed(absent)}: too few separate images have {'them' if absent[1:] else 'it'}"
