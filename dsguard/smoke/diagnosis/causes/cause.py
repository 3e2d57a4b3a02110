"""A known cause, and how its messages are found in a log that pasting has mangled."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from dsguard.smoke.diagnosis.tracebacks import plain

CHECK = "dsguard check DATA"
DOCTOR = "dsguard doctor"
SMOKE = "dsguard smoke DATA -- YOUR TRAINING COMMAND"

# A terminal wraps in the middle of a word, and an issue tracker joins lines, so spacing means nothing.
# Nor do quotes, Markdown's marks, the sides of a box, or the escapes of a log that was stored as JSON.
_NOISE = (*(f"\\{letter}" for letter in "nrt\"'"), "&gt;", "&quot;", "&#39;", *" \t\r\n\xa0'\"`‘’“”│┃|>*")  # noqa: RUF001
_RANK_MARK = re.compile(r"\[(?:rank|default)\d+\]:")
_WILDCARDS = {"…": ".{0,200}?", "#": r"-?\d+"}
_LONGEST_QUOTE = 200


def _squeezed(text: str) -> str:
    for noise in _NOISE:  # several times quicker than one regular expression, on a log of many megabytes
        text = text.replace(noise, "")
    return _RANK_MARK.sub("", text).lower()


class Log:
    def __init__(self, text: str) -> None:
        self.text = plain(text)

    @cached_property
    def squeezed(self) -> str:
        return _squeezed(self.text)


class Match(NamedTuple):
    cause: "Cause"
    telling: bool
    end: int
    """Where in the squeezed log its last message ends."""
    sign: str
    """The message as the table has it."""

    @property
    def quote(self) -> str:
        return self.sign.replace("#", "N")


@cache
def _pattern(message: str) -> re.Pattern[str]:
    return re.compile("".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in _squeezed(message)))


@dataclass(frozen=True)
class Cause:
    """In a message, `…` stands for any short text and `#` for a whole number."""

    name: str
    summary: str
    hint: str
    confirm: str
    """The command that shows whether this is the cause."""
    telling: tuple[str, ...] = ()
    vague: tuple[str, ...] = ()
    """Messages that other faults give too, or that follow from another rank's failure."""
    words: str | None = None
    """A regular expression for a telling message that is too short to find without its spaces."""

    def find_in(self, log: Log) -> Match | None:
        found = self._find(self.telling, log, telling=True)
        if self.words and (hits := list(re.finditer(self.words, log.text, re.MULTILINE))):
            end = len(log.squeezed) - len(_squeezed(log.text[hits[-1].end() :]))
            found.append(Match(self, True, end, hits[-1][0].strip()[:_LONGEST_QUOTE]))
        found = found or self._find(self.vague, log, telling=False)
        return max(found, key=lambda match: match.end, default=None)

    def _find(self, messages: tuple[str, ...], log: Log, telling: bool) -> list[Match]:
        ends = {text: [hit.end() for hit in _pattern(text).finditer(log.squeezed)] for text in messages}
        return [Match(self, telling, at[-1], text) for text, at in ends.items() if at]
