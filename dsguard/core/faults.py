"""Faults that are not about a row's values: what a reader met while reading, or the smoke stage."""

import msgspec

from dsguard.core.report import Severity, Subject


class Fault(msgspec.Struct, frozen=True, gc=False):
    """A finding before it has a severity, a hint and a fingerprint. `rule` names the rule that reports it."""

    rule: str
    message: str
    file: str | None = None
    line: int | None = None
    pointer: str | None = None
    image: str | None = None
    hint: str | None = None
    content: str = ""
    """What the fingerprint covers beside the rule and the file. Baselines store it, so it must not depend on
    position or on a count, and must tell this fault from the rule's others in the file."""
    mendable: bool = False
    """A writer supplies the right value by itself, so a conversion need not stop."""
    severity: Severity | None = None
    """Where it differs from the rule's."""
    kind: str = ""
    """Which of its rule's cases it is, where trainers treat those differently."""
    has_no_row: bool = False
    """It is about a record of which nothing could be read, and which is therefore in no table."""
    subject: Subject | None = None

    @property
    def loses_records(self) -> bool:
        """Something in the files did not reach the tables."""
        return self.rule in ("unreadable-file", "malformed-record") and not (self.mendable or self.severity)
