"""A training script on a COCO folder, for test_epoch.py: `loop.py DATA OUT SETTINGS`, with the settings in JSON.

A setting whose name starts with `at_` is a line of Python to run at that point.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

data, out = Path(sys.argv[1]), Path(sys.argv[2])
settings = json.loads(sys.argv[3])
torch.manual_seed(settings.get("seed", 0))
if "data" in settings:
    data = Path(settings["data"])


def at(point):
    exec(settings.get(f"at_{point}", ""), globals())


class Images(torch.utils.data.Dataset):
    """An image's label is the highest in it."""

    def __init__(self, split):
        coco = json.loads((data / f"annotations/instances_{split}.json").read_text())
        ids = sorted(category["id"] for category in coco["categories"])
        labels = {}
        for box in coco["annotations"]:
            labels[box["image_id"]] = max(labels.get(box["image_id"], 0), ids.index(box["category_id"]))
        images = [image for image in coco["images"] if image["id"] in labels or not settings.get("drops_empty")]
        self.items = [(data / "images" / split / image["file_name"], labels.get(image["id"], 0)) for image in images]
        self.cache = [file.read_bytes() for file, _ in self.items] if "reads_first" in settings else None

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        file, label = self.items[index]
        content = self.cache[index] if settings.get("reads_first") == "cache" else file.read_bytes()
        return torch.tensor(list(content[-30:-26])) / 255, label


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield from (images[index] for index in torch.randperm(len(images)).tolist())


def in_buckets(samples):
    """As detectron2 groups by aspect ratio, so that a rare kind of image waits for another."""
    buckets = {}
    for features, label in samples:
        bucket = buckets.setdefault(label == 2, [])
        bucket.append((features, label))
        if len(bucket) == 4:
            yield torch.utils.data.default_collate(buckets.pop(label == 2))


def make_loader():
    size, kind = settings.get("batch", 2), settings.get("loader")
    if kind == "none":
        return [torch.utils.data.default_collate([images[index]]) for index in range(len(images))]
    if kind == "buckets":
        return in_buckets(DataLoader(Endless(), None))
    if kind == "endless":
        return DataLoader(Endless(), size, num_workers=settings.get("workers", 0))
    options = {"shuffle": True, "num_workers": settings.get("workers", 0)} | settings.get("options", {})
    if settings.get("distributed"):
        options = {"sampler": torch.utils.data.DistributedSampler(images)}
    return DataLoader(images, min(size, len(images)) if settings.get("clamps") else size, **options)


def validate():
    with torch.no_grad():
        for features, _ in DataLoader(Images("val"), settings.get("val_batch", 4)):
            scores = model.eval()(features)
            exec(settings.get("at_validation", ""), globals(), {"scores": scores})
    model.train()


def end_epoch():
    if os.environ.get("RANK") == "1":
        return
    if settings.get("validates", True):
        validate()
    torch.save(model.state_dict(), out / settings.get("checkpoint", "last.pt"))


images = Images("train")
norm = nn.BatchNorm1d(4) if settings.get("norm") else nn.Identity()
model = nn.Sequential(nn.Linear(4, 4), norm, nn.Linear(4, settings.get("classes", 3)))
optimizer = torch.optim.SGD(model.parameters(), 0.01, fused=settings.get("fused"))
scaler = torch.GradScaler("cpu", enabled=settings.get("scaler", False))
parallel = model
if settings.get("distributed"):
    os.environ["RANK"] = "0" if os.fork() else "1"
    torch.distributed.init_process_group("gloo", f"file://{out}/store", rank=int(os.environ["RANK"]), world_size=2)
    parallel = nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)
at("start")
loader, steps = make_loader(), 0
at("loader")
for epoch in range(settings["epochs"]) if "epochs" in settings else itertools.count():  # noqa: B007
    for index, (features, labels) in enumerate(loader, 1):  # noqa: B007
        if eval(settings.get("skips", "False")):
            continue
        scores = parallel(features)
        loss = nn.functional.cross_entropy(scores, labels)
        at("loss")
        scaler.scale(loss).backward()
        steps += 1
        if eval(settings.get("updates", "True")):
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        at("step")
        if steps % settings.get("interval", 10**9) == 0:
            end_epoch()
    end_epoch()
at("exit")
