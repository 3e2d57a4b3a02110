"""DETR, through the image processor of Transformers."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effect, Effects, Labels, Outcome, Trainer
from dsguard.formats.coco import COCO
from dsguard.rules import boxes, classes, images, labels, masks, records
from dsguard.trainers import common
from dsguard.trainers.common import DROPS_BOX, stops

_EFFECTS: Effects = {
    **common.PYCOCOTOOLS,
    records.TEXT_IMAGE_IDS: stops("too many dimensions 'str'"),
    labels.label_out_of_range: Effect(
        Outcome.STOPS, "stops with an IndexError, or trains the label that equals num_labels as no object"
    ),
    labels.UNDECLARED_ID: common.UNNAMED_CLASS,
    **dict.fromkeys((classes.ORDER_DIFFERS, classes.CLASS_ABSENT), common.BY_ID),
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image, boxes.non_finite_box), DROPS_BOX),
    boxes.COLLAPSES_IN_FLOAT32: DROPS_BOX,
    boxes.box_crosses_border: common.CLIPS,
    boxes.degenerate_roi: common.TRAINS,
    **dict.fromkeys((masks.bad_polygon, masks.bad_rle), common.WRONG_MASK),
    images.exif_rotation: Effect(Outcome.PASSES, "rotates an image that it is given as a path, and no other"),
    images.ALPHA: Effect(Outcome.STOPS, "stops on a fourth channel, unless the loader drops it"),
}
_LOADER: Effects = {**common.COCO_LOADER, records.NO_AREA: stops("KeyError: 'area'")}

DETR = Trainer("detr", "DETR", {COCO: _LOADER}, Labels.RAW_ID, TrainSize(800, 1333), effects=_EFFECTS)
