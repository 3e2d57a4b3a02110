"""The effects that several trainers share."""

from dsguard.core.trainer import Effect, Effects, Outcome
from dsguard.rules import images, paths, records


def stops(message: str, when: str = "") -> Effect:
    return Effect(Outcome.STOPS, f'stops with "{message}"{when}')


DROPS_BOX = Effect(Outcome.DROPS_BOX)
TRAINS = Effect(Outcome.PASSES, "trains on such a box as it is")
CLIPS = Effect(Outcome.PASSES, "clips such a box")
ROTATES = Effect(Outcome.HANDLES, "rotates the image as it was labelled")
ROTATES_WRONGLY = Effect(Outcome.CORRUPTS, "rotates the image and not its boxes")
BY_ID = Effect(Outcome.HANDLES, "makes labels from the ids, whatever their order")
UNNAMED_CLASS = Effect(Outcome.CORRUPTS, "trains the id as a class that has no name")
WRONG_MASK = Effect(Outcome.STOPS, "stops or draws a wrong mask, if it loads masks")
TOP_8_BITS = Effect(Outcome.PASSES, "keeps the top 8 bits, so 12-bit data turns black")
NOT_UNIQUE = stops("Annotation ids in … are not unique!")
_NO_FILE = Effect(Outcome.STOPS, "stops when it reaches the image")

ANY_TRAINER: Effects = {
    records.ODD_IMAGE: Effect(Outcome.PASSES, "decodes such an image, with a warning at most"),
    records.ODD_LIST: Effect(Outcome.PASSES, "may misread the names in such a file"),
    records.empty_dataset: Effect(Outcome.STOPS, "has nothing to learn from"),
    records.EMPTY_VALIDATION: Effect(Outcome.PASSES, "trains, and has nothing to score the model by"),
}
PYCOCOTOOLS: Effects = {
    **ANY_TRAINER,
    records.unreadable_file: Effect(Outcome.STOPS, "stops as it loads the labels"),
    records.malformed_record: Effect(Outcome.STOPS, "stops at such a record, or misreads it"),
    records.IGNORE_KEY: TRAINS,
    **dict.fromkeys((records.RARELY_REFUSED, records.DECIMAL_IDS), Effect(Outcome.PASSES, "reads such a file")),
    records.TEXT_ANNOTATION_IDS: stops("could not convert string to float", " in evaluation, unless they are digits"),
    records.zero_annotation_id: Effect(Outcome.PASSES, "trains, and its evaluation scores this object as a miss"),
    records.orphan_annotation: DROPS_BOX,
    paths.missing_label_file: Effect(Outcome.STOPS, "stops when it reaches the frame"),
    images.missing_image: _NO_FILE,
    images.corrupt_image: Effect(Outcome.STOPS, "stops when it reaches the image, or trains on what is left of it"),
}
COCO_LOADER: Effects = {
    records.nonstandard_syntax: Effect(Outcome.CORRUPTS, "refuses such a file, or misreads it"),
    records.BYTE_ORDER_MARK: stops("Unexpected UTF-8 BOM"),
    records.NO_AREA: stops("KeyError: 'area'", " in evaluation"),
    records.NO_ISCROWD: stops("KeyError: 'iscrowd'", " in evaluation"),
    paths.broken_path: _NO_FILE,
}
