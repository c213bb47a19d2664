"""The one way to the terminal.

All that is drawn is built from `Text`, so no string is ever read as markup. Outside text goes
through `outside` or `spelt`, and behind a margin, so that it cannot pass for a line of ours.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from kraal.runtime.text import inert, one_line

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ASCII = str.maketrans(
    {"│": "|", "─": "-", "┃": "|", "·": "-", "←": "<", "→": ">", "✓": "+", "✗": "x", "▶": ">"}
    | {"↩": "<", "●": "*", "…": "~", "⟦": "[", "⟧": "]", "❯": ">"}  # noqa: RUF001
)


class Screen:
    def __init__(self, file: IO[str] | None = None) -> None:
        self.console = Console(file=file or sys.stdout, markup=False, highlight=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = 100_000  # A pipe gets one record a line, however long.

    def show(self, *items: RenderableType) -> None:
        for item in items:
            self.console.print(_Encodable(item))


@dataclass(frozen=True, slots=True)
class _Encodable:
    item: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for text, style, control in console.render(self.item, options):
            yield Segment(text.translate(_ASCII) if options.ascii_only else text, style, control)


@dataclass(frozen=True, slots=True)
class Margin:
    """`body` beside `first`, and beside `rest` wherever it goes on, wrapped lines included."""

    first: Text
    body: RenderableType
    rest: Text | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = self.first.cell_len
        inner = options.update(width=max(options.max_width - width, 1), overflow="fold")
        margin = self.first
        for line in console.render_lines(self.body, inner, pad=False):
            yield from margin.render(console)
            yield from line
            yield Segment.line()
            margin = self.rest or Text(" " * width)


def words(text: str, style: str = "") -> Text:
    """Our own words, which may quote a name or a value."""
    return styled(one_line(text), style)


def styled(text: str, style: str) -> Text:
    """The style is a span, so that it survives in a margin."""
    return Text.assemble((text, style))


def indented(body: RenderableType, width: int = 2) -> Margin:
    return Margin(Text(" " * width), body)


def barred(body: RenderableType, style: str = "dim") -> Margin:
    bar = styled("│ ", style)
    return Margin(bar, body, bar)


def outside(text: str, style: str = "") -> Text:
    """Prose that others wrote."""
    return styled(inert(text), style)


def spelt(text: str, style: str = "") -> Text:
    """An address, path or command, in which a letter that only looks familiar would mislead."""
    return styled(_NOT_ASCII.sub(_spell, one_line(text)), style)


def _spell(match: re.Match[str]) -> str:
    char = match[0]
    if unicodedata.east_asian_width(char) == "W" and char.isalpha():
        return char  # Nobody takes these for Latin letters.
    return ascii(char)[1:-1]


def diff(text: str) -> Margin:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    lines = inert(text).rstrip("\n").split("\n")
    return barred(joined(styled(line, styles.get(line[:1], "")) for line in lines))


def joined(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
