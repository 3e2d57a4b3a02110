"""A dataset in figures. Importing this package imports pandas, which takes longer than most checks."""

from dsguard.statistics.describing import describe
from dsguard.statistics.unchecked import describe_unchecked

__all__ = ["describe", "describe_unchecked"]
