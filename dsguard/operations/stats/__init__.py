"""A dataset in figures. Importing this package imports pandas, which takes longer than most checks."""

from dsguard.operations.stats.describing import describe
from dsguard.operations.stats.unchecked import describe_unchecked

__all__ = ["describe", "describe_unchecked"]
