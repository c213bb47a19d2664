"""The one way to the terminal.

All that is drawn is built from `Text`, so no string is ever read as markup. Outside text goes
through `outside` or `words`, and behind a margin, so that it cannot pass for a line of ours.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from kraal.adapters.terminal.lookalikes import unmasked
from kraal.runtime.text import inert, one_line

_ANSWER_STYLES = {r"^#+ .*|\*\*[^*]+\*\*": "bold", r"`[^`]+`": "cyan", r"⟦[^⟦⟧]*⟧?|^⟧": "yellow"}
_ASCII = str.maketrans(
    {"│": "|", "─": "-", "┃": "|", "·": "-", "←": "<", "→": ">", "✓": "+", "✗": "x", "▶": ">"}
    | {"↩": "<", "●": "*", "…": "~", "⟦": "[", "⟧": "]", "❯": ">"}  # noqa: RUF001
)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with the code of a failure.


class Screen:
    def __init__(self, file: IO[str] | None = None) -> None:
        self.console = _Console(file=file or sys.stdout, markup=False, highlight=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = 100_000  # Lines that are not wrapped can be searched.

    def show(self, *items: RenderableType) -> None:
        for item in items:
            self.console.print(self.encodable(item))

    def encodable(self, item: RenderableType) -> RenderableType:
        return _Ascii(item) if self.console.options.ascii_only else item


@dataclass(frozen=True, slots=True)
class _Ascii:
    item: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for text, style, control in console.render(self.item, options):
            yield Segment(text.translate(_ASCII), style, control)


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
    """One line, whatever names or values it quotes."""
    return styled(unmasked(one_line(text)), style)


def styled(text: str, style: str) -> Text:
    """The style is a span, so that it survives in a margin."""
    return Text.assemble((text, style))


def indented(body: RenderableType, width: int = 2) -> Margin:
    return Margin(Text(" " * width), body)


def barred(body: RenderableType, style: str = "dim") -> Margin:
    bar = styled("│ ", style)
    return Margin(bar, body, bar)


def outside(text: str, style: str = "") -> Text:
    """What others wrote, on as many lines as it has."""
    return styled(unmasked(inert(text)), style)


def said(text: str) -> Margin:
    """What the user wrote."""
    return Margin(styled("> ", "bold cyan"), outside(text, "bold"))


def answer(text: str) -> Margin:
    """A model's words. Markdown is coloured and never rendered, since rendering hides text."""
    lines: list[RenderableType] = []
    for line in outside(text.strip()).split():
        if line.plain.startswith(
            "│ "
        ):  # A line of a hidden result, which keeps its bar if it wraps.
            lines.append(barred(line[2:], "yellow"))
            continue
        for pattern, style in _ANSWER_STYLES.items():
            line.highlight_regex(pattern, style)
        lines.append(line)
    bar = styled("┃ ", "magenta")
    return Margin(bar, Group(*lines), bar)


def diff(text: str) -> Margin:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    lines = unmasked(inert(text)).rstrip("\n").split("\n")
    return barred(joined(styled(line, styles.get(line[:1], "")) for line in lines))


def joined(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
