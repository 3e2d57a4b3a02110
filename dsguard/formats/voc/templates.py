"""Reading a valid VOC file without parsing it, when it is made of pieces that have been seen before.

One tool wrote a dataset's files, so without their numbers and file names they repeat. A file is cut into its frame
and its objects. Each distinct piece goes through the full reader once, with stand-ins for those values. Pieces that
are valid alone are valid together, and a file with any other piece is left to the full reader.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from dsguard.formats.voc.records import BOX_TAGS, FileRecord, ImageRecord, ObjectRecord, read_file

_OPEN, _CLOSE = "<object>", "</object>"
_NUMBER = r"(-?+[0-9]{1,15}+(?:\.[0-9]{1,20}+|))"
_BOX = re.compile("<bndbox>" + "".join(rf"[ \t\n]*+<([xy]m(?:in|ax))>{_NUMBER}</\{n}>" for n in (1, 3, 5, 7)))
_SIZE = re.compile(rf"<width>{_NUMBER}</width>[ \t\n]*<height>{_NUMBER}</height>")
_NAME = re.compile(r"<filename>([^<>&\s][^<>&\n]*+)(?<!\s)</filename>")
_DECLARED_ENCODING = re.compile(r"""<\?xml[^>]*encoding=["'](?!utf-?8["'])""", re.IGNORECASE)
_STAND_INS = (8675301, 8675302, 8675303, 8675304)
_STEM = "867530"
_PLAIN_SIZE = "<size><width>1</width><height>1</height></size>"
_PLAIN_BOX = "".join(f"<{tag}>1</{tag}>" for tag in BOX_TAGS)
_PLAIN_OBJECT = f"{_OPEN}<name>a</name><bndbox>{_PLAIN_BOX}</bndbox>{_CLOSE}"
_LONGEST_PIECE = 4096  # so that the pieces that are remembered stay small
_record = tuple.__new__  # twice as quick as a named tuple's own


class _Object(NamedTuple):
    name: str | None
    extra: bytes | None
    in_box_order: Callable[[Sequence[float]], Sequence[float]]


def read_by_template(content: bytes) -> FileRecord | None:
    """What `read_file` would give, or None."""
    try:
        text = (content.replace(b"\r\n", b"\n") if b"\r" in content else content).decode()
    except UnicodeDecodeError:
        return None
    # One letter is found many times quicker than two.
    if ("!" in text and "<!" in text) or "\r" in text or _STEM in text:
        return None
    if not text.isascii() and _DECLARED_ENCODING.match(text):
        return None
    head, *pieces = text.split(_OPEN)
    tail = None
    if pieces:
        last, close, tail = pieces[-1].rpartition(_CLOSE)
        pieces[-1] = last + close
    if (image := _read_frame(head, tail)) is None:
        return None
    objects, line = [], head.count("\n") + 1
    for piece in pieces:
        box = _BOX.search(piece) if len(piece) < _LONGEST_PIECE else None
        if box is None:
            return None
        (start, end), (first, a, second, b, third, c, fourth, d) = box.span(), box.groups()
        if (known := _object(piece[:start], (first, second, third, fourth), piece[end:])) is None:
            return None
        name, extra, in_box_order = known
        corners = in_box_order((float(a), float(b), float(c), float(d)))
        objects.append(_record(ObjectRecord, (name, corners, line, extra, False)))
        line += piece.count("\n")
    return _record(FileRecord, (image, objects, ()))


def _read_frame(head: str, tail: str | None) -> ImageRecord | None:
    """`tail` follows the last object, if there is one."""
    name, size = _NAME.search(head), _SIZE.search(head)
    if not (name and size and name.end() < size.start() and name[1].isprintable()):
        return None
    if len(head) + len(tail or "") > _LONGEST_PIECE:
        return None
    known = _frame(head[: name.start(1)], head[name.end(1) : size.start()], head[size.end() :], tail)
    return known and _record(ImageRecord, (name[1], float(size[1]), float(size[2]), *known[3:]))


@lru_cache(maxsize=256)
def _frame(before_name: str, before_size: str, after_size: str, tail: str | None) -> ImageRecord | None:
    name, width, height, _ = _STAND_INS
    size = f"<width>{width}</width><height>{height}</height>"
    rest = "" if tail is None else _PLAIN_OBJECT + tail
    image, objects, faults = read_file(f"{before_name}{name}{before_size}{size}{after_size}{rest}".encode(), "")
    is_as_expected = image[:3] == (str(name), width, height) and len(objects) == (tail is not None)
    return image if is_as_expected and not faults and _STEM.encode() not in (image.extra or b"") else None


@lru_cache(maxsize=4096)
def _object(before_box: str, tags: tuple[str, ...], after_box: str) -> _Object | None:
    """`after_box` runs up to the next object, and must hold nothing after this one."""
    if not after_box.rstrip(" \t\n").endswith(_CLOSE) or _CLOSE in before_box or after_box.count(_CLOSE) > 1:
        return None
    box = "".join(f"<{tag}>{number}</{tag}>" for tag, number in zip(tags, _STAND_INS, strict=True))
    document = f"<annotation>{_PLAIN_SIZE}{_OPEN}{before_box}<bndbox>{box}{after_box}</annotation>"
    image, objects, faults = read_file(document.encode(), "")
    if faults or image.extra or image.file_name or len(objects) != 1 or sorted(objects[0].box or ()) != [*_STAND_INS]:
        return None
    name, corners, _, extra, _ = objects[0]
    return _Object(name, extra, itemgetter(*(_STAND_INS.index(int(corner)) for corner in corners or ())))
