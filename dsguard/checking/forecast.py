"""What a trainer would do about each finding, and what it would be left to train on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.report import Forecast
from dsguard.core.schemas import TableName
from dsguard.core.task import Task
from dsguard.core.trainer import Effect, Outcome, Trainer
from dsguard.core.wording import counted, listed
from dsguard.rules.boxes import box_outside_image, empty_box, inverted_box
from dsguard.rules.configured import stock_note
from dsguard.rules.context import Context
from dsguard.rules.conventions import wrong_box_convention
from dsguard.rules.head import head_of
from dsguard.rules.images import size_mismatch
from dsguard.rules.objects import too_many_boxes
from dsguard.rules.records import NO_IMAGE_LEFT, duplicate_id, empty_dataset, labels_of, orphan_annotation

_DROPS_IMAGE = (Outcome.REFUSES_IMAGE, Outcome.DROPS_IMAGE)
_DROPS_BOX = (Outcome.DROPS_BOX, Outcome.FILTERS_BOX)


class _Touched(NamedTuple):
    images: BoolArray
    annotations: BoolArray


def _touched(context: Context, found: Iterable[Diagnostic]) -> _Touched:
    data = context.data
    rows = {name: np.zeros(len(data.table(name)), bool) for name in TableName}
    files = set()
    for each in found:
        files.add(each.file if each.affected is None else None)
        rows[each.table][each.affected_rows] = True
    files.discard(None)
    images, annotations = rows[TableName.IMAGES], rows[TableName.ANNOTATIONS]
    images[[context.label_file_rows[file] for file in files if file in context.label_file_rows]] = True
    return _Touched(images | (context.per_image(annotations) > 0), annotations)


def consequence(context: Context, target: Trainer, effect: Effect, found: Sequence[Diagnostic]) -> str:
    if effect.outcome not in (*_DROPS_IMAGE, *_DROPS_BOX):
        return f"{target.title} {effect.text}."
    images, annotations = _touched(context, found)
    if effect.outcome in _DROPS_BOX:
        boxes = counted(int(annotations.sum()), "{box|boxes}")
        return f"{target.title} {'leaves out' if effect.outcome.is_by_design else 'drops'} {_these(boxes)}."
    if not images.any():  # a config or a list
        return f"{target.title} stops before its first step."
    good = int((context.of_images(images) & ~annotations & context.objects).sum())
    dropped = counted(int(images.sum()), "{image|images}")
    boxes = f", with {'its' if images.sum() == 1 else 'their'} {counted(good, 'good {box|boxes}')}" if good else ""
    return f"{target.title} drops {_these(dropped)}{boxes}."


def _these(things: str) -> str:
    return f"this {things[2:]}" if things.startswith("1 ") else f"these {things}"


class _Tally:
    """What is left to train on, and why the rest is not."""

    def __init__(self, context: Context) -> None:
        data, self._context = context.data, context
        self.images = context.training_images.copy()
        self.boxes = ~data.is_region & (context.of_images(self.images) | (data.image_rows == NO_ROW))
        self.lost_images, self.lost_boxes = Counter[str](), Counter[str]()

    def drop_boxes(self, reason: str, dropped: BoolArray) -> None:
        self.lost_boxes[reason] += int((self.boxes & dropped).sum())
        self.boxes[dropped] = False

    def drop_images(self, reason: str, dropped: BoolArray) -> None:
        self.lost_images[reason] += int((self.images & dropped).sum())
        self.images[dropped] = False
        self.drop_boxes("image-dropped", self._context.of_images(dropped))


def _own_filters(context: Context, target: Trainer) -> dict[str, BoolArray]:
    data, labels = context.data, context.labelling.labels
    return {
        "crowd": data.is_crowd & (not target.trains_on_crowds),
        "unlisted-boxes": context.labelling.dropped | ~np.isin(labels, target.trained_labels or labels),
        "difficult": context.left_out_as_difficult,
    }


def _dropped_unjudged(context: Context, target: Trainer) -> BoolArray:
    """No rule judges a box in the wrong convention, or on an image of the wrong size. The trainer takes it as it is."""
    boxes, dropped = context.data.boxes, np.zeros(len(context.kept), bool)
    if not target.trusts_declared_size and context.wrong_size.any():
        sizes = context.data.image_sizes("actual")
        boxes = context.data.with_image_sizes(*sizes).boxes
    for case, rows in ((empty_box, boxes.empty), (inverted_box, boxes.inverted), (box_outside_image, boxes.outside)):
        dropped |= rows & bool((effect := context.effect(case)) and effect.outcome is Outcome.DROPS_BOX)
    return dropped | (np.minimum(boxes.stated_width, boxes.stated_height) < (target.min_side or -np.inf))


def _images_with_few_keypoints(context: Context, target: Trainer) -> BoolArray:
    has_keypoints = columns.integers(context.data.annotations["keypoint_numbers"]) > 0
    is_valid = has_keypoints & ~columns.present(context.data.annotations["keypoint_defect"])
    labelled = np.zeros(len(context.data.images), int)
    for row, numbers in context.details(is_valid & context.of_images(context.training_images), "keypoints").items():
        labelled[context.data.image_rows[row]] += sum(visibility > 0 for visibility in numbers[2::3])
    is_few: BoolArray = (labelled < target.min_keypoints) & (context.per_image(has_keypoints & ~is_valid) == 0)
    return is_few


def forecast(context: Context, target: Trainer, effects: Iterable[tuple[Effect, Diagnostic]]) -> Forecast:
    """`effects` are the diagnostics that the target has a known answer to."""
    by_effect, tally = dict[tuple[str, Effect], list[Diagnostic]](), _Tally(context)
    for effect, found in effects:
        by_effect.setdefault((found.case.name, effect), []).append(found)

    def touched(*outcomes: Outcome) -> list[tuple[str, Effect, _Touched]]:
        return [(*key, _touched(context, found)) for key, found in by_effect.items() if key[1].outcome in outcomes]

    def rules_with(outcome: Outcome) -> list[str]:
        return list(dict.fromkeys(name for name, effect in by_effect if effect.outcome is outcome))

    for name, _, rows in touched(*_DROPS_IMAGE):
        tally.drop_images(name, rows.images)
    if target.trusts_declared_size and target.min_image_side:
        tally.drop_images(size_mismatch.name, np.minimum(*context.data.image_sizes("declared")) < target.min_image_side)
    for name, _, rows in touched(Outcome.MISSES_LABELS):
        tally.drop_boxes(name, context.of_images(rows.images))
    for reason, dropped in _own_filters(context, target).items():
        tally.drop_boxes(reason, dropped)
    early = np.zeros(len(tally.boxes), bool)
    for name, effect, rows in touched(*_DROPS_BOX):
        tally.drop_boxes(name, rows.annotations)
        early |= rows.annotations & effect.is_early
    tally.drop_boxes("small", context.ignored_as_small)
    if context.misreadings or context.wrong_size.any():
        dropped = _dropped_unjudged(context, target)
        tally.drop_boxes(wrong_box_convention.name, dropped & ~context.boxes.known)
        tally.drop_boxes(size_mismatch.name, dropped & context.of_images(context.wrong_size))
    tally.drop_boxes(orphan_annotation.name, context.data.image_rows == NO_ROW)
    tally.drop_images(duplicate_id.name, context.first_with_same_id(TableName.IMAGES) != NO_ROW)
    is_empty = context.per_image(context.keeps_its_image & ~early) == 0
    tally.drop_images("no-box-left", is_empty & target.drops_empty_images)
    if target.min_keypoints and context.task is Task.KEYPOINTS:
        tally.drop_images("few-keypoints", _images_with_few_keypoints(context, target))
    over_limit = np.maximum(context.per_image(tally.boxes) - (target.max_boxes or len(tally.boxes)), 0).sum()
    tally.lost_boxes[too_many_boxes.name] += int(over_limit)

    stopped_by = rules_with(Outcome.STOPS)
    return Forecast(
        name=target.name,
        splits=context.training_splits,
        num_classes=1 if target.has_one_class else head_of(context).size,
        images=int(tally.images.sum()),
        boxes=int(tally.boxes.sum() - over_limit),
        dropped_images=dict(+tally.lost_images),
        dropped_boxes=dict(+tally.lost_boxes),
        stopped_by=stopped_by,
        may_stop_on=[name for name in rules_with(Outcome.MAY_STOP) if name not in stopped_by],
    )


def nothing_left(context: Context, outlook: Forecast | None) -> Diagnostics:
    """The labels have boxes, and the target would train on none of them."""
    if outlook is None or outlook.boxes or outlook.stopped_by:
        return
    case = empty_dataset if outlook.images else NO_IMAGE_LEFT
    classes = context.config and context.config.classes
    if context.options.classes.listed and not (context.labelling.labels != NO_ROW).any():
        wanted, present = listed(context.labelling.names), listed(context.data.class_names)
        message = f"no box is of the listed classes ({wanted}): the labels have {present}"
        hint = "List the classes as the labels spell them."
        if classes:
            hint = f"Set {classes.key} to the classes as the labels spell them."
            yield context.at_config(classes.fault(case, f"{stock_note(classes)}{message}", hint))
        else:
            yield case.in_file(message, labels_of(context.data), key="forecast", hint=hint)
        return
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in outlook.dropped_boxes.items())
    hint = "Mend what makes the trainer drop them."
    yield case.in_file(f"every training box is dropped: {reasons}", labels_of(context.data), key="forecast", hint=hint)
