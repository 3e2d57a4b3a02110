"""Files and records: whether they can be read, and whether they fit together."""

import posixpath
from functools import partial

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.dataset import Dataset
from dsguard.core.faults import Fault
from dsguard.core.files import base_name
from dsguard.core.report import Severity
from dsguard.core.roles import Role, folder_role, role_of
from dsguard.core.schemas import LARGEST_SAFE_ID, TableName
from dsguard.core.wording import counted
from dsguard.rules.context import Context
from dsguard.rules.registry import Found, Hits, reported, rule
from dsguard.rules.repeats import first_of_each, shared

reported(
    "unreadable-file",
    Severity.ERROR,
    "{file cannot|files cannot} be read",
    """An annotation file or a split's list cannot be opened or parsed, or is a Git LFS pointer. A link to a
    folder that leads nowhere or in a loop is a warning.

    The loader stops on such a file, and nothing in it has been checked.

    Fix: Repair the file, or fetch or export it again.
    """,
)

reported(
    "malformed-record",
    Severity.ERROR,
    "{record does|records do} not have the format's shape",
    """A record has the wrong number of columns, text for a number, or lacks a key that loaders need.

    The loader raises when it reaches the record, or reads the wrong columns as the box.

    Fix: Correct the record, or the script that wrote it.
    """,
)


@rule("duplicate-id", Severity.ERROR, "{id is|ids are} already in use")
def duplicate_id(context: Context) -> Found:
    """An image, annotation or category id repeats within one file.

    pycocotools keeps one record for each id, so an image gets another image's boxes with no warning.

    Fix: Give each record its own id. `dsguard convert coco coco` renumbers annotations.
    """
    for name in TableName:
        table = context.data.table(name)
        first = context.first_with_same_id(name)
        is_annotation = name is TableName.ANNOTATIONS
        yield Hits(
            name,
            np.flatnonzero(first != NO_ROW),
            f"{{who}} has the id of /{name}/{{first}}",
            {"first": columns.integers(table["index"])[first]},
            spoils=None if is_annotation else shared(first),  # nobody can tell which of them was meant
            mendable=is_annotation,
            kind=name,
            partners=None if name is TableName.CATEGORIES else first,
        )


@rule("orphan-annotation", Severity.ERROR, "{annotation belongs|annotations belong} to no image")
def orphan_annotation(context: Context) -> Found:
    """An annotation's `image_id` matches no image in its file.

    Loaders go through the images, so the box is never trained on, and scripts that go through the
    annotations raise KeyError.

    Fix: Add the image, correct the `image_id`, or remove the annotation.
    """
    unknown = columns.present(context.data.annotations["unknown_image"])
    yield Hits.annotations(unknown, "{who} has the image_id {unknown_image}, which no image has")


@rule("empty-dataset", Severity.ERROR, "A split has no boxes", is_dataset_wide=True)
def empty_dataset(context: Context) -> Found:
    """The dataset, or its training split, has no box to learn from. The same in validation is a warning,
    and an unlabelled test split is fine.

    Trainers stop with an error that points elsewhere, or learn that every image is background.

    Fix: Check that the export included its labels, and that --classes names classes that it has.
    """
    data = context.data
    if context.lost_records:
        return  # the boxes may be in what could not be read
    if not context.objects.any():
        yield Fault("empty-dataset", _why_empty(context, np.ones(len(data.annotations), bool)), _labels_of(data))
        return
    if (context.objects & (data.image_rows == NO_ROW)).any():
        return  # they may be this split's
    said = {
        folder_role(fault.file or "")
        for fault in data.source.faults
        if fault.rule in ("empty-dataset", "missing-label-file") and not fault.line
    }
    for role, severity in ((Role.TRAIN, Severity.ERROR), (Role.VALIDATION, Severity.WARNING)):
        lists = {name: path for name, path in data.source.split_files if role_of(name) is role}
        names = list(dict.fromkeys([*lists, *(name for name in data.splits if role_of(name) is role)]))
        images = context.images_with_role(role)
        if names and role not in said and not (context.objects & context.of_images(images)).any():
            message = f"in {', '.join(names)}, {_why_empty(context, context.of_images(images))}"
            place = next(iter(lists.values()), None) or _labels_of(data, names, np.flatnonzero(images))
            kind = "" if role is Role.TRAIN else "validation"
            yield Fault("empty-dataset", message, place, content=role.name, severity=severity, kind=kind)


def _why_empty(context: Context, among: BoolArray) -> str:
    if not among.any():
        return "there are no annotations"
    if (among & context.labelling.dropped).any():
        return "no box is left once the unlisted classes are dropped"
    return "every annotation is a crowd or an ignore region"


def _labels_of(data: Dataset, splits: list[str] | None = None, rows: Rows | None = None) -> str:
    """The one file or the folder that holds these splits' labels."""
    files = [path for path, split in data.source.label_files.items() if splits is None or split in splits]
    files = files if data.format == "coco" else []
    images = data.images if rows is None else columns.take(data.images.select(["file"]), rows)
    return (
        posixpath.commonpath(
            files or [path for path in columns.codes(images["file"])[1] if not path.startswith("/")] or [""]
        )
        or "."
    )


@rule("missing-field", Severity.WARNING, "{field|fields} that COCO tools need {is|are} missing")
def missing_field(context: Context) -> Found:
    """A COCO file has no `info`, or an annotation has no `area` or no `iscrowd`.

    Evaluation raises KeyError, after training has finished. Only pycocotools 2.0.9 and 2.0.10 need `info`.

    Fix: `dsguard convert coco coco` writes a copy with these fields filled in.
    """
    data = context.data
    if data.format != "coco":
        return
    file_codes, files = columns.codes(data.annotations["file"])
    judged = ~data.is_region & ~columns.flags(data.annotations["malformed"])
    totals = np.bincount(file_codes[judged], minlength=len(files))
    for key in ("area", "iscrowd"):
        lacks = judged & ~columns.present(data.annotations[key])
        everywhere = (np.bincount(file_codes[lacks], minlength=len(files)) == totals) & (totals > 1)
        for code in np.flatnonzero(everywhere):
            message = f"none of the {totals[code]:,} annotations has {key}"
            yield Fault("missing-field", message, files[code], pointer="/annotations", content=key, kind=key)
        yield Hits.annotations(lacks & ~everywhere[file_codes], f"{{who}} has no {key}", kind=key)


@rule("zero-annotation-id", Severity.WARNING, "{annotation has|annotations have} the id 0")
def zero_annotation_id(context: Context) -> Found:
    """An annotation has the id 0.

    pycocotools uses 0 for "not matched", so it scores a perfect detection of this object as a miss.

    Fix: Number annotations from 1, as `dsguard convert coco coco` does.
    """
    ids = columns.integers(context.data.annotations["id"], null=1)
    yield Hits.annotations((ids == 0) & (context.data.format == "coco"), "{who} can never be matched")


@rule("unsafe-id", Severity.WARNING, "{array has|arrays have} ids that tools cannot hold")
def unsafe_id(context: Context) -> Found:
    """Ids are text, or are above 2^53, where float64 no longer tells one from the next.

    torchvision and DETR's processor raise on such image ids, and pycocotools raises on such annotation ids or
    confuses them.

    Fix: `dsguard convert coco coco` writes a copy with small whole numbers as ids.
    """
    are_text = {(fault.file, fault.kind) for fault in context.data.source.faults if fault.rule == "unsafe-id"}
    for name in TableName:
        table = context.data.table(name)
        is_huge = (np.abs(columns.integers(table["id"], null=0)) > LARGEST_SAFE_ID) | columns.present(table["text_id"])
        if is_huge.any() and context.data.format == "coco":
            file_codes, files = columns.codes(table["file"])
            is_huge &= np.array([(file, name) not in are_text for file in files])[file_codes]
            rows = np.flatnonzero(first_of_each(file_codes, is_huge))
            yield Hits(name, rows, f"ids in {name} are too large, such as that of {{who}}", kind="large")


@rule("nonstandard-syntax", Severity.WARNING, "{file is|files are} written in a way that loaders refuse")
def nonstandard_syntax(context: Context) -> Found:
    """A file is read correctly here, in a form that common loaders refuse: a byte order mark, decimal commas, numbers
    in quotes, a space in a KITTI class, stray bytes in a JPEG. Forms that only a few refuse are one note for the
    dataset: DontCare before an object, COCO's `ignore` key, and a space in the name of a listed VOC frame.

    A trainer's own loader may raise, or shift every column by one.

    Fix: `dsguard convert`, to the same format, writes the labels in their standard form.
    """
    data, mild = context.data, partial(Hits, severity=Severity.NOTE, kind="layout")
    if data.format == "kitti":
        early = np.flatnonzero(data.is_region[:-1] & ~data.is_region[1:] & (np.diff(data.image_rows) == 0))
        files = counted(len(np.unique(data.image_rows[early])), "{file|files}")
        message = f"DontCare comes before an object in {files}, and OpenPCDet takes the first rows as the objects"
        yield mild(TableName.ANNOTATIONS, early[:1], message)
    if (ignored := columns.flags(data.annotations["ignored"])).any():
        message = f"ignore is set on {counted(int(ignored.sum()), '{annotation|annotations}')}, first on {{who}}"
        hint = "Trainers differ on it. Use iscrowd, which they all know."
        yield mild(
            TableName.ANNOTATIONS, np.flatnonzero(ignored)[:1], message, hint=hint, spoils=ignored, kind="ignore"
        )
    if data.format == "voc" and data.source.split_lists:
        file_codes, paths = columns.codes(data.images["file"])
        has_space = np.array([" " in path and " " in base_name(path) for path in paths], bool)
        rows = np.flatnonzero(columns.lookup(has_space, file_codes, False))
        message = (
            f"{counted(len(rows), '{name holds|names hold}')} a space, which splits the rows of VOC's result files"
        )
        yield mild(TableName.IMAGES, rows[:1], message, hint="Rename the files.", whole_file=True)


reported(
    "broken-path",
    Severity.WARNING,
    "{file states|files state} paths that are wrong",
    """A stated path is wrong (another machine's, backslashes, letter case), and the file was found elsewhere.

    Loaders use the path as it is written, and stop with FileNotFoundError.

    Fix: `dsguard fix` writes a copy with the paths corrected.
    """,
)

reported(
    "unlisted-file",
    Severity.NOTE,
    "label {file is|files are} in no split",
    """A label file is in none of the dataset's splits.

    Loaders that follow the lists never see it. A conversion puts it in the split `unlisted`.

    Fix: Add it to a list if it should be used.
    """,
)

reported(
    "missing-label-file",
    Severity.WARNING,
    "listed {frame has|frames have} no label file",
    """A VOC or KITTI split names a frame that has no label file, or a validation split has none at all. A single YOLO
    image without one is background, and a test split may be unlabelled.

    Loaders stop with FileNotFoundError when they reach the frame.

    Fix: Add the label file, with no objects if the image is background, or take the frame off the list.
    """,
)


@rule(
    "filename-mismatch",
    Severity.NOTE,
    "{file names|files name} another image than the one that was paired",
    needs_images=True,
)
def filename_mismatch(context: Context) -> Found:
    """A VOC file's `<filename>` is not the image that the file's own name pairs it with.

    Loaders that go by the list are unaffected. Converters that go by `<filename>` look for the wrong image.

    Fix: Correct `<filename>`, as `dsguard convert voc voc` does.
    """
    if context.data.format == "voc":
        pairs = zip(*(context.data.images[name].to_pylist() for name in ("file_name", "path")), strict=True)
        differs = [
            bool(name and path) and base_name(name.replace("\\", "/")) != base_name(path) for name, path in pairs
        ]
        yield Hits.images(
            np.array(differs, bool), "<filename> is {file_name}, and the image is {path}", whole_file=True
        )


reported(
    "ambiguous-pairing",
    Severity.ERROR,
    "label {file fits|files fit} more than one image",
    """Two images differ only in their extension, so they would share one label file.

    Which of them is trained on depends on the loader, and the boxes may belong to the other.

    Fix: Remove or rename one of the images.
    """,
    needs_images=True,
)

reported(
    "bad-config",
    Severity.WARNING,
    "{setting|settings} in the YOLO config may be refused",
    """A YOLO config lacks `train` or `val`, names a split that is not there, has gaps in `names` or an `nc` that
    disagrees with them, or leads to images whose labels Ultralytics would not find. A relative `path` is a note.

    Ultralytics stops before its first step, or finds no labels and trains on background.

    Fix: Correct the config. `dsguard convert yolo yolo` writes a copy in the standard layout.
    """,
)
