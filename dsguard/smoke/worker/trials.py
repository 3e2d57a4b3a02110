"""The doctor's trials. Each checks a result, since a mismatched build can also run and be wrong."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from PIL import Image

from dsguard.smoke.planning.plan import Job
from dsguard.smoke.probe.status import Reporter, describe
from dsguard.smoke.worker import group


def _expect(name: str, found: object, expected: object) -> None:
    if found != expected:
        raise ArithmeticError(f"{name} gave {found}, not {expected}")


def _nms(device: torch.device) -> None:
    from torchvision.ops import nms  # here, because importing torchvision is what fails in a bad install

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]], device=device)
    _expect("nms", nms(boxes, torch.tensor([0.9, 0.8, 0.7], device=device), 0.5).tolist(), [0, 2])


def _roi_align(device: torch.device) -> None:
    from torchvision.ops import roi_align

    features = torch.ones(1, 1, 8, 8, device=device, requires_grad=True)
    total = roi_align(features, [torch.tensor([[1.0, 1, 5, 5]], device=device)], 2).sum()
    (gradient,) = torch.autograd.grad(total, features)
    _expect("roi_align and its gradient", [round(total.item(), 3), round(gradient.sum().item(), 3)], [4, 4])


def _convolution(device: torch.device) -> None:
    ones = torch.ones(1, 4, 3, 3, device=device)
    _expect("conv2d", torch.conv2d(ones, ones).item(), 36)


def _decode_jpeg(device: torch.device) -> None:
    from torchvision.io import decode_jpeg

    file = io.BytesIO()
    Image.new("RGB", (16, 8)).save(file, "JPEG")
    image = decode_jpeg(torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8))
    _expect("decode_jpeg", list(image.shape), [3, 8, 16])


def run(job: Job, scratch: Path, reporter: Reporter) -> None:
    status = reporter.status

    def attempt(name: str, trial: Callable[[torch.device], None], device: torch.device) -> None:
        status.phase = name  # should it crash or hang
        reporter.advance()
        try:
            trial(device)
            status.trials[name] = None
        except Exception as error:
            status.trials[name] = describe(error)

    def all_reduce(device: torch.device) -> None:
        group.join(job, backend, scratch, reporter)
        value = torch.tensor([dist.get_rank() + 1.0], device=device)
        dist.all_reduce(value)
        _expect("all_reduce", value.item(), 3)

    status.versions = {"CUDA": torch.version.cuda}
    device, backend = group.select_device(job, reporter)
    if device.type == "cuda":
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        status.gpus = [f"{card.name}, {card.total_memory / 2**30:.0f} GiB" for card in cards]
    for place in dict.fromkeys([torch.device("cpu"), device]):
        attempt(f"conv2d on {place.type}", _convolution, place)
        attempt(f"torchvision nms on {place.type}", _nms, place)
        attempt(f"torchvision roi_align on {place.type}", _roi_align, place)
    attempt("torchvision decode_jpeg", _decode_jpeg, device)
    attempt(f"all_reduce between two ranks on {device.type}, over {backend}", all_reduce, device)
