"""The built-in model: a small two-stage detector from torchvision's parts, with no weights to download."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.models.detection import faster_rcnn, keypoint_rcnn, mask_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork, MultiScaleRoIAlign

from dsguard.smoke.worker.decoding import MASK_CROP
from dsguard.smoke.worker.samples import Target

_CHANNELS = 16
_LEVELS = ["0", "1", "2"]
# Speed comes from few proposals. A smaller image would invent some failures and hide others.
_PROPOSALS = 32
_EVERY_BOX = 1 << 30


def _layer(inputs: int, kernel: int, stride: int) -> Any:
    return Conv2dNormActivation(inputs, _CHANNELS, kernel, stride, norm_layer=nn.SyncBatchNorm)


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = _layer(3, 5, 4)
        self.stages = nn.ModuleList(_layer(_CHANNELS, 3, 2) for _ in _LEVELS)
        self.fpn = FeaturePyramidNetwork([_CHANNELS] * len(_LEVELS), _CHANNELS)

    def forward(self, images: Tensor) -> Any:
        features, levels = self.stem(images), OrderedDict()
        for name, stage in zip(_LEVELS, self.stages, strict=True):
            levels[name] = features = stage(features)
        return self.fpn(levels)


class MaskHead(nn.Module):
    """Trained on masks cropped to their boxes. Whole ones cost torchvision 1.6 GB for an image of 381 boxes."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.pool = MultiScaleRoIAlign(_LEVELS, MASK_CROP // 2, 2)
        self.layers = mask_rcnn.MaskRCNNHeads(_CHANNELS, [_CHANNELS], 1)
        self.predictor = mask_rcnn.MaskRCNNPredictor(_CHANNELS, _CHANNELS, num_classes)

    def forward(self, features: Any, objects: list[Target], sizes: Any) -> Tensor:
        """The logits of each object's own class."""
        labels = torch.cat([item["labels"] for item in objects])
        logits: Tensor = self.predictor(self.layers(self.pool(features, [o["boxes"] for o in objects], sizes)))
        return logits[torch.arange(len(labels), device=labels.device), labels]


class StrictHeads(RoIHeads):  # type: ignore[misc]
    """Takes every box, and refuses a label that torchvision's heads would silently ignore."""

    def __init__(self, num_classes: int, has_masks: bool, num_keypoints: int) -> None:
        super().__init__(
            MultiScaleRoIAlign(_LEVELS, 7, 2),
            faster_rcnn.TwoMLPHead(_CHANNELS * 7 * 7, 32),
            faster_rcnn.FastRCNNPredictor(32, num_classes),
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.5,
            batch_size_per_image=_EVERY_BOX,
            positive_fraction=1.0,
            bbox_reg_weights=None,
            score_thresh=0.0,  # an untrained head is sure of nothing, and evaluation needs detections
            nms_thresh=0.5,
            detections_per_img=10,
        )
        self.num_classes = num_classes
        self.masks = MaskHead(num_classes) if has_masks else None
        if num_keypoints:
            self.keypoint_roi_pool = MultiScaleRoIAlign(_LEVELS, 7, 2)
            self.keypoint_head = keypoint_rcnn.KeypointRCNNHeads(_CHANNELS, [_CHANNELS])
            self.keypoint_predictor = keypoint_rcnn.KeypointRCNNPredictor(_CHANNELS, num_keypoints)

    def forward(self, features: Any, proposals: Any, sizes: Any, targets: Any = None) -> Any:
        for label in (label for target in targets or () for label in target["labels"].tolist()):
            if not 0 < label < self.num_classes:
                raise IndexError(f"label {label} is outside the head's range, 1 to {self.num_classes - 1}")
        detections, losses = super().forward(features, proposals, sizes, targets)
        if self.masks is not None:
            logits = self.masks(features, targets if self.training else detections, sizes)
            if self.training:
                truth = torch.cat([target["mask_crops"] for target in targets]).float()
                total = binary_cross_entropy_with_logits(logits.float(), truth, reduction="sum")
                losses["loss_mask"] = total / max(1, truth.numel())
        return detections, losses


def build_detector(num_classes: int, has_masks: bool, num_keypoints: int, size: tuple[int, int]) -> Any:
    anchors = AnchorGenerator(((32,), (96,), (256,)), ((0.5, 1.0, 2.0),) * len(_LEVELS))
    proposals = {"training": _PROPOSALS, "testing": _PROPOSALS}
    rpn = RegionProposalNetwork(
        anchors,
        RPNHead(_CHANNELS, anchors.num_anchors_per_location()[0]),
        fg_iou_thresh=0.7,
        bg_iou_thresh=0.3,
        batch_size_per_image=256,
        positive_fraction=0.5,
        pre_nms_top_n=proposals,
        post_nms_top_n=proposals,
        nms_thresh=0.7,
    )
    transform = GeneralizedRCNNTransform(*size, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return GeneralizedRCNN(Backbone(), rpn, StrictHeads(num_classes, has_masks, num_keypoints), transform)
