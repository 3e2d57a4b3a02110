"""Batch norm that synchronises on CPU, where torch's `SyncBatchNorm` refuses to.

Only the stock `forward` is replaced. `convert_sync_batchnorm` would replace subclasses too, and so hide
the very faults that the smoke stage looks for.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from .patching import wrap

_SYNC_NAME = re.compile("(sync|distributed).*(bn|norm)|abnsync", re.IGNORECASE)
_DDP_REFUSAL = "_passing_sync_batchnorm_handle"  # does nothing but refuse SyncBatchNorm on CPU


def world_size(group: Any = None) -> int:
    return dist.get_world_size(group) if dist.is_available() and dist.is_initialized() else 1


def kind_of_sync(model: nn.Module, device: str) -> str:
    """The report's `sync_bn`."""
    kinds = {type(module) for module in model.modules()}
    for kind in kinds:
        is_norm = issubclass(kind, _BatchNorm) or _SYNC_NAME.search(kind.__name__)
        if is_norm and not kind.__module__.startswith("torch."):
            return "custom"
    if nn.SyncBatchNorm not in kinds or world_size() == 1:
        return "none"
    return "substitute" if device == "cpu" else "native"


def allow_on_cpu(on_mismatch: Callable[[str], None]) -> None:
    """`on_mismatch(error)` is called where the native layer's ranks would send each other different types."""
    wrap(nn.SyncBatchNorm, "forward", partial(_forward, on_mismatch))
    if hasattr(DistributedDataParallel, _DDP_REFUSAL):
        wrap(DistributedDataParallel, _DDP_REFUSAL, _accept_cpu)


def _accept_cpu(check: Callable[..., None], parallel: DistributedDataParallel, module: nn.Module) -> None:
    if parallel.device_type != "cpu":
        check(parallel, module)


def _forward(
    on_mismatch: Callable[[str], None], stock: Callable[..., Tensor], norm: nn.SyncBatchNorm, input: Tensor
) -> Tensor:
    if not norm.training or world_size(norm.process_group) == 1:
        is_refused = input.device.type == "cpu" and torch.__version__.startswith("1.")  # even with nothing to sync
        return _BatchNorm.forward(norm, input) if is_refused else stock(norm, input)
    if input.dtype in (torch.float16, torch.bfloat16):
        # The native layer's statistics are float32, but for an empty input it sends zeros of the input's type.
        filled_ranks = torch.tensor([float(input.numel() > 0)], device=input.device)
        dist.all_reduce(filled_ranks, group=norm.process_group)
        if not input.numel() and filled_ranks.item():
            on_mismatch(
                "SyncBatchNorm has an empty input on this rank, so it sends float16 where the others send float32"
            )
    return synchronised_batch_norm(norm, input) if input.device.type == "cpu" else stock(norm, input)


class _SumOverRanks(torch.autograd.Function):
    """Every rank's loss depends on the sum, so the gradient is summed too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        ctx.group = group
        total = values.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=ctx.group)
        return total, None


def synchronised_batch_norm(norm: nn.SyncBatchNorm, batch: Tensor) -> Tensor:
    """What plain batch norm would give this rank's share of the joined batch. The share may be empty."""
    if batch.dim() < 2:
        raise ValueError(f"expected at least 2D input (got {batch.dim()}D input)")
    sum_over_ranks: Callable[[Tensor, Any], Tensor] = _SumOverRanks.apply
    values = batch.to(torch.promote_types(batch.dtype, torch.float32))
    axes = [0, *range(2, batch.dim())]
    per_channel = [1, -1] + [1] * (batch.dim() - 2)

    local_count = values.new_full([1], batch.numel() // batch.shape[1], dtype=torch.float64)
    totals = sum_over_ranks(torch.cat([values.sum(axes).double(), local_count]), norm.process_group)
    count = int(totals[-1].item())
    # Two passes: the mean of squares less the squared mean loses the variance when the mean is large.
    mean = (totals[:-1] / max(count, 1)).to(values.dtype)
    centred = values - mean.view(per_channel)
    squares = sum_over_ranks(centred.square().sum(axes), norm.process_group)
    if count > 1:
        _update_running_statistics(norm, mean.detach(), squares.detach() / (count - 1))

    scale = torch.rsqrt(squares / max(count, 1) + norm.eps)
    result = centred * (scale if norm.weight is None else scale * norm.weight).view(per_channel)
    return (result if norm.bias is None else result + norm.bias.view(per_channel)).to(batch.dtype)


def _update_running_statistics(norm: nn.SyncBatchNorm, mean: Tensor, variance: Tensor) -> None:
    batches, running_mean, running_var = norm.num_batches_tracked, norm.running_mean, norm.running_var
    if not norm.track_running_stats or batches is None or running_mean is None or running_var is None:
        return
    batches.add_(1)
    weight = 1 / int(batches) if norm.momentum is None else norm.momentum
    running_mean.lerp_(mean.to(running_mean.dtype), weight)
    running_var.lerp_(variance.to(running_var.dtype), weight)
