"""detectron2, with its built-in COCO and VOC loaders."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effects, Labels, Trainer
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules import boxes, classes, images, labels, masks, records
from dsguard.trainers.common import (
    BY_ID,
    CLIPS,
    COCO_LOADER,
    DROPS_BOX,
    NOT_UNIQUE,
    PYCOCOTOOLS,
    ROTATES,
    TRAINS,
    stops,
)

_EFFECTS: Effects = {
    **PYCOCOTOOLS,
    records.REPEATED_ANNOTATION_ID: NOT_UNIQUE,
    records.IGNORE_KEY: stops("… in COCO json file is not supported"),
    records.empty_dataset: stops("No valid data found in …"),
    labels.label_out_of_range: stops("Got an invalid category_id=…", ", or a device-side assert"),
    labels.UNDECLARED_ID: stops("Encountered category_id=…"),
    classes.ORDER_DIFFERS: BY_ID,
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image, boxes.COLLAPSES), DROPS_BOX),
    boxes.box_crosses_border: CLIPS,
    boxes.degenerate_roi: TRAINS,
    masks.bad_polygon: DROPS_BOX,
    **dict.fromkeys((images.size_mismatch, images.BEFORE_ROTATION), stops("Mismatched image shape")),
    images.exif_rotation: ROTATES,
}

DETECTRON2 = Trainer(
    "detectron2",
    "detectron2",
    {COCO: COCO_LOADER, VOC: {}},
    Labels.SORTED_ID,
    TrainSize(800, 1333),
    effects=_EFFECTS,
    drops_empty_images=True,
)
