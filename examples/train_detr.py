"""A tiny DETR with random weights on a COCO folder, trained by transformers' `Trainer`. Nothing is downloaded.

dsguard smoke DATA -- python examples/train_detr.py {data} --out {tmp}
dsguard smoke DATA --model examples/train_detr.py:build --step examples/train_detr.py:step
"""

import argparse
from pathlib import Path

import transformers
from torchvision.datasets import CocoDetection
from torchvision.ops import box_convert

PROCESSOR = transformers.DetrImageProcessor(size={"shortest_edge": 160, "longest_edge": 266})


def build(num_classes):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    config = transformers.DetrConfig(
        backbone_config=backbone,
        num_labels=num_classes,
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
    )
    return transformers.DetrForObjectDetection(config)


def step(model, images, targets):
    """From torchvision's convention to DETR's: one padded batch, and boxes as fractions about their centre."""
    batch = PROCESSOR(images, do_rescale=False, return_tensors="pt").to(model.device)
    labels = []
    for image, target in zip(images, targets, strict=True):
        size = target["boxes"].new_tensor([image.shape[2], image.shape[1]] * 2)
        boxes = box_convert(target["boxes"] / size, "xyxy", "cxcywh")
        labels.append({"class_labels": target["labels"], "boxes": boxes})
    return model(**batch, labels=labels).loss


def collate(samples):
    annotations = [{"image_id": index, "annotations": objects} for index, (_, objects) in enumerate(samples)]
    return PROCESSOR([image for image, _ in samples], annotations, return_tensors="pt")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="as `dsguard convert` writes it")
    parser.add_argument("--out", required=True)
    parser.add_argument("--num-labels", type=int)
    args = parser.parse_args()

    dataset = CocoDetection(args.data / "images/train", args.data / "annotations/instances_train.json")
    settings = transformers.TrainingArguments(
        args.out,
        num_train_epochs=300,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        remove_unused_columns=False,
        report_to="none",
    )
    model = build(args.num_labels or max(dataset.coco.getCatIds()) + 1)
    transformers.Trainer(model, settings, data_collator=collate, train_dataset=dataset).train()


if __name__ == "__main__":
    main()
