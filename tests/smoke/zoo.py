"""Small models that each really fail in one way. `# blamed: NAME` marks the line that dsguard must name."""

# ruff: noqa: N801 - the decorators turn each class into a function that builds a model

import ctypes
import os
import signal
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


class Detector(nn.Module):
    """In torchvision's convention. It needs only torch, which keeps a training script quick to start."""

    def __init__(self, num_classes, norm=nn.SyncBatchNorm, neck=nn.Identity):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 4, 4)
        self.norm = norm(8)
        self.act = nn.LeakyReLU(0.1, inplace=True)
        self.neck = neck()
        self.head = nn.Linear(8, num_classes)

    def forward(self, images, targets=None):
        batch = torch.stack([functional.interpolate(image[None], (32, 32))[0] for image in images])
        features = self.neck(self.act(self.norm(self.conv(batch)))).mean((2, 3))
        if not self.training:
            return self.detect(features)
        counts = torch.tensor([len(target["labels"]) for target in targets], device=batch.device)
        logits = self.head(features.repeat_interleave(counts, 0))
        return self.loss(logits, *(torch.cat([t[key] for t in targets]) for key in ("labels", "boxes")))

    def loss(self, logits, labels, boxes):
        return {"class": functional.cross_entropy(logits, labels, reduction="sum")}  # blamed: small_head

    def detect(self, features):
        scores, labels = self.head(features).max(1, keepdim=True)
        return [{"boxes": torch.ones(1, 4), "labels": a, "scores": b} for a, b in zip(labels, scores, strict=True)]


def sound(num_classes):
    return Detector(num_classes)


def with_neck(neck):
    return lambda num_classes: Detector(num_classes, neck=neck)


def with_norm(norm):
    return lambda num_classes: Detector(num_classes, norm=norm)


def small_head(num_classes):
    return Detector(num_classes - 1)


class _Centre(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, running_mean):
        running_mean.lerp_(x.mean((0, 2, 3)), 0.1)
        ctx.mark_dirty(running_mean)
        return x - running_mean[:, None, None]


@with_norm
class dirty(nn.SyncBatchNorm):
    def forward(self, x):
        return _Centre.apply(x, self.running_mean)  # blamed: dirty


@with_norm
class forgetful(nn.BatchNorm2d):
    def forward(self, x):  # blamed: forgetful
        super().forward(x)


class Silent(nn.Module):
    def forward(self, x):  # blamed: nested_none
        pass


nested_none = with_neck(lambda: nn.Sequential(nn.Sequential(Silent(), nn.Identity()), nn.Dropout(), nn.ReLU()))


class Pyramid(nn.Module):
    def forward(self, x):  # blamed: missing_level
        return [x, None]


@with_neck
class missing_level(nn.Module):
    def __init__(self):
        super().__init__()
        self.pyramid, self.act = Pyramid(), nn.ReLU()

    def forward(self, x):
        return sum(self.act(level) for level in self.pyramid(x))


@with_neck
class meter_then_typo(nn.Module):
    def __init__(self):
        super().__init__()
        self.meter, self.scale = Silent(), None

    def forward(self, x):
        self.meter(x)
        return x * self.scale.value  # blamed: meter_then_typo


@with_neck
class view(nn.Module):
    def forward(self, x):
        query, key = torch.cat([x, x], 1).split(8, dim=1)
        query = query.permute(0, 1, 3, 2)
        query *= 8**-0.5  # blamed: view
        return query + key


@with_neck
class residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.mix, self.act = nn.Sigmoid(), nn.Conv2d(8, 8, 1), nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.gate(x)
        other = self.act(self.mix(x))
        out += other  # blamed: residual
        return self.act(self.mix(out))


@with_neck
class relu_after_sigmoid(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True))

    def forward(self, x):
        return self.layers(x)  # blamed: relu_after_sigmoid


class _Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x / 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient[:, :5] / 2


@with_neck
class wrong_gradient(nn.Module):
    def forward(self, x):
        halved = _Halve.apply(x)  # blamed: wrong_gradient
        return halved + 1


@with_neck
class logarithm(nn.Module):
    def forward(self, x):
        weights = x.masked_fill(torch.eye(8, dtype=torch.bool, device=x.device), -torch.inf).softmax(-1)
        logs = (x - 100).log()  # blamed: logarithm
        return weights * logs


@with_neck
class root_of_zero(nn.Module):
    def forward(self, x):
        length = (x * 0).sqrt()  # blamed: root_of_zero
        return x + length


@with_neck
class pooled_norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(8)

    def forward(self, x):
        return x * self.norm(x.mean((2, 3), keepdim=True))  # blamed: pooled_norm


@with_neck
class spare_layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(2, 2)

    def forward(self, x):  # blamed: spare_layer
        return x


@with_neck
class own_collective(nn.Module):
    def forward(self, x):
        dist.all_reduce(torch.ones(1, device=x.device))  # blamed: own_collective
        return x


@with_neck
class lone_collective(nn.Module):
    def forward(self, x):
        if dist.get_rank() == 1:
            dist.all_reduce(torch.ones(100_000))  # blamed: lone_collective
        return x


@with_neck
class lone_barrier(nn.Module):
    def forward(self, x):
        if dist.get_rank() == 1 and not self.training:
            dist.barrier()  # blamed: lone_barrier
        return x


@with_neck
class one_rank_sleeps(nn.Module):
    def forward(self, x):
        time.sleep(1000 * dist.get_rank())  # blamed: one_rank_sleeps
        return x


@with_neck
class all_ranks_sleep(nn.Module):
    def forward(self, x):
        time.sleep(1000)  # blamed: all_ranks_sleep


@with_neck
class greedy(nn.Module):
    def forward(self, x):
        return x + x.new_empty(1 << 50).sum()  # blamed: greedy


@with_neck
class segfault(nn.Module):
    def forward(self, x):
        return x if os.environ.get("RANK") == "0" else ctypes.string_at(0)  # blamed: segfault


@with_neck
class sigkill(nn.Module):
    def forward(self, x):  # blamed: sigkill
        return x if os.environ.get("RANK") == "0" else os.kill(os.getpid(), signal.SIGKILL)


@with_neck
class plain_index(nn.Module):
    def forward(self, x):
        return x[:, :, 8]  # blamed: plain_index


class EvaluationTypo(Detector):
    def detect(self, features):
        return features.topk(100)  # blamed: evaluation_typo


evaluation_typo = EvaluationTypo


class NanDetections(Detector):
    def detect(self, features):
        return super().detect(features * torch.nan)


class SkipsEmptyBatches(Detector):
    """Leaves a branch out when it has no boxes, as a denoising head does."""

    def __init__(self, num_classes):
        super().__init__(num_classes)
        self.denoise = nn.Embedding(num_classes, 1)

    def loss(self, logits, labels, boxes):
        return super().loss(logits, labels, boxes) | ({"noise": self.denoise(labels)} if len(labels) else {})


class _KeepPositive(torch.autograd.Function):
    """Counts -1 as an object on the way forward, and not on the way back."""

    @staticmethod
    def forward(ctx, logits, labels):
        ctx.labels = labels
        return logits[labels != 0].sum()

    @staticmethod
    def backward(ctx, gradient):
        result = gradient.new_zeros(len(ctx.labels), 3)
        result[ctx.labels != 0] = gradient.expand(int((ctx.labels > 0).sum()), 3)
        return result, None


class MiscountsMinusOne(Detector):
    def loss(self, logits, labels, boxes):
        return _KeepPositive.apply(logits, labels)


class LossesBesidePredictions(Detector):
    def __init__(self, num_classes):
        super().__init__(num_classes)
        self.size = nn.Linear(num_classes, 1)

    def loss(self, logits, labels, boxes):
        total = super().loss(logits, labels, boxes)["class"]
        return {"loss": total, "loss_each": self.size(logits), "log": logits.log(), "masks": None}


class LogOfSize(Detector):
    def loss(self, logits, labels, boxes):
        return functional.l1_loss(logits[:, :2], (boxes[:, 2:] - boxes[:, :2]).log()) + logits.sum()


@with_neck
class unusual_but_sound(nn.Module):
    """Checkpointing, attention, a meter, a lazy layer, a scripted one, and a layer made on the spot."""

    def __init__(self):
        super().__init__()
        self.meter, self.lazy = Silent(), nn.LazyConv2d(8, 1)
        self.attention = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        self.scripted = torch.jit.trace(nn.Tanh(), torch.ones(1))

    def forward(self, x):
        self.meter(x)
        x = checkpoint(self.lazy, nn.ReLU()(x), use_reentrant=False)
        x = checkpoint(self.scripted, x, use_reentrant=True)
        return self.attention(x.flatten(2).transpose(1, 2)).transpose(1, 2).view_as(x)
