"""Draws a request for approval: all that a person needs in order to catch an attack."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from kraal.adapters.terminal.entries import in_order
from kraal.adapters.terminal.lookalikes import spelt
from kraal.adapters.terminal.screen import (
    Margin,
    barred,
    count,
    diff,
    outside,
    styled,
    words,
)
from kraal.adapters.terminal.undoing import paths
from kraal.runtime.actions import Action, Recipient
from kraal.runtime.approvals import Request
from kraal.runtime.labels import Label, Level
from kraal.runtime.showing import as_json, as_text
from kraal.runtime.text import one_line

MAX_LINES = 8
MAX_CHARACTERS = 600
MAX_DIFF_LINES = 30
MAX_FILES = 12


def draw(request: Request, *, whole: bool = False, more: str = "") -> Margin:
    """`more` says how to see what was left out. What matters most is next to the prompt."""
    action = request.action
    where = f"  line {action.line} of the plan" if action.line else ""
    parts: list[RenderableType] = [
        words(f"Approve {action.id}?", "bold yellow") + words(where, "dim")
    ]
    for name, value in action.args.items():
        if name in action.labels:
            parts += _argument(action, name, value, whole, more)
    if defaults := [f"{k}={as_json(v)}" for k, v in action.args.items() if k not in action.labels]:
        parts.append(words(f"By default: {', '.join(defaults)}", "dim"))
    if action.change and action.change.entries:
        shown = request.diff if whole else _each_file_briefly(request.diff)
        parts += [Text(), diff(shown), *_left_out(len(request.diff) - len(shown), more)]
    parts.append(Text())
    if action.change and action.change.entries:
        parts.append(_row("Changes", paths(action.change, whole=whole)))
    if (seen := list(_audience(action))) or action.spec.effect != "read":
        parts.append(_row("Seen by", Group(*seen) if seen else Text("nobody else")))
    if action.spec.effect in ("write", "send"):
        undo = Text("can be undone") if action.undoable else styled("cannot be undone", "bold red")
        parts.append(_row("Undo", undo))
    why = (words(r.message) + words(f" [{r.rule}]", "dim") for r in request.reasons)
    parts.append(_row("Why ask", Group(*why)))
    bar = styled("┃ ", "yellow")
    return Margin(bar, Group(*parts), bar)


def destination(action: Action) -> str:
    """Whom approving for the session would cover. Nobody, if the call is open to anyone."""
    return ", ".join(dict.fromkeys(spelt(one_line(r.name)) for r in action.audience or ()))


def _row(title: str, body: RenderableType) -> Margin:
    return Margin(styled(f"{title:<9}", "bold"), body)


def _argument(
    action: Action, name: str, value: Any, whole: bool, more: str
) -> Iterator[RenderableType]:
    label = action.labels[name]
    if name in action.typed:
        source = words("you typed this", "green")
    elif label.trusted and not action.author.trusted:
        source = words(f"from a model that had read {_sources(action.author)}", "yellow")
    else:
        source = _source(label)
    yield Margin(words(f"{name[:40]}  ", "bold"), source)
    text = as_text(value) if value != "" else as_json(value)
    if any(name in recipient.arguments for recipient in action.audience or ()):
        text = spelt(text)
    text = text.removesuffix("\n")
    shown = text if whole else "\n".join(text[:MAX_CHARACTERS].split("\n")[:MAX_LINES])
    yield barred(outside(shown))
    yield from _left_out(len(text) - len(shown), more)


def _source(label: Label) -> Text:
    if label.level is Level.UNTRUSTED:
        return words(f"untrusted, from {_sources(label)}", "red")
    if label.level is Level.SELECTED:
        return words(f"outsiders may have picked it, from {_sources(label)}", "yellow")
    return words(f"trusted, from {_sources(label)}" if label.sources else "trusted", "green")


def _sources(label: Label) -> str:
    return ", ".join(in_order(label.sources)) or "outside"


def _each_file_briefly(text: str) -> str:
    """The lines are shared out, so that one long file cannot push another out of sight."""
    files = re.split(r"\n(?=(?:added|modified|deleted) )", text)
    share = max(MAX_DIFF_LINES // len(files), 4)
    return "\n".join(line for file in files[:MAX_FILES] for line in file.split("\n")[:share])


def _left_out(characters: int, more: str) -> list[Text]:
    said = f"{count(characters, 'more character')} not shown. {more}"
    return [words(said.rstrip(), "bold reverse")] if characters else []


def _audience(action: Action) -> Iterator[Text]:
    """It describes the labels to a person. What is allowed is for the policy alone to say."""
    public = action.spec.effect == "fetch" or (action.spec.effect == "send" and not action.spec.to)
    if (public and not action.audience) or "*" in action.spec.network:
        yield styled("anyone", "bold red") + _learns(action, None)
    for recipient in {r.name: r for r in action.audience or ()}.values():
        name = one_line(recipient.name)
        odd = "" if name.isascii() else " (not plain ASCII: it may imitate another name)"
        yield words(spelt(name), "bold") + styled(odd, "bold red") + _learns(action, recipient)


def _learns(action: Action, recipient: Recipient | None) -> Text:
    carried = {
        **action.labels,
        **{f"what {name} refers to": label for name, label in action.disclosed.items()},
        f"a condition on {_sources(action.control)}": action.control,
        f"what the model saw of {_sources(action.author)}": action.author,
    }
    news = [
        name
        for name, label in carried.items()
        if label.readers is not None and not (recipient and recipient.name in label.readers)
    ]
    if not news:
        return styled(", who would learn nothing private", "dim")
    return words(f", who would learn private data: {', '.join(news)}", "red")
