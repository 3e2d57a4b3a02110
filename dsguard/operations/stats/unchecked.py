"""Statistics of a dataset that has been read and not checked, so that no report says what reading met."""

import msgspec

from dsguard.checking.inspection import Inspection
from dsguard.core.dataset import Dataset
from dsguard.core.options import CheckOptions
from dsguard.core.report import Severity
from dsguard.core.statistics import Statistics
from dsguard.core.wording import listed
from dsguard.operations.stats.describing import describe
from dsguard.rules import RULES
from dsguard.rules.context import Context


def describe_unchecked(data: Dataset, options: CheckOptions) -> Statistics:
    # What a config says of rules and baselines has no bearing on the figures.
    options = CheckOptions(options.classes, train_size=options.train_size, config_file=options.config_file)
    context = Context(data, options, thresholds={})
    dataset = Inspection(context, violations=[], skipped_rules=[]).report().dataset
    return describe(context, msgspec.structs.replace(dataset, remarks=[*dataset.remarks, *_caveats(data)]))


def _caveats(data: Dataset) -> list[str]:
    caveats = []
    if data.format == "yolo" and not data.source.has_images:
        caveats.append("labels only, so background images that no file names are not counted")
    # What could not be read at all is counted in `left_out`.
    faults = (fault for fault in data.source.faults if not (fault.loses_records or fault.mendable))
    rules = {fault.rule for fault in faults if (fault.severity or RULES[fault.rule].severity) is not Severity.NOTE}
    if rules:
        caveats.append(f"`dsguard check` reports {listed(sorted(rules))}, which may change the figures")
    return caveats
