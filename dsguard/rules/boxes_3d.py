"""Each 3D box: by itself, and against its 2D box."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes_3d import wrapped
from dsguard.core.columns import BoolArray, Floats
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.difficulty import HARD
from dsguard.core.edits import Fix, SetBox
from dsguard.core.report import Severity
from dsguard.core.schemas import LOCATION_3D, SIZE_3D, TableName
from dsguard.core.task import Task
from dsguard.core.wording import counted, listed, literal
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.projection import Comparison, missing_their_2d_boxes

_SIZE, LOCATION = "{height_3d} x {width_3d} x {length_3d}", "({x_3d}, {y_3d}, {z_3d})"
_IDENTITY = identity.record, identity.numbers(*SIZE_3D, *LOCATION_3D, "rotation_y")
_SMALLEST = 0.01  # metres
_FULL_TURN = 6.3  # 2π, as files round it. Tools that count angles from 0 do no harm
# KITTI measures alpha from the lidar and not from the camera, so the two differ more for a near box.
_ALPHA_SLACK, _SENSORS_APART = 0.15, 1  # radians, metres
_LONG_CLASSES, _SHORTEST = ("car", "van"), 0.8
_LOW_CLASSES, _TALLEST = ("car", "pedestrian"), 3.5  # metres
PROJECTING = "Project the 3D boxes into the image, as fix --unsafe does."
_METRES = "Write sizes and locations in metres."
_CAMERA_FRAME = "Give the centre of the box's floor in the camera's frame: x right, y down and z ahead."


def _faults_in_the_numbers(context: Context) -> Iterator[tuple[BoolArray, str, str]]:
    """The rows, the message and the hint of each. A box with one of these cannot be judged any further."""
    annotations, boxes, limits = context.data.annotations, context.scene.boxes, context.thresholds(bad_3d_box)
    is_stated = {name: columns.present(annotations[name]) for name in (*SIZE_3D, *LOCATION_3D, "rotation_y", "alpha")}
    values = {name: columns.floats(annotations[name]) for name in is_stated}
    for name in values:
        is_finite = np.isfinite(values[name].astype(np.float32))
        hint = "Look for a division by zero in the script that wrote it."
        yield is_stated[name] & ~is_finite, f"has {{{name}}} for its {name.removesuffix('_3d')}", hint
    hint = "Give it a whole 3D box, or placeholders in all seven fields."
    yield ~is_stated[SIZE_3D[0]], "has a location and no size", hint
    yield boxes.size.min(axis=1) <= 0, f"has no volume: its size is {_SIZE}", hint
    is_nowhere = ~is_stated[LOCATION_3D[0]] | (boxes.location == 0).all(axis=1) | (boxes.location == -1).all(axis=1)
    yield is_nowhere, "has a size and no location", hint
    yield ~is_stated["rotation_y"], "has a 3D box and no rotation_y", hint
    longest = boxes.size.max(axis=1)
    is_off_scale = (longest > limits["max-size"]) | (longest < _SMALLEST) | _is_giant(context)
    yield is_off_scale, f"is {_SIZE}, which cannot be in metres", _METRES
    yield boxes.distance > limits["max-distance"], f"is at {LOCATION}, which cannot be in metres", _METRES
    for name in ("rotation_y", "alpha"):
        message = f"has {{{name}}} for its {name}, which cannot be in radians"
        yield np.abs(values[name]) > _FULL_TURN, message, "Write angles in radians, from -π to π."


def _is_of(context: Context, names: Collection[str]) -> BoolArray:
    is_named = np.array([name.lower() in names for name in context.data.class_names], bool)
    return columns.lookup(is_named, context.data.class_rows, False)


def _is_giant(context: Context) -> BoolArray:
    """Boxes in feet project just as well, so only the usual size of cars and people gives them away."""
    size, is_known = context.scene.boxes.size, _is_of(context, _LOW_CLASSES) & context.scene.is_solid
    # A car whose length stands in the place of its height is as tall, and has only that one long side.
    is_giant: BoolArray = (
        is_known & (size[:, 0] > _TALLEST) & (~_is_of(context, _LONG_CLASSES) | (size[:, 2] > size[:, 0]))
    )
    return is_giant & bool(is_giant.sum() > 0.8 * is_known.sum())


def _with_sound_numbers(context: Context) -> BoolArray:
    is_faulty: BoolArray = np.logical_or.reduce([rows for rows, _, _ in _faults_in_the_numbers(context)])
    return context.scene.judged & ~is_faulty


def _tolerance(context: Context) -> float:
    return context.thresholds(projection_mismatch)["tolerance"]


def _mismatched(context: Context) -> BoolArray:
    among = _with_sound_numbers(context) & context.boxes.usable & ~context.scene.is_behind
    return missing_their_2d_boxes(context.scene, among, _tolerance(context))


def believably_placed(context: Context) -> BoolArray:
    """The 3D boxes that neither their numbers nor their 2D boxes speak against."""
    return _with_sound_numbers(context) & ~_mismatched(context) & ~(context.scene.is_behind & context.boxes.usable)


def _cause(context: Context, rows: BoolArray) -> Callable[[int], str]:
    """The end of the message of a box that misses its 2D box. It is worked out only if one is shown."""

    @cache
    @np.errstate(all="ignore")
    def causes() -> dict[int, str]:
        chosen = np.flatnonzero(rows & context.scene.is_projectable)
        return Comparison(context.scene, chosen, _tolerance(context)).causes() if len(chosen) else {}

    return lambda row: f". It fits if {causes()[row]}" if row in causes() else ""


@rule(
    "bad-3d-box",
    Severity.WARNING,
    "{fault|faults} in 3D boxes",
    thresholds={"max-size": 60, "max-distance": 500},
    identity=_IDENTITY,
    error_for=Task.BOXES_3D,
    recheck_on_write=True,
)
def bad_3d_box(context: Context) -> Diagnostics:
    """A 3D box is not finite, has no volume, is not in metres and radians, is behind the camera though it has a 2D box,
    is a car that is shorter than it is wide or high, or has an `alpha` that disagrees with its `rotation_y`. With
    `--task 3d` it is an error, and so is a near box in plain sight that holds no point. Placeholders are fine.

    The loss turns to NaN, or the model learns sizes, places and headings that the objects do not have.

    Fix: Correct the script that wrote the 3D fields.
    """
    scene = context.scene
    if scene.has_one_box_for_all and scene.is_trained:
        objects = counted(int(scene.stating.sum()), "objects")
        message = f"all {objects} have the same 3D box, which is a placeholder: {_SIZE} at {LOCATION}"
        first = np.flatnonzero(scene.stating)[:1]
        yield bad_3d_box.in_rows(TableName.ANNOTATIONS, first, message, affected=scene.stating)
    if not scene.judged.any():
        return
    left = scene.judged
    for rows, message, hint in _faults_in_the_numbers(context):
        yield bad_3d_box.annotations(left & rows, f"{{who}} {message}", hint=hint)
        left = left & ~rows

    # A lidar's labels lie all round it, and have no 2D boxes.
    behind, mismatched = left & scene.is_behind & context.boxes.usable, _mismatched(context)
    message, values = f"{{who}} at {LOCATION} is behind the camera{{cause}}", {"cause": _cause(context, behind)}
    yield bad_3d_box.annotations(behind, message, hint=_CAMERA_FRAME, values=values)
    left = left & ~behind

    stubby = left & ~mismatched & _is_stubby_car(context)
    message = f"{{who}} is {_SIZE}, so its length is not its longest side"
    yield bad_3d_box.annotations(stubby, message, hint="Write the size as height, width and length, in that order.")
    yield _wrong_alpha(context, left & ~stubby, mismatched)


def _is_stubby_car(context: Context) -> BoolArray:
    size = context.scene.boxes.size
    is_stubby: BoolArray = size[:, 2] < _SHORTEST * size[:, :2].max(axis=1)
    return _is_of(context, _LONG_CLASSES) & is_stubby


def _wrong_alpha(context: Context, among: BoolArray, mismatched: BoolArray) -> Diagnostic:
    scene, alpha = context.scene, columns.floats(context.data.annotations["alpha"])
    boxes, expected = scene.boxes, scene.boxes.observation_angle
    error = wrapped(alpha - expected)
    # Behind the camera, KITTI's own alpha is half a turn out.
    is_wrong = among & (boxes.location[:, 2] > 0) & (np.abs(error) > _ALPHA_SLACK + _SENSORS_APART / boxes.distance)
    is_wrong &= ~_is_filled_in(context, alpha)
    # A box in the wrong place has the wrong alpha too. That is news only if turning it would bring it back.
    if len(rows := np.flatnonzero(is_wrong & mismatched)):
        turned = replace(boxes, rotation=boxes.rotation + error)[rows]
        is_wrong[rows] = Comparison(scene, rows, _tolerance(context)).fits_with(turned)
    message = "{who} has alpha {alpha}, where rotation_y {rotation_y} at its location gives {expected}"
    hint = "Make alpha equal rotation_y - atan2(x, z), or write -10 where it is not known."
    return bad_3d_box.annotations(is_wrong, message, hint=hint, values={"expected": expected.round(2)})


def _is_filled_in(context: Context, alpha: Floats) -> BoolArray:
    """Tools that do not work alpha out write 0 or -1 for every object."""
    judged = context.scene.judged
    is_blank = np.isin(alpha, (0, -1)) & judged
    blank, total = context.per_image(is_blank), context.per_image(judged)
    return is_blank & context.of_images((blank == total) & (blank[blank == total].sum() > 1))


@rule(
    "projection-mismatch",
    Severity.WARNING,
    "{mismatch|mismatches} between 3D and 2D boxes",
    thresholds={"tolerance": 0.1},
    identity=_IDENTITY,
    error_for=Task.BOXES_3D,
    recheck_on_write=True,
)
def projection_mismatch(context: Context) -> Diagnostics:
    """A 3D box, projected through its frame's calibration, does not lie on its 2D box. An edge may be off by a few
    pixels and `tolerance` times the box's side, and by more for people and at the image's border. With `--task 3d` it
    is an error. One 2D box for every object, such as `0 0 50 50`, makes one finding.

    One of the two boxes, or the calibration, is wrong, and the model learns objects where there are none.

    Fix: Check the calibration, and that a row has height, width and length, then its floor's centre from the camera.
    """
    if context.lacks_2d_box.any():
        is_low, has_area = context.boxes.stated_height < HARD.min_height, ~context.data.boxes.empty
        yield from all_placeholders(context, ONE_LOW_BOX, has_area & is_low)
        yield from all_placeholders(context, ONE_BOX, has_area & ~is_low)
    if not context.scene.is_projectable.any():
        return
    mismatched = _mismatched(context)

    def projected(row: int) -> str:
        return "({:.0f}, {:.0f})-({:.0f}, {:.0f})".format(*context.scene.projected[row])

    message = "{who} is at {box}, and its 3D box projects to {projected}{cause}"
    values = {"projected": projected, "cause": _cause(context, mismatched)}
    yield projection_mismatch.annotations(mismatched, message, values=values)


def projections(context: Context) -> Floats:
    """The 2D box of each sound 3D box that is in view, or NaN."""
    return np.where(believably_placed(context)[:, None], context.scene.in_image, np.nan)


def project(context: Context, found: Diagnostic) -> Fix | None:
    corners = projections(context)
    rows = [row for row in found.affected_rows.tolist() if not np.isnan(corners[row, 0])]
    # A placeholder with an area that was left among real boxes would pass for one of them.
    if not rows or (len(rows) < len(found.affected_rows) and found.case.rule is projection_mismatch):
        return None

    def edits(row: int) -> list[SetBox]:
        return [SetBox(each, tuple(corners[each].tolist())) for each in ([row] if found.affected is None else rows)]

    return Fix("projected from the 3D box", edits, is_safe=False)


ONE_LOW_BOX = projection_mismatch.case("one 2D box for all, too low to be evaluated", fix=project)
ONE_BOX = projection_mismatch.case("one 2D box for all", fix=project, error_for=None)


def all_placeholders(context: Context, case: Case[Context], among: BoolArray) -> Iterator[Diagnostic]:
    """One finding for the objects of the splits that have no real 2D box."""
    lacking = context.lacks_2d_box & context.kept & among
    if not len(rows := np.flatnonzero(lacking)):
        return
    has_some = context.per_image(lacking) > 0
    splits = literal(listed([name for name, images in context.data.splits.items() if has_some[images].any()]))
    outcome = f"ignores objects under {HARD.min_height} px high, so it will give AP 0 there"
    outcome = "will grade them all alike, and give AP 0 in 2D" if case is ONE_BOX else outcome
    message = f"every 2D box of {splits} ({len(rows):,}) is a placeholder such as {{box}}. KITTI's evaluation {outcome}"
    found = case.in_rows(TableName.ANNOTATIONS, rows[:1], message, affected=lacking)
    otherwise = "Write the 2D boxes. To project them takes sound 3D boxes in view, the calibration and the images."
    yield replace(found, hint=PROJECTING if project(context, found) else otherwise)
