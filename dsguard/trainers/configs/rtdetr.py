"""The YAML config of RT-DETR or D-FINE."""

from collections.abc import Iterator

from msgspec.structs import replace

from dsguard.core.boxes import TrainSize
from dsguard.core.task import Task
from dsguard.core.trainer_config import ConfiguredSplit, TrainerConfig, Unreadable
from dsguard.formats.coco import COCO
from dsguard.trainers.configs.reader import NUM_CLASSES, PATH, Reader
from dsguard.trainers.configs.stock import COCO_IDS
from dsguard.trainers.configs.values import Table, walk
from dsguard.trainers.rtdetr import RTDETR


class RtdetrReader(Reader):
    dumped = "Write the value out in the config"
    base_key = "__include__"

    @staticmethod
    def recognises(table: Table) -> bool:
        return bool({"__include__", "train_dataloader", "remap_mscoco_category"} & table.keys())

    def read(self) -> TrainerConfig:
        remap, masks = (
            self.get("remap_mscoco_category", bool, False),
            self.get("train_dataloader.dataset.return_masks", bool),
        )
        transforms = self.table.setting("train_dataloader.dataset.transforms.ops").value
        steps = {str(step.get("type")): step for _, step in walk(transforms, "") if isinstance(step, Table)}
        size = steps["Resize"].get("size") if "Resize" in steps else None
        sides = [side for side in (size if isinstance(size, list) else [size]) if type(side) is int and side > 0]
        sanitises = not steps or any(name.startswith("SanitizeBoundingBox") for name in steps)
        total = self.value("train_dataloader.total_batch_size", int)
        return self.config(
            replace(RTDETR, label_ids=COCO_IDS if remap and remap.value else (), min_side=RTDETR.min_side * sanitises),
            task=masks.holding(Task.SEGMENT) if masks and masks.value else self.top.holding(Task.DETECT),
            splits=[*self._split("train"), *self._split("val")],
            heads=list(filter(None, [self.get("num_classes", int, 80, NUM_CLASSES)])),
            numbering=remap,
            train_size=TrainSize(min(sides), max(sides)) if sides else None,
            batch_size=total or self.value("train_dataloader.batch_size", int),
            is_batch_shared=bool(total),
            drop_last=self.value("train_dataloader.drop_last", bool, False),
        )

    def _split(self, split: str) -> Iterator[ConfiguredSplit]:
        if not (dataset := self.get(f"{split}_dataloader.dataset", Table, None, PATH)):
            return
        if (kind := self.value("type", str, "CocoDetection", dataset)) != "CocoDetection":
            message = f"{dataset.origin}: dsguard does not know what {kind} reads. Give the dataset as {PATH}"
            self.unreadable.append(Unreadable(PATH, message))
            return
        labels, images = (self.get(key, str, None, PATH, dataset) for key in ("ann_file", "img_folder"))
        if labels and images:
            yield ConfiguredSplit(split, COCO, labels, images)
