"""One record for each trainer: how it makes labels, what it filters out, and what each fault does to it.

docs/trainers.md says which records are tested against the trainer's own code, and which are read from its source.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from dsguard.core.boxes import TrainSize


class Labels(StrEnum):
    RAW_ID = "the category id"
    SORTED_ID = "the rank of the category id"
    DECLARED_ORDER = "the class's position in the list"


class Outcome(Enum):
    STOPS = auto()
    REFUSES_IMAGE = auto()
    CORRUPTS = auto()
    DROPS_IMAGE = auto()
    DROPS_BOX = auto()
    PASSES = auto()
    FILTERS_BOX = auto()  # by design
    HANDLES = auto()  # by design

    @property
    def is_error(self) -> bool:
        return self in (Outcome.STOPS, Outcome.REFUSES_IMAGE, Outcome.CORRUPTS)

    @property
    def is_by_design(self) -> bool:
        return self in (Outcome.FILTERS_BOX, Outcome.HANDLES)


class Effect(NamedTuple):
    outcome: Outcome
    text: str = ""
    """What follows the trainer's name. Where it drops something, dsguard counts that and no text is needed."""


@dataclass(frozen=True)
class Target:
    title: str
    formats: tuple[str, ...]
    labels: Labels
    train_size: TrainSize
    effects: Mapping[str, Effect]
    """By `rule`, or more exactly by `rule:kind`, `format/rule` or `format/rule:kind`. `kind` covers `kind.x`."""
    counts_background: bool = False
    """Label 0 is the background, and `num_classes` includes it."""
    min_side: float = 0
    """It drops a box with a side under this, as given."""
    min_resized_side: float = 0
    """It drops a box with a side of at most this, at the training size."""
    min_image_side: int = 0
    max_boxes: int | None = None
    trains_on_crowds: bool = False
    drops_empty_images: bool = False
    ignores_difficult: bool = False
    needs_both_splits: bool = False
    """Its config must name a training split and a validation split."""

    def effect(self, dataset_format: str, rule: str, kind: str) -> Effect | None:
        cases = f"{rule}:{kind}", f"{rule}:{kind.partition('.')[0]}", rule
        keys = (key for case in cases for key in (f"{dataset_format}/{case}", case))
        return next((self.effects[key] for key in keys if key in self.effects), None)


def _stops(message: str, when: str = "") -> Effect:
    return Effect(Outcome.STOPS, f'stops with "{message}"{when}')


_DROPS_BOX, _REFUSES_IMAGE = Effect(Outcome.DROPS_BOX), Effect(Outcome.REFUSES_IMAGE)
_TRAINS = Effect(Outcome.PASSES, "trains on such a box as it is")
_CLIPS = Effect(Outcome.PASSES, "clips such a box")
_TURNS = Effect(Outcome.HANDLES, "turns the image as it was labelled")
_TURNS_WRONGLY = Effect(Outcome.CORRUPTS, "turns the image and not its boxes")
_NO_FILE = Effect(Outcome.STOPS, "stops when it reaches the image")
_NO_SCORE = Effect(Outcome.PASSES, "trains, and has nothing to score the model by")
_MISREADS_LIST = Effect(Outcome.PASSES, "may misread the names in such a file")
_BY_ID = Effect(Outcome.HANDLES, "makes labels from the ids, whatever their order")
_NOT_POSITIVE = "All bounding boxes should have positive height and width"
_NOT_UNIQUE = _stops("Annotation ids in … are not unique!")

_THROUGH_PYCOCOTOOLS = {
    "unreadable-file": Effect(Outcome.STOPS, "stops as it loads the labels"),
    "malformed-record": Effect(Outcome.STOPS, "stops at such a record, or misreads it"),
    "coco/nonstandard-syntax": Effect(Outcome.CORRUPTS, "refuses such a file, or misreads it"),
    "coco/nonstandard-syntax:mark": _stops("Unexpected UTF-8 BOM"),
    "nonstandard-syntax:image": Effect(Outcome.PASSES, "decodes such an image, with a warning at most"),
    "nonstandard-syntax:list": _MISREADS_LIST,
    "nonstandard-syntax:ignore": _TRAINS,
    "nonstandard-syntax:layout": Effect(Outcome.PASSES, "reads such a file"),
    "nonstandard-syntax:harmless": Effect(Outcome.PASSES, "reads such a file"),
    "coco/missing-field:area": _stops("KeyError: 'area'", " in evaluation"),
    "coco/missing-field:iscrowd": _stops("KeyError: 'iscrowd'", " in evaluation"),
    "unsafe-id:annotations": _stops("could not convert string to float", " in evaluation, unless they are digits"),
    "zero-annotation-id": Effect(Outcome.PASSES, "trains, and its evaluation scores this object as a miss"),
    "orphan-annotation": _DROPS_BOX,
    "coco/broken-path": _NO_FILE,
    "missing-label-file": Effect(Outcome.STOPS, "stops when it reaches the frame"),
    "missing-image": _NO_FILE,
    "corrupt-image": Effect(Outcome.STOPS, "stops when it reaches the image, or trains on what is left of it"),
    "empty-dataset": Effect(Outcome.STOPS, "has nothing to learn from"),
    "empty-dataset:validation": _NO_SCORE,
}

TARGETS = {
    "torchvision": Target(
        "torchvision",
        ("coco",),
        Labels.RAW_ID,
        TrainSize(800, 1333),
        counts_background=True,
        trains_on_crowds=True,
        effects={
            **_THROUGH_PYCOCOTOOLS,
            "duplicate-id": Effect(Outcome.CORRUPTS, "gives one image another's box, with no error"),
            "unsafe-id:images": Effect(Outcome.STOPS, "stops with a KeyError, or finds no boxes for such an image"),
            "label-out-of-range:negative": Effect(
                Outcome.CORRUPTS, "ignores label -1 in its R-CNNs, and trains it as the last class in RetinaNet"
            ),
            "label-out-of-range:undeclared": Effect(Outcome.CORRUPTS, "trains the id as a class that has no name"),
            "label-out-of-range": _stops("Target … is out of bounds"),
            "background-label": Effect(Outcome.CORRUPTS, "trains such a box as background in its R-CNNs"),
            "class-order-mismatch:order": _BY_ID,
            "class-order-mismatch:absent": _BY_ID,
            "empty-box": _stops(_NOT_POSITIVE),
            "inverted-box": _stops(_NOT_POSITIVE),
            "degenerate-roi:collapses": _stops(_NOT_POSITIVE),
            "degenerate-roi": _TRAINS,
            "non-finite-box": Effect(Outcome.STOPS, "gets a NaN loss, or a segmentation fault in RoIAlign"),
            "box-outside-image": Effect(Outcome.CORRUPTS, "makes every anchor of the image positive, with no error"),
            "box-crosses-border": _TRAINS,
            "bad-polygon": Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks"),
            "bad-rle": Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks"),
            "exif-rotation:stored": Effect(Outcome.HANDLES, "leaves the image as it is stored, and as it was labelled"),
            "exif-rotation": Effect(Outcome.CORRUPTS, "does not turn the image, so its boxes are in the wrong place"),
            "unusual-image-mode:deep": Effect(Outcome.CORRUPTS, "clips the values at 255, so the image turns white"),
        },
    ),
    "detectron2": Target(
        "detectron2",
        ("coco", "voc"),
        Labels.SORTED_ID,
        TrainSize(800, 1333),
        drops_empty_images=True,
        effects={
            **_THROUGH_PYCOCOTOOLS,
            "duplicate-id:annotations": _NOT_UNIQUE,
            "nonstandard-syntax:ignore": _stops("… in COCO json file is not supported"),
            "label-out-of-range:undeclared": _stops("Encountered category_id=…"),
            "label-out-of-range": _stops("Got an invalid category_id=…", ", or a device-side assert"),
            "class-order-mismatch:order": _BY_ID,
            "empty-dataset": _stops("No valid data found in …"),
            "empty-box": _DROPS_BOX,
            "inverted-box": _DROPS_BOX,
            "box-outside-image": _DROPS_BOX,
            "box-crosses-border": _CLIPS,
            "degenerate-roi:collapses": _DROPS_BOX,
            "degenerate-roi": _TRAINS,
            "bad-polygon": _DROPS_BOX,
            "size-mismatch": _stops("Mismatched image shape"),
            "exif-rotation:stored": _stops("Mismatched image shape"),
            "exif-rotation": _TURNS,
        },
    ),
    "mmdet": Target(
        "MMDetection",
        ("coco", "voc"),
        Labels.DECLARED_ORDER,
        TrainSize(800, 1333),
        min_side=1,
        min_image_side=32,
        drops_empty_images=True,
        ignores_difficult=True,
        effects={
            **_THROUGH_PYCOCOTOOLS,
            "duplicate-id:annotations": _NOT_UNIQUE,
            "coco/missing-field:area": _stops("KeyError: 'area'"),
            "label-out-of-range:undeclared": _DROPS_BOX,
            "label-out-of-range:negative": _DROPS_BOX,
            "label-out-of-range": _stops("The `num_classes` … does not matches the length of `classes`"),
            "num-classes-mismatch": _stops("The `num_classes` … does not matches the length of `classes`"),
            "unlisted-class": Effect(Outcome.FILTERS_BOX),
            "nonstandard-syntax:ignore": Effect(Outcome.FILTERS_BOX),
            "empty-dataset": _stops("need at least one array to concatenate"),
            **dict.fromkeys(("empty-box", "inverted-box", "box-outside-image", "non-finite-box"), _DROPS_BOX),
            **dict.fromkeys(("voc/empty-box", "voc/inverted-box"), Effect(Outcome.CORRUPTS, "keeps such a box")),
            "voc/box-outside-image": Effect(Outcome.CORRUPTS, "clips such a box to nothing, and keeps it"),
            "voc/non-finite-box": _stops("cannot convert float NaN to integer"),
            "voc/degenerate-roi:dropped": Effect(
                Outcome.CORRUPTS, "cuts the numbers to integers, which empties the box"
            ),
            "degenerate-roi:collapses": _DROPS_BOX,
            "degenerate-roi:dropped": _DROPS_BOX,
            "degenerate-roi": _TRAINS,
            "bad-area:not-positive": _DROPS_BOX,
            "bad-polygon": Effect(Outcome.PASSES, "ignores the object, if it loads masks"),
            "bad-rle": Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks"),
            "voc-zero-based": Effect(Outcome.PASSES, "subtracts 1, and trains on a box that starts at -1"),
            "exif-rotation:stored": _TURNS_WRONGLY,
            "exif-rotation": _TURNS,
            "unusual-image-mode:deep": Effect(Outcome.PASSES, "keeps the top 8 bits, so 12-bit data turns black"),
            "extreme-image-size:dropped": Effect(Outcome.DROPS_IMAGE),
        },
    ),
    "ultralytics": Target(
        "Ultralytics",
        ("yolo",),
        Labels.DECLARED_ORDER,
        TrainSize(640, 640),
        min_resized_side=2,
        min_image_side=10,
        needs_both_splits=True,
        effects={
            "yolo/unreadable-file": _REFUSES_IMAGE,
            "yolo/malformed-record": _REFUSES_IMAGE,
            "yolo/nonstandard-syntax": _REFUSES_IMAGE,
            "nonstandard-syntax:mark": Effect(Outcome.HANDLES, "reads such a file"),
            "nonstandard-syntax:image": Effect(Outcome.PASSES, "decodes such an image, with a warning at most"),
            "nonstandard-syntax:list": _MISREADS_LIST,
            "nonstandard-syntax:config": Effect(Outcome.PASSES, "trains, with the wrong name for the class"),
            "bad-config": Effect(Outcome.STOPS, "stops before its first step, or finds no labels"),
            "bad-config:relative": Effect(Outcome.PASSES, "finds the data only from some working directories"),
            "yolo/broken-path": Effect(Outcome.STOPS, "does not find the images"),
            "empty-dataset": Effect(Outcome.STOPS, "has nothing to learn from"),
            "empty-dataset:validation": _NO_SCORE,
            "yolo/label-out-of-range": _REFUSES_IMAGE,
            "yolo/inverted-box": _REFUSES_IMAGE,
            "yolo/non-finite-box": _REFUSES_IMAGE,
            "yolo/bad-polygon": _REFUSES_IMAGE,
            "yolo/bad-keypoints": _REFUSES_IMAGE,
            "mixed-shapes:one-file": _REFUSES_IMAGE,
            "mixed-shapes": Effect(
                Outcome.PASSES, "throws every polygon away for detection, and stops for segmentation"
            ),
            "wrong-box-convention:beyond-limits": _REFUSES_IMAGE,
            "box-outside-image:beyond-limits": _REFUSES_IMAGE,
            "box-crosses-border:beyond-limits": _REFUSES_IMAGE,
            "empty-box:beyond-limits": _REFUSES_IMAGE,
            "box-crosses-border": _CLIPS,
            **dict.fromkeys(("empty-box", "inverted-box", "box-outside-image"), _DROPS_BOX),
            "degenerate-roi:collapses": _DROPS_BOX,
            "degenerate-roi:dropped": _DROPS_BOX,
            "degenerate-roi": _TRAINS,
            "duplicate-box": Effect(Outcome.FILTERS_BOX),
            "duplicate-box:near": _TRAINS,
            "missing-image": Effect(Outcome.DROPS_IMAGE),
            "corrupt-image": _REFUSES_IMAGE,
            "extreme-image-size:dropped": _REFUSES_IMAGE,
            "exif-rotation:stored": _TURNS_WRONGLY,
            "exif-rotation": _TURNS,
            "unusual-image-mode:deep": Effect(Outcome.PASSES, "keeps the top 8 bits, so 12-bit data turns black"),
        },
    ),
    "detr": Target(
        "DETR",
        ("coco",),
        Labels.RAW_ID,
        TrainSize(800, 1333),
        effects={
            **_THROUGH_PYCOCOTOOLS,
            "coco/missing-field:area": _stops("KeyError: 'area'"),
            "unsafe-id:images": _stops("too many dimensions 'str'"),
            "label-out-of-range:undeclared": Effect(Outcome.CORRUPTS, "trains the id as a class that has no name"),
            "label-out-of-range": Effect(
                Outcome.STOPS, "stops with an IndexError, or trains the label that equals num_labels as no object"
            ),
            "class-order-mismatch:order": _BY_ID,
            "class-order-mismatch:absent": _BY_ID,
            **dict.fromkeys(("empty-box", "inverted-box", "box-outside-image", "non-finite-box"), _DROPS_BOX),
            "box-crosses-border": _CLIPS,
            "degenerate-roi:collapses.float32": _DROPS_BOX,
            "degenerate-roi": _TRAINS,
            "bad-polygon": Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks"),
            "bad-rle": Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks"),
            "exif-rotation": Effect(Outcome.PASSES, "turns an image that it is given as a path, and no other"),
            "unusual-image-mode:alpha": Effect(Outcome.STOPS, "stops on a fourth channel, unless the loader drops it"),
        },
    ),
    "yolox": Target(
        "YOLOX",
        ("coco", "voc"),
        Labels.SORTED_ID,
        TrainSize(640, 640),
        min_resized_side=1,
        max_boxes=120,
        effects={
            **_THROUGH_PYCOCOTOOLS,
            "coco/missing-field:area": _stops("KeyError: 'area'"),
            "coco/missing-field:iscrowd": _stops("KeyError: 'iscrowd'"),
            "missing-field:info": Effect(Outcome.HANDLES, "removes info in any case"),
            "unsafe-id:images": Effect(Outcome.STOPS, "needs image ids that are integers"),
            "label-out-of-range": Effect(Outcome.STOPS, "stops with a ValueError or a device-side assert"),
            "class-order-mismatch:order": _BY_ID,
            **dict.fromkeys(("empty-box", "inverted-box", "box-outside-image"), _DROPS_BOX),
            "box-crosses-border": Effect(Outcome.PASSES, "clips such a box, and moves one that starts below 0"),
            "degenerate-roi:collapses": _DROPS_BOX,
            "degenerate-roi:dropped": _DROPS_BOX,
            "degenerate-roi": _TRAINS,
            "bad-area:not-positive": _DROPS_BOX,
            "too-many-boxes": Effect(Outcome.PASSES, "keeps the first 120 boxes of an image, or of a mosaic"),
            "missing-image": _stops("file named … not found"),
            "exif-rotation:stored": _TURNS_WRONGLY,
            "exif-rotation": _TURNS,
        },
    ),
}
