"""What the smoke stage adds to a report."""

from typing import Literal

import msgspec


class SmokeResult(msgspec.Struct, frozen=True):
    """The outcome of the smoke stage."""

    status: Literal["passed", "failed", "skipped"]
    device: str
    ranks: int
    sync_bn: Literal["native", "substitute", "custom", "none"]
    steps: int
    boxes: int
    cause: str | None = None
    module: str | None = None
    source: str | None = None
    error: str | None = None
    hint: str | None = None
