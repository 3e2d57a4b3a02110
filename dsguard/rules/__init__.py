"""The rules, one module for each topic, each beside its cases and its fix. They are reported in this order."""

import copyreg
from typing import Any

from dsguard.core.diagnostics import Case, Rule
from dsguard.rules import (
    boxes,
    boxes_3d,
    calibration,
    classes,
    configured,
    conventions,
    images,
    labels,
    masks,
    merging,
    objects,
    paths,
    point_clouds,
    records,
    smoke,
    splits,
    suspicions,
    tasks,
)
from dsguard.rules.context import Context

_TOPICS = (
    *(records, paths, labels, classes, boxes, conventions, objects, masks, tasks),
    *(calibration, boxes_3d, point_clouds, images, splits, suspicions, merging, smoke, configured),
)
RULES: dict[str, Rule[Context]] = {
    each.name: each for topic in _TOPICS for each in vars(topic).values() if isinstance(each, Rule)
}


def _case_of(name: str, position: int) -> Case[Context]:
    return RULES[name].cases[position]


def _by_name(case: Case[Any]) -> Any:
    """A case that a worker process reports must arrive as this process's own, since cases are told by identity."""
    return _case_of, (case.name, case.rule.cases.index(case))


copyreg.pickle(Case, _by_name)
copyreg.pickle(Rule, _by_name)
