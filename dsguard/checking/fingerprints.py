"""What makes a finding the same finding in a later run. Users store these in baselines, so nothing here may change."""

from collections import Counter
from itertools import repeat

import xxhash

from dsguard.core.diagnostics import Diagnostic
from dsguard.rules.context import Context
from dsguard.rules.identity import portable, record


class Fingerprints:
    """Equal faults are numbered, so that a second one is not taken for the first."""

    def __init__(self, taken: Counter[str] | None = None) -> None:
        self._taken = Counter(taken)

    def peek(self, identity: str) -> str:
        return xxhash.xxh3_128_hexdigest(f"{identity}\0{self._taken[identity]}".encode(errors="surrogatepass"))

    def take(self, identity: str) -> str:
        fingerprint = self.peek(identity)
        self._taken[identity] += 1
        return fingerprint

    def copy(self) -> "Fingerprints":
        return Fingerprints(self._taken)


def identities(context: Context, found: Diagnostic) -> list[str]:
    """For each finding, all that its fingerprint covers. The message is never part of it."""
    case = found.case
    if found.key is not None:
        file = portable(found.file or "") if case.rule.identity_has_file else ""
        return ["\0".join((case.name, file, " ".join(found.key.split())))]
    return list(map("\0".join, zip(repeat(case.name), *(part(context, found) for part in case.identity or [record]))))
