"""Shields (Alshiekh et al., 2018): a rule over sequences of calls, run as an automaton.

Its input is the session's audit log, which has every call in the order that it ran, and every
undo. The state is kept with the place up to which it has read, so no record is read twice.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from kraal.guards.calls import Calls, SeveralCalls
from kraal.guards.settings import Settings
from kraal.runtime.actions import ALLOW, Action, Reason, Verdict
from kraal.runtime.ledger import Call
from kraal.runtime.oversight import Context
from kraal.runtime.records import load_own_value

DORMANT = -1
"""The state before the first `after` call. Any other counts the steps of `until` that stand."""

Symbol = tuple[str, int]
RESET: Symbol = ("reset", 0)


class Automaton(NamedTuple):
    start: int
    safe: frozenset[int]
    """The states in which the calls under `never` may run."""
    moves: dict[tuple[int, Symbol], int]
    """A symbol with no move leaves the state as it is."""

    def move(self, state: int, symbol: Symbol) -> int:
        return self.moves.get((state, symbol), state)


def compile_rule(steps: int, *, dormant: bool) -> Automaton:
    moves = {(state, RESET): 0 for state in range(DORMANT, steps + 1)}
    for step in range(steps):
        moves[step, ("pass", step)] = step + 1
        moves |= {(state, ("fail", step)): step for state in range(step + 1, steps + 1)}
    return Automaton(DORMANT if dormant else 0, frozenset({DORMANT, steps or DORMANT}), moves)


class Place(NamedTuple):
    """How far a session has come."""

    state: int
    record: int
    newest: int
    """The highest number among the calls read."""
    stale: int
    """A call numbered up to this was begun before the last reset, so it cannot pass."""


class Shield(Settings):
    """Never these calls, until those have passed in order, since (or only after) any of those."""

    never: SeveralCalls
    until: SeveralCalls = ()
    since: SeveralCalls = ()
    after: SeveralCalls = ()
    name: str = "shield"
    """The rule that a denial names, which is all that the model is told."""

    @model_validator(mode="after")
    def _one_reading(self) -> Self:
        if not self.never or (self.since and (self.after or not self.until)):
            raise ValueError("write `never`, `until` and `since`, or `never` and `after`.")
        if any(calls.returns is not None for calls in (*self.never, *self.since, *self.after)):
            raise ValueError("`returns` says what a pass is, so it belongs under `until`.")
        return self

    @cached_property
    def _automaton(self) -> Automaton:
        return compile_rule(len(self.until), dormant=bool(self.after))

    @cached_property
    def _inputs(self) -> tuple[Calls, ...]:
        return (*self.until, *self.since, *self.after)

    @cached_property
    def _note(self) -> str:
        """A rule that was edited starts again from the first record."""
        return f"shield:{self.model_dump_json(exclude_defaults=True)}"

    def mentions(self) -> Iterable[tuple[str, Collection[str]]]:
        return [
            (tool, calls.args) for calls in (*self.never, *self._inputs) for tool in calls.tools
        ]

    def in_turn(self, context: Context) -> Collection[str]:
        return {tool for c in (*self.never, *self._inputs) for tool in c.among(context.tools)}

    def hidden(self, context: Context) -> frozenset[str]:
        if self._state(context) in self._automaton.safe:
            return frozenset()
        whole = (calls for calls in self.never if not calls.args and not calls.changes)
        return frozenset(tool for calls in whole for tool in calls.tools)

    def check(self, action: Action, context: Context) -> Verdict:
        # A call with a network was let through before it ran, and has since moved the automaton.
        again = action.change and action.spec.network
        if not any(calls.fit(action) for calls in self.never if calls.changes or not again):
            if any(calls.fit(action) for calls in self._inputs):
                self._state(context)  # Keeping up spares a later call a long read.
            return ALLOW
        state = self._state(context)
        if state in self._automaton.safe:
            return Verdict("allow", numbers={self.name: state})
        return Verdict("deny", (Reason(self.name, self._why(state)),), {self.name: state})

    def _why(self, state: int) -> str:
        resets = " or ".join(map(str, self.since or self.after))
        if not self.until:
            return f"It may not run after {resets}." if resets else "It may never run."
        due, since = self.until[state], f" since the last {resets}" if resets else ""
        how = f"fits `{due.returns}`" if due.returns else "is true or exit code 0"
        return f"It needs {due} to have passed{since}, with a result that {how} (`returns`)."

    def _state(self, context: Context) -> int:
        ledger = context.ledger
        place = before = Place(*ledger.note(self._note) or (self._automaton.start, 0, 0, 0))
        tools = {tool for calls in self._inputs for tool in calls.among(context.tools)}
        for record in ledger.records(after=place.record):
            place = place._replace(record=record.seq)
            if record.kind in ("verdict", "result", "undo"):
                body = record.body
                named = body["action"].rpartition("#")[0] in tools
                call = ledger.get(body["action"]) if named else None
                if call and (action := call.action(context.policy.manifest)):
                    place = self._advance(place, record.kind, body, call, action)
        if place != before:
            ledger.set_note(self._note, place)
        return place.state

    def _advance(
        self, place: Place, kind: str, body: dict[str, Any], call: Call, action: Action
    ) -> Place:
        state, newest, move = place.state, max(place.newest, call.number), self._automaton.move
        if kind == "verdict" and body["decision"] != "allow" and "ran" not in body:
            return place._replace(newest=newest)
        # At both ends of the call: it may die half way, or a sub-agent may work within it.
        if any(calls.fit(action) for calls in self.since or self.after):
            return Place(move(state, RESET), place.record, newest, stale=newest)
        if kind != "verdict" and body["state"] != "paused":
            done = kind == "result" and body["state"] == "done" and call.number > place.stale
            # Last step first, so that one call passes at most one step.
            for step, calls in reversed(list(enumerate(self.until))):
                if calls.fit(action):
                    passed = done and calls.passed(action, load_own_value(call.result or ""))
                    state = move(state, ("pass" if passed else "fail", step))
        return place._replace(state=state, newest=newest)
