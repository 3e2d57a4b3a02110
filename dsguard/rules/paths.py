"""How labels, lists and configs lead to each other and to the images."""

from collections.abc import Iterator

import numpy as np

from dsguard.core import columns
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import CorrectPaths, Edit, Fix, RemoveLine, SetFileName
from dsguard.core.files import base_name
from dsguard.core.report import Severity
from dsguard.core.schemas import TableName
from dsguard.core.task import Task
from dsguard.rules import identity
from dsguard.rules.context import Context, rule


def _correct_paths(context: Context, found: Diagnostic) -> Fix:
    def edits(_: int) -> Iterator[Edit]:
        rows = context.data.rows_in_file(TableName.IMAGES, found.file)
        names = columns.take(context.data.images.select(["correct_name"]), rows)["correct_name"].to_pylist()
        yield from (SetFileName(row, name) for row, name in zip(rows.tolist(), names, strict=True) if name is not None)
        yield CorrectPaths(found.file or "")

    return Fix("corrected", edits)


broken_path = rule(
    "broken-path",
    Severity.WARNING,
    "{file states|files state} paths that are wrong",
    """A stated path is wrong (another machine's, backslashes, letter case), and the file was found elsewhere.

    Loaders use the path as it is written, and stop with FileNotFoundError.

    Fix: Correct the paths.
    """,
    fix=_correct_paths,
    fixed_on_write=True,
)

unread_labels = rule(
    "unread-labels",
    Severity.WARNING,
    "{set|sets} of labels among the dataset's {was|were} not read",
    """Files among the dataset's own hold labels for other images, in another format or too damaged to show one.

    Nothing in them has been checked, a conversion leaves them behind, and a trainer may take their images for
    background.

    Fix: Bring them into the dataset's format, or move them out of its folder. If they are a dataset of their own, give
    their path.
    """,
    fixed_on_write=True,  # the output lacks those files, which is counted as a loss
)

label_copies_differ = rule(
    "label-copies-differ",
    Severity.WARNING,
    "{image has|images have} labels in two formats that disagree",
    """An image has labels in two formats, and a box is missing from one, is over 2 px away, or has another class.
    Crowds, difficult objects and classes that one format lacks altogether are not counted.

    One of the two was edited after the other was made from it, so the trainer may not get the labels that you checked.

    Fix: Make the copy again from the labels that are right.
    """,
    fixed_on_write=True,
)

unlisted_file = rule(
    "unlisted-file",
    Severity.NOTE,
    "label {file is|files are} in no split",
    """A label file is in none of the dataset's splits.

    Loaders that follow the lists never see it. A conversion puts it in the split `unlisted`.

    Fix: Add it to a list if it should be used.
    """,
)


def _take_off_list(context: Context, found: Diagnostic) -> Fix:
    line = RemoveLine(found.file or "", found.line or 0)
    return Fix("taken off the list", lambda row: [line], is_safe=False, removes=True)


missing_label_file = rule(
    "missing-label-file",
    Severity.WARNING,
    "listed {frame has|frames have} no label file",
    """A VOC or KITTI split names a frame that has no label file, or a validation split has none at all. A single YOLO
    image without one is background, and a test split may be unlabelled.

    Loaders stop with FileNotFoundError when they reach the frame.

    Fix: Add the label file, with no objects if the image is background, or take the frame off the list.
    """,
    fix=_take_off_list,
    fixed_on_write=True,
)
NO_LABEL_FILES = missing_label_file.case("a whole split", fix=None)


def _correct_name(context: Context, found: Diagnostic) -> Fix:
    return Fix("corrected", lambda row: [SetFileName(row, base_name(context.data.images["path"][row].as_py()))])


@rule(
    "filename-mismatch",
    Severity.NOTE,
    "{file names|files name} another image than the one that was paired",
    needs_images=True,
    fix=_correct_name,
)
def filename_mismatch(context: Context) -> Diagnostics:
    """A VOC file's `<filename>` is not the image that the file's own name pairs it with. The same in LabelMe's
    `imagePath` is a warning.

    Loaders that go by the list are unaffected. Converters that go by the stated name look for the wrong image.

    Fix: Correct the name.
    """
    if field := context.format.image_name_field:
        pairs = zip(*(context.data.images[name].to_pylist() for name in ("file_name", "path")), strict=True)
        differs = [
            bool(name and path) and base_name(name.replace("\\", "/")) != base_name(path) for name, path in pairs
        ]
        message = f"{field} is {{file_name}}, and the image is {{path}}"
        case = STALE_IMAGE_PATH if context.format.follows_image_name else filename_mismatch
        yield case.images(np.array(differs, bool), message, whole_file=True)


STALE_IMAGE_PATH = filename_mismatch.case("LabelMe's imagePath", severity=Severity.WARNING, fixed_on_write=True)


@rule(
    "ambiguous-pairing",
    Severity.ERROR,
    "label {file fits|files fit} more than one image",
    identity=[identity.file, identity.frozen("")],
    needs_images=True,
)
def ambiguous_pairing(context: Context) -> Diagnostics:
    """Two images differ only in their extension, so they would share one label file.

    Which of them is trained on depends on the loader, and the boxes may belong to the other.

    Fix: Remove or rename one of the images.
    """
    has_rivals = columns.present(context.data.images["ambiguous_paths"])
    yield ambiguous_pairing.images(has_rivals, "it could label {ambiguous_paths}", whole_file=True)


bad_config = rule(
    "bad-config",
    Severity.WARNING,
    "{fault|faults} in the config or the layout",
    """A YOLO config lacks `train` or `val`, names a split that is not there, has gaps in `names` or an `nc` that
    disagrees with them, or has a `flip_idx` of the wrong length or that does not undo itself. A relative `path` is a
    note. A trainer's config names a path that leads nowhere, a class that the labels lack, or an evaluator's file that
    is not its loader's. Or the labels are not where the trainer looks for them.

    The trainer stops, or finds no labels and trains on background.

    Fix: Correct the config.
    """,
    fixed_on_write=True,
)
RELATIVE_PATH = bad_config.case("a relative path", severity=Severity.NOTE)
LABELS_NOT_FOUND = bad_config.case("labels that are not where it looks")
IMAGES_NOT_FOUND = bad_config.case("images that are not where it looks, or of a type that it skips")
OTHER_LAYOUT = bad_config.case("a layout that it does not read")
BAD_FLIP_ORDER = bad_config.case("a flip_idx that does not fit the keypoints", error_for=Task.KEYPOINTS)
ONE_WAY_FLIP = BAD_FLIP_ORDER.case("a flip_idx that does not undo itself")
NOT_JPG = broken_path.case("a VOC image that is not ID.jpg", fix=None)
