"""`dsguard doctor`: what is installed, and whether its parts work together."""

import os
import platform
import shutil
from importlib import metadata

from dsguard.core.smoke_results import Checkup, Trial
from dsguard.core.version import VERSION
from dsguard.smoke.diagnosis.causes import cause_named, matches
from dsguard.smoke.diagnosis.root_cause import diagnose
from dsguard.smoke.diagnosis.tracebacks import one_line
from dsguard.smoke.options import DEFAULT_TIMEOUT, HOW_TO_GET_TORCH, missing_packages
from dsguard.smoke.planning.plan import Job
from dsguard.smoke.running.launching import run_workers
from dsguard.smoke.running.state import RunState

_PACKAGES = ("torch", "torchvision", "numpy", "pillow", "pyarrow", "pycocotools")
_SHARED_MEMORY = "/dev/shm"
_ENOUGH_SHARED_MEMORY = 1 << 30  # a loader's prefetched batches at 800 px; Docker's default is 64 MiB
_NVIDIA_DRIVER = "/proc/driver/nvidia/version"


def examine() -> Checkup:
    versions = {"dsguard": VERSION, "Python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    shared_memory = shutil.disk_usage(_SHARED_MEMORY).free if os.path.isdir(_SHARED_MEMORY) else None
    trials, gpus = _shared_memory_warnings(shared_memory), []
    if missing := missing_packages():
        detail = f"needs {' and '.join(missing)}"
        trials.append(Trial("smoke stage", "skipped", detail, f"Run {HOW_TO_GET_TORCH}."))
    elif os.name != "posix":
        trials.append(Trial("smoke stage", "skipped", "needs Linux or macOS", "Run it under WSL."))
    else:
        run = run_workers(Job("auto", ranks=2), DEFAULT_TIMEOUT)
        for process in run.ranks[:1]:
            versions |= process.versions
            gpus = process.gpus
        trials += _trials(run) + _hidden_gpu_warnings(gpus, run)
    return Checkup(all(trial.status != "failed" for trial in trials), versions, gpus, shared_memory, trials)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _shared_memory_warnings(free: int | None) -> list[Trial]:
    if free is None or free >= _ENOUGH_SHARED_MEMORY:
        return []
    hint = "Give the container more (`docker run --shm-size=8g` or `--ipc=host`), or use no loader workers."
    return [Trial("shared memory", "warning", "data loader workers may die of a bus error", hint)]


def _hidden_gpu_warnings(gpus: list[str], run: RunState) -> list[Trial]:
    if gpus or not run.ranks or not os.path.exists(_NVIDIA_DRIVER):
        return []
    hint = "Check CUDA_VISIBLE_DEVICES, and that torch is a CUDA build which this driver is new enough for."
    return [Trial("GPUs", "warning", "an NVIDIA driver is loaded, but torch finds no GPU", hint)]


def _trials(run: RunState) -> list[Trial]:
    errors: dict[str, str | None] = {}
    for process in run.ranks:
        errors |= {name: errors.get(name) or error for name, error in process.trials.items()}
    if failure := diagnose(run):
        phase = failure.process.phase if failure.process else "start"
        errors["starting torch" if phase == "start" else phase] = failure.error
    return [_failed(name, error) if error else Trial(name, "passed") for name, error in errors.items()]


def _failed(name: str, error: str) -> Trial:
    known = next((match.cause for match in matches(error) if match.specific), None)
    if known is None and name.startswith("all_reduce"):
        hint = "Distributed training will not work here. With NCCL, run with NCCL_DEBUG=INFO to see why."
    else:
        hint = (known or cause_named("broken-extension")).hint
    return Trial(name, "failed", one_line(error), hint)
