"""A picture of a session's data flow: a card for each call, and a line to each value it fed."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from textwrap import shorten
from typing import NamedTuple

from kraal.adapters.terminal.entries import Body, describe, inputs, label_words, origin
from kraal.adapters.terminal.lookalikes import unmasked
from kraal.runtime.audit import Record
from kraal.runtime.text import one_line

MAX_CARDS = 300

_COLUMNS = 86
_WIDTH, _HEAD, _ROW, _GAP, _LANE = 720, 34, 22, 14, 16


@dataclass(slots=True)
class _Card:
    id: str
    word: str = "done"
    tone: str = "plain"
    inputs: dict[str, Body] = field(default_factory=dict)
    output: Body | None = None
    top: int = 0

    @property
    def height(self) -> int:
        return _HEAD + _ROW * (rows := len(self.inputs) + bool(self.output)) + 6 * bool(rows)

    def row(self, number: int) -> int:
        return self.top + _HEAD + _ROW * number + _ROW // 2


def escape(text: str) -> str:
    return html.escape(unmasked(one_line(text)))


def picture(records: Sequence[Record]) -> str:
    everything = _cards(records)
    # Where not all fit, the calls that were not simply allowed are those that matter.
    kept = {c.id for c in sorted(everything, key=lambda c: c.word in ("allow", "done"))[:MAX_CARDS]}
    cards = [card for card in everything if card.id in kept]
    if not cards:
        return "<p>No call has been made.</p>"
    height = 2
    for card in cards:
        card.top, height = height, height + card.height + _GAP
    lanes = list(_lanes(cards))
    left = _LANE * max((lane for _, lane, _ in lanes), default=0) + 44
    shapes = [_lines(source, left - 28 - _LANE * lane, left, ends) for source, lane, ends in lanes]
    shapes += (_draw(card, left) for card in cards)
    cut = f"<p>It shows {len(cards)} of {len(everything):,} calls.</p>" * (cards != everything)
    width = left + _WIDTH + 2
    return (
        f'{cut}<svg role="img" aria-label="Data flow between calls" width="{width}" '
        f'viewBox="0 0 {width} {height}">{"".join(shapes)}</svg>'
    )


def _cards(records: Sequence[Record]) -> list[_Card]:
    cards: dict[str, _Card] = {}
    for record in records:
        said = describe(record)
        if record.kind not in ("verdict", "answer", "result", "undo") or said.word == "damaged":
            continue
        card, body = cards.setdefault(said.subject, _Card(said.subject)), record.body
        if record.kind == "verdict":
            card.inputs = inputs(body)
        elif label := body.get("label"):
            card.output = label
            if said.subject.startswith("extract#"):  # It has no verdict to tell what it read.
                read = [source for source in label["sources"] if source != said.subject]
                card.inputs = {"data": label | {"sources": read}}
        if (
            said.word not in ("done", "irreversible")
            and card.word != "rejected"
            and body.get("ran") != "approved"
        ):
            card.word, card.tone = said.word, said.tone
    return list(cards.values())


class _End(NamedTuple):
    y: int
    vague: bool
    """The label names only the tool, so any of its calls may be meant. The first stands for all."""


def _lanes(cards: list[_Card]) -> Iterator[tuple[_Card, int, list[_End]]]:
    """Each source, the first lane that is free for it, and the rows where its lines end."""
    ends: dict[str, list[_End]] = {}
    earlier: dict[str, _Card] = {}
    for card in cards:
        for number, label in enumerate(card.inputs.values()):
            found = {source for source in label["sources"] if source in earlier}
            # A label lists every ancestor, and one that came by way of another needs no line.
            behind = {
                source
                for id in found
                if not id.endswith("*")
                for source in (earlier[id].output or {}).get("sources", ())
                if source != id
            }
            for id in sorted(found - behind):
                ends.setdefault(earlier[id].id, []).append(_End(card.row(number), id.endswith("*")))
        earlier[card.id] = card
        earlier.setdefault(f"{card.id.partition('#')[0]}#*", card)
    busy: list[int] = []
    for card in cards:
        if rows := ends.get(card.id):
            lane = next((n for n, until in enumerate(busy) if until < card.top), len(busy))
            busy[lane : lane + 1] = [rows[-1].y]
            yield card, lane, rows


def _lines(source: _Card, x: int, left: int, ends: list[_End]) -> str:
    start = f"M{left} {source.row(len(source.inputs))}H{x + 8}q-8 0 -8 8"
    level = escape((source.output or {}).get("level", "untrusted"))
    return "".join(
        f'<path class="flow {level}{" vague" * vague}" d="{start}V{y - 8}q0 8 8 8H{left - 1}"/>'
        f'<path class="flow {level}" d="M{left - 8} {y - 4}l7 4l-7 4"/>'
        for y, vague in ends
    )


def _draw(card: _Card, left: int) -> str:
    rows = [(f"{name[:24]} ←", label, origin(label)) for name, label in card.inputs.items()]
    rows += [("→", card.output, label_words(card.output))] if card.output else []
    texts = "".join(
        f'<text x="{left + 12}" y="{card.row(n) + 4}">{escape(name)} '
        f'<tspan class="{escape(label["level"])}">'
        f"{escape(shorten(said, _COLUMNS - len(name), placeholder=' …'))}</tspan></text>"
        for n, (name, label, said) in enumerate(rows)
    )
    return (
        f'<rect class="{card.tone}" x="{left}" y="{card.top}" width="{_WIDTH}" '
        f'height="{card.height}" rx="7"/>'
        f'<text class="name" x="{left + 12}" y="{card.top + 22}">{escape(card.id[-50:])}</text>'
        f'<text class="name {card.tone}" x="{left + _WIDTH - 12}" y="{card.top + 22}" '
        f'text-anchor="end">{escape(card.word)}</text>{texts}'
    )
