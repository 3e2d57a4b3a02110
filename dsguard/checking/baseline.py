"""Reading an earlier JSON report as a baseline, and setting aside the findings that it holds or that were kept."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.checking.review import Spot, parts_of
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.errors import UsageError
from dsguard.core.report import KnownFinding, Severity
from dsguard.core.wording import counted, reason
from dsguard.rules.context import Context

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


def versioned_json(content: bytes) -> bytes:
    """As UTF-8, if it is of the schema version that is read."""
    if not content.strip():
        raise UsageError("is empty")
    if (encoding := json.detect_encoding(content)) != "utf-8":  # Windows PowerShell's `>` writes UTF-16
        content = content.decode(encoding).encode()
    if (version := msgspec.json.decode(content, type=_Version).schema_version) != 1:
        raise UsageError(f"has the schema version {version}, which this dsguard does not read")
    return content


def _entries(content: bytes) -> list[KnownFinding]:
    report = msgspec.json.decode(versioned_json(content), type=_Report)
    if report.truncated:
        raise UsageError("is capped, so it lacks some of its findings")
    if report.summary.known:
        raise UsageError("was itself made with a baseline, so it lacks the findings that were known then")
    return report.findings


class Known:
    """Every row is compared, however few are listed. Only the identities are computed for that, and no text."""

    def __init__(self, context: Context, kept: Mapping[Decision, Spot]) -> None:
        self._context, self._baseline, self._kept = context, context.options.baseline, parts_of(kept.values())
        self._unread = self.count = 0
        reserved = {each.fingerprint for each in kept}
        self._unmet = self._baseline.keys() - reserved
        self.fingerprints = Fingerprints(reserved=reserved)
        """The known findings have taken theirs, so a new one that equals them gets the next."""

    def new_part(self, found: Diagnostic, severity: Severity) -> Diagnostic | None:
        is_new = ~self._kept.get(found, np.zeros(found.count, bool))
        self.count += found.count - int(is_new.sum())
        if self._baseline and is_new.any():
            rest = identities(self._context, found.only(is_new))
            is_new[is_new] = [not self._claim(identity, severity) for identity in rest]
        self._unread += found.case.loses_records and not is_new.any()
        return found.only(is_new) if is_new.any() else None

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

    def remarks(self, unrun_rules: Collection[str]) -> Iterator[str]:
        if self._unread:
            where = "already in the baseline" if self._baseline else "and marked keep"
            yield counted(self._unread, f"{{file or record|files or records}} could not be read, {where}")
        unjudged = {*unrun_rules, *self._context.options.hidden}
        if gone := sum(self._baseline[fingerprint].rule not in unjudged for fingerprint in self._unmet):
            yield counted(gone, "{finding|findings} of the baseline no longer {occurs|occur}")
