"""The effects that several trainers share."""

from msgspec.structs import replace

from dsguard.core.diagnostics import Diagnostics
from dsguard.core.trainer import Effect, Effects, Outcome
from dsguard.formats.voc import VOC, strictness
from dsguard.rules import boxes, configured, images, labels, masks, paths, records, tasks
from dsguard.rules.context import Context


def stops(message: str, when: str = "") -> Effect:
    return Effect(Outcome.STOPS, f'stops with "{message}"{when}')


def may_stop(text: str) -> Effect:
    return Effect(Outcome.MAY_STOP, text)


def only_in_evaluation(effect: Effect) -> Effect:
    return Effect(Outcome.PASSES, "trains on it, and would stop if this split were evaluated", effect)


def small_head(one_short: Effect, too_small: Effect) -> Effects:
    """For the label that equals num_classes, and for a larger one."""
    unscored = Effect(Outcome.CORRUPTS, "can never predict the class of such a box")
    return {
        **dict.fromkeys((labels.ONE_PAST_THE_HEAD, labels.HEAD_ONE_SHORT), replace(one_short, in_evaluation=unscored)),
        **dict.fromkeys((labels.label_out_of_range, labels.HEAD_TOO_SMALL), replace(too_small, in_evaluation=unscored)),
    }


def check_devkit_files(context: Context) -> Diagnostics:
    if context.format is VOC:
        yield from strictness.check_image_names(context)
        yield from strictness.check_evaluated_files(context)


DROPS_BOX = Effect(Outcome.DROPS_BOX)
TRAINS = Effect(Outcome.PASSES, "trains on such a box as it is")
CLIPS = Effect(Outcome.PASSES, "clips such a box")
READS = Effect(Outcome.PASSES, "reads such a file")
ROTATES = Effect(Outcome.HANDLES, "rotates the image as it was labelled")
ROTATES_WRONGLY = Effect(Outcome.CORRUPTS, "rotates the image and not its boxes")
DOES_NOT_ROTATE = Effect(Outcome.CORRUPTS, "does not rotate the image, so its boxes are in the wrong place")
LEAVES_AS_STORED = Effect(Outcome.HANDLES, "leaves the image as it is stored, and as it was labelled")
BY_ID = Effect(Outcome.HANDLES, "makes labels from the ids, whatever their order")
UNNAMED_CLASS = Effect(Outcome.CORRUPTS, "trains the id as a class that has no name")
AS_BACKGROUND = Effect(Outcome.CORRUPTS, "trains that class as background, with no error")
NO_MASKS_READ = Effect(Outcome.PASSES, "does not use masks for detection")
WRONG_MASK = may_stop("stops, or draws a wrong mask")
TOP_8_BITS = Effect(Outcome.PASSES, "keeps the top 8 bits, so 12-bit data turns black")
TURNS_WHITE = Effect(Outcome.CORRUPTS, "clips the values at 255, so the image turns white")
TRAINS_ON_REST = Effect(Outcome.CORRUPTS, "trains on what is left of the image, with grey for the rest")
NOT_UNIQUE = stops("Annotation ids in … are not unique!")
INFINITE = may_stop("clips or drops such a box, and stops on a number beyond float64")
NO_FILE = Effect(Outcome.STOPS, "stops when it reaches the image")
AT_RECORD = Effect(Outcome.STOPS, "stops at such a record")
NO_AREA = stops("KeyError: 'area'")

ANY_TRAINER: Effects = {
    records.ODD_IMAGE: Effect(Outcome.PASSES, "decodes such an image, with a warning at most"),
    records.ODD_LIST: Effect(Outcome.PASSES, "may misread the names in such a file"),
    records.DEAD_LINK: Effect(Outcome.PASSES, "never sees what such a link should lead to"),
    records.empty_dataset: Effect(Outcome.CORRUPTS, "has nothing to learn from"),
    records.NO_IMAGE_LEFT: Effect(Outcome.STOPS, "has no image to train on"),
    records.NO_VALIDATION_IMAGES: Effect(Outcome.STOPS, "has no image to evaluate"),
    records.EMPTY_VALIDATION: Effect(Outcome.PASSES, "trains, and has nothing to score the model by"),
    configured.NO_SUCH_PATH: Effect(Outcome.STOPS, "does not find the files"),
    configured.OTHER_DATA: Effect(Outcome.PASSES, "reads what the config names, and not what was checked"),
    tasks.task_mismatch: Effect(Outcome.STOPS, "stops when it reaches such labels"),
}
PYCOCOTOOLS: Effects = {
    **ANY_TRAINER,
    records.unreadable_file: Effect(Outcome.STOPS, "stops as it loads the labels"),
    records.malformed_record: may_stop("stops at such a record, or misreads it"),
    **dict.fromkeys((records.LACKS_FIELD, records.NO_ID), AT_RECORD),
    records.IGNORE_KEY: Effect(Outcome.CORRUPTS, "trains on such a box as an object"),
    **dict.fromkeys((records.RARELY_REFUSED, records.DECIMAL_IDS), READS),
    records.duplicate_id: may_stop("keeps one class for the id, and may stop in evaluation"),
    records.REPEATED_IMAGE_ID: Effect(Outcome.CORRUPTS, "keeps one image for the id, and gives it the boxes of all"),
    records.REPEATED_ANNOTATION_ID: Effect(Outcome.CORRUPTS, "gives one image another's box, with no error"),
    records.REFUSED_XML: may_stop("stops at such a file, or finds no objects in it"),
    records.unsafe_id: may_stop("stops on some such ids, and confuses others"),
    records.LARGE_IDS: Effect(Outcome.PASSES, "trains, and its evaluation may confuse such ids"),
    records.zero_annotation_id: Effect(Outcome.PASSES, "trains, and its evaluation scores this object as a miss"),
    records.orphan_annotation: DROPS_BOX,
    paths.missing_label_file: Effect(Outcome.STOPS, "stops when it reaches the frame"),
    images.missing_image: NO_FILE,
    images.corrupt_image: NO_FILE,
    images.DAMAGED_JPEG: may_stop("stops when it reaches the image, or trains on what is left of it"),
    **dict.fromkeys((masks.bad_polygon, masks.bad_rle), NO_MASKS_READ),
}
COCO_LOADER: Effects = {
    records.nonstandard_syntax: may_stop("refuses such a file, or misreads it"),
    records.BYTE_ORDER_MARK: stops("Unexpected UTF-8 BOM"),
    records.NOT_UTF8: Effect(Outcome.STOPS, "stops as it loads the labels, where Python's default encoding is UTF-8"),
    records.NO_AREA: only_in_evaluation(stops("KeyError: 'area'", " in evaluation")),
    records.NO_ISCROWD: only_in_evaluation(stops("KeyError: 'iscrowd'", " in evaluation")),
    records.TEXT_ANNOTATION_IDS: only_in_evaluation(may_stop("stops in evaluation, unless they are digits")),
    paths.broken_path: NO_FILE,
}
VOC_LOADER: Effects = {
    records.nonstandard_syntax: may_stop("refuses such a file, or misreads it"),
    records.ODD_LIST: may_stop("may misread the names in such a file"),
    records.NOT_UTF8: may_stop("refuses most such files"),
    paths.NOT_JPG: NO_FILE,
}
DEVKIT_EVALUATOR: Effects = {
    records.NO_VOC_FIELD: stops("'NoneType' object has no attribute 'text'", " in evaluation"),
    records.DECIMAL_PIXELS: stops("invalid literal for int()", " in evaluation"),
}
DETR_LOADER: Effects = {
    **dict.fromkeys((boxes.empty_box, boxes.inverted_box, boxes.box_outside_image, boxes.NAN_BOX), DROPS_BOX),
    boxes.COLLAPSES_IN_FLOAT32: DROPS_BOX,
    boxes.non_finite_box: INFINITE,
    boxes.box_crosses_border: CLIPS,
    boxes.degenerate_roi: TRAINS,
    records.TEXT_IMAGE_IDS: stops("too many dimensions 'str'"),
}
"""The first DETR's, which its descendants have copied."""
