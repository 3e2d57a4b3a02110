"""Reading tracebacks, and telling the user's frames from a library's."""

import linecache
import os
import re
from collections.abc import Sequence
from pathlib import Path

from dsguard.core.wording import printable, shortened
from dsguard.smoke.probe.status import Frame, Incident, frames_in

_DSGUARD = str(Path(__file__).parents[2]) + os.sep
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/bin/[^/.]+$")
_INTERNAL = re.compile(
    r"^<frozen |/lib(?:64)?/python3\.\d+t?/(?!(?:site|dist)-packages/)"
    r"|-packages/(?:torch|cloudpickle)/|/torch/(?:nn|autograd|distributed)/"
)
_RANK_PREFIX = re.compile(r"^(?:\[(?:rank|default)\d+\]: ?)+", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TRACEBACK_START = "Traceback (most recent call last):\n"
# Loguru puts an empty line after each frame, and `>` before one of them.
_TRACEBACK = re.compile(r"((?:[ \t>].*\n|\n)++)(\S.*(?:\n.+){0,8})")
_RICH_START = re.compile(r"^╭─+ Traceback \(most recent call last\) ─+╮$", re.MULTILINE)
_RICH_FRAME = re.compile(r"^│ (\S+):(\d+) in (\S+) +│$", re.MULTILINE)
_GENERATED = "<string>"  # `python -c`, which is also how multiprocessing starts a child
_FRAMES_SHOWN = 4
_LONGEST_LINE = 500


def clean_log(log: str) -> str:
    """Without colours, and without the prefix that torch puts before each rank's lines."""
    return _RANK_PREFIX.sub("", _COLOUR.sub("", log))


def one_line(text: str) -> str:
    return shortened(printable(" ".join(clean_log(text).split())), _LONGEST_LINE)


def tracebacks_in(text: str) -> list[Incident]:
    """The tracebacks in a log, or quoted in an error, in order."""
    pieces = _as_python_prints(clean_log(text)).split(_TRACEBACK_START)[1:]
    found = filter(None, map(_TRACEBACK.match, pieces))
    return [Incident(match[2].strip(), frames=frames_in(match[1].replace("\n>", "\n "))) for match in found]


def _as_python_prints(log: str) -> str:
    """With Rich's boxed tracebacks in the usual form."""
    log, boxes = _RICH_START.subn(_TRACEBACK_START.strip(), log)
    return re.sub("(?m)^[│╰]", " ", _RICH_FRAME.sub(r'  File "\1", line \2, in \3', log)) if boxes else log


def is_internal(frame: Frame) -> bool:
    """In Python, torch or dsguard: never where the fix belongs."""
    return bool(_INTERNAL.search(frame.file)) or frame.file.startswith(_DSGUARD)


def is_user_code(frame: Frame) -> bool:
    return not (is_internal(frame) or _INSTALLED.search(frame.file) or frame.file == _GENERATED)


def blamed_frame(frames: Sequence[Frame]) -> Frame | None:
    """The user's innermost line, or else a library's."""
    own = [frame for frame in frames if is_user_code(frame)]
    candidates = own or [frame for frame in frames if not is_internal(frame)]
    return candidates[-1] if candidates else None


def location_of(frame: Frame) -> str:
    """As short as it can be: from the working folder, or from the top of an installed package."""
    path = Path(frame.file.rpartition("-packages/")[2] if _INSTALLED.search(frame.file) else frame.file)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"{path}:{frame.line}"


def excerpt(frames: Sequence[Frame]) -> list[str]:
    """The last few frames worth reading, always with the blamed one, each with its line of code."""
    worth = [frame for frame in dict.fromkeys(frames[::-1]) if not is_internal(frame)][::-1]
    last = [frame for frame in worth[-_FRAMES_SHOWN:] if frame.file != _GENERATED]
    blamed = blamed_frame(frames)
    shown = [frame for frame in worth if frame == blamed or frame in last]
    lines = []
    for frame in shown:
        linecache.checkcache(frame.file)  # a notebook's user edits the file between runs
        code = linecache.getline(frame.file, frame.line).strip()
        lines.append(f"{location_of(frame)} in {frame.function}" + (f": {code}" if code else ""))
    return lines
