"""What the smoke stage reports."""

from dsguard.core.report import Severity
from dsguard.rules.context import rule

smoke_failure = rule(
    "smoke-failure",
    Severity.ERROR,
    "The smoke run failed",
    """A few training steps on the riskiest images did not run to their end.

    A full run would fail in the same way, perhaps only when it reaches these images.

    Fix: The report's smoke section gives the cause and its remedy.
    """,
)
