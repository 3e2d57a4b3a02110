"""Files and records: whether they can be read, and whether they fit together."""

import posixpath
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from dsguard.core import columns, edits
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.report import Severity
from dsguard.core.roles import Role, folder_role, role_of
from dsguard.core.schemas import LARGEST_SAFE_ID, TableName
from dsguard.core.wording import counted
from dsguard.rules import identity, paths
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.repeats import first_of_each, shared


def _remove_with_image(context: Context, found: Diagnostic) -> edits.Fix | None:
    image = context.label_file_rows.get(found.file)
    if image is None or not context.has_readable_label_file:
        return None
    return edits.Fix(
        "removed with its image", lambda row: [edits.Remove(TableName.IMAGES, image)], is_safe=False, removes=True
    )


unreadable_file = rule(
    "unreadable-file",
    Severity.ERROR,
    "{file cannot|files cannot} be read",
    """An annotation file or a split's list cannot be opened or parsed, or is a Git LFS pointer. A link to a
    folder that leads nowhere or in a loop is a warning.

    The loader stops on such a file, and nothing in it has been checked.

    Fix: Repair the file, or fetch or export it again.
    """,
    fix=_remove_with_image,
    loses_records=True,
)
REFUSED_XML = unreadable_file.case("well-formed XML that is refused")
DEAD_LINK = unreadable_file.case("a link that leads nowhere", severity=Severity.WARNING, loses_records=False)


def _remove_record(context: Context, found: Diagnostic) -> edits.Fix:
    def planned(_: int) -> list[edits.Edit]:
        records = context.records_at(found)
        return [edits.Remove(name, row) for name, row in records if context.data.table(name)["malformed"][row].as_py()]

    return edits.Fix("removed", planned, is_safe=False, removes=True)


def _remove_line(context: Context, found: Diagnostic) -> edits.Fix:
    return edits.Fix(
        "removed", lambda row: [edits.RemoveLine(found.file or "", found.line or 0)], is_safe=False, removes=True
    )


def _split_line(context: Context, found: Diagnostic) -> edits.Fix:
    edit = edits.ReplaceLine(found.file or "", found.line or 0, (found.values or {})["rows"])
    return edits.Fix("split into its rows", lambda row: [edit], is_safe=False)


def _fill_id(context: Context, found: Diagnostic) -> edits.Fix:
    return edits.Fix("filled in", lambda _: [edits.Renumber(*record) for record in context.records_at(found)])


def _fill_size(context: Context, found: Diagnostic) -> edits.Fix | None:
    def planned(_: int) -> Iterator[edits.Edit]:
        for row in (row for name, row in context.records_at(found) if name is TableName.IMAGES):
            width, height = (context.data.images[f"actual_{side}"][row].as_py() for side in ("width", "height"))
            yield from [edits.SetImageSize(row, int(width), int(height))] if width else ()

    return edits.Fix("filled in", planned) if context.data.source.has_images else None


malformed_record = rule(
    "malformed-record",
    Severity.ERROR,
    "{record is|records are} malformed",
    """A record has the wrong number of columns, text for a number, or lacks a key that loaders need.

    The loader raises when it reaches the record, or reads the wrong columns as the box.

    Fix: Correct the record, or the script that wrote it.
    """,
    loses_records=True,
)
BAD_RECORD = malformed_record.case("an image or an annotation", fix=_remove_record)
UNREAD_RECORD = malformed_record.case("nothing of it could be read", fix=_remove_line)
NO_ID = malformed_record.case("no id", fix=_fill_id, fixed_on_write=True, loses_records=False)
NO_SIZE = malformed_record.case("no image size", fix=_fill_size, fixed_on_write=True, loses_records=False)
LACKS_FIELD = BAD_RECORD.case("it lacks a field, or has no four numbers for its box")
JOINED_ROWS = UNREAD_RECORD.case("rows run together", fix=_split_line)


def _renumber(context: Context, found: Diagnostic) -> edits.Fix:
    return edits.Fix("renumbered", lambda row: [edits.Renumber(found.table, row)])


def _remove_both(context: Context, found: Diagnostic) -> edits.Fix:
    first = context.first_with_same_id(found.table)
    return remove(context, found)._replace(
        edits=lambda row: [edits.Remove(found.table, at) for at in (row, int(first[row]))]
    )


@rule(
    "duplicate-id",
    Severity.ERROR,
    "{id is|ids are} already in use",
    identity=[identity.file, identity.table, identity.column("id"), identity.column("text_id")],
)
def duplicate_id(context: Context) -> Diagnostics:
    """An image, annotation or category id repeats within one file.

    pycocotools keeps one record for each id, so an image gets another image's boxes with no warning.

    Fix: Give each record its own id.
    """
    for name, case in zip(TableName, (REPEATED_IMAGE_ID, REPEATED_ANNOTATION_ID, duplicate_id), strict=True):
        first = context.first_with_same_id(name)
        yield case.in_rows(
            name,
            np.flatnonzero(first != NO_ROW),
            f"{{who}} has the id of /{name}/{{first}}",
            values={"first": columns.integers(context.data.table(name)["index"])[first]},
            affected=None if case.fixed_on_write else shared(first),  # nobody can tell which of them was meant
            partners=None if name is TableName.CATEGORIES else first,
        )


REPEATED_IMAGE_ID = duplicate_id.case("image ids", fix=_remove_both)
REPEATED_ANNOTATION_ID = duplicate_id.case("annotation ids", fix=_renumber, fixed_on_write=True)


@rule("orphan-annotation", Severity.ERROR, "{annotation belongs|annotations belong} to no image", fix=remove)
def orphan_annotation(context: Context) -> Diagnostics:
    """An annotation's `image_id` matches no image in its file.

    Loaders go through the images, so the box is never trained on, and scripts that go through the
    annotations raise KeyError.

    Fix: Add the image, correct the `image_id`, or remove the annotation.
    """
    unknown = columns.present(context.data.annotations["unknown_image"])
    yield orphan_annotation.annotations(unknown, "{who} has the image_id {unknown_image}, which no image has")


@rule("empty-dataset", Severity.ERROR, "A split has no boxes", is_dataset_wide=True, identity_has_file=False)
def empty_dataset(context: Context) -> Diagnostics:
    """The dataset, or its training split, has no box to learn from, or none that the target would keep. The same in
    validation is a warning, and an unlabelled test split is fine.

    Trainers stop with an error that points elsewhere, or learn that every image is background.

    Fix: Check that the export included its labels, and that --classes names classes that it has.
    """
    data = context.data
    if context.data.unread_count:
        return  # the boxes may be in what could not be read
    has_images = (context.training_images & ~context.dropped_as_empty).any()
    emptiness = NO_IMAGE_LEFT if context.target and not has_images else empty_dataset
    if not context.objects.any():
        yield emptiness.in_file(_why_empty(context, np.ones(len(data.annotations), bool)), labels_of(data))
        return
    if (context.objects & (data.image_rows == NO_ROW)).any():
        return  # they may be this split's
    cases = empty_dataset, paths.NO_LABEL_FILES
    said = {folder_role(found.file or "") for found in data.source.diagnostics if found.case in cases}
    for role, case, key in ((Role.TRAIN, emptiness, "TRAIN"), (Role.VALIDATION, EMPTY_VALIDATION, "VALIDATION")):
        lists = {name: path for name, path in data.source.split_files if role_of(name) is role}
        names = list(dict.fromkeys([*lists, *(name for name in data.splits if role_of(name) is role)]))
        images = context.images_with_role(role)
        if names and role not in said and not (context.objects & context.of_images(images)).any():
            message = f"in {', '.join(names)}, {_why_empty(context, context.of_images(images))}"
            place = next(iter(lists.values()), None) or labels_of(data, names, np.flatnonzero(images))
            bare = NO_VALIDATION_IMAGES if role is Role.VALIDATION else NO_IMAGE_LEFT if context.target else case
            yield (case if images.any() else bare).in_file(message, place, key=key)


EMPTY_VALIDATION = empty_dataset.case("in validation", severity=Severity.WARNING)
NO_VALIDATION_IMAGES = EMPTY_VALIDATION.case("no validation image")
NO_IMAGE_LEFT = empty_dataset.case("no training image is left")


def _why_empty(context: Context, among: BoolArray) -> str:
    if not among.any():
        return "there are no annotations"
    if (among & context.labelling.dropped).any():
        return "no box is left once the unlisted classes are dropped"
    return "every annotation is a crowd or an ignore region"


def labels_of(data: Dataset, splits: list[str] | None = None, rows: Rows | None = None) -> str:
    """The one file or the folder that holds these splits' labels."""
    files = [path for path, file in data.source.label_files.items() if splits is None or file.split in splits]
    if not (files and data.source.format.links_by_id):
        images = data.images if rows is None else columns.take(data.images.select(["file"]), rows)
        files = columns.codes(images["file"])[1]
    return posixpath.commonpath([path for path in files if not path.startswith("/")] or [""]) or "."


def _fill(field: Literal["area", "iscrowd"], action: str, context: Context, found: Diagnostic) -> edits.Fix:
    def in_whole_file(_: int) -> list[edits.FillField]:
        data, rows = context.data, context.data.rows_in_file(TableName.ANNOTATIONS, found.file)
        lacks = ~columns.present(columns.take(data.annotations.select([field]), rows)[field]) & ~data.is_region[rows]
        return [edits.FillField(row, field) for row in rows[lacks].tolist()]

    return (
        edits.Fix("filled in", in_whole_file)
        if found.file
        else edits.Fix(action, lambda row: [edits.FillField(row, field)])
    )


@rule("missing-field", Severity.WARNING, "{field|fields} that evaluation needs {is|are} missing", fixed_on_write=True)
def missing_field(context: Context) -> Diagnostics:
    """A COCO file has no `info`, or an annotation has no `area` or no `iscrowd`. For a target whose evaluator
    reads them, an evaluated VOC object has no `<pose>`, `<truncated>` or `<difficult>`.

    Evaluation raises KeyError, after training has finished. Only pycocotools 2.0.9 and 2.0.10 need `info`.

    Fix: Add the field: `"info": {}`, `"iscrowd": 0`, or the area of the mask or the box.
    """
    data = context.data
    if not context.format.needs_area_and_iscrowd:
        return
    file_codes, files = columns.codes(data.annotations["file"])
    judged = ~data.is_region & ~columns.flags(data.annotations["malformed"])
    totals = np.bincount(file_codes[judged], minlength=len(files))
    for key, case in (("area", NO_AREA), ("iscrowd", NO_ISCROWD)):
        lacks = judged & ~columns.present(data.annotations[key])
        everywhere = (np.bincount(file_codes[lacks], minlength=len(files)) == totals) & (totals > 1)
        for code in np.flatnonzero(everywhere):
            message = f"none of the {totals[code]:,} annotations has {key}"
            yield case.in_file(message, files[code], pointer="/annotations", key=key)
        yield case.annotations(lacks & ~everywhere[file_codes], f"{{who}} has no {key}")


NO_INFO = missing_field.case(
    "info", fix=lambda _, found: edits.Fix("filled in", lambda row: [edits.AddInfo(found.file or "")])
)
NO_VOC_FIELD = missing_field.case("pose, truncated or difficult", identity=[identity.frozen("evaluated")])
NO_AREA = missing_field.case(
    "area", fix=partial(_fill, "area", "area worked out"), identity=[identity.record, identity.frozen("area")]
)
NO_ISCROWD = missing_field.case(
    "iscrowd", fix=partial(_fill, "iscrowd", "iscrowd set to 0"), identity=[identity.record, identity.frozen("iscrowd")]
)


@rule(
    "zero-annotation-id",
    Severity.WARNING,
    "{annotation has|annotations have} the id 0",
    fix=_renumber,
    identity=[identity.file],
    fixed_on_write=True,
)
def zero_annotation_id(context: Context) -> Diagnostics:
    """An annotation has the id 0.

    pycocotools uses 0 for "not matched", so it scores a perfect detection of this object as a miss.

    Fix: Number annotations from 1.
    """
    ids = columns.integers(context.data.annotations["id"], null=1)
    yield zero_annotation_id.annotations((ids == 0) & context.format.links_by_id, "{who} can never be matched")


def _renumber_all(name: TableName, context: Context, found: Diagnostic) -> edits.Fix:
    files = context.data.table(name)["file"]
    return edits.Fix("renumbered", lambda row: [edits.RenumberAll(name, found.file or files[row].as_py())])


@rule(
    "unsafe-id",
    Severity.WARNING,
    "{array has|arrays have} ids that are text or too large",
    identity=[identity.file, identity.table],
    fixed_on_write=True,
)
def unsafe_id(context: Context) -> Diagnostics:
    """Ids are text, or are above 2^53, where float64 no longer tells one from the next.

    torchvision and DETR's processor raise on such image ids, and pycocotools raises on such annotation ids or
    confuses them.

    Fix: Use small whole numbers as ids.
    """
    said = {(found.file, found.case) for found in context.data.source.diagnostics if found.case.rule is unsafe_id}
    for name in TableName if context.format.links_by_id else ():
        table = context.data.table(name)
        is_huge = (np.abs(columns.integers(table["id"], null=0)) > LARGEST_SAFE_ID) | columns.present(table["text_id"])
        if is_huge.any():
            file_codes, files = columns.codes(table["file"])
            is_huge &= np.array([(file, TEXT_IDS[name]) not in said for file in files])[file_codes]
            rows = np.flatnonzero(first_of_each(file_codes, is_huge))
            case = unsafe_id if name is TableName.CATEGORIES else LARGE_IDS
            yield case.in_rows(name, rows, f"ids in {name} are too large, such as that of {{who}}")


LARGE_IDS = unsafe_id.case("too large", fix=lambda context, found: _renumber_all(found.table, context, found))
TEXT_IMAGE_IDS = unsafe_id.case("image ids", fix=partial(_renumber_all, TableName.IMAGES))
TEXT_ANNOTATION_IDS = unsafe_id.case("annotation ids", fix=partial(_renumber_all, TableName.ANNOTATIONS))
TEXT_IDS = dict(zip(TableName, (TEXT_IMAGE_IDS, TEXT_ANNOTATION_IDS, unsafe_id), strict=True))


@rule(
    "nonstandard-syntax",
    Severity.WARNING,
    "{file is|files are} written in a way that loaders refuse",
    fixed_on_write=True,
)
def nonstandard_syntax(context: Context) -> Diagnostics:
    """A file is read correctly here, in a form that common loaders refuse: a byte order mark, decimal commas, numbers
    in quotes, a space in a KITTI class, stray bytes in a JPEG. Forms that only a few refuse are one note for the
    dataset: DontCare before an object, COCO's `ignore` key, and a space in the name of a listed VOC frame.

    A trainer's own loader may raise, or shift every column by one.

    Fix: Write the file in the format's standard form, as a conversion to the same format does.
    """
    if (ignored := columns.flags(context.data.annotations["ignored"])).any():
        message = f"ignore is set on {counted(int(ignored.sum()), '{annotation|annotations}')}, first on {{who}}"
        hint, first = "Trainers differ on it. Use iscrowd, which they all know.", np.flatnonzero(ignored)[:1]
        yield IGNORE_KEY.in_rows(TableName.ANNOTATIONS, first, message, hint=hint, affected=ignored)


IGNORE_KEY = nonstandard_syntax.case("the ignore key", severity=Severity.NOTE, identity=[identity.frozen("ignore")])
RARELY_REFUSED = nonstandard_syntax.case(
    "DontCare first, or a space in a name", severity=Severity.NOTE, identity=[identity.frozen("layout")]
)
BYTE_ORDER_MARK = nonstandard_syntax.case("a byte order mark")
NOT_UTF8 = nonstandard_syntax.case("not UTF-8")
DECIMAL_PIXELS = nonstandard_syntax.case("a VOC coordinate that is not a whole number", fixed_on_write=False)
DECIMAL_IDS = nonstandard_syntax.case("ids such as 1.0")
ODD_LIST = nonstandard_syntax.case("in a list or a config")
UNQUOTED_NAME = nonstandard_syntax.case("in the config")
ODD_IMAGE = nonstandard_syntax.case("in an image")
