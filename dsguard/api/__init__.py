"""The public functions. Their keywords are the command line's flags."""

from dsguard.api.checks import check, load
from dsguard.api.conversions import convert
from dsguard.api.repairs import fix
from dsguard.api.smoke import smoke_train
from dsguard.api.statistics import stats

__all__ = ["check", "convert", "fix", "load", "smoke_train", "stats"]
