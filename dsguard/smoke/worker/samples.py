"""An image and its targets as tensors, in torchvision's convention."""

from __future__ import annotations

import pickle
import subprocess
from typing import Dict

import torch
from torch import Tensor

from dsguard.smoke.planning.plan import Plan, Sample
from dsguard.smoke.probe.status import Incident, Reporter

Target = Dict[str, Tensor]


def load_sample(plan: Plan, row: int, masks: str, reporter: Reporter) -> tuple[Tensor, Target]:
    sample = plan.samples[row]
    if plan.decoder:
        decoded = _decode_elsewhere(plan.decoder, (sample, masks, plan.num_keypoints), reporter)
    else:
        from dsguard.smoke.worker.decoding import decode

        decoded = {key: torch.from_numpy(array) for key, array in decode(sample, masks, plan.num_keypoints).items()}
    image = decoded.pop("image").permute(2, 0, 1).contiguous() / 255
    boxes = torch.tensor(sample.boxes, dtype=torch.float64).reshape(-1, 4).float()
    return image, {
        "boxes": boxes,
        "labels": torch.tensor(sample.labels, dtype=torch.int64),
        "image_id": torch.tensor(row),
        "area": (boxes[:, 2:] - boxes[:, :2]).prod(1),
        "iscrowd": torch.zeros(len(boxes), dtype=torch.int64),
        **decoded,
    }


def _decode_elsewhere(decoder: list[str], arguments: tuple[Sample, str, int], reporter: Reporter) -> Target:
    done = subprocess.run(decoder, input=pickle.dumps(arguments), capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reporter.fail(None, Incident(said or f"decoding ended with status {done.returncode}"))
    tensors = {}
    for key, (kind, shape, content) in pickle.loads(done.stdout).items():
        dtype = getattr(torch, kind)
        tensors[key] = (torch.frombuffer(content, dtype=dtype) if content else torch.zeros(0, dtype=dtype)).view(shape)
    return tensors
