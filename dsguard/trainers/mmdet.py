"""MMDetection, with its CocoDataset and VOCDataset."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effect, Effects, Labels, Outcome, Trainer
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules import boxes, images, labels, masks, records
from dsguard.trainers import common
from dsguard.trainers.common import DROPS_BOX, stops

_WRONG_COUNT = stops("The `num_classes` … does not matches the length of `classes`")
_EFFECTS: Effects = {
    **common.PYCOCOTOOLS,
    records.REPEATED_ANNOTATION_ID: common.NOT_UNIQUE,
    records.empty_dataset: stops("need at least one array to concatenate"),
    **dict.fromkeys((records.IGNORE_KEY, labels.unlisted_class), Effect(Outcome.FILTERS_BOX)),
    **dict.fromkeys((labels.label_out_of_range, labels.num_classes_mismatch), _WRONG_COUNT),
    **dict.fromkeys((labels.UNDECLARED_ID, labels.NEGATIVE_ID), DROPS_BOX),
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image, boxes.non_finite_box), DROPS_BOX),
    **dict.fromkeys((boxes.COLLAPSES, boxes.DROPPED_AS_THIN, boxes.AREA_NOT_POSITIVE), DROPS_BOX),
    boxes.degenerate_roi: common.TRAINS,
    boxes.voc_zero_based: Effect(Outcome.PASSES, "subtracts 1, and trains on a box that starts at -1"),
    masks.bad_polygon: Effect(Outcome.PASSES, "ignores the object, if it loads masks"),
    masks.bad_rle: common.WRONG_MASK,
    images.exif_rotation: common.ROTATES,
    images.BEFORE_ROTATION: common.ROTATES_WRONGLY,
    images.HIGH_BIT_DEPTH: common.TOP_8_BITS,
    images.DROPPED_AS_SMALL: Effect(Outcome.DROPS_IMAGE),
}
_VOC_LOADER: Effects = {
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box), Effect(Outcome.CORRUPTS, "keeps such a box")),
    boxes.box_outside_image: Effect(Outcome.CORRUPTS, "clips such a box to nothing, and keeps it"),
    boxes.non_finite_box: stops("cannot convert float NaN to integer"),
    boxes.DROPPED_AS_THIN: Effect(Outcome.CORRUPTS, "cuts the numbers to integers, which empties the box"),
}

MMDET = Trainer(
    "mmdet",
    "MMDetection",
    {COCO: {**common.COCO_LOADER, records.NO_AREA: stops("KeyError: 'area'")}, VOC: _VOC_LOADER},
    Labels.DECLARED_ORDER,
    TrainSize(800, 1333),
    effects=_EFFECTS,
    min_side=1,
    min_image_side=32,
    drops_empty_images=True,
    drops_difficult_in=(VOC,),
    package="mmdet",
    stops_on_spare_classes_in=(COCO,),
    passing_data="In MMDetection, data_root alone has no effect. Pass --cfg-options "
    "train_dataloader.dataset.data_root={data} val_dataloader.dataset.data_root={data} "
    "val_evaluator.ann_file={data}/…",
    shortening="For this run, add `--cfg-options train_cfg.val_interval=1 default_hooks.checkpoint.interval=1`, "
    "or 10 where they count iterations.",
)
