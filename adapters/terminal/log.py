"""Draws audit records and plans."""

from __future__ import annotations

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.text import Text

from kraal.adapters.terminal.entries import Entry, Tone, describe, when
from kraal.adapters.terminal.screen import Margin, outside, styled, words
from kraal.runtime.audit import Record
from kraal.runtime.ledger import Ledger
from kraal.runtime.runs import read_runs

WORD_WIDTH = 8

_LOOKS: dict[Tone, tuple[str, str]] = {
    "good": ("✓", "green"),
    "ask": ("?", "bold yellow"),
    "bad": ("✗", "bold red"),
    "undo": ("↩", "cyan"),
    "plain": ("·", "dim"),
}


def entry(said: Entry, prefix: str = "", *, cut: bool = False) -> Margin:
    """Only a record's own mark stands in the margin, so its text cannot pose as another record."""
    mark, style = _LOOKS[said.tone]
    first = Text.assemble(words(prefix, "dim"), words(f"{mark} {said.word:<{WORD_WIDTH}} ", style))
    head = words(said.subject, "" if said.tone == "plain" else "bold")
    if said.detail:
        head += Text("  " if said.subject else "") + words(said.detail, "dim")
    if cut:
        head.no_wrap, head.overflow = True, "ellipsis"
    notes = (words(note, "yellow" if "←" in note else "") for note in said.notes)
    return Margin(first, Group(head, *notes))


def record(item: Record, values: Ledger | None = None) -> RenderableType:
    drawn = entry(describe(item, values), f"{when(item):%T} ")
    if values and item.kind == "plan":
        return Group(drawn, plan(plan_lines(values, item.body["run"])))
    return drawn


def plan_lines(ledger: Ledger, number: int) -> list[Text]:
    source = "".join(run.source for run in read_runs(ledger, "number = ?", number))
    code = outside(source.rstrip()).plain
    coloured = Syntax("", "python", theme="ansi_dark", background_color="default").highlight(code)
    coloured.rstrip()
    lines = list(coloured.split("\n"))
    for line in lines:
        line.no_wrap, line.justify = False, None
    return lines


def plan(lines: list[Text], running: int = 0, start: int = 1) -> Group:
    rest = styled("      │ ", "dim")
    return Group(
        *(
            Margin(
                styled(f"▶ {n:>3} │ ", "bold cyan")
                if n == running
                else styled(f"  {n:>3} │ ", "dim"),
                line,
                rest,
            )
            for n, line in enumerate(lines, start)
        )
    )
