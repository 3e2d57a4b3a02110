"""A finished run, and how it is put in the report."""

from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np

from dsguard.core.dataset import Origin
from dsguard.core.faults import Fault
from dsguard.core.smoke_results import SmokeResult, SyncBn
from dsguard.core.wording import printable, shortened
from dsguard.smoke.diagnosis.bad_records import Culprit
from dsguard.smoke.diagnosis.failure import Verdict, broken_extension
from dsguard.smoke.diagnosis.tracebacks import blamed_frame, excerpt, one_line, place_of, plain
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import Pool
from dsguard.smoke.running.state import Outcome

_LINES_OF_OUTPUT = 6
_LONGEST_GIST = 160


def _mode(options: SmokeOptions) -> Literal["built-in", "model", "command"]:
    return "command" if options.command else "built-in" if options.model is None else "model"


def skipped(options: SmokeOptions) -> SmokeResult:
    return SmokeResult(
        status="skipped",
        mode=_mode(options),
        device="none",
        ranks=0,
        sync_bn="none",
        steps=0,
        boxes=0,
        remarks=["No box is left to train on: mend the errors first."],
    )


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    verdict: Verdict | None
    culprit: Culprit | None = None
    images: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ground_truth_ap: float | None = None

    @property
    def device(self) -> str:
        """`none` if the run never came to a model."""
        devices = [process.status.device for process in self.outcome.ranks if process.status.device]
        return next((device for device in devices if device != "cpu"), devices[0] if devices else "none")

    @property
    def _source(self) -> str | None:
        frame = blamed_frame(self.verdict.frames) if self.verdict else None
        return printable(place_of(frame)) if frame else None

    def result(self, pool: Pool, options: SmokeOptions) -> SmokeResult:
        verdict, statuses = self.verdict, [process.status for process in self.outcome.ranks]
        kinds = [status.sync_bn for status in statuses if status.sync_bn != "none"]
        said = [note for status in statuses for note in status.notes]
        return SmokeResult(
            status="failed" if verdict else "passed",
            mode=_mode(options),
            device=self.device,
            ranks=self.outcome.world_size if options.command else options.ranks,
            sync_bn=cast(SyncBn, kinds[0] if kinds else "none"),
            steps=self.outcome.steps,
            images=len(self.images),
            boxes=len(pool.boxes_in(self.images)),
            peak_memory=max((status.peak_memory for status in statuses if status.peak_memory), default=None),
            ground_truth_ap=self.ground_truth_ap,
            cause=verdict.cause.name if verdict else None,
            module=printable(verdict.module) if verdict and verdict.module else None,
            source=self._source,
            error=one_line(verdict.error) if verdict else None,
            hint=self._hint(verdict) if verdict else None,
            trace=self._trace(verdict) if verdict else [],
            remarks=list(map(one_line, dict.fromkeys([*self._about_extension(), *said, *self.notes]))),
        )

    def _about_extension(self) -> list[str]:
        extension = broken_extension(self.outcome)
        if extension is None or (self.verdict and extension.error in self.verdict.error):
            return []
        frame = blamed_frame(extension.frames)
        where = f" at {place_of(frame)}" if frame else ""
        return [f"A compiled extension did not load{where} (broken-extension): {extension.error}"]

    def _hint(self, verdict: Verdict) -> str:
        if verdict.cause.name == "none-output" and broken_extension(self.outcome):
            return "Rebuild the compiled extension that did not load, or replace the layer that needs it."
        return verdict.cause.hint

    def _trace(self, verdict: Verdict) -> list[str]:
        lines = excerpt(verdict.frames)
        if not verdict.frames and verdict.module is None and verdict.cause.name != "broken-evaluation":
            lines = [line for line in plain(self.outcome.log).splitlines() if line.strip()][-_LINES_OF_OUTPUT:]
        return list(map(one_line, lines))

    def faults(self, pool: Pool) -> list[Fault]:
        verdict, culprit = self.verdict, self.culprit
        if verdict is None:
            return []
        origin = Origin(None, None, None, None)
        if culprit:
            origin = pool.data.origins(culprit.table, np.array([culprit.row]))[0]
        where = "".join(f" {word} {name}" for word, name in (("in", verdict.module), ("at", self._source)) if name)
        what = (culprit and culprit.what) or shortened(one_line(verdict.error).partition(". ")[0], _LONGEST_GIST)
        return [
            Fault(
                "smoke-failure",
                one_line(f"{verdict.cause.name}{where}: {what}"),
                *origin,
                hint=self._hint(verdict),
                content=f"{verdict.cause.name} {verdict.module}",
            )
        ]
