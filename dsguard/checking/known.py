"""Setting aside the findings that a baseline already holds."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from dsguard.checking.fingerprints import Fingerprints, identities
from dsguard.core.baseline import Baseline
from dsguard.core.faults import Fault
from dsguard.core.report import Severity
from dsguard.core.wording import counted
from dsguard.rules.context import Context
from dsguard.rules.registry import Hits


class Known:
    """Every row is compared, however few are listed. Only the identities are worked out for that, and no text."""

    def __init__(self, context: Context, baseline: Baseline | None) -> None:
        self._context, self._baseline = context, baseline or {}
        self._unmet = set(self._baseline)
        self._unread = 0
        self.count = 0
        self.fingerprints = Fingerprints()
        """The known findings have taken theirs, so a new one that equals them gets the next."""

    def sift(self, rule: str, severity: Severity, found: Hits | Fault) -> Hits | Fault | None:
        """What is new of `found`, if anything."""
        is_new = [not self._claim(identity, severity) for identity in identities(self._context, rule, found)]
        if isinstance(found, Hits):
            return replace(found, rows=found.rows[np.array(is_new)]) if any(is_new) else None
        self._unread += found.loses_records and not is_new[0]
        return found if is_new[0] else None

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
            yield counted(self._unread, "{file or record|files or records} could not be read, as the baseline knows")
        unjudged = {*skipped_rules, *self._context.options.hidden, "smoke-failure"}
        if gone := sum(self._baseline[fingerprint].rule not in unjudged for fingerprint in self._unmet):
            yield counted(gone, "{finding|findings} of the baseline no longer {occurs|occur}")
