"""torchvision's detection models, with its reference training script."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effect, Effects, Labels, Outcome, Trainer
from dsguard.formats.coco import COCO
from dsguard.rules import boxes, classes, images, labels, masks, records
from dsguard.trainers.common import BY_ID, COCO_LOADER, PYCOCOTOOLS, TRAINS, UNNAMED_CLASS, WRONG_MASK, stops

_NOT_POSITIVE = stops("All bounding boxes should have positive height and width")
_EFFECTS: Effects = {
    **PYCOCOTOOLS,
    records.duplicate_id: Effect(Outcome.CORRUPTS, "gives one image another's box, with no error"),
    records.TEXT_IMAGE_IDS: Effect(Outcome.STOPS, "stops with a KeyError, or finds no boxes for such an image"),
    labels.label_out_of_range: stops("Target … is out of bounds"),
    labels.NEGATIVE_ID: Effect(
        Outcome.CORRUPTS, "ignores label -1 in its R-CNNs, and trains it as the last class in RetinaNet"
    ),
    labels.UNDECLARED_ID: UNNAMED_CLASS,
    labels.background_label: Effect(Outcome.CORRUPTS, "trains such a box as background in its R-CNNs"),
    **dict.fromkeys((classes.ORDER_DIFFERS, classes.CLASS_ABSENT), BY_ID),
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.COLLAPSES), _NOT_POSITIVE),
    **dict.fromkeys((boxes.degenerate_roi, boxes.box_crosses_border), TRAINS),
    boxes.non_finite_box: Effect(Outcome.STOPS, "gets a NaN loss, or a segmentation fault in RoIAlign"),
    boxes.box_outside_image: Effect(Outcome.CORRUPTS, "makes every anchor of the image positive, with no error"),
    **dict.fromkeys((masks.bad_polygon, masks.bad_rle), WRONG_MASK),
    images.exif_rotation: Effect(Outcome.CORRUPTS, "does not rotate the image, so its boxes are in the wrong place"),
    images.BEFORE_ROTATION: Effect(Outcome.HANDLES, "leaves the image as it is stored, and as it was labelled"),
    images.HIGH_BIT_DEPTH: Effect(Outcome.CORRUPTS, "clips the values at 255, so the image turns white"),
}

TORCHVISION = Trainer(
    "torchvision",
    "torchvision",
    {COCO: COCO_LOADER},
    Labels.RAW_ID,
    TrainSize(800, 1333),
    effects=_EFFECTS,
    counts_background=True,
    trains_on_crowds=True,
)
