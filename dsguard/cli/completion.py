"""The values that a shell can complete. It asks on every Tab, so nothing here imports numpy or Arrow."""

import re
from collections.abc import Callable
from pathlib import Path

WRITTEN_FORMATS = ("coco", "kitti", "voc", "yolo", "parquet")
READ_FORMATS = ("auto", *WRITTEN_FORMATS, "cvat", "labelme", "labelstudio")
TARGETS = ("torchvision", "detectron2", "mmdet", "ultralytics", "detr", "yolox")

_DECLARATION = re.compile(r'^(?:@rule|reported)\(\s*"([a-z-]+)"', re.MULTILINE)


def among(*values: str) -> Callable[[], list[str]]:
    """Typer keeps those that start with what has been typed."""
    return lambda: list(values)


def rule_names() -> list[str]:
    """From the rules' source, since importing them would triple the wait."""
    sources = (Path(__file__).parent.parent / "rules").glob("*.py")
    return sorted(name for source in sources for name in _DECLARATION.findall(source.read_text(encoding="utf-8")))


def rule_list(incomplete: str) -> list[str]:
    """The last name of a comma-separated list."""
    before, comma, _ = incomplete.rpartition(",")
    return [before + comma + name for name in rule_names() if name not in before.split(",")]


def rule_or_file(incomplete: str) -> list[str]:
    """A shell falls back on file names only when nothing is offered, so rules wait for a first letter."""
    return rule_names() if incomplete else []
