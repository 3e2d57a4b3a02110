"""Exceptions. A fault in the data is a finding; these say that a call could not do its job."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsguard.core.report import Report


class DsguardError(Exception):
    """Base of every exception that dsguard raises on purpose."""


class UsageError(DsguardError):
    """dsguard could not run: a wrong option, no such path, no dataset, an extra that is not installed."""


class DatasetError(DsguardError):
    """The dataset or the model has errors. `report` holds them."""

    def __init__(self, message: str, report: "Report") -> None:
        super().__init__(message, report)  # both in `args`, so that the exception can be pickled
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])
