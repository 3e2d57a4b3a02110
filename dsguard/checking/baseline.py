"""Reading an earlier JSON report as a baseline, and setting aside the findings that it holds or that were kept."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.checking.review import Spot, parts_of
from dsguard.checking.stored import stored
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.errors import UsageError
from dsguard.core.options import PathLike
from dsguard.core.report import KnownFinding, Severity
from dsguard.core.wording import counted
from dsguard.rules.context import Context

_REMEDY = "Write one with `dsguard check PATH --output json --max-findings 0 --no-baseline`"


class _Summary(msgspec.Struct):
    known: int = 0


class _Report(msgspec.Struct):
    summary: _Summary
    findings: list[KnownFinding]
    truncated: bool


def read_baseline(path: PathLike) -> dict[str, KnownFinding]:
    with stored(path, _Report, "the baseline", "is not a dsguard report: {}", _REMEDY) as report:
        if report.truncated:
            raise UsageError("is capped, so it lacks some of its findings")
        if report.summary.known:
            raise UsageError("was itself made with a baseline, so it lacks the findings that were known then")
    return {entry.fingerprint: entry for entry in report.findings}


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
