"""The public functions. Their keywords are the command line's flags."""

from dsguard.api.checks import check, load
from dsguard.api.conversions import convert

__all__ = ["check", "convert", "load"]
