"""torchvision's Faster R-CNN on a COCO folder, trained by Lightning. Nothing is downloaded.

dsguard smoke DATA -- python examples/train_lightning.py {data} --out {tmp}
"""

import argparse
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from train_torchvision import build, loader_for


class Detector(lightning.LightningModule):
    def __init__(self, names, num_classes):
        super().__init__()
        self.names, self.model = names, build(num_classes)

    def training_step(self, batch):
        return sum(self.model(*batch).values())

    def validation_step(self, batch):
        found = [self.names[label] for image in self.model(batch[0]) for label in image["labels"].tolist()]
        self.log("classes_found", float(len(set(found))), batch_size=len(batch[0]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-3, momentum=0.9)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="as `dsguard convert` writes it")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--num-classes", type=int, help="with the background")
    parser.add_argument("--monitor", default="classes_found", help="the metric that picks the best checkpoint")
    parser.add_argument("--val-check-interval", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    lightning.seed_everything(args.seed)

    train, val = (loader_for(args.data, split) for split in ("train", "val"))
    names = {key: category["name"] for key, category in train.dataset.coco.cats.items()}
    trainer = lightning.Trainer(
        default_root_dir=args.out,
        max_epochs=26,
        devices=1,
        callbacks=ModelCheckpoint(monitor=args.monitor, mode="max"),
        val_check_interval=args.val_check_interval,
        num_sanity_val_steps=0,
    )
    trainer.fit(Detector(names, args.num_classes or max(names) + 1), train, val)


if __name__ == "__main__":
    main()
