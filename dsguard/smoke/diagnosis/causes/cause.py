"""A known cause, and how its messages are found in a log that pasting has mangled."""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

CHECK = "dsguard check DATA"
DOCTOR = "dsguard doctor"
SMOKE = "dsguard smoke DATA -- YOUR TRAINING COMMAND"

# A terminal wraps in the middle of a word, and an issue tracker joins lines, so spacing means nothing.
# Nor do quotes, Markdown's marks, the sides of a box, or the escapes of a log that was stored as JSON.
_NOISE = (*(f"\\{letter}" for letter in "nrt\"'"), "&gt;", "&quot;", "&#39;", *" \t\r\n\xa0'\"`‘’“”│┃|>*")  # noqa: RUF001
_RANK_PREFIX = re.compile(r"\[(?:rank|default)\d+\]:")
_WILDCARDS = {"…": ".{0,200}?", "#": r"-?\d+"}
_LONGEST_QUOTE = 200


def normalised(text: str) -> str:
    for noise in _NOISE:  # several times quicker than one regular expression, on a log of many megabytes
        text = text.replace(noise, "")
    return _RANK_PREFIX.sub("", text).lower()


class Match(NamedTuple):
    cause: "Cause"
    specific: bool
    end: int
    """Where in the normalised log its last message ends."""
    message: str
    """The message as the table has it."""

    @property
    def quote(self) -> str:
        return self.message.replace("#", "N")


@cache
def _pattern(message: str) -> re.Pattern[str]:
    return re.compile("".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in normalised(message)))


@dataclass(frozen=True)
class Cause:
    """In a message, `…` stands for any short text and `#` for a whole number."""

    name: str
    summary: str
    hint: str
    confirm: str = SMOKE
    """The command that shows whether this is the cause."""
    specific: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    """Messages that other faults give too, or that follow from another rank's failure."""
    regex: str | None = None
    """A regular expression for a specific message that is too short to find without its spaces."""

    def find_in(self, text: str, without_noise: str) -> Match | None:
        found = self._find(self.specific, without_noise, specific=True)
        if self.regex and (hits := list(re.finditer(self.regex, text, re.MULTILINE))):
            end = len(without_noise) - len(normalised(text[hits[-1].end() :]))
            found.append(Match(self, True, end, hits[-1][0].strip()[:_LONGEST_QUOTE]))
        found = found or self._find(self.ambiguous, without_noise, specific=False)
        return max(found, key=lambda match: match.end, default=None)

    def _find(self, messages: tuple[str, ...], without_noise: str, specific: bool) -> list[Match]:
        ends = {text: [hit.end() for hit in _pattern(text).finditer(without_noise)] for text in messages}
        return [Match(self, specific, at[-1], text) for text, at in ends.items() if at]
