"""From the public functions' keywords to checked options."""

from collections.abc import Mapping

from dsguard.model.boxes import TrainSize
from dsguard.model.options import (
    CheckOptions,
    Classes,
    PathLike,
    ReadOptions,
    VocOrigin,
    at_least,
    parse_class_choice,
    parse_voc_origin,
)
from dsguard.parallel import Runner, no_progress


def read_options(format: str, images: PathLike | None, labels_only: bool, voc_origin: VocOrigin) -> ReadOptions:
    return ReadOptions(format, images, labels_only, parse_voc_origin(voc_origin))


def check_options(
    classes: Classes | None,
    renames: Mapping[str, str] | None,
    drop_unlisted: bool,
    num_classes: int | None = None,
    train_size: int | None = None,
    strict: bool = False,
    max_findings: int = 1000,
) -> CheckOptions:
    short_side = at_least("--train-size", train_size, 1)
    return CheckOptions(
        parse_class_choice(classes, renames, drop_unlisted),
        at_least("--num-classes", num_classes, 1),
        TrainSize.from_short_side(short_side) if short_side else TrainSize(),
        strict,
        at_least("--max-findings", max_findings, 0) or 0,
    )


def start_runner(jobs: int | None, progress: bool) -> Runner:
    if not progress:
        return Runner(at_least("--jobs", jobs, 1), no_progress)
    from dsguard.output.progress import progress_bar

    return Runner(at_least("--jobs", jobs, 1), progress_bar)
