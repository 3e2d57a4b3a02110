"""Enlarging the small copy, where its size could hide a failure or cause one."""

import re

from dsguard.smoke.command.coverage import Coverage
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.small_copy import Group, SmallCopy
from dsguard.smoke.probe.events import OPTIMIZER_STEP, Loader

MOST_IMAGES = 10_000
_GROWTH = 4
_COPIED_WHOLE = 500
_LONGEST_ACCUMULATION = 64
_NEVER_FROM_SIZE = re.compile(r"(?:ModuleNotFound|Import|Syntax|Name|Permission)Error")
_ABOUT_LENGTH = re.compile(r"interval|batches|steps|iter|epoch|samples|images", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(?<![\w./-])\d{1,9}(?![\w/]|\.\d)")


def for_a_passing_run(coverage: Coverage, options: SmokeOptions) -> SmallCopy | None:
    """A copy on which to run again, if this one's size could have hidden a failure."""
    if options.steps or not coverage.run.steps:
        return with_a_full_batch(coverage)
    return refitted(coverage) or _for_last_evaluation_batch(coverage)


def refitted(coverage: Coverage) -> SmallCopy | None:
    """A copy that suits the training loader, if this one does not."""
    plan, loader, group = coverage.copy.plan, coverage.loader, coverage.group
    if loader is None:
        return None
    unit = _images_per_step(loader, coverage)
    if group and _drops_the_same_images(coverage, loader):
        return _if_larger(plan, plan.with_count(group, -(-plan.count(group) // unit) * unit))
    if _never_updates(coverage, loader):
        group = group or plan.training
        return _if_larger(plan, plan.with_count(group, plan.fitting_count(group, unit, _LONGEST_ACCUMULATION * unit)))
    return _if_larger(plan, _fitted(plan, loader, group, unit)) if group else None


def with_a_full_batch(coverage: Coverage) -> SmallCopy | None:
    """Before any step, a copy for a loader that drops its only batch. An endless loop would spin on that."""
    plan, run = coverage.copy.plan, coverage.run
    for loader in () if run.steps else run.loaders:
        unit = (loader.batch_size or 1) * run.world_size
        if loader.drop_last and 0 < (loader.samples or 0) < unit and (group := plan.group_of(loader.samples, True)):
            return _if_larger(plan, plan.with_count(group, unit))
    return None


def _drops_the_same_images(coverage: Coverage, loader: Loader) -> bool:
    """As `drop_last` does without shuffling."""
    return loader.drop_last and bool(coverage.untrained) and coverage.epochs_with_nothing_new > 2


def _never_updates(coverage: Coverage, loader: Loader) -> bool:
    """Gradients are accumulated over more batches than the copy's epoch has."""
    is_over = coverage.run.exit_status == 0 or coverage.run.steps > _LONGEST_ACCUMULATION
    return is_over and OPTIMIZER_STEP not in coverage.reached() and (loader.batches or 0) < _LONGEST_ACCUMULATION


def _images_per_step(loader: Loader, coverage: Coverage) -> int:
    size = loader.batch_size or 1
    if size == loader.samples and size % 16:  # cut down to the copy, as Ultralytics does, from a likely 32 or 64
        size = -(-size // 64) * 64
    return size * coverage.run.world_size


def _fitted(plan: SmallCopy, loader: Loader, group: Group, unit: int) -> SmallCopy:
    return plan.with_count(group, unit if loader.drop_last else plan.fitting_count(group, unit))


def _if_larger(plan: SmallCopy, other: SmallCopy) -> SmallCopy | None:
    return other if len(plan.rows) < len(other.rows) <= MOST_IMAGES else None


def _fitted_to_every_loader(plan: SmallCopy, coverage: Coverage) -> SmallCopy:
    """Those that were only made count too, since the failure may come before the first batch."""
    for loader in coverage.run.loaders[::-1]:  # the training loader is usually made first, and its fit matters most
        is_training = coverage.loader is None or loader.samples == coverage.loader.samples
        group = coverage.copy.plan.group_of(loader.samples, is_training)
        if group and loader.batch_size:
            plan = _fitted(plan, loader, group, _images_per_step(loader, coverage))
    return plan


def _for_last_evaluation_batch(coverage: Coverage) -> SmallCopy | None:
    """A copy whose evaluation ends in a single image, if the real one does. Few other sizes break anything."""
    plan = coverage.copy.plan
    for loader in (loader for rank in coverage.run.ranks for loader in rank.history.loaders):
        size, group = loader.batch_size or 1, plan.group_of(loader.samples, is_training=False)
        if group and not (group.is_training or loader.drop_last) and group.size % size == 1:
            return _if_larger(plan, plan.with_count(group, plan.count(group) + (1 - plan.count(group)) % size))
    return None


def to_confirm(failure: Failure, coverage: Coverage, has_grown: bool) -> SmallCopy | None:
    """A copy on which to try again, if this one's size could be the cause."""
    plan, cause = coverage.copy.plan, failure.cause.name
    is_vague = cause in ("unknown", "broken-evaluation") and not _NEVER_FROM_SIZE.match(failure.error)
    if not (is_vague or cause in ("batch-of-one", "no-training-step", "empty-dataset", "timeout", "non-finite-loss")):
        return None
    fitted = _if_larger(plan, _fitted_to_every_loader(plan, coverage))
    if cause == "batch-of-one":
        return fitted or _with_another_last_batch(coverage)
    if cause == "non-finite-loss":  # a warm-up that is set in epochs is over in a few steps
        is_suspect = coverage.has_restarted and OPTIMIZER_STEP in coverage.reached() and failure.record is None
        return _grown(coverage, "") if is_suspect and not has_grown else None
    if cause == "timeout" or failure.module or has_grown:
        return fitted
    return _grown(coverage, failure.error)


def _with_another_last_batch(coverage: Coverage) -> SmallCopy | None:
    """For a loader that holds an unknown part of the images, or makes its own batches."""
    plan, loader = coverage.copy.plan, coverage.loader
    if not coverage.run.steps or (coverage.group and loader and loader.batch_size):
        return None
    if plan.whole.size <= _COPIED_WHOLE:
        return _if_larger(plan, plan.with_count(plan.whole, plan.whole.size))
    return _if_larger(plan, plan.with_count(plan.training, plan.count(plan.training) + 1))


def _grown(coverage: Coverage, error: str) -> SmallCopy | None:
    """Four times the size, or more if the error names an interval or a count that the real data would meet."""
    plan = coverage.copy.plan
    loader = coverage.loader or next(iter(coverage.run.loaders), None)
    unit = _images_per_step(loader, coverage) if loader else 1
    numbers = map(int, _WHOLE_NUMBER.findall(error) if _ABOUT_LENGTH.search(error) else ())
    limit = min(plan.training.size, MOST_IMAGES - _GROWTH * len(plan.rows) - unit)
    needed = max((count for number in numbers for count in (number, number * unit) if count <= limit), default=0)
    grown = plan.with_counts({each: max(_GROWTH * plan.count(each), needed * each.is_training) for each in plan.splits})
    return _if_larger(plan, _fitted_to_every_loader(grown, coverage))
