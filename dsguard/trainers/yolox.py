"""YOLOX, with its COCO and VOC datasets."""

from dsguard.core.boxes import TrainSize
from dsguard.core.trainer import Effect, Effects, Labels, Outcome, Trainer
from dsguard.formats.coco import COCO
from dsguard.formats.voc import VOC
from dsguard.rules import boxes, classes, images, labels, objects, records
from dsguard.trainers import common
from dsguard.trainers.common import DROPS_BOX, stops

_EFFECTS: Effects = {
    **common.PYCOCOTOOLS,
    records.NO_INFO: Effect(Outcome.HANDLES, "removes info in any case"),
    records.TEXT_IMAGE_IDS: Effect(Outcome.STOPS, "needs image ids that are integers"),
    labels.label_out_of_range: Effect(Outcome.STOPS, "stops with a ValueError or a device-side assert"),
    classes.ORDER_DIFFERS: common.BY_ID,
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image), DROPS_BOX),
    **dict.fromkeys((boxes.COLLAPSES, boxes.DROPPED_AS_THIN, boxes.AREA_NOT_POSITIVE), DROPS_BOX),
    boxes.box_crosses_border: Effect(Outcome.PASSES, "clips such a box, and moves one that starts below 0"),
    boxes.degenerate_roi: common.TRAINS,
    objects.too_many_boxes: Effect(Outcome.PASSES, "keeps the first 120 boxes of an image, or of a mosaic"),
    images.missing_image: stops("file named … not found"),
    images.exif_rotation: common.ROTATES,
    images.BEFORE_ROTATION: common.ROTATES_WRONGLY,
}
_NEEDED: Effects = {records.NO_AREA: stops("KeyError: 'area'"), records.NO_ISCROWD: stops("KeyError: 'iscrowd'")}

YOLOX = Trainer(
    "yolox",
    "YOLOX",
    {COCO: {**common.COCO_LOADER, **_NEEDED}, VOC: {}},
    Labels.SORTED_ID,
    TrainSize(640, 640),
    effects=_EFFECTS,
    min_resized_side=1,
    max_boxes=120,
    package="yolox",
    passing_data="Add `data_dir {data}` after YOLOX's other options.",
    shortening="For this run, add `eval_interval 1` after YOLOX's other options.",
)
