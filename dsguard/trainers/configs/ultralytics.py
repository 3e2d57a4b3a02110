"""Ultralytics' arguments: the args.yaml of a run, or a file for `cfg=`."""

import re
from pathlib import PureWindowsPath

from msgspec.structs import replace

from dsguard.core.boxes import TrainSize
from dsguard.core.task import Task
from dsguard.core.trainer import Effect, Outcome, Trainer
from dsguard.core.trainer_config import Setting, TrainerConfig
from dsguard.rules import labels
from dsguard.trainers.configs.reader import PATH, TASK, Reader
from dsguard.trainers.configs.values import ConfigError, Table
from dsguard.trainers.ultralytics import ULTRALYTICS

_TASKS = {"detect": Task.DETECT, "segment": Task.SEGMENT, "pose": Task.KEYPOINTS, "obb": Task.OBB}
_SUFFIXES = {None: "detect", "seg": "segment", "pose": "pose", "obb": "obb", "cls": "classify"}
_STOCK_MODEL = re.compile(r"yolov?\d+[nsmlxtbce]?u?(?:-(seg|pose|obb|cls))?(?:-p[26])?")


class UltralyticsReader(Reader):
    dumped = "Pass the args.yaml that Ultralytics writes into a run's folder"
    base_key = None

    @staticmethod
    def recognises(table: Table) -> bool:
        """A dataset's own YAML has `train` and `names`."""
        is_dataset = "train" in table or "names" in table
        return not is_dataset and (isinstance(table.get("data"), str) or {"task", "mode"} <= table.keys())

    def read(self) -> TrainerConfig:
        sides = [each.value for each in self.items(self.table.setting("imgsz")) if type(each.value) is int]
        batch = self.table.get("batch", self.table.get("batch_size"))  # under 1, it is chosen to fill the GPU
        if self.table.get("fraction", 1) != 1:
            self.remarks.append("it trains on a fraction of the images, and the forecast counts them all")
        return self.config(
            self._trainer(),
            task=self._task(),
            dataset=self.get("data", str, None, PATH),
            train_size=TrainSize(max(sides), max(sides)) if sides and max(sides) > 0 else None,
            batch_size=batch if type(batch) is int else None,
            is_batch_shared=True,
        )

    def _task(self) -> Setting[Task] | None:
        """The model decides, and a stock one says in its name what it is for."""
        stated, model = self.get("task", str, "detect", TASK), self.get("model", str)
        if model and (stock := _STOCK_MODEL.fullmatch(PureWindowsPath(model.value).stem.lower())):
            if stated and not stated.is_default and stated.value != _SUFFIXES[stock[1]]:
                self.remarks.append(f"task is {stated.value}, which Ultralytics ignores: {model.value} decides")
            stated = stated if stated and stated.value == _SUFFIXES[stock[1]] else model.holding(_SUFFIXES[stock[1]])
        if stated and stated.value not in _TASKS:
            raise ConfigError(stated.origin, f"dsguard checks {', '.join(_TASKS)}, and the task is {stated.value}")
        return stated and stated.holding(_TASKS[stated.value])

    def _trainer(self) -> Trainer:
        chosen = [self.checked(each, int) for each in self.items(self.table.setting("classes"))]
        trainer = replace(ULTRALYTICS, trained_labels=[each.value for each in chosen if each] or None)
        if not self.value("single_cls", bool, False):
            return trainer
        one_class = Effect(Outcome.HANDLES, "trains every box as one class")
        refused = Effect(Outcome.REFUSES_IMAGE)
        effects = {labels.UNDECLARED_ID: one_class, labels.UNDECLARED_NEGATIVE_ID: refused}
        return replace(trainer, has_one_class=True).with_effects(effects)
