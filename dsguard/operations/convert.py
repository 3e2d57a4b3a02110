"""A conversion from start to end: check, select, adapt, write, read back."""

from pathlib import Path

from dsguard.checking.inspection import Inspection, inspect_dataset
from dsguard.core import columns
from dsguard.core.options import CheckOptions, PathLike, ReadOptions, WriteOptions
from dsguard.core.report import ConversionResult, Severity
from dsguard.core.wording import counted
from dsguard.formats import FORMATS
from dsguard.formats.base import Ledger
from dsguard.formats.manifest import Manifest, write_manifest
from dsguard.operations.writing import selection
from dsguard.operations.writing.destination import (
    check_apart_from_files,
    check_destination,
    check_nothing_is_smuggled,
    staged,
)
from dsguard.operations.writing.image_files import write_images
from dsguard.operations.writing.verification import verify
from dsguard.parallel import Runner

# Writing puts these right, so they are not worth repeating afterwards.
_MENDED_BY_WRITING = (
    "missing-field",
    "zero-annotation-id",
    "unsafe-id",
    "nonstandard-syntax",
    "broken-path",
    "bad-config",
    "voc-zero-based",
    "missing-label-file",
)


def convert_dataset(
    source: PathLike,
    destination: Path,
    to: str,
    read: ReadOptions,
    check: CheckOptions,
    write: WriteOptions,
    runner: Runner,
) -> ConversionResult:
    check_destination(destination, [source, read.images], write.overwrite)
    inspection = inspect_dataset(source, read, check, runner)
    runner.leave_cluster()
    check_apart_from_files(destination, inspection.data)
    _refuse_if_invalid(inspection, write)

    writer, ledger = FORMATS[to].writer, Ledger(remarks=inspection.remarks())
    assert writer is not None
    ledger.remarks += [f"passed over {place}: {why}" for place, why in inspection.data.source.passed_over.items()]
    ledger.remarks += ["labels only, so no image was written"] if read.labels_only else []
    data = selection.select(inspection, writer, write, ledger)
    if not (~data.is_region).any() and (ledger.losses or not len(data.images)):
        raise inspection.report().as_error("nothing was written, because no box is left to write")
    if write.image_mode != "symlink" or writer.needs_jpeg:
        check_nothing_is_smuggled(data, columns.codes(data.images["path"])[1], read.images)
    data = writer.adapt(data, write, ledger)

    invalid = list(filter(selection.is_invalid, inspection.violations))
    carried = [
        each
        for each in inspection.violations
        if each.severity is not Severity.NOTE
        and not (selection.is_invalid(each) or each.found.mendable or each.rule.name in _MENDED_BY_WRITING)
    ]
    with staged(destination) as folder:
        writer.write(data, folder, write, ledger, runner)
        if data.source.has_images:
            write_images(data, folder, writer, write.image_mode, ledger, runner)
        origin = write.voc_origin if to == "voc" else None
        write_manifest(folder, Manifest(1, to, list(data.splits), origin))
        verify(data, folder, to, {each.rule.name for each in carried if each.rule.is_dataset_wide}, runner)
        check_destination(destination, [], write.overwrite)  # it may have appeared in the meantime

    skipped, carried_over = inspection.sections(invalid), inspection.sections(carried)
    ids = data.categories["id"].to_pylist() if to in ("coco", "yolo") else []
    return ConversionResult(
        schema_version=1,
        ok=True,
        format=to,
        destination=str(destination),
        images=len(data.images),
        annotations=len(data.annotations),
        ignore_regions=int(data.is_region.sum()),
        splits={name: len(rows) for name, rows in data.splits.items()},
        classes=data.class_names,
        category_ids=dict(zip(data.class_names, ids, strict=False)),
        losses=dict(ledger.losses),
        changes=dict(ledger.changes),
        remarks=ledger.remarks,
        skipped=[finding for section in skipped for finding in section.findings],
        carried_over=[finding for section in carried_over for finding in section.findings],
        truncated=any(len(section.findings) < section.count for section in (*skipped, *carried_over)),
    )


def _refuse_if_invalid(inspection: Inspection, options: WriteOptions) -> None:
    remedies = []
    if unlisted := int((inspection.labelling.unlisted & ~inspection.labelling.dropped).sum()):
        boxes = counted(unlisted, "{box has|boxes have} a class that --classes does not list")
        remedies.append(f"{boxes} (use --map or --drop-unlisted)")
    if not options.skip_invalid and any(map(selection.is_invalid, inspection.violations)):
        remedies.append("some files or records have errors (--skip-invalid leaves those out)")
    if remedies:
        raise inspection.report().as_error(f"nothing was written, because {' and '.join(remedies)}")
