"""Repairs, as data: a rule says what should change, and a format changes its own files to match."""

from dataclasses import dataclass, field
from typing import Any

from dsguard.core.faults import Fault


@dataclass
class Edits:
    annotations: dict[int, dict[str, Any]] = field(default_factory=dict)
    """New values by row: `corners`, `class`, `area`, `iscrowd`, `id` as None for "a fresh one",
    and `was_in_pixels` if a row's polygon or keypoints must be normalised too."""
    images: dict[int, dict[str, Any]] = field(default_factory=dict)
    """`file_name`, `size`, or `id` as None."""
    dropped_annotations: set[int] = field(default_factory=set)
    dropped_images: set[int] = field(default_factory=set)
    unlisted_images: dict[int, set[str]] = field(default_factory=dict)
    """Images that leave some splits' lists, and stay in the others."""
    merged_classes: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    """What a reader reported, and the same format knows how to mend."""
    counts_from_one: bool = False
    """Write every VOC box from 1."""
