"""Whether the labels hold what the task needs, in a form that its trainer takes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.report import Severity
from dsguard.core.roles import Role
from dsguard.core.schemas import MaskType, TableName
from dsguard.core.task import Task
from dsguard.core.trainer_config import Setting
from dsguard.core.wording import counted, listed, place_text
from dsguard.rules.context import Context, rule
from dsguard.rules.placeholders import states_3d_box
from dsguard.rules.records import labels_of

COCO_KEYPOINTS = 17
_NEEDS = {Task.SEGMENT: "mask", Task.KEYPOINTS: "keypoints", Task.OBB: "rotation or outline", Task.BOXES_3D: "3D box"}


def _has_shape(context: Context, task: Task) -> BoolArray:
    data, annotations = context.data, context.data.annotations
    if task is Task.KEYPOINTS:
        return (columns.integers(annotations["keypoint_numbers"]) > 0) | columns.present(annotations["keypoint_defect"])
    if task is Task.BOXES_3D:
        return states_3d_box(data)
    # An upright box among rotated ones states no rotation.
    return data.has_mask | (task is Task.OBB and data.is_rotated.any())


def _at(context: Context, setting: Setting[Any] | None, case: Case[Context], message: str, hint: str) -> Diagnostic:
    """At the config's line if there is one, and else at the labels."""
    if setting:
        return context.at_config(setting.fault(case, message, hint))
    return case.in_file(message, labels_of(context.data), key=f"{context.task} {case.description}", hint=hint)


def _first_place(context: Context, rows: BoolArray) -> str:
    [(file, line, pointer, _)] = context.data.locations(TableName.ANNOTATIONS, np.flatnonzero(rows)[:1])
    return place_text(file, line, pointer)


@rule("task-mismatch", Severity.ERROR, "{misfit|misfits} between the labels and the task", identity_has_file=False)
def task_mismatch(context: Context) -> Diagnostics:
    """The labels lack what `--task` or the trainer's config needs: masks, keypoints, oriented boxes or 3D boxes. Or
    they have it in a form that the config refuses: RLE for polygons, or another number of keypoints than the head or
    the evaluator's sigmas have. With no target, a COCO keypoint count other than 17 is a warning.

    The trainer stops on its first batch, or in its first evaluation.

    Fix: Export the labels with what the task needs, or train the task that they are for.
    """
    task, data = context.task, context.data
    if task is None or task is Task.DETECT:
        return
    used = context.training_images | context.images_with_role(Role.VALIDATION)
    judged = context.objects & context.of_images(used) & ~columns.flags(data.annotations["malformed"])
    has_shape = _has_shape(context, task)
    yield from _lacking(context, task, judged & ~has_shape, judged)
    if task is Task.SEGMENT:
        yield from _refused_rle(context, judged)
    if task is Task.KEYPOINTS:
        yield from _keypoint_counts(context, judged & has_shape)


NO_SHAPES = task_mismatch.case("no object has it")
RLE_REFUSED = task_mismatch.case("RLE for polygons")
OTHER_KEYPOINT_COUNT = task_mismatch.case("the head's keypoints")
NO_SIGMAS = task_mismatch.case("the evaluator's sigmas", severity=Severity.WARNING)
NO_KEYPOINT_SHAPE = task_mismatch.case("no kpt_shape")


def _lacking(context: Context, task: Task, lacks: BoolArray, judged: BoolArray) -> Iterator[Diagnostic]:
    needed, setting = _NEEDS[task], context.config.task if context.config else None
    members = {name: context.data.rows_of_split(name) for name in context.data.splits}
    members = {name: own[judged[own]] for name, own in members.items()}
    if bare := {name: own for name, own in members.items() if len(own) and lacks[own].all()}:
        rows = columns.chosen(np.concatenate(list(bare.values())), len(judged))
        objects = counted(int(rows.sum()), "{object|objects}")
        splits = listed(list(bare))
        message = (
            f"the task is {task}, and the {objects} of {splits} {'has' if rows.sum() == 1 else 'have'} no {needed}"
        )
        hint = f"Export the labels with each object's {needed}, or train a detector."
        yield _at(context, setting, NO_SHAPES, message, hint)
        lacks = lacks & ~rows
    hint = f"Give it its {needed}, or remove it."
    yield task_mismatch.annotations(lacks & ~context.boxes.empty, f"{{who}} has no {needed}", hint=hint)


def _refused_rle(context: Context, judged: BoolArray) -> Iterator[Diagnostic]:
    is_rle = columns.integers(context.data.annotations["mask_type"]) == MaskType.RLE
    rows = judged & is_rle & context.of_images(context.training_images)
    if context.target and context.target.needs_polygons and rows.any():
        setting, masks = (
            context.config.mask_format if context.config else None,
            counted(int(rows.sum()), "training {mask is|masks are}"),
        )
        message = f"the trainer takes polygons, and {masks} RLE, first at {_first_place(context, rows)}"
        remedy = f"Set {setting.key} to {setting.value}" if setting else "Set the trainer's mask format to bitmasks"
        yield _at(context, setting, RLE_REFUSED, message, f"{remedy}.").affecting(TableName.ANNOTATIONS, rows)


def _keypoint_counts(context: Context, judged: BoolArray) -> Iterator[Diagnostic]:
    data, config, target = context.data, context.config, context.target
    numbers = columns.integers(data.annotations["keypoint_numbers"])
    declared = columns.lookup(columns.integers(data.categories["keypoint_count"]), data.category_rows, NO_ROW)
    is_valid = (
        judged & ~columns.present(data.annotations["keypoint_defect"]) & ((declared < 0) | (declared * 3 == numbers))
    )
    counts = np.unique(numbers[is_valid] // 3).tolist()
    have, head = f"the labels have {' or '.join(map(str, counts))}", config and config.keypoints
    if head and counts and counts != [head.value]:
        hint = f"Set it to {counts[0]}." if len(counts) == 1 else "Give every class as many keypoints."
        yield _at(context, head, OTHER_KEYPOINT_COUNT, f"{head.key} is {head.value}, and {have}", hint)
    sigmas = config.sigmas if config else None
    count = sigmas.value if sigmas else COCO_KEYPOINTS
    if counts and counts != [count] and (target.needs_sigmas if target else context.format.links_by_id):
        message = f"evaluation has sigmas for {count} keypoints, and {have}"
        hint = f"Give {sigmas.key if sigmas else 'the evaluator'} one OKS sigma for each keypoint."
        yield _at(context, sigmas, NO_SIGMAS, message, hint)
