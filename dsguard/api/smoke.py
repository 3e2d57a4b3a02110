"""`dsguard.smoke_train`."""

import os
import shlex
from collections.abc import Mapping, Sequence

from dsguard.api.arguments import Defaults
from dsguard.api.checks import run_check
from dsguard.api.parsing import BaselineFile, Classes, RuleNames, VocOrigin
from dsguard.api.sources import Source, require_sources
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.report import Report
from dsguard.smoke.options import DEFAULT_BATCH_SIZE, DEFAULT_RANKS, DEFAULT_TIMEOUT, Code, SmokeOptions


def smoke_train(
    path: Source | None = None,
    *,
    model: Code | None = None,
    step: Code | None = None,
    command: str | Sequence[PathLike] | None = None,
    device: str = "auto",
    ranks: int = DEFAULT_RANKS,
    steps: int | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    drop_last: bool = False,
    amp: bool = False,
    find_unused_parameters: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    seed: int = 0,
    raw: bool = False,
    python: PathLike | None = None,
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
    """Check the dataset at `path`, then train on its riskiest images, in other processes.

    What trains is the built-in detector; or the module that `model(num_classes)` returns, called through
    `step(model, images, targets)` if that is given; or the training `command`. `model` and `step` are
    functions, or names such as `"net.py:build"`, which the interpreter `python` can run. A failure is described
    in the report's `smoke`, and is also a finding. The other keywords are those of `check`. Raises `UsageError`
    if the run cannot be made.
    """
    require_sources([path], format, images, labels_only)
    defaults = Defaults(config)
    read = defaults.reading(format, images, labels_only, voc_origin, encoding, box_layout, cache)
    options = defaults.training(defaults.classes(classes, map, drop_unlisted), target, train_size, num_classes)
    options = defaults.rules(defaults.listing(options, max_findings), select, ignore, strict, baseline, decisions)
    workers = defaults.workers(jobs, scheduler, progress)
    smoke = SmokeOptions(
        model=model,
        step=step,
        command=() if command is None else _words(command),
        device=device,
        ranks=ranks,
        steps=steps,
        batch_size=batch_size,
        drop_last=drop_last,
        amp=amp,
        find_unused_parameters=find_unused_parameters,
        timeout=timeout,
        seed=seed,
        raw=raw,
        python=None if python is None else os.fspath(python),
    )
    run = defaults.run(path, read, options, task, trainer_config, train_size)
    return run_check(*run, workers, smoke.as_configured(run.options.trainer_config), html)


def _words(command: str | Sequence[PathLike]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except (TypeError, ValueError) as error:
        raise UsageError(f"the training command must be text, or a list of words: {error}") from error
    if not words:
        raise UsageError("the training command is empty")
    return words
