"""What the smoke stage adds to a report, and what `dsguard explain` and `dsguard doctor` answer."""

from typing import Literal

import msgspec

from dsguard.core.json_text import as_json

SyncBn = Literal["native", "substitute", "custom", "none"]


class SmokeResult(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of the smoke stage. It is skipped when static errors leave nothing to train on."""

    status: Literal["passed", "failed", "skipped"]
    mode: Literal["built-in", "model", "command"] = "built-in"
    device: str
    ranks: int
    sync_bn: SyncBn
    steps: int
    """Backward passes that every rank completed."""
    images: int = 0
    boxes: int
    """With `images`, what was really read. Both are 0 for a command that reads its own data."""
    peak_memory: int | None = None
    """Bytes of tensors on a GPU, in the rank that held most."""
    ground_truth_ap: float | None = None
    """The labels scored against themselves. Anything but 1 means that evaluation is broken."""
    cause: str | None = None
    module: str | None = None
    source: str | None = None
    error: str | None = None
    hint: str | None = None
    trace: list[str] = []
    """The last frames before the failure, or the last lines of output when there are none."""
    remarks: list[str] = []
    reached: list[str] = []
    """What ran without a fault, of `backward`, `optimizer-step`, `epoch-end`, `evaluation` and `checkpoint`."""


class _Document(msgspec.Struct, frozen=True):
    def to_json(self) -> str:
        return as_json({"schema_version": 1, **msgspec.structs.asdict(self)})


class LikelyCause(msgspec.Struct, frozen=True):
    cause: str
    summary: str
    evidence: str | None
    """The known message that the log holds."""
    hint: str
    confirm: str
    """The command that shows whether this is the cause."""


class Explanation(_Document, frozen=True):
    """The output of `dsguard explain LOG --output json`. A log that is not known has the cause `unknown`."""

    causes: list[LikelyCause]
    """The likeliest first."""
    source: str | None
    """The user's innermost line, in the last of the log's tracebacks that has one."""


class Trial(msgspec.Struct, frozen=True):
    name: str
    status: Literal["passed", "warning", "failed", "skipped"]
    detail: str | None = None
    hint: str | None = None


class Checkup(_Document, frozen=True):
    """The output of `dsguard doctor --output json`."""

    ok: bool
    versions: dict[str, str | None]
    """Null for a package that is not installed."""
    gpus: list[str]
    shared_memory: int | None
    """Free bytes in /dev/shm, where there is one."""
    trials: list[Trial]
