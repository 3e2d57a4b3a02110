"""Telling from a file's start whether it holds labels, for the files that no reader took."""

import re

from dsguard.formats.common.row_kinds import RowKind, kind_of_rows
from dsguard.formats.common.text import parse_number, sniff

_TABLES, _RECORDS = (".txt", ".csv", ".tsv"), (".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".xml")
_BINARY = (".parquet", ".tfrecord", ".tfrecords", ".record")
SUFFIXES = (*_TABLES, *_RECORDS, *_BINARY)
"""Of the files that could hold labels."""
UNKNOWN = "labels in a form that dsguard does not read"
_BOX_KEY = re.compile(
    r'"(\w*bbox\w*|box(es|2d)?|gtboxes|bounding_?box\w*|shapes|regions|coordinates|segmentation|poly2d|'
    r'(rectangle|polygon|brush)labels|exterior)"\s*:\s*[\[{]|["<]\w*(x_?min|xtl|bndbox)[">]',
    re.IGNORECASE,
)
_BOX_COLUMN = re.compile(r"\b(x_?min|x1|bbox\w*|region_shape_attributes)\b", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s,;]+")
IMAGE_NAME = re.compile(r"""([^/\\"'<>,;=\t\n]{1,255})\.(?:jpe?g|png|bmp|tiff?|webp)\b""", re.IGNORECASE)


def kind_of_labels(path: str, head: bytes, is_about_an_image: bool) -> str | None:
    """None if it holds none. Logs are tables of numbers too, so a table counts only if it is about images."""
    name, text = path.lower(), sniff(head)
    if name.endswith(_BINARY):
        return UNKNOWN
    if name.endswith(".xml"):
        from dsguard.formats.common.xml import root_tag  # with the XML parsers

        if (tag := root_tag(head)) in ("annotation", "annotations"):
            return "VOC labels" if tag == "annotation" else "CVAT labels"
    if name.endswith(_RECORDS):
        return UNKNOWN if _BOX_KEY.search(text) else None
    if name.endswith(".txt") and (kind := kind_of_rows(head)):
        return None if kind is RowKind.CALIBRATION else str(kind)
    lines = [line for line in text.splitlines() if line.strip()][:8]
    rows = sum(sum(parse_number(field) is not None for field in _SEPARATORS.split(line)) >= 4 for line in lines)
    if lines and "epoch" in lines[0].lower():  # a trainer's log, which may have a chart of the same name
        return None
    has_header = any(_BOX_COLUMN.search(line) for line in lines[:3])
    is_table = rows * 2 >= len(lines) > 0 and (is_about_an_image or IMAGE_NAME.search(text))
    return UNKNOWN if is_table or (has_header and (rows or not name.endswith(".txt"))) else None
