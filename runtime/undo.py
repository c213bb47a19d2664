"""Takes a session's actions back, newest first, and says which cannot be."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from kraal.runtime.actions import Change
from kraal.runtime.attempt import Attempt
from kraal.runtime.codec import fields_of
from kraal.runtime.errors import ConflictError, UsageError
from kraal.runtime.gate import Gate
from kraal.runtime.labels import TRUSTED, Labelled, Level
from kraal.runtime.ledger import Call, Ledger
from kraal.runtime.manifest import Manifest, Undo
from kraal.runtime.plan.host import CallError, Stop
from kraal.runtime.protocols import Stager
from kraal.runtime.records import load_result
from kraal.runtime.tools import Tool

# Compensating calls are filed under this run, so that they are not themselves offered for undo.
COMPENSATING = -1


@dataclass(frozen=True, slots=True)
class UndoReport:
    undone: list[str] = field(default_factory=list)
    """Action ids, newest first."""
    irreversible: dict[str, str] = field(default_factory=dict)
    """Why each of these actions still stands, wholly or in part."""
    void: list[str] = field(default_factory=list)
    """Actions that were cut off before their commit, and so had changed nothing."""
    changes: dict[str, Change] = field(default_factory=dict)
    """In a preview: what undoing each staged action would change."""

    def __str__(self) -> str:
        lines = [f"Undone: {id}" for id in self.undone]
        lines += [f"Never took effect: {id}" for id in self.void]
        lines += [f"Cannot be undone: {id}, as {why}" for id, why in self.irreversible.items()]
        return "\n".join(lines) or "There is nothing to undo."


def standing(ledger: Ledger) -> list[Call]:
    """The side effects that have not been undone, newest first."""
    calls = (call for call in reversed(ledger.effects()) if call.run != COMPENSATING)
    return [call for call in calls if _settled(ledger, call)[0] not in ("undone", "void")]


def stands(ledger: Ledger, number: int) -> bool:
    """Whether the call of this number may have changed something, and has not been undone."""
    call = ledger.get(str(number))
    return bool(call and call.effect and _settled(ledger, call)[0] not in ("undone", "void"))


def undoable(ledger: Ledger) -> list[Call]:
    """One that was named as irreversible no longer stands in the way of those before it."""
    return [call for call in standing(ledger) if _settled(ledger, call)[0] != "irreversible"]


def undone(ledger: Ledger) -> list[Call]:
    """In the order that they would be redone."""
    settled = sorted(((_settled(ledger, call), call) for call in ledger.effects()), reverse=True)
    return [call for (state, _), call in settled if state == "undone"]


def _settled(ledger: Ledger, call: Call) -> tuple[str, int]:
    """What undo last did about the call, and a number that orders such events."""
    state, turn = ledger.note(f"undo:{call.number}") or ("", 0)
    return state, turn


class Undoer:
    def __init__(
        self, ledger: Ledger, gate: Gate, manifest: Manifest, tools: Mapping[str, Tool]
    ) -> None:
        self._ledger, self._gate, self._manifest, self._tools = ledger, gate, manifest, tools

    def undo(self, action: str | None, to: str | None, all: bool, preview: bool) -> UndoReport:
        report = UndoReport()
        with self._ledger.db.lock(f"undo:{self._ledger.session}"):
            for call in self._chosen(action, to, all):
                try:
                    self._reverse(call, report, preview)
                except ConflictError as error:
                    before = f"\n{report}" if report.undone or report.irreversible else ""
                    raise ConflictError(f"{call.id} was not undone. {error}{before}") from error
                if not preview:
                    stands = "void" if call.id in report.void else "irreversible"
                    self._settle(call, "undone" if call.id in report.undone else stands)
        return report

    def redo(self) -> str:
        with self._ledger.db.lock(f"undo:{self._ledger.session}"):
            if not (calls := undone(self._ledger)):
                raise UsageError("There is nothing to redo: no action of this session is undone.")
            call = calls[0]
            if call.receipt is None:
                raise UsageError(
                    f"{call.id} was undone by another call. To redo it, make it again."
                )
            self._stager(call).redo(call.receipt)
            self._settle(call, "redone")
            return call.id

    def _chosen(self, action: str | None, to: str | None, all: bool) -> list[Call]:
        if (action is not None) + (to is not None) + all > 1:
            raise UsageError("Give one of an action, a step to go back to, or all.")
        calls = standing(self._ledger)
        if all:
            return calls
        name = action or to
        if name is None:
            return undoable(self._ledger)[:1]
        named = [call for call in self._ledger.history() if name in (call.id, str(call.number))]
        if to is not None and named:
            return [call for call in calls if call.number > named[0].number]
        if not named or named[0] not in calls:
            ids = ", ".join(call.id for call in calls[:10]) or "none"
            raise UsageError(f"{name} is no action that can be undone. Those that stand: {ids}.")
        return named

    def _reverse(self, call: Call, report: UndoReport, preview: bool) -> None:
        spec = self._manifest.tools.get(call.tool)
        if call.receipt is not None:
            stager = self._stager(call)
            if call.state != "done" and not stager.preview(call.receipt).entries:
                report.void.append(call.id)
            elif preview:
                report.changes[call.id] = stager.preview(call.receipt)
                report.undone.append(call.id)
            else:
                stager.undo(call.receipt)
                report.undone.append(call.id)
        elif spec and spec.undo and call.state == "done":
            if not preview:
                self._compensate(call, spec.undo)
            report.undone.append(call.id)
        elif call.state != "done":
            report.irreversible[call.id] = "it is not known whether it took effect."
        else:
            report.irreversible[call.id] = "its tool names no `undo` and keeps no journal."
        if spec and spec.network:
            report.irreversible[call.id] = "what it sent over the network cannot be recalled."

    def _compensate(self, call: Call, undo: Undo) -> None:
        action, result = call.action(self._manifest), load_result(call.result or "")
        tool = self._tools.get(undo.tool)
        if tool is None or action is None:
            raise UsageError(f"Undoing {call.id} needs the tool {undo.tool}. Pass it in `tools`.")
        given = {}
        for name, source in undo.args.items():
            origin, _, part = source.partition(".")
            values = action.args if origin == "args" else _fields(result.value)
            if part and part not in values:
                raise ConflictError(f"Its `undo` needs {source}, which the call does not have.")
            label = action.labels.get(part, TRUSTED) | action.author
            if origin == "result":
                label = result.label
                if part in result.trusted_fields:
                    label = label.at(max(label.level, Level.SELECTED))
            given[name] = Labelled(values[part] if part else result.value, label)
        key = self._ledger.open_key(COMPENSATING, str(call.number))
        try:
            self._gate.call(Attempt(tool, given, TRUSTED, key, COMPENSATING))
        except Stop as stop:
            raise ConflictError(str(stop)) from None
        except CallError as failed:
            raise ConflictError(f"{undo.tool} failed: {failed.error}") from failed.__cause__

    def _stager(self, call: Call) -> Stager:
        for tool in self._tools.values():
            if tool.stager and tool.stager.scope == call.scope:
                return tool.stager
        raise UsageError(f"{call.id} changed {call.scope}. Open the session with that to undo it.")

    def _settle(self, call: Call, state: str) -> None:
        with self._ledger.db.transaction(durable=True):
            if state != "irreversible":
                self._ledger.refund(call.number, reverse=state == "redone")
            turn = (self._ledger.note("undo") or 0) + 1
            self._ledger.set_note("undo", turn)
            self._ledger.set_note(f"undo:{call.number}", [state, turn])
            self._ledger.record("undo", {"action": call.id, "state": state})


def _fields(result: object) -> Mapping[str, object]:
    """Many MCP servers give a record as JSON text."""
    with suppress(ValueError, RecursionError):
        result = json.loads(result) if isinstance(result, str) else result
    return fields_of(result)
