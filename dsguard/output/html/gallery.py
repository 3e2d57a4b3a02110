"""The pictures on the page of `stats`: some images with their labels, and a sheet of crops for each class.

Both are picked at random with a fixed seed, and within limits that do not grow with the dataset.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from dsguard.core import columns
from dsguard.core.columns import NO_ROW, BoolArray
from dsguard.core.dataset import Dataset
from dsguard.core.round_robin import round_robin
from dsguard.core.wording import counted, listed
from dsguard.operations.stats.measuring import Measurements, measure
from dsguard.output.html.figures import Figure
from dsguard.output.html.illustrator import Illustrator, Naming
from dsguard.output.html.pictures import Cut, embed_all
from dsguard.output.html.shapes import shapes_in
from dsguard.output.html.sheets import Sheet, sheets_of
from dsguard.output.html.subjects import Facets
from dsguard.parallel import Runner
from dsguard.rules.context import Context, labelled_before_rotation

MOST_SAMPLES, SAMPLE_BYTES = 12, 2_000_000


class Gallery(NamedTuple):
    samples: list[Figure]
    pictures: dict[Cut, str]
    """Those of the samples."""
    sheets: list[Sheet]
    omissions: list[str]


def gallery_of(context: Context, bytes_of: Callable[[Figure], int], runner: Runner) -> Gallery:
    data = context.data
    if not data.source.has_images:
        return Gallery([], {}, [], ["no image was opened, so there are no pictures"])
    measured, is_readable = measure(context), _readable(data)
    samples, pictures = _samples(context, measured, is_readable, bytes_of, runner)
    # Where the labels and the file disagree on the size or the rotation, a crop would show something else.
    has_frame, boxes = is_readable & ~labelled_before_rotation(data), measured.boxes
    croppable = boxes[has_frame[boxes["image"]] & boxes["relative_size"].notna()]
    sheets = sheets_of(context, measured, croppable, runner)
    omissions = list(_omissions(is_readable, len(boxes) - len(croppable), sheets))
    return Gallery(samples, pictures, [sheet for sheet in sheets if sheet.crops], omissions)


def _readable(data: Dataset) -> BoolArray:
    found, damaged, decoded = (columns.present(data.images[name]) for name in ("path", "damage", "digest"))
    return found & decoded & ~damaged


def _samples(
    context: Context, measured: Measurements, is_readable: BoolArray, bytes_of: Callable[[Figure], int], runner: Runner
) -> tuple[list[Figure], dict[Cut, str]]:
    """Each split gets its turn, with the images that have boxes before those that have none."""
    data, has_boxes = context.data, measured.images["boxes"].to_numpy() > 0
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_readable))
    order = order[np.argsort(~has_boxes[order], kind="stable")]
    by_split = pd.Series(order).groupby(columns.codes(data.images["split"])[0][order])
    queues = [own.head(MOST_SAMPLES).tolist() for _, own in islice(by_split, MOST_SAMPLES)]
    rows = sorted(islice(round_robin(queues), MOST_SAMPLES))

    labels = np.full(len(data.annotations), NO_ROW)
    labels[measured.boxes.index] = measured.boxes["label"]
    naming = Naming(labels, measured.class_names, data.is_region | context.labelling.regions, "not counted")
    illustrator, shapes = Illustrator(data, Facets(data), context.scene, naming), shapes_in(data, rows, naming)
    figures = [illustrator.overview(row, *shapes[row]) for row in rows]
    urls = embed_all(data.source.storage, (figure.cut for figure in figures if figure.cut), runner)
    samples, pictures, room = [], dict[Cut, str](), SAMPLE_BYTES
    for figure in figures:
        own = {figure.cut: urls[figure.cut]} if figure.cut and figure.cut in urls else {}
        if (size := bytes_of(figure) + sum(map(len, own.values()))) <= room:
            samples.append(figure.without_picture() if figure.cut and not own else figure)
            pictures, room = pictures | own, room - size
    return samples, pictures


def _omissions(is_readable: BoolArray, uncroppable: int, sheets: list[Sheet]) -> Iterator[str]:
    if unreadable := int((~is_readable).sum()):
        yield counted(unreadable, "{image is|images are} missing, damaged or too large to decode")
    if uncroppable:
        why = "{it is|they are} not measured, or {its image is|their images are} unreadable or of a doubtful size"
        yield counted(uncroppable, "{box|boxes} cannot be cropped: " + why)
    if linked := sum(sheet.linked for sheet in sheets):
        what = counted(linked, "{crop is|crops are} of images that are links out of the dataset")
        yield f"{what}, which are shown only if `--images` names their folder"
    if bare := [sheet.name for sheet in sheets if not sheet.crops]:
        what = counted(len(bare), "{class has|classes have} no sheet, for want of a box to crop or of room on the page")
        yield f"{what}: {listed(bare, 8)}"
