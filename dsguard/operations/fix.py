"""Writing a repaired copy: copy the files, then check and mend the copy until nothing more can be mended."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from dsguard.checking.inspection import Inspection, Violation, run_rules
from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.edits import Edits
from dsguard.core.errors import UsageError
from dsguard.core.files import inside, join
from dsguard.core.options import CheckOptions, PathLike, ReadOptions
from dsguard.core.report import Change, Report
from dsguard.core.schemas import TableName
from dsguard.core.wording import counted, reason
from dsguard.formats import FORMATS
from dsguard.formats.common.editing import remove_images
from dsguard.formats.manifest import Manifest, read_manifest, write_manifest
from dsguard.images.decoding import ImageFacts
from dsguard.images.index import is_image_name
from dsguard.loading import load_dataset
from dsguard.operations.writing.destination import (
    check_apart_from_files,
    check_destination,
    check_nothing_is_smuggled,
    staged,
)
from dsguard.operations.writing.image_files import Placement, place_images
from dsguard.parallel import Runner, batches
from dsguard.rules.fixes import Fix, fix_for
from dsguard.storage import DatasetPath

_MOST_PASSES = 8


class RepairedCopy(NamedTuple):
    inspection: Inspection
    report: Report
    source_root: str


@contextmanager
def repaired(
    source: PathLike,
    destination: Path | None,
    read: ReadOptions,
    options: CheckOptions,
    unsafe: bool,
    overwrite: bool,
    runner: Runner,
) -> Iterator[RepairedCopy]:
    """The copy's files can be read within the block. Then it moves to `destination`, or with none is thrown away."""
    options.load_baseline()
    if destination is not None:
        check_destination(destination, [source, read.images], overwrite)
    scanned: dict[str, ImageFacts] = {}
    data = load_dataset(source, read, runner, scanned)
    runner.leave_cluster()
    edit = FORMATS[data.format].edit
    if edit is None:
        raise UsageError(f"dsguard does not repair {data.format}: convert it to coco, and fix that")
    if destination is not None:
        check_apart_from_files(destination, data)

    with _scratch() if destination is None else staged(destination) as root:
        _copy_files(data, root, read, link_images=destination is None, runner=runner)
        # What could not be opened is not in the copy, which must not pass for that.
        unopened = (fault for fault in data.source.faults if fault.rule == "unreadable-file")
        uncopied = [fault for fault in unopened if not (root / inside(fault.file or "")).is_file()]
        remarks = _about_images(data, read)
        written_in = min(data.source.listing.generated, default="")
        earlier = read_manifest(data.source.storage, written_in) or Manifest(1, data.format, [])
        manifest = msgspec.structs.replace(
            earlier, voc_origin=earlier.voc_origin if read.voc_origin is None else read.voc_origin
        )
        # Given as the path, a copied config would lead back to the source. Found in its folder, it is corrected.
        copy, read = root / inside(_only_label_file(data) or ""), _for_copy(read, data, root)
        changes: list[Change] = []
        for _ in range(_MOST_PASSES):
            write_manifest(root, manifest)
            current = load_dataset(copy, read, runner, scanned)
            inspection = run_rules(current, replace(options, max_findings=0), runner)
            edits, made = _plan(inspection, unsafe, set(changes))
            if not made:
                break
            changes += made
            edit(inspection.data, edits, root)
            remove_images(inspection.data, edits, root)
            if edits.counts_from_one:
                manifest = msgspec.structs.replace(manifest, voc_origin=1)
            elif inspection.data.format == "voc" and manifest.voc_origin is None:
                manifest = _with_origin_kept(manifest, inspection.data, copy, read, runner)
        else:
            write_manifest(root, manifest)
            current = load_dataset(copy, read, runner, scanned)
        write_manifest(root, msgspec.structs.replace(manifest, edits=[*earlier.edits, *changes]))
        current = current.with_faults(uncopied).with_source(remarks=[*current.source.remarks, *remarks])
        final = run_rules(current, options, runner)
        counts, kept_at = dict(Counter(change.rule for change in changes)), str(destination) if destination else None
        report = replace(final.report(), changes=counts, edits=changes, root=kept_at)
        yield RepairedCopy(final, report, data.root)


def _about_images(data: Dataset, read: ReadOptions) -> list[str]:
    if read.labels_only:
        return ["labels only, so the copy has no images"]
    outside = sum(path != inside(path) for path in columns.codes(data.images["path"])[1])
    return (
        [f"{counted(outside, '{image lies|images lie}')} outside the dataset, and not in the copy"] if outside else []
    )


def _with_origin_kept(manifest: Manifest, before: Dataset, copy: Path, read: ReadOptions, runner: Runner) -> Manifest:
    """Removing the only box that starts at 0, or clipping one to 0, must not change how all the others are read."""
    labels = replace(read, labels_only=True, images=None)
    after = load_dataset(copy, labels, runner)
    origin = int(before.source.convention.counts_from_one)
    return (
        manifest
        if after.source.convention is before.source.convention
        else msgspec.structs.replace(manifest, voc_origin=origin)
    )


@contextmanager
def _scratch() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="dsguard-") as folder:
            yield Path(folder)
    except OSError as error:
        raise UsageError(f"cannot write the dry run's copy in {tempfile.gettempdir()}: {reason(error)}") from error


def _only_label_file(data: Dataset) -> str | None:
    return None if data.source.layout.get("config") else data.source.given_file


def _for_copy(read: ReadOptions, data: Dataset, root: Path) -> ReadOptions:
    """The copy is not cached, since its folder is about to move."""
    folder = None if read.images is None else str(DatasetPath.named(read.images).resolved())
    if folder and Path(folder).is_relative_to(data.root):
        folder = str(root / Path(folder).relative_to(data.root))
    return replace(read, format=data.format, images=folder, cache=False)


def _copy_files(data: Dataset, root: Path, read: ReadOptions, link_images: bool, runner: Runner) -> None:
    source = data.source
    found = [path for path in columns.codes(data.images["path"])[1] if path == inside(path)]
    listed = [join(folder, name) for folder, names in source.listing.folders.items() for name in names]
    paths = dict.fromkeys([*filter(None, [source.given_file]), *([] if _only_label_file(data) else listed), *found])
    images = [path for path in paths if is_image_name(path) and not read.labels_only]
    others = [path for path in paths if not is_image_name(path)]
    if not link_images:  # a dry run keeps nothing
        check_nothing_is_smuggled(data, [*images, *others], read.images)
    for folder, names in source.listing.folders.items():
        if not (names or _only_label_file(data)):  # a config may name an empty one
            (root / inside(folder)).mkdir(parents=True, exist_ok=True)
    for mode, group in (("symlink" if link_images else "copy", images), ("copy", others)):
        placements = [Placement(path, root / inside(path)) for path in group]
        task = partial(place_images, source.storage, mode, skip_unreadable=True)
        for _ in runner.map(task, batches(placements, 64), "Copying"):
            pass


def _plan(inspection: Inspection, unsafe: bool, tried: set[Change]) -> tuple[Edits, list[Change]]:
    """Removals wait until nothing else is left to do, so that every line number in the list is the source's."""
    grouped: dict[tuple[str, str, bool], list[tuple[Violation, Fix]]] = {}
    left_alone = inspection.options.hidden | inspection.options.unselected
    with np.errstate(all="ignore"):
        for violation in inspection.violations:
            fix = fix_for(inspection.context, violation.rule.name, violation.found)
            if fix and (fix.is_safe or unsafe) and violation.rule.name not in left_alone:
                grouped.setdefault((violation.rule.name, fix.action, fix.removes), []).append((violation, fix))
        for wants_removals in (False, True):
            edits, changes = Edits(), list[Change]()
            for (_, action, removes), pairs in grouped.items():
                made = (
                    _changes(inspection, action, [violation for violation, _ in pairs])
                    if removes == wants_removals
                    else []
                )
                if not tried.issuperset(made):  # one that did not take is not tried for ever
                    changes += made
                    for _, fix in pairs:
                        fix.apply(edits)
            if changes:
                break
    _follow_faults(inspection.data, edits)
    return edits, changes


def _changes(inspection: Inspection, action: str, violations: list[Violation]) -> list[Change]:
    return [
        Change(
            each.rule, action, each.message.removesuffix(f". {section.consequence}"), each.file, each.line, each.pointer
        )
        for section in inspection.sections(violations)
        for each in section.findings
    ]


def _follow_faults(data: Dataset, edits: Edits) -> None:
    """Turn the reader's faults that are about a row into edits of that row."""
    places = {
        (fault.file, fault.line, fault.pointer): fault for fault in edits.faults if fault.rule == "malformed-record"
    }
    width, height = (columns.floats(data.images[f"actual_{side}"]) for side in ("width", "height"))
    for table in (TableName.IMAGES, TableName.ANNOTATIONS) if places else ():
        rows = np.arange(len(data.table(table)))
        is_malformed = columns.flags(data.table(table)["malformed"])
        for row, origin in enumerate(data.origins(table, rows)):
            fault = places.get(origin[:3])
            if fault is None or (not fault.mendable and not is_malformed[row]):
                continue
            if not fault.mendable:
                (edits.dropped_images if table is TableName.IMAGES else edits.dropped_annotations).add(row)
            elif table is TableName.ANNOTATIONS and origin.pointer:
                edits.annotations.setdefault(row, {})["id"] = None
            elif table is TableName.IMAGES and not np.isnan(width[row]):
                edits.images.setdefault(row, {})["size"] = int(width[row]), int(height[row])
    broken = {fault.file for fault in edits.faults if fault.rule == "broken-path"}
    for row, name in data.source.corrected_names.items():
        if data.images["file"][row].as_py() in broken:
            edits.images.setdefault(row, {})["file_name"] = name
