"""A dataset in figures. Importing this package imports pandas, which takes longer than most checks."""

from dsguard.statistics.describing import describe

__all__ = ["describe"]
