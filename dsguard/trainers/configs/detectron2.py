"""A detectron2 YAML config."""

import ast
import os
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from dsguard.core.boxes import TrainSize
from dsguard.core.task import Task
from dsguard.core.trainer_config import ConfiguredSplit, Setting, TrainerConfig, Unreadable
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules.tasks import COCO_KEYPOINTS
from dsguard.trainers.configs.reader import NUM_CLASSES, PATH, TASK, Reader
from dsguard.trainers.configs.values import ConfigError, Table
from dsguard.trainers.detectron2 import DETECTRON2

_BUILT_IN = re.compile(r"(keypoints_coco|coco|voc)_(20\d\d)_(train|val|trainval|test)")
_HEADS = {"GeneralizedRCNN": "ROI_HEADS", "PanopticFPN": "ROI_HEADS", "RetinaNet": "RETINANET", "ProposalNetwork": None}


class Detectron2Reader(Reader):
    dumped = "Pass the config.yaml that detectron2 writes into OUTPUT_DIR"
    base_key = "_BASE_"

    @staticmethod
    def recognises(table: Table) -> bool:
        return bool({"_BASE_", "MODEL", "DATASETS", "SOLVER"} & table.keys())

    def checked(self, setting: Setting[Any], kind: type, flag: str = "") -> Setting[Any] | None:
        """yacs reads text such as `(640, 800)` as Python."""
        if isinstance(setting.value, str) and kind is not str:
            try:
                setting = setting.holding(ast.literal_eval(setting.value))
            except (ValueError, SyntaxError, MemoryError, TypeError) as error:
                raise ConfigError(setting.origin, f"{setting.key} is not a Python value") from error
        return super().checked(setting, kind, flag)

    def read(self) -> TrainerConfig:
        switches = {Task.KEYPOINTS: "MODEL.KEYPOINT_ON", Task.SEGMENT: "MODEL.MASK_ON"}
        found = {task: self.get(key, bool, False, TASK) for task, key in switches.items()}
        tasks = [each.holding(task) for task, each in found.items() if each and each.value]
        if tasks[1:]:
            self.remarks.append("it trains masks too, which --task segment checks")
        masks, sigmas = self.get("INPUT.MASK_FORMAT", str, "polygon"), self.get("TEST.KEYPOINT_OKS_SIGMAS", list, [])
        trainer = replace(
            DETECTRON2,
            drops_empty_images=self.value("DATALOADER.FILTER_EMPTY_ANNOTATIONS", bool, True),
            min_keypoints=self.value("MODEL.ROI_KEYPOINT_HEAD.MIN_KEYPOINTS_PER_IMAGE", int, 1),
            needs_polygons=bool(masks and masks.value == "polygon"),
        )
        return self.config(
            trainer,
            task=tasks[0] if tasks else self.top.holding(Task.DETECT),
            splits=[*self._splits("train", "DATASETS.TRAIN"), *self._splits("val", "DATASETS.TEST")],
            are_splits_stock=True,
            heads=list(self._heads()),
            keypoints=self.get("MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS", int, COCO_KEYPOINTS),
            sigmas=sigmas and sigmas.holding(len(sigmas.value) or COCO_KEYPOINTS),
            mask_format=masks and masks.holding("bitmask"),
            train_size=self._size(),
            batch_size=self.value("SOLVER.IMS_PER_BATCH", int, 16),
            is_batch_shared=True,
            drop_last=True,  # its sampler never ends, so no batch is short
        )

    def _heads(self) -> Iterator[Setting[int]]:
        architecture = self.value("MODEL.META_ARCHITECTURE", str, "GeneralizedRCNN")
        if architecture not in _HEADS:
            self.remarks.append(
                f"dsguard does not know where {architecture} has its classes, so its head is not checked"
            )
        elif head := _HEADS[architecture]:
            yield from filter(None, [self.get(f"MODEL.{head}.NUM_CLASSES", int, 80, NUM_CLASSES)])

    def _size(self) -> TrainSize | None:
        stated = self.table.setting("INPUT.MIN_SIZE_TRAIN", [800])
        sides = self.checked(stated.holding([stated.value]) if isinstance(stated.value, int) else stated, list)
        shorts = [side for side in (sides.value if sides else ()) if type(side) is int and side > 0]
        return TrainSize(max(shorts), max(1, self.value("INPUT.MAX_SIZE_TRAIN", int, 1333))) if shorts else None

    def _splits(self, split: str, key: str) -> Iterator[ConfiguredSplit]:
        names, top = (
            self.get(key, list, [], PATH),
            os.path.expanduser(os.environ.get("DETECTRON2_DATASETS", "datasets")),
        )
        for name in names.value if names else ():
            assert names is not None
            if not (known := _BUILT_IN.fullmatch(str(name))):
                message = f"{names.origin}: {key} names {name}, whose files only your script knows. Give them as {PATH}"
                self.unreadable.append(Unreadable(PATH, message))
                continue
            kind, year, part = known.groups()
            root = f"{top}/VOC{year}" if kind == VOC.name else f"{top}/{COCO.name}"
            if kind == VOC.name:
                files, images = names.holding(f"{root}/ImageSets/Main/{part}.txt"), names.holding(f"{root}/JPEGImages")
                yield ConfiguredSplit(split, VOC, files, images, f"{root}/Annotations")
            else:
                file = (
                    f"{root}/annotations/{'instances' if kind == COCO.name else 'person_keypoints'}_{part}{year}.json"
                )
                yield ConfiguredSplit(split, COCO, names.holding(file), names.holding(f"{root}/{part}{year}"))
