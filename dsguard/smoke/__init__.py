"""The smoke stage: train a few steps in other processes, and name the culprit if they fail.

Only `probe` and `worker` import torch, and they never run in the process that calls `run_smoke`.
"""

from typing import TYPE_CHECKING

from dsguard.smoke.options import SmokeOptions, require_torch

if TYPE_CHECKING:
    from dsguard.smoke.stage import run_smoke

__all__ = ["SmokeOptions", "require_torch", "run_smoke"]


def __getattr__(name: str) -> object:
    """Workers and `dsguard explain` import this package too, and have no use for Arrow."""
    if name != "run_smoke":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dsguard.smoke.stage import run_smoke

    return run_smoke
