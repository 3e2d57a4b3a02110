"""What makes a finding the same finding in a later run. Users store these in baselines, so nothing here may change."""

from collections import Counter
from collections.abc import Container
from itertools import repeat

import xxhash

from dsguard.core.diagnostics import Diagnostic
from dsguard.rules.context import Context
from dsguard.rules.identity import portable, record


def fingerprint_of(identity: str, number: int) -> str:
    return xxhash.xxh3_128_hexdigest(f"{identity}\0{number}".encode(errors="surrogatepass"))


class Fingerprints:
    """Equal faults are numbered, so that a second one is not taken for the first. The `reserved` are passed over."""

    def __init__(self, taken: Counter[str] | None = None, reserved: Container[str] = ()) -> None:
        self._taken, self._reserved = Counter(taken), reserved

    def peek(self, identity: str) -> str:
        while (fingerprint := fingerprint_of(identity, self._taken[identity])) in self._reserved:
            self._taken[identity] += 1
        return fingerprint

    def take(self, identity: str) -> str:
        fingerprint = self.peek(identity)
        self._taken[identity] += 1
        return fingerprint

    def copy(self) -> "Fingerprints":
        return Fingerprints(self._taken, self._reserved)


def identities(context: Context, found: Diagnostic) -> list[str]:
    """For each finding, all that its fingerprint covers. The message is never part of it."""
    case = found.case
    if found.key is not None:
        file = portable(found.file or "") if case.rule.identity_has_file else ""
        return ["\0".join((case.name, file, " ".join(found.key.split())))]
    return list(map("\0".join, zip(repeat(case.name), *(part(context, found) for part in case.identity or [record]))))
