"""Writing a dataset, for every command that makes one: check, select, adapt, write, read back."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from dsguard.checking.inspection import Inspection, Violation, run_rules
from dsguard.checking.summary import remarks_on
from dsguard.core import columns
from dsguard.core.dataset import Dataset
from dsguard.core.files import join
from dsguard.core.options import CheckOptions, WriteOptions
from dsguard.core.report import NO_LABELS, ConversionResult, Finding, Section, Severity
from dsguard.core.roles import Role, fold_of
from dsguard.core.schemas import MASK_EXTENT
from dsguard.core.source import Inventory
from dsguard.core.wording import counted
from dsguard.formats import FORMATS, WRITERS
from dsguard.formats.base import Ledger, Writer
from dsguard.formats.manifest import Manifest, write_manifest
from dsguard.loading.account import WRITTEN_BY_DSGUARD
from dsguard.loading.changes import require_unchanged
from dsguard.operations.writing import selection
from dsguard.operations.writing.carrying import carried_over
from dsguard.operations.writing.destination import check_destination, check_links, check_overlap, staged
from dsguard.operations.writing.image_files import frame_files_of, write_frame_files, write_images
from dsguard.operations.writing.verification import read_back
from dsguard.parallel import Runner

_NO_NEWS = NO_LABELS, WRITTEN_BY_DSGUARD.reason


class Output(Struct):
    """A folder to be written, and what has been learnt on the way. It appears whole or not at all."""

    destination: Path
    options: WriteOptions
    check: CheckOptions
    runner: Runner
    ledger: Ledger = field(default_factory=Ledger)
    warnings: list[str] = field(default_factory=list)
    _sources: list[tuple[str, Inspection]] = field(default_factory=list)

    def take(self, data: Dataset, name: str = "") -> Dataset:
        """What can be written of a source, to be rearranged. `name` tells it from the other sources."""
        selected = self._select(data, name)[1]
        # All that was left out has been counted, and must not be again.
        inventory = Inventory(trusted_folders=data.inventory.trusted_folders, frame_files=data.inventory.frame_files)
        return selected.with_source(diagnostics=(), remarks=(), inventory=inventory)

    def _select(self, data: Dataset, name: str = "") -> tuple[Inspection, Dataset]:
        """Raises `DatasetError` if the dataset's errors stop the write."""
        check_destination(self.destination, [data.root, *data.inventory.trusted_folders], self.options.overwrite)
        inspection = run_rules(data, self.check, self.runner)
        self.runner.leave_cluster()
        check_overlap(self.destination, data)
        _refuse_if_invalid(inspection, self.options, name)
        self._sources.append((name, inspection))
        passed_over = data.inventory.passed_over.items()
        remarks = [f"{name}: {each}" if name else each for each in remarks_on(inspection.context)]
        remarks += [f"passed over {join(name, place)}: {why}" for place, why in passed_over if why not in _NO_NEWS]
        self.ledger.remarks += remarks
        inspection.context.forget_arrays()
        selected = selection.select(inspection, WRITERS[self.options.format], self.options, self.ledger)
        return inspection, selected

    def write_taken(self, data: Dataset, origins: Sequence[str] = ()) -> ConversionResult:
        """`origins` say where each image came from."""
        self.check = CheckOptions(max_findings=self.check.max_findings)  # the classes have been chosen
        return self.write(data, origins)

    def write(self, data: Dataset, origins: Sequence[str] = ()) -> ConversionResult:
        inspection, data = self._select(data)
        write, ledger, writer = self.options, self.ledger, WRITERS[self.options.format]
        writer = writer.for_folds if write.has_folds and writer.for_folds else writer
        ledger.remarks += [] if data.source.has_images else ["labels only, so no image was written"]
        if not (~data.is_region).any() and (ledger.losses or not len(data.images)):
            raise inspection.report().as_error("nothing was written, because no box is left to write")
        if write.image_mode != "symlink" or writer.needs_jpeg:
            check_links(data, columns.codes(data.images["path"])[1])
        frame_files = frame_files_of(data)
        unwritten = columns.all_null(pa.float64(), len(data.annotations))  # only the rules needed these
        data = data.with_annotations(**dict.fromkeys((*MASK_EXTENT, "mask_width", "mask_height"), unwritten))
        data = _adapted(data, writer, write, ledger)
        columns.release_freed_memory()
        faults = self._put(inspection, data, writer, frame_files, origins)
        return self._result(data, writer, inspection.sections(faults))

    def _put(
        self,
        inspection: Inspection,
        data: Dataset,
        writer: Writer,
        frame_files: Mapping[int, Sequence[str]],
        origins: Sequence[str],
    ) -> list[Violation]:
        """Returns the source's faults that the output still has."""
        write, ledger, runner, destination = self.options, self.ledger, self.runner, self.destination
        faults = [each for each in inspection.violations if each.severity is not Severity.NOTE]
        faults = [each for each in faults if not (selection.is_invalid(each) or each.found.case.fixed_on_write)]
        with staged(destination) as folder:
            writer.write(data, folder, write, ledger, runner)
            if data.source.has_images:
                data = write_images(data, folder, writer, write.image_mode, ledger, runner)
            write_frame_files(data, frame_files, folder, writer, write.image_mode, ledger, runner)
            origin = write.voc_origin if FORMATS[write.format].boxes.origin else None
            sources = _by_new_name(data, origins)
            write_manifest(folder, Manifest(1, write.format, list(data.splits), origin, sources=sources))
            excused = {each.rule.name for each in faults if each.rule.is_dataset_wide}
            for expected, place in _views(data, folder, writer):
                output = read_back(expected, place, write.format, excused, runner)
            faults = list(carried_over(faults, output))  # rules read the output's calibration, which is about to move
            for _, each in self._sources:
                require_unchanged(each.data)
            check_destination(destination, [], write.overwrite)  # it may have appeared in the meantime
        return faults

    def _named_by_source(self, finding: Finding) -> Finding:
        """In a joined dataset, the first source's paths start from its root, and the others' are whole."""
        for name, each in self._sources[1:-1]:
            if finding.file and finding.file.startswith(top := f"{each.data.root}/"):
                return _within(name, msgspec.structs.replace(finding, file=finding.file.removeprefix(top)))
        return _within(self._sources[0][0], finding)

    def _result(self, data: Dataset, writer: Writer, carried: list[Section]) -> ConversionResult:
        skipped = [
            (name, section)
            for name, each in self._sources
            for section in each.sections(filter(selection.is_invalid, each.violations))
        ]
        ids = data.categories["id"].to_pylist() if writer.states_class_ids else []
        return ConversionResult(
            schema_version=1,
            ok=True,
            format=self.options.format,
            destination=str(self.destination),
            images=len(data.images),
            annotations=len(data.annotations),
            ignore_regions=int(data.is_region.sum()),
            splits={name: len(rows) for name, rows in data.splits.items()},
            classes=data.class_names,
            category_ids=dict(zip(data.class_names, ids, strict=False)),
            losses=dict(self.ledger.losses),
            changes=dict(self.ledger.changes),
            remarks=self.ledger.remarks,
            skipped=[_within(name, finding) for name, section in skipped for finding in section.findings],
            carried_over=[self._named_by_source(finding) for section in carried for finding in section.findings],
            truncated=any(len(each.findings) < each.count for each in (*(each for _, each in skipped), *carried)),
            boxes_by_split=data.boxes_by_split(),
            warnings=self.warnings,
        )


def _within(source: str, finding: Finding) -> Finding:
    return msgspec.structs.replace(finding, file=join(source, finding.file)) if finding.file else finding


def _adapted(data: Dataset, writer: Writer, options: WriteOptions, ledger: Ledger) -> Dataset:
    if not options.has_folds:
        return writer.adapt(data, options, ledger)
    # Folds share one folder of images, so those are named as if each were in every split.
    everything = np.ones(len(data.images), bool)
    pooled = data.with_splits({Role.TRAIN: everything, Role.VALIDATION: everything})
    return writer.adapt(pooled, options, ledger).with_splits(data.splits)


def _views(data: Dataset, folder: Path, writer: Writer) -> Iterator[tuple[Dataset, Path]]:
    """What to read back, and what that must hold."""
    if writer.fold_config is None:
        yield data, folder
        return
    for fold in sorted(set(map(fold_of, data.splits))):
        own = {name: rows for name, rows in data.splits.items() if fold_of(name) == fold}
        yield data.with_splits(own), folder / writer.fold_config.format(fold=fold)


def _by_new_name(data: Dataset, origins: Sequence[str]) -> dict[str, str]:
    images = data.images.select(["split", "file_name", "source_row"]).to_pylist() if origins else []
    return {f"{each['split']}/{each['file_name']}": origins[each["source_row"]] for each in images}


def _refuse_if_invalid(inspection: Inspection, options: WriteOptions, name: str) -> None:
    remedies = []
    if unlisted := int((inspection.labelling.unlisted & ~inspection.labelling.dropped).sum()):
        boxes = counted(unlisted, "{box has|boxes have} a class that --classes does not list")
        remedies.append(f"{boxes} (use --map or --drop-unlisted)")
    if not options.skip_invalid and any(map(selection.is_invalid, inspection.violations)):
        remedies.append("some files or records have errors (--skip-invalid leaves those out)")
    if remedies:
        where = f"in {name} " if name else ""
        raise inspection.report().as_error(f"nothing was written, because {where}{' and '.join(remedies)}")
