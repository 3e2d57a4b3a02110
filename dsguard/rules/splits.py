"""Images that appear twice: within a split, or on both sides of the line between training and evaluation."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from dsguard.core import columns
from dsguard.core.boxes import iou
from dsguard.core.columns import NO_ROW, BoolArray, Rows
from dsguard.core.diagnostics import Diagnostic, Diagnostics
from dsguard.core.edits import Edit, Fix, Remove, Unlist
from dsguard.core.files import parent, stem
from dsguard.core.report import Severity
from dsguard.core.roles import Role, fold_of, role_of
from dsguard.core.schemas import THUMBNAIL_SIDE, TableName
from dsguard.images import similarity
from dsguard.rules import identity
from dsguard.rules.context import Context, rule
from dsguard.rules.fixes import remove
from dsguard.rules.repeats import first_with_same

_FRAME_DIFFERENCE = 1.0  # a chess piece on another square of one board makes about 1.5
_FRAME_NUMBER = re.compile(r"(.*?)(\d{1,15})(\D*)")
_ROBOFLOW_SUFFIX = re.compile(r"_\w{3,4}\.rf\.\w+$")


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
    keys = (columns.integers(images["digest"]), _folds(context), *keys)
    return first_with_same(len(images), rows, [key[rows] for key in keys])


def _training_duplicates(context: Context) -> Rows:
    """For each evaluation image, the training image with the same bytes, or `NO_ROW`."""
    training, evaluation = _sides(context)
    first = _first_with_same_bytes(
        context, np.concatenate([np.flatnonzero(training), np.flatnonzero(evaluation & ~training)])
    )
    return np.where(evaluation & ~training & columns.lookup(training, first, False), first, NO_ROW)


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
    data, (training, evaluation), twins = context.data, _sides(context), _training_duplicates(context)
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
    """An evaluation image is a resized, recompressed, flipped or slightly shifted copy of a training image, or a
    neighbouring frame. In a copy, no part of the lined-up thumbnails differs by over `max-difference` standard
    deviations. In a frame most boxes are in the same places, and the thumbnails correlate by `min-frame-likeness`, or
    by `min-neighbour-likeness` if the two are next to each other by the number in their names.

    The model is scored on what it has all but seen, so the score is too high.

    Fix: Split by recording or by source picture, and not by frame.
    """
    images, limits = context.data.images, context.thresholds(near_duplicate_leak)
    training, evaluation = _sides(context)
    has_picture = columns.present(images["thumbnail"])
    known = np.flatnonzero(training & has_picture)
    queries = np.flatnonzero(evaluation & ~training & has_picture & (_training_duplicates(context) == NO_ROW))
    if not (len(known) and len(queries)):
        return
    pictures = columns.bytes_end_to_end(images["thumbnail"]).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    slot, paths = np.cumsum(has_picture) - 1, images["path"].to_pylist()
    found, twins, folds = dict[int, str](), np.full(len(images), NO_ROW), _folds(context)
    for query, entry, flip in similarity.likely_copies(pictures[slot[queries]], pictures[slot[known]]):
        row, twin = int(queries[query]), int(known[entry])
        if folds[row] != folds[twin]:
            continue
        likeness = similarity.compare(similarity.flipped(pictures[slot[row]], flip), pictures[slot[twin]])
        is_alike = likeness.correlation >= limits["min-frame-likeness"] and likeness.worst_spot <= _FRAME_DIFFERENCE
        if likeness.worst_spot <= limits["max-difference"] and likeness.is_even:
            twins[row], found[row] = twin, f"{flip} copy of {paths[twin]}"
        elif is_alike and _boxes_agree(context, row, twin, similarity.FLIPS[flip]):
            twins[row], found[row] = twin, f"{flip} twin of {paths[twin]}, with boxes in the same places"
    for row, twin in _numbered_neighbours(paths, queries, known):
        if row not in found and folds[row] == folds[twin] and _boxes_agree(context, row, twin):
            likeness = similarity.compare(pictures[slot[row]], pictures[slot[twin]])
            if likeness.correlation >= limits["min-neighbour-likeness"]:
                twins[row], found[row] = twin, f"a frame next to {paths[twin]}"
    message = "{path}, in {split}, is {twin}"
    yield near_duplicate_leak.images(
        twins != NO_ROW, message, values={"twin": found.get}, whole_file=True, partners=twins
    )


def _numbered_neighbours(paths: list[str], queries: Rows, known: Rows) -> Iterator[tuple[int, int]]:
    """Each query with the known images just before and after it, by the last number in their names."""

    def numbered(rows: Rows) -> Iterator[tuple[tuple[str, str], int, int]]:
        for row in rows.tolist():
            if name := _FRAME_NUMBER.fullmatch(_ROBOFLOW_SUFFIX.sub("", stem(paths[row]))):
                yield (name[1], name[3]), int(name[2]), row

    sequences: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for sequence, frame, row in sorted(numbered(known)):
        sequences[sequence].append((frame, row))
    for sequence, frame, row in numbered(queries):
        position = bisect.bisect_left(sequences[sequence], (frame, 0))
        for _, neighbour in sequences[sequence][max(0, position - 1) : position + 1]:
            yield row, neighbour


def _boxes_agree(context: Context, first: int, second: int, flip: tuple[int, int] = (1, 1)) -> bool:
    """Whether most boxes of each image have one of their class in about the same place in the other."""
    data = context.data
    ours, theirs = (data.rows_by_image[row][:500] for row in (first, second))
    if not (len(ours) and len(theirs)):
        return False
    boxes = data.boxes
    one, other = (
        np.array([side[rows] for side in boxes.corners]) / ([boxes.image_width[rows], boxes.image_height[rows]] * 2)
        for rows in (ours, theirs)
    )
    for axis, direction in zip((1, 0), flip, strict=True):
        if direction < 0:
            one[[axis, axis + 2]] = 1 - one[[axis + 2, axis]]
    matches = (iou(one[:, :, None], other[:, None]) >= 0.3) & (data.class_rows[ours, None] == data.class_rows[theirs])
    return bool(min(matches.any(axis=0).mean(), matches.any(axis=1).mean()) >= 0.6)
