"""What the smoke stage reports."""

from dsguard.core.report import Severity
from dsguard.rules.context import rule

smoke_failure = rule(
    "smoke-failure",
    Severity.ERROR,
    "The smoke run failed",
    """Training on the riskiest images did not run to its end, or did not train what it should.

    A full run may show the fault only after hours, or never.

    Fix: The report's smoke section gives the cause and its remedy.
    """,
)
