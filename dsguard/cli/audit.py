"""`dsguard audit`."""

from pathlib import Path
from typing import Any

import dsguard
from dsguard.cli import options, running
from dsguard.cli.options import choice, option

_AUDIT = [
    option(Path, "--predictions", "PATH", "A detector's COCO results, or its folder of YOLO rows. Needs no model."),
    option(str, "--embedder", "NAME|FOLDER", "The vision model.  [default: facebook/dinov2-small, from the hub]"),
    option(float, "--min-score", "X", "The least score to report, from 0 for all to 1.  [default: 0.6]"),
    choice("--device", "auto|cpu|cuda", "Where to run the model.", "auto"),
]


@options.with_options(_AUDIT, options.CHECKING)
def audit(path: options.CheckedPath = None, *, output: options.ReportKind, **given: Any) -> None:
    """Check, then find wrong and missing labels in the pixels."""
    with running.usage_errors():
        report = dsguard.audit(path, **options.keywords(given))
    running.finish(report, path, output, given)
