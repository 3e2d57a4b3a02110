"""A finished run with its diagnosis, and how it is put in the report."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from dsguard.core.diagnostics import Diagnostic, SourceLocation
from dsguard.core.smoke_results import SmokeResult, SyncBn
from dsguard.core.wording import printable, shortened
from dsguard.rules.smoke import smoke_failure
from dsguard.smoke.diagnosis.failure import Failure, broken_extension
from dsguard.smoke.diagnosis.tracebacks import blamed_frame, clean_log, excerpt, location_of, one_line
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.probe.events import MILESTONES
from dsguard.smoke.running.state import RunState

_LINES_OF_OUTPUT = 6
_LONGEST_SUMMARY = 160
_NOT_IN_THE_OUTPUT = ("broken-evaluation", "data-not-read")


def skipped(options: SmokeOptions) -> SmokeResult:
    nothing: dict[str, Any] = {"device": "none", "ranks": 0, "sync_bn": "none", "steps": 0, "boxes": 0}
    why = "No box is left to train on: fix the errors first."
    return SmokeResult(status="skipped", mode=options.mode, remarks=[why], **nothing)


@dataclass(frozen=True)
class RunSummary:
    run: RunState
    failure: Failure | None
    images: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ground_truth_ap: float | None = None
    reached: set[str] = field(default_factory=set)

    @property
    def device(self) -> str:
        """`none` if the run never reached a model."""
        devices = [rank.device for rank in self.run.ranks if rank.device]
        return next((device for device in devices if device != "cpu"), devices[0] if devices else "none")

    @property
    def _source(self) -> str | None:
        frame = blamed_frame(self.failure.frames) if self.failure else None
        return printable(location_of(frame)) if frame else None

    def result(self, eligible: EligibleRows, options: SmokeOptions) -> SmokeResult:
        failure, ranks = self.failure, self.run.ranks
        rank_notes = [note for rank in ranks for note in rank.notes]
        return SmokeResult(
            status="failed" if failure else "passed",
            mode=options.mode,
            device=self.device,
            ranks=self.run.world_size if options.command else options.ranks,
            sync_bn=cast(SyncBn, next((rank.sync_bn for rank in ranks if rank.sync_bn != "none"), "none")),
            steps=self.run.steps,
            reached=[name for name in MILESTONES if name in self.reached],
            images=len(self.images),
            boxes=len(eligible.boxes_in(self.images)),
            peak_memory=max((rank.peak_memory for rank in ranks if rank.peak_memory), default=None),
            ground_truth_ap=self.ground_truth_ap,
            cause=failure.cause.name if failure else None,
            module=printable(failure.module) if failure and failure.module else None,
            source=self._source,
            error=one_line(failure.error) if failure else None,
            hint=self._hint(failure) if failure else None,
            trace=self._trace(failure) if failure else [],
            remarks=list(map(one_line, dict.fromkeys([*self._extension_notes(), *rank_notes, *self.notes]))),
        )

    def _extension_notes(self) -> list[str]:
        extension = broken_extension(self.run)
        if extension is None or (self.failure and extension.error in self.failure.error):
            return []
        frame = blamed_frame(extension.frames)
        where = f" at {location_of(frame)}" if frame else ""
        return [f"A compiled extension did not load{where} (broken-extension): {extension.error}"]

    def _hint(self, failure: Failure) -> str:
        if failure.cause.name == "none-output" and broken_extension(self.run):
            return "Rebuild the compiled extension that did not load, or replace the layer that needs it."
        return failure.cause.hint

    def _trace(self, failure: Failure) -> list[str]:
        lines = excerpt(failure.frames)
        if not failure.frames and failure.module is None and failure.cause.name not in _NOT_IN_THE_OUTPUT:
            lines = [line for line in clean_log(self.run.log).splitlines() if line.strip()][-_LINES_OF_OUTPUT:]
        return list(map(one_line, lines))

    def faults(self, eligible: EligibleRows) -> list[Diagnostic]:
        failure = self.failure
        if failure is None:
            return []
        record, origin = failure.record, SourceLocation()
        if record:
            origin = eligible.data.locations(record.table, np.array([record.row]))[0]
        where = "".join(f" {word} {name}" for word, name in (("in", failure.module), ("at", self._source)) if name)
        what = (record and record.problem) or shortened(one_line(failure.error).partition(". ")[0], _LONGEST_SUMMARY)
        message, key = one_line(f"{failure.cause.name}{where}: {what}"), f"{failure.cause.name} {failure.module}"
        return [smoke_failure.in_file(message, *origin, key=key, hint=self._hint(failure))]
