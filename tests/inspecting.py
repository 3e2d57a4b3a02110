"""A check that stops before its report, for tests of what lies between."""

from dsguard.checking.inspection import run_rules
from dsguard.core.options import CheckOptions, ReadOptions
from dsguard.loading import load_dataset
from dsguard.parallel import Runner


def inspect_dataset(path, read=None, options=None, runner=None):
    runner = runner or Runner(1)
    return run_rules(load_dataset(path, read or ReadOptions(), runner), options or CheckOptions(), runner)
