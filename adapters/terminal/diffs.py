"""Keeps the diff of each staged action for display, since later work changes the files."""

from __future__ import annotations

from kraal.adapters.terminal.entries import facts
from kraal.runtime.actions import ALLOW, Action, Verdict
from kraal.runtime.ledger import Call, Ledger
from kraal.runtime.oversight import Context
from kraal.runtime.tools import Tool


class KeepDiffs:
    """A guard that has no opinion."""

    def concerns(self, tool: Tool) -> bool:
        return False

    def check(self, action: Action, context: Context) -> Verdict:
        if action.change and action.change.entries:
            context.ledger.set_note(f"diff:{action.change.digest}", action.change.diff())
        return ALLOW


def kept_diff(ledger: Ledger, call: Call | None) -> str:
    action = facts(call)
    return (action and action.change and ledger.note(f"diff:{action.change.digest}")) or ""
