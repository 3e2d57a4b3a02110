"""The mask and keypoint columns of a slice of annotations, from their JSON."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from dsguard.core import columns, limits, schemas
from dsguard.core.columns import Floats, Rows
from dsguard.core.kernels import pc
from dsguard.core.masks import MaskFacts, extents, extents_of_runs, inspect_mask, keypoint_defect, rle_runs, whole_runs
from dsguard.core.schemas import MaskType

_NUMBER_CHARACTERS = b"0123456789.- \t\r\n"
_VALID_POLYGONS = re.compile(rb"\[\[,{5}(?:,,)*\](?:,\[,{5}(?:,,)*\])*\]")
_ONE_LIST_OF_NUMBERS = re.compile(rb"\[,+\]|\[\[,+\]\]")
_SHORT_OUTLINE = 256  # so that those that are remembered stay small
_NO_MASK = (b"", b"[]", b"null")


class _Rle(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: list[int] | str


_RLE = msgspec.json.Decoder(_Rle)


def mask_columns(masks: Sequence[msgspec.Raw]) -> dict[str, Any]:
    """Without its digits a polygon is `[[,,,,,]]`, which shows whether it is valid with no number parsed."""
    outlines = b"\0".join(masks).translate(None, _NUMBER_CHARACTERS).split(b"\0")
    counts = {each: (_short_count if len(each) < _SHORT_OUTLINE else _count_of_numbers)(each) for each in set(outlines)}
    lengths = np.fromiter(map(counts.__getitem__, outlines), np.int64, len(masks))
    is_valid = lengths > 0
    types, (extent, sizes) = is_valid * np.int8(MaskType.POLYGON), np.split(np.full((6, len(masks)), np.nan), [4])
    if is_valid.any():
        numbers = _numbers_in(b",".join(compress(masks, lengths.tolist())))
        extent[:, is_valid] = extents(numbers, lengths[is_valid]).T
        is_valid &= ~(np.abs(extent) >= 1e38).any(axis=0)  # hundreds of digits
    rles = _sound_rles({at: masks[at] for at in np.flatnonzero(~is_valid).tolist() if outlines[at].startswith(b"{")})
    if rows := list(rles):
        runs, widths, heights = zip(*rles.values(), strict=True)
        types[rows], is_valid[rows] = MaskType.RLE, True
        sizes[:, rows], extent[:, rows] = (widths, heights), extents_of_runs(runs, heights)
    defects: dict[int, str | None] = {}
    misshapen = dict[bytes, MaskFacts]()
    for position in np.flatnonzero(~is_valid).tolist():
        if (text := bytes(masks[position])) in _NO_MASK:
            continue
        facts = misshapen.get(outline := outlines[position]) or inspect_mask(_parsed(text))
        types[position], defects[position] = facts.type, facts.defect
        if facts.type is MaskType.RLE or facts.extent or lengths[position]:
            sizes[:, position], extent[:, position] = (facts.width, facts.height), facts.extent or np.nan
        elif _ONE_LIST_OF_NUMBERS.fullmatch(outline):  # any other with this outline has this defect
            misshapen[outline] = facts
    sides = zip((*schemas.MASK_EXTENT, "mask_width", "mask_height"), (*extent, *sizes), strict=True)
    found = {name: columns.nullable(side, is_null) for name, side in sides if not (is_null := np.isnan(side)).all()}
    if any(defects.values()):
        found["mask_defect"] = list(map(defects.get, range(len(masks))))
    return {"mask_type": types, **found}


def _count_of_numbers(outline: bytes) -> int:
    """0 unless it is that of valid polygons."""
    return outline.count(b",") + 1 if _VALID_POLYGONS.fullmatch(outline) else 0


_short_count = lru_cache(maxsize=8192)(_count_of_numbers)


def _sound_rles(masks: dict[int, msgspec.Raw]) -> dict[int, tuple[Rows, int, int]]:
    """The runs, width and height of those that are plainly valid. The others are left to `inspect_mask`."""
    found: dict[int, tuple[Rows, int, int]] = {}
    for position, mask in masks.items():
        try:
            rle = _RLE.decode(mask)
        except msgspec.MsgspecError:
            continue
        (height, width), counts = rle.size, rle.counts
        runs = rle_runs(counts) if isinstance(counts, str) else whole_runs(counts)
        if runs is not None and height > 0 and 0 < int(runs.sum()) == height * width <= limits.IMAGE_PIXELS:
            found[position] = runs, width, height
    return found


def _numbers_in(lists: bytes) -> Floats:
    """The numbers of nested JSON lists, end to end."""
    # Twice as quick as Arrow, but it has no wheel for every Python, and refuses whole numbers beyond 64 bits.
    with suppress(ImportError, ValueError, RuntimeError):
        import simdjson

        return np.frombuffer(simdjson.Parser().parse(b"[%b]" % lists).as_buffer(of_type="d"))
    digits = columns.to_arrow([lists.translate(None, b"[] \t\r\n")], columns.TEXT)
    return columns.floats(pc.split_pattern(digits, ",").flatten().cast(pa.float64()))


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.MsgspecError:  # NaN
        return json.loads(text)


def keypoint_columns(lists: Sequence[msgspec.Raw]) -> dict[str, Any]:
    if not any(lists):
        return {}
    parsed = [_parsed(bytes(raw)) if raw else None for raw in lists]
    return {
        "keypoint_numbers": [len(points) if isinstance(points, list) else None for points in parsed],
        "keypoint_defect": [None if points is None else keypoint_defect(points) for points in parsed],
    }
