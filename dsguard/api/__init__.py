"""The public functions. Their keywords are the command line's flags."""

from dsguard.api.audits import audit
from dsguard.api.checks import check, load
from dsguard.api.conversions import convert, merge, split
from dsguard.api.dataset import Dataset
from dsguard.api.diffs import diff
from dsguard.api.repairs import fix
from dsguard.api.smoke import smoke_train
from dsguard.api.statistics import stats

__all__ = ["Dataset", "audit", "check", "convert", "diff", "fix", "load", "merge", "smoke_train", "split", "stats"]
