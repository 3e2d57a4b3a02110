"""The rules, one module for each topic. Importing a topic registers its rules, in the order of the report."""

from dsguard.rules import structure, labels, classes, boxes, objects, masks, images, splits, smoke  # noqa: F401  # isort: skip
from dsguard.rules.registry import RULES

__all__ = ["RULES"]
