"""An MMDetection config, of version 2 or 3."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dsguard.core.boxes import TrainSize
from dsguard.core.task import Task
from dsguard.core.trainer import Trainer
from dsguard.core.trainer_config import ConfiguredSplit, Setting, TrainerConfig, Unreadable
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules import configured, labels, tasks
from dsguard.trainers.common import stops
from dsguard.trainers.configs.python_files import DUMPED
from dsguard.trainers.configs.reader import CLASSES, NUM_CLASSES, PATH, TASK, Reader
from dsguard.trainers.configs.stock import COCO_CLASSES, VOC_CLASSES
from dsguard.trainers.configs.values import Files, Table, Unknown, walk
from dsguard.trainers.mmdet import MMDET

# Their classes are in their code, and are those that their own files declare.
_LIKE_COCO = re.compile(r"(Cityscapes|DeepFashion|iSAID|ADE20KInstance|Objects365V\d|V3Det|LVIS\w*)Dataset")
_OTHER_JSON = re.compile(r"Panoptic|Seg|Caption|Video|VIS|MOT|ReID|Ref|ODVG|DOD|Flickr|CrowdHuman")
_OF_THE_INNER_DATASET = ("ann_file", "data_root", "data_prefix", "img_prefix", "metainfo", "classes")
_NOT_A_CLASS_HEAD = re.compile(
    r"\.(backbone|neck|rpn_head|semantic_head|panoptic_head|\w*reid|track\w*|language_model)\b"
)
_DEFAULT_AT_80 = re.compile(r"\.roi_head\.(bbox|mask)_head(\[\d+\])?$")
_WRONG_COUNT = stops("The `num_classes` … does not matches the length of `classes`")


def _type_of(table: Table, default: str = "") -> str:
    """Without its scope. A config in pure Python has the imported class there."""
    kind = table.get("type", default)
    return (kind.code if isinstance(kind, Unknown) else str(kind)).rpartition(".")[2]


def _is_size(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(type(n) in (int, float) and n > 0 for n in value)


class MmdetReader(Reader):
    dumped = DUMPED

    @staticmethod
    def recognises(table: Table) -> bool:
        """detectron2's lazy configs have `dataloader` instead."""
        return bool({"model", "train_dataloader", "data"} & table.keys()) and "dataloader" not in table

    def read(self) -> TrainerConfig:
        self._is_old = "train_dataloader" not in self.table and "data" in self.table
        keys = ("data.train", "data.val") if self._is_old else ("train_dataloader.dataset", "val_dataloader.dataset")
        outer = {split: self.table.setting(key) for split, key in zip(("train", "val"), keys, strict=True)}
        datasets = {split: list(self._datasets(setting)) for split, setting in outer.items()}
        splits = [each for split, found in datasets.items() for one in found for each in self._splits(split, one)]
        steps = [(key, step) for key, step in walk(outer["train"].value, keys[0]) if "pipeline" in key]
        loading = next(
            (
                Setting(s, key, s.origin)
                for key, s in steps
                if isinstance(s, Table) and _type_of(s) == "LoadAnnotations"
            ),
            None,
        )
        polygons = loading and self.get("poly2mask", bool, True, of=loading)
        trainer = replace(self._filtering(datasets["train"]), needs_polygons=bool(polygons and not polygons.value))
        is_prompted = isinstance(self.table.setting("model.language_model").value, Table)  # its head scores words
        heads = [] if is_prompted else list(self._heads())
        if not (heads or any(each.flag == NUM_CLASSES for each in self.unreadable)):
            self.remarks.append("it has no head with a number of classes, so none is checked")
        return self.config(
            self._with_hooks(trainer),
            splits=splits if any(each.split == "train" for each in splits) else [],
            task=self._task(loading, steps),
            heads=heads,
            evaluated=list(self._evaluated()) if datasets["val"] else [],
            mask_format=polygons and polygons.holding("True"),
            train_size=self._size([step for _, step in steps if isinstance(step, Table)]),
            batch_size=self.value("data.samples_per_gpu" if self._is_old else "train_dataloader.batch_size", int),
            drop_last=self.value("train_dataloader.drop_last", bool, False),
        )

    def _datasets(self, setting: Setting[Any]) -> Iterator[Setting[Table]]:
        """Those inside the wrappers that repeat, join or mix them."""
        for each in self.items(setting):
            if not (found := self.checked(each, Table, PATH)):
                continue
            inner = next((key for key in ("dataset", "datasets") if key in found.value), None)
            if inner is None:
                yield found
                continue
            if stray := [key for key in _OF_THE_INNER_DATASET if key in found.value]:
                own = found.value.setting(stray[0], under=found.key)
                message = f"{own.key} is set on a {_type_of(found.value)}, which only wraps the dataset"
                hint = f"Set {', '.join(stray)} in {found.key}.{inner}."
                self.faults.append(own.fault(configured.ON_A_WRAPPER, message, hint))
            yield from self._datasets(found.value.setting(inner, under=found.key))

    def _splits(self, split: str, dataset: Setting[Table]) -> Iterator[ConfiguredSplit]:
        kind, table = _type_of(dataset.value, "CocoDataset"), dataset.value
        is_voc = bool(re.search("VOC|XML", kind))
        prefix = "img_prefix" if self._is_old else "data_prefix.sub_data_root" if is_voc else "data_prefix.img"
        root = self.get("data_root", str, "", PATH, dataset)
        files, folders = (self.items(table.setting(key, "", dataset.key)) for key in ("ann_file", prefix))
        classes = self._classes(dataset, kind)
        for file, folder in zip(files, folders * len(files) if len(folders) == 1 else folders, strict=False):
            labels, images = self.checked(file, str, PATH), self.checked(folder.holding(folder.value or ""), str, PATH)
            if not (labels and images) or isinstance(table.get("data_root"), Unknown):
                continue
            if not is_voc and (
                _OTHER_JSON.search(kind.replace("LVIS", "")) or not labels.value.lower().endswith(".json")
            ):
                message = f"{dataset.origin}: dsguard does not know what {kind} reads. Give the dataset as {PATH}"
                self.unreadable.append(Unreadable(PATH, message))
                continue
            labels, images = (
                each.holding(posixpath.join(root.value if root else "", each.value)) for each in (labels, images)
            )
            own = ConfiguredSplit(split, COCO, labels, images, None, root if root and root.value else None, classes)
            if is_voc:
                inner = (
                    self.value(f"{name}_subdir", str, usual, dataset)
                    for name, usual in (("img", "JPEGImages"), ("ann", "Annotations"))
                )
                image_folder, label_folder = (posixpath.join(images.value, name) for name in inner)
                own = replace(own, format=VOC, images=images.holding(image_folder), label_folder=label_folder)
            yield own

    def _classes(self, dataset: Setting[Table], kind: str) -> Setting[Sequence[str]] | None:
        stock = COCO_CLASSES if kind.endswith("CocoDataset") else VOC_CLASSES if kind.endswith("VOCDataset") else None
        stated = dataset.value.setting("classes" if self._is_old else "metainfo.classes", None, dataset.key)
        if stated.value is None:
            if stock is None and not _LIKE_COCO.fullmatch(kind) and not _OTHER_JSON.search(kind):
                message = f"{dataset.origin}: the classes of {kind} are in its code. List them with {CLASSES}"
                self.unreadable.append(Unreadable(CLASSES, message))
            return Setting(stock, stated.key, stated.origin, is_default=True) if stock else None
        if isinstance(stated.value, str):
            return self._classes_in_file(stated)
        names = [
            self.checked(each, str, CLASSES)
            for each in self.items(self.checked(stated, list, CLASSES) or stated.holding([None]))
        ]
        return stated.holding([name.value for name in names if name]) if names and all(names) else None

    def _classes_in_file(self, stated: Setting[str]) -> Setting[Sequence[str]]:
        """Text is a file's name. `('cat')` is text too, which only version 3 then takes for the class."""
        folders = [Path(), *Path(self.path).absolute().parents]
        if path := next((folder / stated.value for folder in folders if os.path.isfile(folder / stated.value)), None):
            return stated.holding(Files().text(path, stated.origin).splitlines())
        if self._is_old or stated.value.endswith(".txt"):
            message = f"{stated.key} is text, so it is taken for a file, and there is no {stated.value}"
            self.faults.append(stated.fault(configured.NO_SUCH_PATH, message, "One class needs a comma: ('name',)."))
        return stated.holding([stated.value])

    def _filtering(self, datasets: list[Setting[Table]]) -> Trainer:
        if not datasets:
            return MMDET
        keys = (
            ("filter_empty_gt", "", "min_size")
            if self._is_old
            else (f"filter_cfg.{key}" for key in ("filter_empty_gt", "min_size", "bbox_min_size"))
        )
        empty, image_side, box_side = keys
        found = [
            (
                self.value(empty, bool, self._is_old, each),
                self.value(image_side, int, 0, each) if image_side else MMDET.min_image_side,
                self.value(box_side, int, 0, each),
            )
            for each in datasets
        ]
        if len(set(found)) > 1:
            self.remarks.append("its training datasets have different filters, and the forecast uses the first one's")
        drops, least_image, least_box = found[0]
        return replace(MMDET, drops_empty_images=drops, min_image_side=least_image, ignores_under={VOC: least_box})

    def _with_hooks(self, trainer: Trainer) -> Trainer:
        if self._is_old:
            trainer = trainer.with_effects({tasks.RLE_REFUSED: stops("len() of unsized object")})
        hooks = walk([self.table.get(key) for key in ("custom_hooks", "default_hooks")], "")
        if not any(isinstance(hook, Table) and _type_of(hook) == "NumClassCheckHook" for _, hook in hooks):
            return trainer
        return trainer.with_effects(dict.fromkeys(labels.num_classes_mismatch.cases, _WRONG_COUNT))

    def _task(self, loading: Setting[Table] | None, steps: list[tuple[str, Table | Unknown]]) -> Setting[Task] | None:
        for key, task in (("with_keypoints", Task.KEYPOINTS), ("with_mask", Task.SEGMENT)) if loading else ():
            if (found := self.get(key, bool, False, TASK, loading)) and found.value:
                return found.holding(task)
        for key, part in walk(self.table.get("model"), "model"):
            if key.endswith(("mask_head", "mask_head[0]")):
                return Setting(Task.SEGMENT, key, part.origin)
        if not loading and (unknown := next(((key, s) for key, s in steps if isinstance(s, Unknown)), None)):
            self.cannot_read(*unknown, TASK)
            return None
        return (loading or self.top).holding(Task.DETECT)

    def _heads(self) -> Iterator[Setting[int]]:
        for key, part in walk(self.table.get("model"), "model"):
            if isinstance(part, Table) and part.get("num_stuff_classes") == 0:  # a panoptic head, on instances
                holder = Setting(part, key, part.origin)
                yield from filter(None, [self.get("num_things_classes", int, 80, NUM_CLASSES, holder)])
            if _NOT_A_CLASS_HEAD.search(key):
                continue
            if isinstance(part, Unknown):
                if re.search(r"(^model|head(\[\d+\])?)$", key):
                    self.cannot_read(key, part, NUM_CLASSES)
            elif part.get("class_agnostic") is not True:
                default = 80 if _DEFAULT_AT_80.search(key) else None
                if "num_classes" in part or default or (part.more and re.search(r"^model$|head", key)):
                    yield from filter(
                        None, [self.get("num_classes", int, default, NUM_CLASSES, Setting(part, key, part.origin))]
                    )

    def _evaluated(self) -> Iterator[Setting[str]]:
        for each in self.items(self.table.setting("val_evaluator")):
            evaluator = self.checked(each, Table, PATH)
            if evaluator and not self.value("format_only", bool, False, evaluator):
                yield from filter(None, [self.get("ann_file", str, None, PATH, evaluator)])

    def _size(self, steps: list[Table]) -> TrainSize | None:
        """The largest of the first step that resizes."""
        for step in (step for step in steps if "Resize" in _type_of(step)):
            for value in (step.get(key) for key in ("scale", "scales", "img_scale")):
                choices: Any = [value] if _is_size(value) else value if isinstance(value, list | tuple) else []
                if sizes := [sorted(each) for each in choices if _is_size(each)]:
                    return TrainSize(*max(sizes))
                if isinstance(value, Unknown):
                    self.cannot_read("the training size", value, "")
        return None
