"""The mask and keypoint columns of a slice of annotations, from their JSON."""

import json
import re
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dsguard.core import columns, schemas
from dsguard.core.columns import Floats
from dsguard.core.masks import MaskFacts, extents, inspect_mask, keypoint_defect
from dsguard.core.schemas import MaskType

_NUMBER_CHARACTERS = b"0123456789.- \t\r\n"
_VALID_POLYGONS = re.compile(rb"\[\[,{5}(?:,,)*\](?:,\[,{5}(?:,,)*\])*\]")
_ONE_LIST_OF_NUMBERS = re.compile(rb"\[,+\]|\[\[,+\]\]")
_NO_MASK = (b"", b"[]", b"null")


def mask_columns(masks: list[msgspec.Raw]) -> dict[str, Any]:
    """Without its digits a polygon is `[[,,,,,]]`, which shows whether it is valid with no number parsed."""
    outlines = b"\0".join(masks).translate(None, _NUMBER_CHARACTERS).split(b"\0")
    counts = {outline: outline.count(b",") + 1 for outline in set(outlines) if _VALID_POLYGONS.fullmatch(outline)}
    lengths = np.array([counts.get(outline, 0) for outline in outlines])
    is_valid = lengths > 0
    types, extent = is_valid * np.int8(MaskType.POLYGON), np.full((len(masks), 4), np.nan)
    if counts:
        extent[is_valid] = extents(_numbers_in(b",".join(compress(masks, lengths.tolist()))), lengths[is_valid])
        is_valid &= ~(np.abs(extent) >= 1e38).any(axis=1)  # hundreds of digits
    defects: list[str | None] = [None] * len(masks)
    sizes, misshapen = np.full((len(masks), 2), np.nan), dict[bytes, MaskFacts]()
    for position in np.flatnonzero(~is_valid).tolist():
        if (text := bytes(masks[position])) in _NO_MASK:
            continue
        facts = misshapen.get(outline := outlines[position]) or inspect_mask(_parsed(text))
        types[position], defects[position] = facts.type, facts.defect
        if facts.type is MaskType.RLE or facts.extent or lengths[position]:
            sizes[position], extent[position] = (facts.width, facts.height), facts.extent or np.nan
        elif _ONE_LIST_OF_NUMBERS.fullmatch(outline):  # any other with this outline has this defect
            misshapen[outline] = facts
    sides = zip((*schemas.MASK_EXTENT, "mask_width", "mask_height"), (*extent.T, *sizes.T), strict=True)
    found = {name: columns.nullable(side, np.isnan(side)) for name, side in sides if not np.isnan(side).all()}
    return {"mask_type": types, **found, **({"mask_defect": defects} if any(defects) else {})}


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


def keypoint_columns(lists: list[msgspec.Raw]) -> dict[str, Any]:
    if not any(lists):
        return {}
    parsed = [_parsed(bytes(raw)) if raw else None for raw in lists]
    return {
        "keypoint_numbers": [len(points) if isinstance(points, list) else None for points in parsed],
        "keypoint_defect": [None if points is None else keypoint_defect(points) for points in parsed],
    }
