"""Check, convert and smoke-train object detection datasets. Only the names in `__all__` are public."""

from __future__ import annotations  # a worker under `--python` may run this file on Python 3.8

from importlib import import_module
from typing import TYPE_CHECKING

from dsguard.core.version import VERSION

if TYPE_CHECKING:
    from dsguard.api import Dataset, audit, check, convert, diff, fix, load, merge, smoke_train, split, stats
    from dsguard.core.diff_results import Diff
    from dsguard.core.errors import DsguardError, UsageError
    from dsguard.core.report import ConversionResult, DatasetError, Finding, Report
    from dsguard.core.statistics import Statistics

__version__ = VERSION
__all__ = [
    "ConversionResult",
    "Dataset",
    "DatasetError",
    "Diff",
    "DsguardError",
    "Finding",
    "Report",
    "Statistics",
    "UsageError",
    "audit",
    "check",
    "convert",
    "diff",
    "fix",
    "load",
    "merge",
    "smoke_train",
    "split",
    "stats",
]

# Imported on first use, so that `dsguard --help` and worker processes load only what they need.
_HOMES = ("core.errors", "core.report", "core.statistics", "core.diff_results", "api")


if not TYPE_CHECKING:  # a type checker that saw it would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'dsguard' has no attribute {name!r}")
        homes = (vars(import_module(f"dsguard.{home}")) for home in _HOMES)
        return next(home[name] for home in homes if name in home)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
