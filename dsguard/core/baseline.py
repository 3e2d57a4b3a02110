"""Reading an earlier JSON report as a baseline. Only the fields named here matter, so any release's report will do."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from dsguard.core.errors import UsageError
from dsguard.core.report import Severity
from dsguard.core.wording import reason

_REMEDY = "Write one with `dsguard check PATH --output json --max-findings 0 --no-baseline`"


class Entry(msgspec.Struct, frozen=True, gc=False):
    rule: str
    severity: Severity
    fingerprint: str


Baseline = Mapping[str, Entry]
"""By fingerprint."""


class _Version(msgspec.Struct):
    schema_version: int


class _Summary(msgspec.Struct):
    known: int = 0


class _Report(msgspec.Struct):
    summary: _Summary
    findings: list[Entry]
    truncated: bool


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    try:
        return {entry.fingerprint: entry for entry in _entries(Path(path).read_bytes())}
    except OSError as error:
        why = f"cannot be read: {reason(error)}"
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        why = f"is not a dsguard report: {error}"
    except UsageError as error:
        why = str(error)
    raise UsageError(f"the baseline {os.fspath(path)} {why}. {_REMEDY}")


def _entries(content: bytes) -> list[Entry]:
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
