"""Styled lines for a terminal. They are built as `Text`, so nothing from a dataset is taken for markup."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from dsguard.core.wording import printable

_WIDEST_PROSE = 110
_WORD = re.compile(r"(?:`[^`]*`|[^ ])+")


def line(*parts: str | tuple[str, str]) -> Text:
    """Parts are text, or text and its style."""
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def edge_of(console: Console) -> int | None:
    """A pipe or a file has none, even when FORCE_COLOR makes rich call it a terminal."""
    return console.width if console.file.isatty() else None


def show(console: Console, lines: Iterable[Text]) -> None:
    if edge := edge_of(console):
        lines = (part for text in lines for part in _folded(text, edge))
    console.print(Text("\n").join(lines), soft_wrap=True)


def _folded(text: Text, edge: int) -> Iterator[Text]:
    """Only between words: a path or a command that is broken over two lines can be neither clicked nor pasted."""
    if text.no_wrap or text.cell_len <= edge:
        yield text
        return
    plain = text.plain
    indent = " " * (len(plain) - len(plain.lstrip()) + 2)
    start, end, margin = 0, 0, ""
    for word in _WORD.finditer(plain):
        if end and cell_len(margin + plain[start : word.end()]) > edge:
            yield Text(margin) + text[start:end]
            start, margin = word.start(), indent
        end = word.end()
    yield Text(margin) + text[start:]


def prose(console: Console, text: str, style: str = "", label: str = "") -> Iterator[Text]:
    """An indented paragraph, wrapped between words."""
    width = max(30, min(edge_of(console) or _WIDEST_PROSE, _WIDEST_PROSE)) - 2 - len(label)
    for position, part in enumerate(textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)):
        yield line("  ", (" " * len(label) if position else label, "green"), (part, style))
