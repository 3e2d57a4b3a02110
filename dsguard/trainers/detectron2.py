"""detectron2, with its built-in COCO and VOC loaders."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effects, Labels, Trainer
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules import boxes, classes, images, labels, masks, records
from dsguard.trainers import common

_EFFECTS: Effects = {
    **common.PYCOCOTOOLS,
    records.REPEATED_ANNOTATION_ID: common.NOT_UNIQUE,
    records.IGNORE_KEY: common.stops("… in COCO json file is not supported"),
    records.empty_dataset: common.stops("No valid data found in …"),
    labels.label_out_of_range: common.stops("Got an invalid category_id=…", ", or a device-side assert"),
    labels.UNDECLARED_ID: common.stops("Encountered category_id=…"),
    classes.ORDER_DIFFERS: common.BY_ID,
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image, boxes.COLLAPSES), common.DROPS_BOX),
    boxes.box_crosses_border: common.CLIPS,
    boxes.degenerate_roi: common.TRAINS,
    masks.bad_polygon: common.DROPS_BOX,
    **dict.fromkeys((images.size_mismatch, images.BEFORE_ROTATION), common.stops("Mismatched image shape")),
    images.exif_rotation: common.ROTATES,
}

DETECTRON2 = Trainer(
    "detectron2",
    "detectron2",
    {COCO: common.COCO_LOADER, VOC: {}},
    Labels.SORTED_ID,
    TrainSize(800, 1333),
    effects=_EFFECTS,
    drops_empty_images=True,
    package="detectron2",
    stops_on_spare_classes_in=(COCO,),
    passing_data="detectron2 reads the paths given to register_coco_instances: have your script take {data} for them. "
    "Its built-in datasets are found under DETECTRON2_DATASETS, which `env` can set.",
    shortening="For this run, add `TEST.EVAL_PERIOD 10 SOLVER.CHECKPOINT_PERIOD 10`.",
)
