"""Reading an earlier JSON report as a baseline, and setting aside the findings that it holds."""

import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.errors import UsageError
from dsguard.core.report import KnownFinding, Severity
from dsguard.core.wording import counted, reason
from dsguard.rules.context import Context
from dsguard.rules.smoke import smoke_failure

_REMEDY = "Write one with `dsguard check PATH --output json --max-findings 0 --no-baseline`"


class _Version(msgspec.Struct):
    schema_version: int


class _Summary(msgspec.Struct):
    known: int = 0


class _Report(msgspec.Struct):
    summary: _Summary
    findings: list[KnownFinding]
    truncated: bool


def read_baseline(path: str | os.PathLike[str]) -> dict[str, KnownFinding]:
    try:
        return {entry.fingerprint: entry for entry in _entries(Path(path).read_bytes())}
    except OSError as error:
        why = f"cannot be read: {reason(error)}"
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        why = f"is not a dsguard report: {error}"
    except UsageError as error:
        why = str(error)
    raise UsageError(f"the baseline {os.fspath(path)} {why}. {_REMEDY}")


def _entries(content: bytes) -> list[KnownFinding]:
    if not content.strip():
        raise UsageError("is empty")
    if (encoding := json.detect_encoding(content)) != "utf-8":  # Windows PowerShell's `>` writes UTF-16
        content = content.decode(encoding).encode()
    if (version := msgspec.json.decode(content, type=_Version).schema_version) != 1:
        raise UsageError(f"has the schema version {version}, which this dsguard does not read")
    report = msgspec.json.decode(content, type=_Report)
    if report.truncated:
        raise UsageError("is capped, so it lacks some of its findings")
    if report.summary.known:
        raise UsageError("was itself made with a baseline, so it lacks the findings that were known then")
    return report.findings


class Known:
    """Every row is compared, however few are listed. Only the identities are computed for that, and no text."""

    def __init__(self, context: Context) -> None:
        self._context, self._baseline = context, context.options.baseline
        self._unmet = set(self._baseline)
        self._unread = self.count = 0
        self.fingerprints = Fingerprints()
        """The known findings have taken theirs, so a new one that equals them gets the next."""

    def new_part(self, found: Diagnostic, severity: Severity) -> Diagnostic | None:
        is_new = [not self._claim(identity, severity) for identity in identities(self._context, found)]
        self._unread += found.case.loses_records and not any(is_new)
        return found.only(np.array(is_new)) if any(is_new) else None

    def _claim(self, identity: str, severity: Severity) -> bool:
        """A finding that has become worse is not the one that was accepted."""
        fingerprint = self.fingerprints.peek(identity)
        self._unmet.discard(fingerprint)
        entry = self._baseline.get(fingerprint)
        if entry is None or severity.rank < entry.severity.rank:
            return False
        self.fingerprints.take(identity)
        self.count += 1
        return True

    def remarks(self, skipped_rules: Collection[str]) -> Iterator[str]:
        if self._unread:
            yield counted(self._unread, "{file or record|files or records} could not be read, already in the baseline")
        unjudged = {*skipped_rules, *self._context.options.hidden, smoke_failure.name}
        if gone := sum(self._baseline[fingerprint].rule not in unjudged for fingerprint in self._unmet):
            yield counted(gone, "{finding|findings} of the baseline no longer {occurs|occur}")
