"""A sheet of crops for each class. Every class gets a first crop before any gets a second."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct, field

from dsguard.core import columns
from dsguard.core.schemas import TableName
from dsguard.core.wording import place_text, printable, shortened
from dsguard.operations.stats.measuring import Measurements
from dsguard.output.html.geometry import Rect
from dsguard.output.html.pictures import Cut, embed_all
from dsguard.parallel import Runner
from dsguard.rules.context import Context

MOST_PER_CLASS, MOST_CROPS, CROP_BYTES = 24, 2400, 6_000_000
MOST_IMAGES, MOST_PIXELS = 1200, 1_000_000_000  # decoding is what takes the time
_SIDE, _LONGEST_CAPTION = 112, 300
# At most, once it is escaped: a character of a caption, and a sheet's heading.
_CHARACTER_BYTES, _HEADING_BYTES = 5, 700


class Crop(NamedTuple):
    size: float
    url: str
    caption: str


class Sheet(Struct):
    name: str
    boxes: int
    crops: list[Crop] = field(default_factory=list)
    linked: int = 0
    """How many more were chosen, in images that are links out of the dataset."""


def sheets_of(context: Context, measured: Measurements, croppable: pd.DataFrame, runner: Runner) -> list[Sheet]:
    """For each class with a box, the commonest first. `croppable` is a part of `measured.boxes`."""
    data = context.data
    counts = measured.boxes["label"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    sheets = {label: Sheet(measured.class_names[label], count) for label, count in counts.items()}
    chosen = _chosen(croppable.assign(commonness=-croppable["label"].map(counts)), measured.images)
    rows = chosen.index.to_numpy()
    cuts = _cuts(context, chosen)
    linked = data.links_outside({cut.path for cut in cuts})
    urls = embed_all(data.source.storage, (cut for cut in cuts if cut.path not in linked), runner)
    room, places = CROP_BYTES, data.locations(TableName.ANNOTATIONS, rows)
    for label, size, cut, at in zip(chosen["label"], chosen["size"], cuts, places, strict=True):
        sheet = sheets[label]
        sheet.linked += cut.path in linked
        if cut not in urls:
            continue
        caption = shortened(printable(f"{cut.path} · {place_text(at.file, at.line, at.pointer)}"), _LONGEST_CAPTION)
        room -= len(urls[cut]) + _CHARACTER_BYTES * len(caption) + (0 if sheet.crops else _HEADING_BYTES)
        if room < 0:
            break
        sheet.crops.append(Crop(size, urls[cut], caption))
    return list(sheets.values())


def _chosen(boxes: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """The first turns say which images are decoded. Their other boxes then cost little, and fill the sheets."""
    shuffled = boxes[["image", "label", "size", "commonness"]].sample(frac=1, random_state=0)
    wanted = _in_turns(shuffled)["image"].drop_duplicates()[:MOST_IMAGES]
    pixels = (images["width"] * images["height"]).loc[wanted].to_numpy()
    return _in_turns(shuffled[shuffled["image"].isin(wanted[pixels.cumsum() - pixels < MOST_PIXELS])])


def _in_turns(boxes: pd.DataFrame) -> pd.DataFrame:
    boxes = boxes.assign(turn=boxes.groupby("label").cumcount())
    return boxes[boxes["turn"] < MOST_PER_CLASS].sort_values(["turn", "commonness", "label"])[:MOST_CROPS]


def _cuts(context: Context, chosen: pd.DataFrame) -> list[Cut]:
    corners = np.column_stack([side[chosen.index] for side in context.boxes.clipped()]).tolist()
    facts = context.data.images.select(["path", "actual_width", "actual_height", "orientation"])
    cuts = []
    for (x0, y0, x1, y1), image in zip(
        corners, columns.take(facts, chosen["image"].to_numpy()).to_pylist(), strict=True
    ):
        whole = Rect(0, 0, image["actual_width"], image["actual_height"])
        part = Rect(math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)).clamped(whole)
        cuts.append(Cut(image["path"], part, whole, (image["orientation"] or 1) > 1, _SIDE))
    return cuts
