"""Exceptions. A fault in the data is a finding; these say that a call could not do its job."""


class DsguardError(Exception):
    """Base of every exception that dsguard raises on purpose."""


class UsageError(DsguardError):
    """dsguard could not run: a wrong option, no such path, no dataset, an extra that is not installed."""
