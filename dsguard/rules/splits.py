"""Images that appear twice: within a split, or on both sides of the line between training and evaluation."""

from functools import cache

import numpy as np

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.diagnostics import Case, Diagnostic, Diagnostics
from dsguard.core.edits import Edit, Fix, Remove, Unlist
from dsguard.core.files import parent
from dsguard.core.report import Severity
from dsguard.core.roles import Role, fold_of, role_of
from dsguard.core.schemas import TableName
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.likeness import Likeness, Twin
from dsguard.rules.records import labels_of
from dsguard.rules.repeats import first_with_same


def _sides(context: Context) -> tuple[BoolArray, BoolArray]:
    return context.images_with_role(Role.TRAIN), context.images_with_role(Role.VALIDATION, Role.TEST)


def _folds(context: Context) -> Rows:
    """In cross-validation every image is in both roles by design, so only the images of one fold are compared."""
    images = context.data.images
    (files, paths), (splits, names) = columns.codes(images["file"]), columns.codes(images["split"])
    fold_of_place = cache(fold_of)
    places = paths if context.format.states_image_paths else map(parent, paths)
    by_file, by_split = (np.array(list(map(fold_of_place, texts)), int) for texts in (places, names))
    folds: Rows = np.maximum(columns.lookup(by_file, files, -1), columns.lookup(by_split, splits, -1))
    return folds if (folds >= 0).all() else np.zeros_like(folds)


def _first_with_same_bytes(context: Context, rows: Rows, *keys: Rows) -> Rows:
    """Only images that decode count: every Git LFS pointer and every empty file is its own finding."""
    images = context.data.images
    rows = rows[columns.present(images["digest"])[rows]]
    if not len(rows):
        return np.full(len(images), NO_ROW)
    keys = (columns.integers(images["digest"]), _folds(context), *keys)
    return first_with_same(len(images), rows, [key[rows] for key in keys])


def _duplicates(context: Context, known: BoolArray, others: BoolArray) -> Rows:
    """For each of the others, the known image with the same bytes, or `NO_ROW`."""
    first = _first_with_same_bytes(context, np.concatenate([np.flatnonzero(known), np.flatnonzero(others & ~known)]))
    return np.where(others & ~known & columns.lookup(known, first, False), first, NO_ROW)


@rule(
    "duplicate-image",
    Severity.WARNING,
    "{image repeats|images repeat} another in the same split",
    needs_images=True,
    fix=remove,
    identity=[identity.column("split"), identity.column("digest")],
)
def duplicate_image(context: Context) -> Diagnostics:
    """An image has the same bytes as an earlier one in its split.

    It counts twice, and if the copies are labelled differently they teach against each other.

    Fix: Keep one of the copies.
    """
    images = context.data.images
    rows = np.flatnonzero(context.first_with_same_id(TableName.IMAGES) == NO_ROW)
    first, paths = _first_with_same_bytes(context, rows, columns.codes(images["split"])[0]), images["path"]
    path_codes = columns.codes(paths)[0]
    listed_twice = (first != NO_ROW) & (path_codes == path_codes[first])
    yield duplicate_image.images(listed_twice, "{path} is listed twice", whole_file=True, partners=first)
    message, values = "{path} has the same bytes as {other}", {"other": lambda row: paths[int(first[row])].as_py()}
    yield duplicate_image.images(
        (first != NO_ROW) & ~listed_twice, message, values=values, whole_file=True, partners=first
    )


def _take_out_of_evaluation(context: Context, found: Diagnostic) -> Fix:
    evaluation = tuple(name for name in context.data.splits if role_of(name) in (Role.VALIDATION, Role.TEST))
    is_trained = context.images_with_role(Role.TRAIN)

    def edits(row: int) -> list[Edit]:
        return [Unlist(row, evaluation) if is_trained[row] else Remove(TableName.IMAGES, row)]

    return Fix("removed from evaluation", edits, is_safe=False, removes=True)


@rule(
    "split-leak",
    Severity.ERROR,
    "{leak|leaks} from training into evaluation",
    is_dataset_wide=True,
    fix=_take_out_of_evaluation,
)
def split_leak(context: Context) -> Diagnostics:
    """An image, or a file with the same bytes, is in the training split and in validation or test.

    The model is scored on what it has memorised, so the score is too high and picks the wrong checkpoint.

    Fix: Take the image out of the evaluation split.
    """
    data, (training, evaluation) = context.data, _sides(context)
    twins = _duplicates(context, training, evaluation)
    in_both, paths = training & evaluation, data.images["path"]
    if len({fold_of(name) for name in data.splits} - {-1}) > 1:
        in_both[:] = False
        for fold in {fold_of(name) for name in data.splits}:
            own = {name: rows for name, rows in data.splits.items() if fold_of(name) in (fold, -1)}
            trained, scored = (
                [row for name, rows in own.items() if role_of(name) in roles for row in rows.tolist()]
                for roles in ((Role.TRAIN,), (Role.VALIDATION, Role.TEST))
            )
            in_both[list(set(trained).intersection(scored))] = True
    for name, rows in data.splits.items():
        # A config that points `val` at the training images is one mistake, however many images there are.
        if role_of(name) in (Role.VALIDATION, Role.TEST) and len(rows) > 1 and in_both[rows].all():
            in_both[rows] = False
            message = f"all {len(rows):,} images of {name} are in the training split"
            yield WHOLE_SPLIT_LEAKS.in_file(message, dict(data.source.split_files).get(name), key=name)

    def splits_of(row: int) -> str:
        return " and ".join([data.images["split"][row].as_py(), *(data.images["other_splits"][row].as_py() or ())])

    message, itself = "it is listed in {splits}", np.arange(len(data.images))
    yield split_leak.images(in_both, message, values={"splits": splits_of}, whole_file=True, partners=itself)
    message = "{path}, in {split}, is the training image {twin}"
    values = {"twin": lambda row: paths[int(twins[row])].as_py()}
    yield split_leak.images(twins != NO_ROW, message, values=values, whole_file=True, partners=twins)


WHOLE_SPLIT_LEAKS = split_leak.case("a whole split", fix=None)


@rule(
    "near-duplicate-leak",
    Severity.WARNING,
    "evaluation {image is|images are} nearly a training image",
    needs_images=True,
    is_slow=True,
    thresholds={"max-difference": 0.35, "min-frame-likeness": 0.97, "min-neighbour-likeness": 0.9},
)
def near_duplicate_leak(context: Context) -> Diagnostics:
    """An evaluation image is a resized, recompressed, flipped, quarter-turned or slightly shifted copy of a training
    image, a neighbouring frame, or by its name Roboflow's export of the same picture. In a copy, no part of the
    lined-up thumbnails differs by over `max-difference` standard deviations. In a frame most boxes are in the same
    places, and the thumbnails correlate by `min-frame-likeness`, or by `min-neighbour-likeness` if the two are next to
    each other by the number in their names.

    The model is scored on what it has all but seen, so the score is too high.

    Fix: Split by recording or by source picture, and not by frame, as dsguard's split command does.
    """
    training, evaluation = _sides(context)
    yield _near_duplicates(context, near_duplicate_leak, training, evaluation)


def _near_duplicates(context: Context, case: Case[Context], known: BoolArray, others: BoolArray) -> Diagnostic:
    likeness, folds = Likeness(context.data, context.thresholds(near_duplicate_leak)), _folds(context)
    queries, found = others & ~known & (_duplicates(context, known, others) == NO_ROW), dict[int, Twin]()
    for fold in columns.distinct(folds[queries]) if known.any() else ():
        found |= likeness.twins(*(np.flatnonzero(rows & (folds == fold)) for rows in (queries, known)))
    twins = np.full(len(known), NO_ROW)
    twins[list(found)] = [twin.row for twin in found.values()]
    values = {
        "own": lambda row: likeness.names[row],
        "twin": lambda row: found[row].relation.format(likeness.names[found[row].row]),
    }
    return case.images(twins != NO_ROW, "{own}, in {split}, is {twin}", values=values, whole_file=True, partners=twins)


@rule("test-leak", Severity.WARNING, "{leak|leaks} from validation into test", needs_images=True, is_slow=True)
def validation_in_test(context: Context) -> Diagnostics:
    """A test image is also in validation, has the same bytes as a validation image, or is nearly one, as
    `near-duplicate-leak` judges that.

    The checkpoint was chosen on that image, so the test score is too high.

    Fix: Take the image out of the test split, or report the score as validation's.
    """
    data, (training, _) = context.data, _sides(context)
    validation, test = (context.images_with_role(role) & ~training for role in (Role.VALIDATION, Role.TEST))
    if not (validation.any() and test.any()):
        return
    twins, paths = _duplicates(context, validation, test), data.images["path"]
    twins = np.where(validation & test, np.arange(len(twins)), twins)
    if test.sum() > 1 and (twins[test] != NO_ROW).all():
        name = next(name for name in data.splits if role_of(name) is Role.TEST)
        place = dict(data.source.split_files).get(name) or labels_of(data, [name], np.flatnonzero(test))
        yield validation_in_test.in_file(f"all {test.sum():,} images of {name} are in validation", place, key=name)
        return
    values = {"twin": lambda row: paths[int(twins[row])].as_py() or "the same"}
    message = "{name}, in the test split, is the validation image {twin}"
    yield validation_in_test.images(twins != NO_ROW, message, values=values, whole_file=True, partners=twins)
    yield _near_duplicates(context, validation_in_test, validation, test)
