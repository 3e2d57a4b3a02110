"""Whether a record's numbers mean what its format says: the box layout, `area`, VOC's origin and KITTI's ranges."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from dsguard.core import columns
from dsguard.core.boxes import XYXY
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import CountFromOne, FillField, Fix, SetBox
from dsguard.core.report import Severity
from dsguard.core.schemas import MASK_EXTENT, TableName
from dsguard.core.wording import counted
from dsguard.rules import identity
from dsguard.rules.boxes import BEYOND_LIMITS
from dsguard.rules.context import Context, rule
from dsguard.rules.misreading import corrected_corners


def _convert_boxes(context: Context, found: Diagnostic) -> Fix | None:
    misreading = context.misreadings_by_first_row[found.rows[0]]
    corners, was_in_pixels = corrected_corners(context.data, misreading), misreading.is_in_pixels
    if np.isnan(corners).any():  # it takes the images' sizes
        return None

    def edits(row: int) -> Iterator[SetBox]:
        pairs = zip(misreading.rows.tolist(), corners.T.tolist(), strict=True)
        return (SetBox(each, tuple(box), was_in_pixels) for each, box in pairs)

    return Fix(f"read as {misreading.names[0]}", edits, is_safe=False)


def _files_covered(context: Context, found: Diagnostic) -> list[str]:
    """One finding stands for all of them, and one more file with the fault is news."""
    files = columns.codes(columns.take(context.data.annotations.select(["file"]), found.affected_rows)["file"])[1]
    return ["\n".join(sorted(files))] * len(found.rows)


@rule(
    "wrong-box-convention",
    Severity.ERROR,
    "{set|sets} of boxes {is|are} in the wrong convention",
    fix=_convert_boxes,
    identity=[_files_covered],
)
def wrong_box_convention(context: Context) -> Diagnostics:
    """A file, or a folder of label files, is in another box format than it should be: xyxy, xywh or cxcywh, in pixels
    or normalised. The evidence is its masks, its areas, or boxes that fit their images only when read another way.
    Where they fit either way, it is sizes that always pass their positions, or edges that fall exactly on the border.
    The border also shows fractions that were all divided by the image's longer side.

    Every box is wrong, and most still look valid, so the model trains and learns nothing.

    Fix: Correct the script that wrote the labels.
    """
    files, _ = columns.codes(context.data.annotations["file"]) if context.misreadings else (np.empty(0, int), [])
    for misreading in context.misreadings:
        rows, evidence, (held, expected) = misreading.rows, misreading.evidence, misreading.names
        file_count = len(np.unique(files[rows]))
        where = f" in {file_count:,} files" if file_count > 1 else ""
        boxes = counted(len(rows), f"{{box{where} holds|boxes{where} hold}}")
        message = f"{boxes} {held} where {context.data.format} has {expected}, such as {{box}}: {evidence}"
        case = MISREAD_BEYOND_LIMITS if context.beyond_limits[rows].all() else wrong_box_convention
        yield case.in_rows(TableName.ANNOTATIONS, rows[:1], message, affected=rows)


MISREAD_BEYOND_LIMITS = wrong_box_convention.case(BEYOND_LIMITS)


def _compute_area(context: Context, found: Diagnostic) -> Fix:
    def edits(row: int) -> list[FillField]:
        return [FillField(each, "area") for each in ([row] if found.affected is None else found.affected_rows.tolist())]

    return Fix("area worked out", edits)


@rule(
    "bad-area",
    Severity.WARNING,
    "{area does|areas do} not fit {its box|their boxes}",
    fix=_compute_area,
    identity=[identity.record, identity.numbers("area")],
    recheck_on_write=True,
)
def bad_area(context: Context) -> Diagnostics:
    """A COCO `area` is not positive, is larger than its box, or is under a thousandth of a box that has no mask.

    MMDetection and YOLOX drop a box whose area is not positive, and evaluation sorts boxes into small, medium and
    large by it.

    Fix: Set it to the mask's pixel count, or to width times height.
    """
    data, boxes = context.data, context.boxes
    has_area = columns.present(data.annotations["area"])
    if not has_area.any():
        return
    area, width, height = columns.floats(data.annotations["area"]), boxes.stated_width, boxes.stated_height
    judged = has_area & boxes.usable & context.kept & (context.shorter_sides["given"] >= 1)
    is_off = area > 1.1 * (width + 2) * (height + 2)
    # A mask that does not fit its box has its own rule.
    x0, y0, x1, y1 = map(
        columns.floats, columns.take(data.annotations.select(MASK_EXTENT), np.flatnonzero(is_off)).columns
    )
    is_off[is_off] = area[is_off] > 1.1 * (
        (np.fmax(width[is_off], x1 - x0) + 2) * (np.fmax(height[is_off], y1 - y0) + 2)
    )
    is_off |= ~data.has_mask & (area * 1000 < width * height)
    file_codes, files = columns.codes(data.annotations["file"])
    totals = np.bincount(file_codes[judged], minlength=len(files))
    message = "{who} has the area {area}, for the box {box}"
    for case, whole_file, is_bad in (
        (AREA_NOT_POSITIVE, AREAS_NOT_POSITIVE, judged & ~(area > 0)),
        (bad_area, AREAS_OFF, judged & (area > 0) & is_off),
    ):
        counts = np.bincount(file_codes[is_bad], minlength=len(files))
        is_widespread = (counts > 3) & (counts >= 0.9 * totals)
        yield case.annotations(is_bad & ~is_widespread[file_codes], message)
        for code in np.flatnonzero(is_widespread):
            rows = context.data.rows_in_file(TableName.ANNOTATIONS, files[code])
            own, others = rows[is_bad[rows]], f", and {counts[code] - 1} others in this file are as wrong"
            yield whole_file.in_rows(TableName.ANNOTATIONS, own[:1], message + others, affected=own)


AREA_NOT_POSITIVE = bad_area.case("not positive")
AREAS_NOT_POSITIVE = AREA_NOT_POSITIVE.case(
    "in a whole file", identity=[identity.file, identity.frozen("not-positive")]
)
AREAS_OFF = bad_area.case("in a whole file", identity=[identity.file, identity.frozen("size")])


def _count_from_one(context: Context, found: Diagnostic) -> Fix | None:
    fix = Fix("every box counted from 1", lambda row: [CountFromOne()], is_safe=False)
    return fix if context.data.source.is_origin_guessed else None


@rule(
    "voc-zero-based",
    Severity.WARNING,
    "{box starts|boxes start} at 0, and VOC counts from 1",
    fix=_count_from_one,
    fixed_on_write=True,
)
def voc_zero_based(context: Context) -> Diagnostics:
    """A VOC box has a minimum of 0, and `--voc-origin 0` has not said that this is meant.

    Loaders that subtract 1 get -1, or 65535 in an unsigned array, and the loss turns to NaN.

    Fix: Add 1 to every xmin and ymin. If your loader subtracts nothing, pass --voc-origin 0.
    """
    data = context.data
    if data.source.is_origin_guessed or data.source.box_format == replace(XYXY, origin=1):
        xmin, ymin, _, _ = data.stated_boxes
        yield voc_zero_based.annotations(
            ((xmin == 0) | (ymin == 0)) & context.boxes.usable & context.kept, "{who} is at {box}"
        )


kitti_field_out_of_range = rule(
    "kitti-field-out-of-range",
    Severity.WARNING,
    "{row has|rows have} a field outside KITTI's range",
    """Truncation, occlusion, an angle or a size is outside the devkit's range. Placeholders such as -1 are fine.

    Evaluation grades the object as too hard and ignores it, and 3D heads train on nonsense. Often the columns are in
    the wrong order, or the angles are in degrees.

    Fix: Correct the field, or write -1 (-10 for an angle) where it is not known.
    """,
    recheck_on_write=True,
)
