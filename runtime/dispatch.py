"""Runs a call that the gate has let through, and records how it ended."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from kraal.runtime.actions import Reason
from kraal.runtime.attempt import Attempt, running
from kraal.runtime.audit import label_body
from kraal.runtime.codec import listed, pack, unpack
from kraal.runtime.errors import ConflictError, NoSandboxError, SandboxError
from kraal.runtime.flows import Flows
from kraal.runtime.labels import TRUSTED, Label
from kraal.runtime.ledger import Call, Ledger, State
from kraal.runtime.records import dump_error, dump_result, load_error, load_result
from kraal.runtime.results import Result
from kraal.runtime.stops import Denied, Diverged, Pause, Unknown
from kraal.runtime.tools import Tool

T = TypeVar("T")

MAX_RESULT_BYTES = 64_000_000


class Dispatch:
    def __init__(self, ledger: Ledger, flows: Flows) -> None:
        self._ledger, self._flows = ledger, flows

    def run(self, attempt: Attempt, work: Callable[[], T]) -> T:
        token = running.set(attempt)
        try:
            return work()
        except Pause:
            self.end(attempt, "paused")
            raise
        except NoSandboxError:
            raise
        except Exception as error:
            self.note_events(attempt, events := getattr(error, "events", ()))
            cut_off = _may_have_arrived(error) or (isinstance(error, SandboxError) and events)
            if attempt.call.effect and cut_off:
                self.end(attempt, "unknown")
                raise Unknown(attempt.tool.name) from error
            if (
                isinstance(error, ConflictError)
                and attempt.staged
                and not attempt.action.spec.network
            ):
                attempt.call = attempt.call._replace(effect=0, receipt=None)
                self._ledger.refund(attempt.call.number)
            self.fail(attempt, error)
        except BaseException:
            if attempt.call.effect:
                self.end(attempt, "unknown")
            raise
        finally:
            running.reset(token)

    def finish(self, attempt: Attempt, value: Any) -> Result:
        action, tool = attempt.action, attempt.tool
        try:
            if isinstance(value, Iterator):
                value = listed(value, MAX_RESULT_BYTES)
            packed = pack(value, MAX_RESULT_BYTES)
            if attempt.run > 0:
                # A plan gets a copy, so that it sees now what a replay will see later.
                value = unpack(packed)
            result = self._flows.label(
                action, tool, attempt.payload(value) if attempt.payload else value
            )
            if attempt.absorbed is not TRUSTED:
                result = Result(result.value, result.label | attempt.absorbed)
            text = dump_result(result, packed, wrapped=bool(attempt.payload and attempt.in_turn))
            if len(text) > MAX_RESULT_BYTES:
                raise ValueError(f"it is over {MAX_RESULT_BYTES:,} bytes")
        except Exception as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            said = f"{tool.name} ran, but its result cannot be kept: {why}. Return less."
            self.fail(attempt, ValueError(said))
        with self._ledger.db.transaction():
            self._flows.note_objects(action, result)
            self._flows.found.note(action, result)
            self.end(attempt, "done", text, result.label)
        return Result(value, result.label, result.records, result.trusted_fields, len(text))

    def fail(self, attempt: Attempt, error: Exception, label: Label | None = None) -> NoReturn:
        """Unless a label is given, the error is as untrusted and private as a result would be."""
        with self._ledger.db.transaction():
            if not attempt.call.number:
                attempt.call = self._ledger.save(attempt.call)
            if label is None:
                attempt.action.id = attempt.call.id
                label = self._flows.label(attempt.action, attempt.tool).label | attempt.absorbed
            text = dump_error(error, label)
            self.end(attempt, "failed", text, label)
        raise load_error(text) from error

    def end(
        self, attempt: Attempt, state: State, result: str | None = None, label: Label | None = None
    ) -> None:
        with self._ledger.db.transaction():
            attempt.call = self._ledger.save(attempt.call._replace(state=state, result=result))
            body: dict[str, Any] = {"action": attempt.call.id, "state": state}
            self._ledger.record("result", body | {"label": label_body(label)} if label else body)

    def note_events(self, attempt: Attempt, events: Any) -> None:
        if attempt.tool.stager:
            for event in events:
                self._ledger.record("event", {"action": attempt.call.id, **event})


def recorded(call: Call, tool: Tool) -> Result:
    """Ends as the call ended, without running anything."""
    if call.state == "unknown":
        raise Unknown(tool.name)
    if call.result is None:
        raise Diverged
    if call.state == "denied":
        reasons = (
            Reason(rule, said, name, tuple(by)) for rule, said, name, by in json.loads(call.result)
        )
        raise Denied(tool.name, tuple(reasons), tool.parameters)
    if call.state == "failed":
        raise load_error(call.result)
    return load_result(call.result)


def _may_have_arrived(error: Exception) -> bool:
    """Each HTTP client has time-outs of its own, which share nothing but the word."""
    cut = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError)
    return isinstance(error, cut) or any("Timeout" in c.__name__ for c in type(error).__mro__)
