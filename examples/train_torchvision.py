"""Faster R-CNN on a COCO folder, with torchvision's own loader and model. It knows nothing of dsguard.

dsguard smoke DATA -- python examples/train_torchvision.py {data} --out {tmp}
dsguard smoke DATA --model examples/train_torchvision.py:build
"""

import argparse
from pathlib import Path

import torch
from torchvision import datasets
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.transforms import v2


def build(num_classes):
    return fasterrcnn_mobilenet_v3_large_320_fpn(
        num_classes=num_classes, weights_backbone=None, rpn_post_nms_top_n_train=64
    )


def collate(samples):
    return tuple(zip(*samples, strict=True))


def loader_for(data, split):
    flips = [v2.RandomHorizontalFlip()] if split == "train" else []
    transforms = v2.Compose([v2.ToImage(), *flips, v2.ToDtype(torch.float32, scale=True)])
    labels = data / f"annotations/instances_{split}.json"
    coco = datasets.CocoDetection(data / "images" / split, labels, transforms=transforms)
    coco.ids = [image for image in coco.ids if coco.coco.getAnnIds(image)]
    dataset = datasets.wrap_dataset_for_transforms_v2(coco)
    return torch.utils.data.DataLoader(dataset, 2, shuffle=split == "train", num_workers=1, collate_fn=collate)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="as `dsguard convert` writes it")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=26)
    args = parser.parse_args()

    loader = loader_for(args.data, "train")
    model = build(max(loader.dataset.coco.getCatIds()) + 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    for epoch in range(args.epochs):
        for images, targets in loader:
            loss = sum(model(images, targets).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.save(model.state_dict(), args.out / f"epoch_{epoch}.pt")


if __name__ == "__main__":
    main()
