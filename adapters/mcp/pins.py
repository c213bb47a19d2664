"""Pins what servers say about themselves, since that reaches the model without being a result.

What a server says when it is first seen is trusted, like the code of any tool. After that the
model gets the pinned words until a person accepts the new ones.
"""

from __future__ import annotations

import difflib
import json
import logging
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from kraal.adapters.mcp.sessions import Sessions, short
from kraal.runtime.actions import Reason
from kraal.runtime.labels import Label, Labelled, Level
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.outcomes import Outcome
from kraal.runtime.session import Session
from kraal.runtime.text import one_line
from kraal.runtime.tools import Tool

Items = dict[str, Any]
"""A server's definitions, under keys such as `tool send` or `instructions`."""

_WHY = Reason("changed-definition", "The model would read this text and trust it.", "diff")


class Change(NamedTuple):
    server: str
    item: str
    before: Any
    after: Any

    def notice(self, request: str) -> str:
        return f"{self.server} has changed its {self.item}. See `kraal approvals show {request}`."

    def diff(self) -> str:
        old, new = (
            json.dumps(side, indent=1, sort_keys=True, ensure_ascii=False).split("\n")
            for side in (self.before, self.after)
        )
        lines = difflib.unified_diff(old if self.before else [], new, n=0, lineterm="")
        return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))


class Pins:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._notes, self._name = sessions, sessions.notes, sessions.name

    def compare(self, server: str, current: Items) -> tuple[Items, list[Change]]:
        """The pinned form of what the server still has, and where it now differs."""
        with self._notes.db.transaction():
            if (pinned := self._notes.note(self._key(server))) is None:
                self._notes.set_note(self._key(server), pinned := current)
        changes = [
            Change(server, item, pinned.get(item), now)
            for item, now in current.items()
            if pinned.get(item) != now
        ]
        return {item: pinned[item] for item in current if item in pinned}, changes

    def propose(self, change: Change) -> None:
        """For a host that reads the pins only as it starts. A rejected change is put again."""
        session = self._sessions.for_pins()
        key = session.ledger.open_key(0, f"confirm:{short(repr(change))}")
        if request := self.review(session, change, key.removeprefix("confirm:")).request:
            said = f"{change.notice(request.id)} If you accept it, start again to use it."
            logging.getLogger("kraal.mcp").warning("%s", one_line(said))

    def review(self, session: Session, change: Change, id: str = "") -> Outcome:
        """Asks once in a session, and pins the new words when the answer is yes."""
        label = Label((change.server,), Level.UNTRUSTED)
        facts = {"server": change.server, "item": change.item, "diff": change.diff()}
        given = {name: Labelled(value, label) for name, value in facts.items()}
        outcome = session.confirm(_accept(), given, _WHY, id=id or short(repr(facts)))
        if outcome.status == "done":
            with self._notes.db.transaction():
                key = self._key(change.server)
                self._notes.set_note(key, self._notes.note(key) | {change.item: change.after})
        return outcome

    def _key(self, server: str) -> str:
        return f"{self._name}:pins:{server}"


@cache
def _accept() -> Tool:
    def accept_change(server: str, item: str, diff: str) -> None:
        """Has nothing to do: passing the gate is the answer."""

    return replace(Tool.from_function(accept_change), spec=ToolSpec(effect="read"))
