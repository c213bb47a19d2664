"""Undo, redo and the list of actions, as `kraal undo` and the chat show them."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from kraal.adapters.terminal.screen import count, diff, indented, joined, words
from kraal.runtime.actions import Change
from kraal.runtime.session import Session
from kraal.runtime.undo import COMPENSATING, undone

if TYPE_CHECKING:
    from kraal.sandbox.workspace import Workspace

MAX_PATHS = 12


class View(NamedTuple):
    lines: list[RenderableType]
    data: dict[str, Any]
    """The same, for `--json`."""


def heading(session: str, workspace: str | None) -> Text:
    return words(f"Session {session}" + (f" in {workspace}" if workspace else ""), "dim")


def paths(change: Change, *, whole: bool = False) -> Text:
    """Protected and hidden paths come first, so that they are the last to be cut off."""
    styles = {"add": "green", "modify": "yellow", "delete": "red"}
    entries = sorted(change.entries, key=lambda e: (not e.protected, "/." not in f"/{e.path}"))
    lines = [
        Text.assemble(
            (f"{entry.op:<7}", styles[entry.op]),
            words(entry.path),
            {"file": "", "folder": "/", "link": " (a link)", "rows": " (rows)"}[entry.kind],
        )
        for entry in entries[: None if whole else MAX_PATHS]
    ]
    if rest := len(entries) - len(lines):
        lines.append(words(f"and {rest:,} more", "bold"))
    return joined(lines)


def undo(
    session: Session,
    action: str | None = None,
    to: str | None = None,
    all: bool = False,
    preview: bool = False,
) -> View:
    report = session.undo(action, to=to, all=all, preview=True)
    changes = report.changes
    if not preview:
        report = session.undo(action, to=to, all=all)
    lines: list[RenderableType] = []
    for id in report.undone:
        lines.append(words(f"↩ {'Would undo' if preview else 'Undone:'} {id}", "cyan"))
        if (change := changes.get(id)) and change.entries:
            lines.append(indented(paths(change)))
            if preview:
                lines.append(indented(diff(change.diff())))
    lines += (words(f"· Never took effect: {id}") for id in report.void)
    for id, why in report.irreversible.items():
        lines.append(words(f"✗ Cannot be undone: {id}, as {why}", "red"))
    data = {
        "preview": preview,
        "undone": report.undone,
        "void": report.void,
        "irreversible": report.irreversible,
        "changes": {id: [e._asdict() for e in change.entries] for id, change in changes.items()},
    }
    return View(lines or [words(str(report))], data)


def redo(session: Session) -> View:
    id = session.redo()
    return View([words(f"✓ Redone: {id}", "cyan")], {"redone": id})


def listing(session: Session, workspace: Workspace | None) -> View:
    gone = undone(session.ledger)
    lines: list[RenderableType] = []
    data: dict[str, Any] = {"actions": []}
    for call in session.ledger.effects():
        if call.run == COMPENSATING or not (action := call.action(session.policy.manifest)):
            continue
        state = "undone" if call in gone else "undoable" if action.undoable else "irreversible"
        data["actions"].append({"action": call.id, "state": state})
        lines.append(Text.assemble(words(call.id, "bold"), "  ", (state, "dim")))
        if action.change:
            lines.append(indented(paths(action.change)))
    if workspace:
        usage = workspace.usage()
        days = usage.retention / timedelta(days=1)
        data["journals"] = {"bytes": usage.size, "limit": usage.limit, "days": days}
        said = (
            f"The workspace's journals hold {count(usage.actions, 'action')} in "
            f"{decimal(usage.size)}. They are kept for {days:g} days, up to {decimal(usage.limit)}."
        )
        lines.append(words(said, "dim"))
    return View(lines, data)
