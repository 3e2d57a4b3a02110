"""Choosing a rank's device, and joining the other ranks."""

from __future__ import annotations

import os
from pathlib import Path

import torch
import torch.distributed as dist

from dsguard.smoke.planning.plan import Job
from dsguard.smoke.probe.status import Reporter


def placement(wanted: str, rank: int, ranks: int, gpus: int) -> tuple[torch.device, str]:
    """The device and the backend. NCCL refuses to share a GPU, so ranks that must do so use gloo."""
    if wanted == "cpu" or not gpus:
        return torch.device("cpu"), "gloo"
    return torch.device("cuda", rank % gpus), "nccl" if gpus >= ranks else "gloo"


def select_device(job: Job, reporter: Reporter) -> tuple[torch.device, str]:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if job.device == "cuda" and not gpus:
        reporter.refuse("--device cuda: torch finds no GPU here; `dsguard doctor` shows what it sees")
    device, backend = placement(job.device, reporter.status.rank or 0, job.ranks, gpus)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.set_num_threads(max(1, torch.get_num_threads() // job.ranks))
    reporter.status.device = device.type
    return device, backend


def join(job: Job, backend: str, scratch: Path, reporter: Reporter) -> None:
    """Through a file, so that no port is opened for it. One rank has no group, as in a plain script."""
    if job.ranks == 1:
        return
    rank = reporter.status.rank or 0
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(job.ranks), LOCAL_WORLD_SIZE=str(job.ranks))
    os.environ["LOCAL_RANK"] = str(torch.cuda.current_device() if reporter.status.device == "cuda" else rank)
    store = dist.FileStore(str(scratch / "rendezvous"), job.ranks)  # type: ignore[attr-defined]
    dist.init_process_group(backend, store=store, rank=rank, world_size=job.ranks)
