"""Choosing the dataset, when a folder holds labels in several formats."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.errors import UsageError
from dsguard.core.files import folded, parent, stem
from dsguard.core.folders import Territory, demo_folder
from dsguard.formats import FORMATS, may_be_in
from dsguard.formats.base import Evidence, Format, FormatMatch, PassedOver, Tree
from dsguard.loading.refusal import refusal

_MINOR = 4
"""Labels for this many times fewer images are a sample or a part, and no rival."""


class Reading(Struct, frozen=True, eq=False, dict=True):
    """What one format makes of the files."""

    tree: Tree
    format: Format
    match: FormatMatch

    @cached_property
    def data(self) -> Dataset:
        return self.format.read(replace(self.tree, format=self.format), self.match)

    @cached_property
    def box_counts(self) -> Counter[str]:
        """By the image's name."""
        rows, counts = self.data.image_rows, Counter[str]()
        per_image = np.bincount(rows[(rows >= 0) & ~self.data.is_region], minlength=len(self.data.images))
        for name, count in zip(self.data.image_names(), per_image.tolist(), strict=True):
            counts[folded(stem(name))] += count
        return counts

    @property
    def size(self) -> int:
        return len(self.data.images)

    @property
    def yields(self) -> bool:
        return self.format.yields or self.match.yields

    @property
    def place(self) -> str:
        first = next(iter(self.match.files), "")
        return first if len(self.match.files) == 1 else parent(first) or "."

    @property
    def unread(self) -> PassedOver:
        return PassedOver(f"{self.format.name} labels, which --format {self.format.name} reads")

    def lies_among(self, other: "Reading") -> bool:
        return next(iter(self.match.files), "") in Territory(other.match.files)

    def is_copy_of(self, other: "Reading") -> bool:
        """Unrelated datasets may both number their frames, so names alone count only in one dataset's folders."""
        ours, theirs = self.box_counts, other.box_counts
        shared = ours.keys() & theirs.keys()
        if not shared or len(shared) * 2 < min(len(ours), len(theirs)):
            return False
        are_close = self.lies_among(other) or other.lies_among(self)
        return are_close or sum(ours[name] == theirs[name] for name in shared) * 2 >= len(shared)


class Choice(NamedTuple):
    reading: Reading
    copies: list[Reading]
    """The same images' labels in other formats."""
    passed_over: dict[str, PassedOver]


def readings_of(tree: Tree) -> list[Reading]:
    """The user's `--format` may take files that are too damaged to show it. The others must show theirs."""
    unforced = replace(tree, options=replace(tree.options, format="auto"), used=set())
    always = next(iter(FORMATS)), tree.options.format  # a refusal is worded from the first reading's tree
    return [
        _without_demos(tree if name == tree.options.format else replace(unforced, used=set()), FORMATS[name])
        for name in FORMATS
        if name in always or may_be_in(unforced, name)
    ]


def _without_demos(tree: Tree, each: Format) -> Reading:
    """A cloned trainer brings small datasets of its own."""
    whole = Reading(tree, each, each.detect(tree))
    by_folder = {folder: demo_folder(f"{folder}/") for folder in set(map(parent, whole.match.files))}
    paths = whole.match.files if any(by_folder.values()) else ()
    demos = {path: folder for path in paths if (folder := by_folder[parent(path)])}
    if not 0 < len(demos) < len(whole.match.files):
        return whole
    sizes = {path: tree.size(path) for path in whole.match.files}
    if sum(sizes[path] for path in demos) * (_MINOR + 1) > sum(sizes.values()):
        return whole
    rest = replace(tree, listing=tree.listing.without(set(demos.values())))
    match = each.detect(rest)
    skipped = dict.fromkeys(demos, PassedOver(f"{each.name} labels that seem to be a demo or a test's"))
    return Reading(rest, each, replace(match, passed_over={**match.passed_over, **skipped}))


def choose(path: str, readings: list[Reading], wanted: str) -> Choice:
    """`wanted` is the user's `--format`."""
    shown = [each for each in readings if each.match.evidence > Evidence.NAME]
    allowed = [each for each in readings if each.match.evidence and wanted in ("auto", each.format.name)]
    if not allowed:
        if shown:
            raise UsageError(f"the dataset is {min(shown, key=lambda each: each.yields).format.name}, not {wanted}")
        raise refusal(path, readings[0].tree, _passed_over_by(readings), wanted)
    candidates = [each for each in allowed if each in shown] or allowed
    candidates = [each for each in candidates if not each.yields] or candidates
    chosen = candidates[0] if len(candidates) == 1 else _best(path, candidates)
    if chosen.match.ambiguity:
        raise UsageError(chosen.match.ambiguity)

    # `--format` may take the very files that another format would, which are then no copy of themselves.
    others = [each for each in shown if each is not chosen and each.match.files.keys() != chosen.match.files.keys()]
    yielded = [each for each in readings if each.yields and not chosen.yields]
    rivals = [each for each in others if each not in yielded]
    copies = [each for each in rivals if not each.match.ambiguity and each.is_copy_of(chosen)]
    passed_over = _set_aside(yielded) | _passed_over_by([each for each in readings if each not in yielded])
    for each in rivals:
        again = f"the labels again as {each.format.name}, and compared. --format {each.format.name} reads those"
        passed_over |= dict.fromkeys(each.match.files, PassedOver(again, False) if each in copies else each.unread)
    return Choice(chosen, copies, passed_over | dict(chosen.match.passed_over))


def _passed_over_by(readings: list[Reading]) -> dict[str, PassedOver]:
    return {place: why for each in readings for place, why in each.match.passed_over.items()}


def _set_aside(yielded: list[Reading]) -> dict[str, PassedOver]:
    """Their files are named, and are neither read nor compared."""
    shown = [each for each in yielded if each.match.evidence > Evidence.NAME]
    return {path: each.unread._replace(has_yielded=True) for each in shown for path in each.match.files}


def _best(path: str, candidates: list[Reading]) -> Reading:
    if all(each.match.evidence is Evidence.NAME for each in candidates):
        raise _tie(path, candidates)
    largest = max(candidates, key=lambda each: each.size)

    def is_minor(each: Reading) -> bool:
        """An export does not outweigh a dataset unless it is far larger."""
        is_demo = all(map(demo_folder, each.match.files)) and not all(map(demo_folder, largest.match.files))
        factor = 1 if is_demo else _MINOR if each.match.evidence <= largest.match.evidence else _MINOR**2
        return each.size < largest.size and each.size * factor <= largest.size

    rivals = [each for each in candidates if not is_minor(each)]
    lead = max(rivals, key=lambda each: (each.match.evidence, each.size))
    copies = [each for each in rivals if each is lead or each.is_copy_of(lead)]
    others = [each for each in rivals if each not in copies and each.match.evidence == lead.match.evidence]
    if tied := [each for each in others if not each.lies_among(lead)]:
        raise _tie(path, [each for each in candidates if each is lead or each in tied])
    target, most = lead.tree.options.target, max(each.size for each in copies)

    def merit(each: Reading) -> tuple[object, ...]:
        """That of the target; else the richer, by its images, its shapes and what its format can say."""
        is_targets = target is not None and each.format in target.formats
        annotations = each.data.annotations
        has_shapes = each.data.has_mask.any() or columns.present(annotations["keypoint_numbers"]).any()
        is_whole = each.size * 10 >= most * 9
        return is_targets, not each.match.ambiguity, each.match.evidence, is_whole, has_shapes, each.format.richness

    return max(copies, key=merit)


def _tie(path: str, readings: list[Reading]) -> UsageError:
    ways = " and as ".join(f"{each.format.name} ({each.place})" for each in readings)
    flags = " or ".join(f"--format {each.format.name}" for each in readings)
    return UsageError(f"{path} can be read as {ways}: choose with {flags}")
