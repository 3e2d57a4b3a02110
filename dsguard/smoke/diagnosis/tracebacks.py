"""Reading tracebacks and stack dumps, and telling the user's frames from a library's."""

import linecache
import os
import re
from collections.abc import Sequence
from pathlib import Path

from dsguard.core.wording import printable, shortened
from dsguard.smoke.probe.status import Frame, Incident

_OURS = str(Path(__file__).parents[2]) + os.sep
_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/bin/[^/.]+$")
_PLUMBING = re.compile(
    r"^<frozen |/lib(?:64)?/python3\.\d+t?/(?!(?:site|dist)-packages/)"
    r"|-packages/(?:torch|cloudpickle)/|/torch/(?:nn|autograd|distributed)/"
)
_RANK_PREFIX = re.compile(r"^(?:\[(?:rank|default)\d+\]: ?)+", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+),? in (.*)$', re.MULTILINE)
_TRACEBACK_START = "Traceback (most recent call last):\n"
_TRACEBACK = re.compile(r"((?:[ \t].*\n)+)(\S.*(?:\n.+){0,8})")
_THREAD = re.compile(r"^(?=Current thread|Thread 0x|Stack \()", re.MULTILINE)
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}
_GENERATED = "<string>"  # `python -c`, which is also how multiprocessing starts a child
_FRAMES_SHOWN = 4
_LONGEST_LINE = 500


def plain(log: str) -> str:
    """Without colours, and without the marks that torch puts before each rank's lines."""
    return _RANK_PREFIX.sub("", _COLOUR.sub("", log))


def one_line(text: str) -> str:
    return shortened(printable(" ".join(plain(text).split())), _LONGEST_LINE)


def _frames_in(text: str) -> list[Frame]:
    return [Frame(file, int(line), function) for file, line, function in _FRAME.findall(text)]


def tracebacks_in(text: str) -> list[Incident]:
    """Those of a log, or those that an error quotes, in order."""
    pieces = plain(text).split(_TRACEBACK_START)[1:]
    found = filter(None, map(_TRACEBACK.match, pieces))
    return [Incident(match[2].strip(), frames=_frames_in(match[1])) for match in found]


def dumped_stack(dump: str) -> list[Frame]:
    """From faulthandler's dump, the thread that crashed, else one inside a model, else the main thread."""
    # It writes any other character as an escape.
    threads = _THREAD.split(dump.encode("ascii", "replace").decode("unicode_escape", "replace"))
    stacks = [(text, _frames_in(text)[::-1]) for text in threads if _FRAME.search(text)]
    crashed = [stack for text, stack in stacks if text.startswith("Current") and fatal_signal(dump)]
    in_model = [stack for _, stack in stacks if any(frame.function == "forward" for frame in stack)]
    return (crashed or in_model or [stack for _, stack in stacks[-1:]] or [[]])[0]


def fatal_signal(dump: str) -> str | None:
    return next((name for text, name in _SIGNALS.items() if f"Fatal Python error: {text}" in dump), None)


def is_plumbing(frame: Frame) -> bool:
    """In Python, torch or dsguard: never the place to mend anything."""
    return bool(_PLUMBING.search(frame.file)) or frame.file.startswith(_OURS)


def is_users(frame: Frame) -> bool:
    return not (is_plumbing(frame) or _INSTALLED.search(frame.file) or frame.file == _GENERATED)


def blamed_frame(frames: Sequence[Frame]) -> Frame | None:
    """The user's innermost line, or else a library's."""
    own = [frame for frame in frames if is_users(frame)]
    candidates = own or [frame for frame in frames if not is_plumbing(frame)]
    return candidates[-1] if candidates else None


def place_of(frame: Frame) -> str:
    """As short as it can be: from the working folder, or from the top of an installed package."""
    path = Path(frame.file.rpartition("-packages/")[2] if _INSTALLED.search(frame.file) else frame.file)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"{path}:{frame.line}"


def excerpt(frames: Sequence[Frame]) -> list[str]:
    """The last few frames worth reading, always with the blamed one, each with its line of code."""
    worth = [frame for frame in dict.fromkeys(frames[::-1]) if not is_plumbing(frame)][::-1]
    last = [frame for frame in worth[-_FRAMES_SHOWN:] if frame.file != _GENERATED]
    blamed = blamed_frame(frames)
    shown = [frame for frame in worth if frame == blamed or frame in last]
    lines = []
    for frame in shown:
        linecache.checkcache(frame.file)  # a notebook's user edits the file between runs
        code = linecache.getline(frame.file, frame.line).strip()
        lines.append(f"{place_of(frame)} in {frame.function}" + (f": {code}" if code else ""))
    return lines
