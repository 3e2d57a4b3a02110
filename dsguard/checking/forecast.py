"""What a trainer would do about each finding, and what it would be left to train on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.diagnostics import Diagnostic
from dsguard.core.report import Forecast
from dsguard.core.schemas import TableName
from dsguard.core.trainer import Effect, Outcome, Trainer
from dsguard.core.wording import counted
from dsguard.rules.context import Context
from dsguard.rules.head import head_of
from dsguard.rules.objects import too_many_boxes
from dsguard.rules.records import orphan_annotation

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
        files.add(each.file)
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


def forecast(context: Context, target: Trainer, effects: Iterable[tuple[Effect, Diagnostic]]) -> Forecast:
    """`effects` are the diagnostics that the target has a known answer to."""
    data, by_effect = context.data, dict[tuple[str, Outcome], list[Diagnostic]]()
    for effect, found in effects:
        by_effect.setdefault((found.case.name, effect.outcome), []).append(found)
    images = context.training_images.copy()
    boxes = ~data.is_region & (context.of_images(images) | (data.image_rows == NO_ROW))
    lost_images, lost_boxes = Counter[str](), Counter[str]()

    def drop_boxes(reason: str, dropped: BoolArray) -> None:
        lost_boxes[reason] += int((boxes & dropped).sum())
        boxes[dropped] = False

    def drop_images(reason: str, dropped: BoolArray) -> None:
        lost_images[reason] += int((images & dropped).sum())
        images[dropped] = False
        drop_boxes("image-dropped", context.of_images(dropped))

    for (name, outcome), found_all in by_effect.items():
        if outcome in _DROPS_IMAGE:
            drop_images(name, _touched(context, found_all).images)
    drop_boxes("crowd", data.is_crowd & (not target.trains_on_crowds))
    drop_boxes("unlisted-boxes", context.labelling.dropped)
    if context.format in target.drops_difficult_in:
        drop_boxes("difficult", columns.flags(pc.match_substring(data.annotations["extra"], '"difficult":true')))
    for (name, outcome), found_all in by_effect.items():
        if outcome in _DROPS_BOX:
            drop_boxes(name, _touched(context, found_all).annotations)
    drop_boxes(orphan_annotation.name, data.image_rows == NO_ROW)
    if target.drops_empty_images:
        drop_images("no-box-left", context.per_image(boxes) == 0)
    over_limit = np.maximum(context.per_image(boxes) - (target.max_boxes or len(boxes)), 0).sum()
    lost_boxes[too_many_boxes.name] += int(over_limit)

    return Forecast(
        name=target.name,
        splits=context.training_splits,
        num_classes=head_of(context).size,
        images=int(images.sum()),
        boxes=int(boxes.sum() - over_limit),
        dropped_images=dict(+lost_images),
        dropped_boxes=dict(+lost_boxes),
        stopped_by=list(dict.fromkeys(name for name, outcome in by_effect if outcome is Outcome.STOPS)),
    )
