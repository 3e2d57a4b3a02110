"""A device-side assert says little and breaks the CUDA context. The same batch on CPU gives the true error."""

from dataclasses import replace

from dsguard.smoke.diagnosis.causes import matches
from dsguard.smoke.diagnosis.causes.training import DEVICE_ASSERT, KERNEL_ASSERTION
from dsguard.smoke.diagnosis.failure import Failure
from dsguard.smoke.diagnosis.summary import RunSummary

_CHECKED_BY_KERNELS = {"label-out-of-range", "non-finite-loss"}


def is_device_assert(summary: RunSummary) -> bool:
    text = summary.failure and summary.failure.error + summary.run.log
    return bool(text and (DEVICE_ASSERT in text or KERNEL_ASSERTION.search(text)))


def _is_the_same_fault(on_gpu: Failure, on_cpu: Failure) -> bool:
    """A replay can fail for a reason of its own, such as an operator with no CPU kernel."""
    possible = {on_cpu.cause.name, *(match.cause.name for match in matches(on_cpu.error))}
    if on_gpu.cause.name in _CHECKED_BY_KERNELS:
        return on_gpu.cause.name in possible
    return bool(possible & _CHECKED_BY_KERNELS) or on_cpu.error.startswith("IndexError")


def with_replay(on_gpu: RunSummary, on_cpu: RunSummary) -> RunSummary:
    assert on_gpu.failure is not None
    if on_cpu.failure is None or not _is_the_same_fault(on_gpu.failure, on_cpu.failure):
        ending = "passed" if on_cpu.failure is None else f"ended in: {on_cpu.failure.error}"
        return replace(on_gpu, notes=[*on_gpu.notes, f"A replay on CPU {ending}."])
    note = "CUDA raised a device-side assert. The error shown is from a replay on CPU."
    cause = on_gpu.failure.cause if on_cpu.failure.cause.name == "unknown" else on_cpu.failure.cause
    return replace(on_gpu, failure=replace(on_cpu.failure, cause=cause), notes=[*on_gpu.notes, note])
