"""Writing a repaired copy: copy the files, then check and edit the copy until nothing more can be fixed."""

import dataclasses
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dsguard.checking.findings import in_words
from dsguard.checking.inspection import Inspection, run_rules
from dsguard.checking.repairs import Repair, plan_repairs
from dsguard.core import columns
from dsguard.core.columns import NO_ROW
from dsguard.core.dataset import Dataset
from dsguard.core.decisions import Decision
from dsguard.core.diagnostics import Diagnostic, one_by_one
from dsguard.core.edits import ClearOrientation, CountFromOne, Edit
from dsguard.core.errors import UsageError
from dsguard.core.files import inside, is_image_name, join
from dsguard.core.options import CheckOptions, PathLike, ReadOptions
from dsguard.core.report import Change, Report
from dsguard.core.wording import counted, reason
from dsguard.formats import FORMATS
from dsguard.formats.common import foreign
from dsguard.formats.manifest import Manifest, read_manifest, write_manifest
from dsguard.images.facts import ImageFacts
from dsguard.loading import load_dataset
from dsguard.loading.assembling import encoding_remark
from dsguard.loading.changes import require_unchanged
from dsguard.operations.deciding import MarkedRepairs
from dsguard.operations.detaching import CONFIG_SUFFIXES, point_at_copy
from dsguard.operations.keeping import followed, spared_edits, unkept
from dsguard.operations.writing.destination import check_destination, check_links, check_overlap, staged
from dsguard.operations.writing.image_files import Placement, place_images
from dsguard.parallel import Runner, batches
from dsguard.rules.context import Context
from dsguard.rules.paths import broken_path
from dsguard.rules.records import unreadable_file
from dsguard.storage import DatasetPath

_MOST_PASSES = 32
_Apply = Callable[[set[Edit]], set[Edit]]


@contextmanager
def repaired(
    source: PathLike,
    destination: Path | None,
    read: ReadOptions,
    options: CheckOptions,
    unsafe: bool,
    overwrite: bool,
    runner: Runner,
) -> Iterator[tuple[Inspection, Report]]:
    """The copy's files can be read within the block. Then it moves to `destination`, or with none is thrown away."""
    if destination is not None:
        check_destination(destination, [source, read.images], overwrite)
    scanned: dict[str, ImageFacts] = {}
    read = replace(read, target=options.target)
    data = load_dataset(source, read, runner, scanned)
    runner.leave_cluster()
    edit = FORMATS[data.format].edit
    if edit is None:
        raise UsageError(f"dsguard does not repair {data.format}: convert it to coco, and fix that")
    if destination is not None:
        check_overlap(destination, data)
    if options.decisions:  # refused before the images are copied
        MarkedRepairs(run_rules(data, options, runner), unsafe)

    with _scratch() if destination is None else staged(destination) as root:
        _copy_files(data, root, read, link_images=destination is None, runner=runner)
        require_unchanged(data)
        # What could not be opened is not in the copy, which must not pass for that.
        unopened = (fault for fault in data.source.diagnostics if fault.case.rule is unreadable_file)
        uncopied = [fault for fault in unopened if not (root / inside(fault.file or "")).is_file()]
        remarks = [*_about_images(data, read), *encoding_remark(data)]
        written_in = min(data.inventory.listing.generated, default="")
        earlier = read_manifest(data.source.storage, written_in) or Manifest(1, data.format, [])
        manifest = replace(earlier, voc_origin=earlier.voc_origin if read.voc_origin is None else read.voc_origin)
        # Given as the path, a copied config would lead back to the source. Found in its folder, it is corrected.
        copy, read = root / inside(data.inventory.only_file or ""), _for_copy(read, data, root)
        changes: list[Change] = []
        broken = {found.file for found in data.source.diagnostics if found.case.rule is broken_path}
        rounds = _Rounds(unsafe, broken)
        for _ in range(_MOST_PASSES):
            write_manifest(root, manifest)
            current = load_dataset(copy, read, runner, scanned)
            inspection = rounds.begin(run_rules(current, options, runner))
            applied, made = rounds.repair(inspection, partial(edit, current, root), set(changes))
            if not made:
                break
            changes += made
            for row in (each.row for each in applied if isinstance(each, ClearOrientation)):
                scanned.pop(current.images["path"][row].as_py(), None)
            if CountFromOne() in applied:
                manifest = replace(manifest, voc_origin=1)
            elif current.source.format.boxes.origin and manifest.voc_origin is None:
                manifest = _with_origin_kept(manifest, current, copy, read, runner)
        else:
            write_manifest(root, manifest)
            current = load_dataset(copy, read, runner, scanned)
        changes += point_at_copy(data, root, destination or root)
        remarks += [*rounds.remarks, *_about_withheld(_wanted(inspection, unsafe, broken), options, unsafe)]
        write_manifest(root, replace(manifest, edits=[*earlier.edits, *changes]))
        # A dry run's images are links into the source.
        current = current.with_inventory(trusted_folders=[data.root, *data.inventory.trusted_folders])
        final = run_rules(
            current.with_diagnostics(uncopied).with_remarks(
                *(each for each in remarks if each not in current.source.remarks)
            ),
            options,
            runner,
        )
        final = replace(final, decisions=rounds.still_open(inspection))
        counts, kept_at = dict(Counter(change.rule for change in changes)), str(destination) if destination else None
        yield final, dataclasses.replace(final.report(), changes=counts, edits=changes, root=kept_at)


class _Rounds:
    """The marked repairs come first, and all at once, while the data is as it was reviewed."""

    def __init__(self, unsafe: bool, broken_in_source: Collection[str | None]) -> None:
        self._unsafe, self._broken = unsafe, broken_in_source
        self._last: tuple[Inspection, set[Edit]] | None = None
        self._marked: MarkedRepairs | None = None
        self._stale_in_source: set[Decision] = set()
        self.remarks: list[str] = []

    def begin(self, inspection: Inspection) -> Inspection:
        if self._marked:
            self._marked.read_back(inspection.data)
        if self._last:
            return replace(inspection, decisions=followed(*self._last, inspection))
        self._stale_in_source = set(inspection.review.stale)
        return inspection

    def still_open(self, last: Inspection) -> list[Decision]:
        """A kept finding that another repair has ended is not an outdated decision."""
        ended = set(last.review.stale) - self._stale_in_source
        return [each for each in last.decisions if each not in ended]

    def repair(self, inspection: Inspection, apply: _Apply, earlier: set[Change]) -> tuple[set[Edit], list[Change]]:
        options, has_marks = inspection.options, not all(each.is_kept for each in inspection.decisions)
        self._marked = MarkedRepairs(inspection, unsafe=False) if has_marks else None
        if self._marked:
            applied = apply(self._marked.edits)
            made, self.remarks = self._marked.changes(applied), self._marked.remarks
        else:
            wanted = _wanted(inspection, self._unsafe, self._broken)
            repairs = [each for each in wanted if _is_allowed(each, options, self._unsafe)]
            applied, made = _fix_once(inspection, repairs, apply, earlier)
        self._last = (inspection, applied) if options.decisions else None
        return applied, made


def _about_images(data: Dataset, read: ReadOptions) -> list[str]:
    if read.labels_only:
        return ["labels only, so the copy has no images"]
    outside = sum(path != inside(path) for path in columns.codes(data.images["path"])[1])
    lie = counted(outside, "{image lies|images lie}")
    return [f"{lie} outside the dataset, and not in the copy"] if outside else []


def _with_origin_kept(manifest: Manifest, before: Dataset, copy: Path, read: ReadOptions, runner: Runner) -> Manifest:
    """Removing the only box that starts at 0, or clipping one to 0, must not change how all the others are read."""
    after = load_dataset(copy, replace(read, labels_only=True, images=None), runner)
    origin = before.source.box_format.origin
    return replace(manifest, voc_origin=None if after.source.box_format.origin == origin else origin)


@contextmanager
def _scratch() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="dsguard-") as folder:
            yield Path(folder)
    except OSError as error:
        raise UsageError(f"cannot write the dry run's copy in {tempfile.gettempdir()}: {reason(error)}") from error


def _for_copy(read: ReadOptions, data: Dataset, root: Path) -> ReadOptions:
    """The copy is not cached, since its folder is about to move."""
    folder = None if read.images is None else str(DatasetPath.named(read.images).resolved())
    if folder and Path(folder).is_relative_to(data.root):
        folder = str(root / Path(folder).relative_to(data.root))
    return replace(read, format=data.format, images=folder, cache=False)


def _copy_files(data: Dataset, root: Path, read: ReadOptions, link_images: bool, runner: Runner) -> None:
    inventory = data.inventory
    folders = {} if inventory.only_file else inventory.listing.folders
    found = [path for path in columns.codes(data.images["path"])[1] if path == inside(path)]
    listed = [join(folder, name) for folder, names in folders.items() for name in names]
    paths = dict.fromkeys([*filter(None, [inventory.only_file, inventory.config_file]), *listed, *found])
    images = [path for path in paths if is_image_name(path) and not read.labels_only]
    others = [path for path in paths if not is_image_name(path)]
    if not link_images:  # a dry run keeps nothing
        check_links(data, [*images, *others])
    for folder, names in folders.items():
        if not names:  # a config may name an empty one
            (root / inside(folder)).mkdir(parents=True, exist_ok=True)
    # An image that is not in the copy would count as missing there, and lose its labels.
    used = set() if read.labels_only else set(found)
    edited = {p for p in others if p in inventory.used or p.lower().endswith((*foreign.SUFFIXES, *CONFIG_SUFFIXES))}
    linked = "symlink" if link_images else "copy"
    for group, mode, is_optional in (
        ([p for p in images if p in used], linked, False),
        ([p for p in (*images, *others) if p not in used and p not in edited], linked, True),
        ([p for p in others if p in edited or p in used], "copy", True),
    ):
        placements = [Placement(path, root / inside(path)) for path in group]
        task = partial(place_images, data.source.storage, mode, skip_unreadable=is_optional)
        list(runner.map(task, batches(placements, 64), "Copying"))


def _wanted(inspection: Inspection, unsafe: bool, broken_in_source: Collection[str | None]) -> list[Repair]:
    """A path that only the copying broke is corrected whichever rules are chosen, and whatever was decided."""
    options = inspection.options

    def is_chosen(found: Diagnostic) -> bool:
        name = found.case.name
        is_copying_fault = found.case.rule is broken_path and found.file not in broken_in_source
        is_asked_for = name not in options.hidden and name in (options.selected or [name])
        return is_copying_fault or (is_asked_for and (unsafe or not options.decisions))

    repairs = plan_repairs(inspection.context, one_by_one(filter(is_chosen, unkept(inspection))))
    return [each for each in repairs if unsafe or each.fix.is_safe]


def _is_allowed(repair: Repair, options: CheckOptions, unsafe: bool) -> bool:
    return not repair.withheld or (unsafe and repair.rule in (options.selected or ()))


def _about_withheld(repairs: list[Repair], options: CheckOptions, unsafe: bool) -> Iterator[str]:
    counts = Counter[tuple[str, str | None]]()
    for each in (each for each in repairs if not _is_allowed(each, options, unsafe)):
        counts[each.rule, each.withheld] += each.findings
    for (rule, why), count in counts.items():
        left = counted(count, f"{{finding|findings}} of {rule} {{was|were}} left")
        yield f"{left}, because {why}. --unsafe --select {rule} overrides that"


@np.errstate(all="ignore")
def _fix_once(
    inspection: Inspection, repairs: list[Repair], apply: _Apply, earlier: set[Change]
) -> tuple[set[Edit], list[Change]]:
    """The edits that were applied, and the findings that asked for one of them.

    Removals wait until nothing else is left to do, so that causes are mended first and lines keep their numbers.
    """
    groups, spared = defaultdict(list), spared_edits(inspection)
    for each in repairs:
        groups[each.fix.removes, each.rule, each.fix.action].append(each)
    for wants_removals in (False, True):
        planned: list[tuple[Change, set[Edit]]] = []
        for (removes, _, _), group in groups.items():
            wanted = list(_planned(inspection.context, group)) if removes == wants_removals else []
            wanted = [(change, edits) for change, edits in wanted if spared.isdisjoint(edits)]
            if not earlier.issuperset(change for change, _ in wanted):  # one that did not help is not made for ever
                planned += wanted
        if applied := apply({edit for _, edits in planned for edit in edits}):
            return applied, [change for change, edits in planned if not edits.isdisjoint(applied)]
    return set(), []


def _planned(context: Context, group: list[Repair]) -> Iterator[tuple[Change, set[Edit]]]:
    """Each finding, in the order of their places, with the edits that would fix it."""
    fixes = ((found, found.fix(context) if at else each.fix) for each in group for at, found in enumerate(each.found))
    findings = [(worded, fix) for found, fix in fixes if fix for worded in in_words(context, found)]
    for (message, _, at, _, subject, _), fix in sorted(findings, key=lambda pair: pair[0].order()):
        change = Change(group[0].rule, fix.action, message, at.file, at.line, at.pointer)
        yield change, set(fix.edits(subject.row if subject else NO_ROW))
