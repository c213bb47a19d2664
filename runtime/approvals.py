"""Requests for a person's approval, and their answers. Both outlast the process."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kraal.runtime.actions import Action, Reason
from kraal.runtime.audit import AuditLog
from kraal.runtime.codec import pack, to_json, unpack
from kraal.runtime.database import Database
from kraal.runtime.errors import UsageError
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.records import dump_action, load_action


@dataclass(frozen=True, slots=True)
class Request:
    """What a person is asked. Its arguments and diff are outside text."""

    id: str
    action: Action
    reasons: tuple[Reason, ...]
    diff: str = ""

    @property
    def session(self) -> str:
        return self.action.session

    @property
    def tool(self) -> str:
        return self.action.tool

    @property
    def args(self) -> Mapping[str, Any]:
        return self.action.args


@dataclass(frozen=True, slots=True)
class Answer:
    approved: bool
    args: Mapping[str, Any] | None = None
    """Run it with these arguments in place of the old ones. The call is judged again."""
    remember: bool = False
    """Approve the call's recipients as this tool's destination for the rest of the session."""
    note: str = ""
    """The person's words on a rejection, which the model is shown."""


Reply = bool | Answer | None
Approver = Callable[[Request], Reply | Awaitable[Reply]]
"""Returning `None` leaves the request waiting."""


class Approval(NamedTuple):
    request: Request
    binding: str
    """A digest of exactly what the person was shown."""
    state: str
    """`waiting`, `answered`, `used` or `withdrawn`."""
    answer: Answer | None
    held: str | None
    """Reopens the staged change that the request is about."""


class Approvals:
    def __init__(self, db: Database, audit: AuditLog) -> None:
        self._db, self._audit = db, audit

    def waiting(self, session: str | None = None) -> list[Request]:
        """Oldest first."""
        where, values = ("", ()) if session is None else ("AND session = ?", (session,))
        return [a.request for a in self._read(f"state = 'waiting' {where} ORDER BY time", *values)]

    def answered(self) -> list[Approval]:
        return self._read("answer IS NOT NULL ORDER BY time")

    def get(self, id: str) -> Approval:
        if found := self._read("id = ?", id):
            return found[0]
        raise UsageError(f"There is no request {id!r}. `kraal approvals` lists those that wait.")

    def answer(self, id: str, reply: bool | Answer) -> None:
        """The first answer stands. The call runs when its session is resumed."""
        if not isinstance(reply, bool | Answer):
            raise UsageError(f"An answer is True, False or an Answer, not {type(reply).__name__}.")
        answer = Answer(reply) if isinstance(reply, bool) else reply
        args = None if answer.args is None else pack(dict(answer.args))
        text = to_json([answer.approved is True, args, answer.remember, answer.note])
        with self._db.transaction(durable=True):
            request, _, state, *_ = self.get(id)
            if state != "waiting":
                raise UsageError(f"Request {id} is {state}, and takes no further answer.")
            if args and request.action.change and request.action.spec.network:
                raise UsageError(
                    f"{request.tool} has used the network. Approve or reject its change."
                )
            sql = "UPDATE approvals SET state = 'answered', answer = ? WHERE id = ?"
            self._db.run(sql, text, id)
            word = "rejected" if not answer.approved else "edited" if args else "approved"
            body = {"action": request.action.id, "request": id, "answer": word}
            self._audit.append(request.session, "answer", body | {"remember": answer.remember})

    def of_call(self, session: str, call: int) -> list[Approval]:
        """Oldest first."""
        return self._read("session = ? AND call = ? ORDER BY turn", session, call)

    def ask(
        self, call: int, action: Action, reasons: tuple[Reason, ...], diff: str, binding: str
    ) -> Request:
        """Must be in a transaction. It replaces any earlier request about the call."""
        request = Request(secrets.token_hex(6), action, reasons, diff)
        self.close(action.session, call)
        (turn,) = self._db.one(
            "SELECT count(*) FROM approvals WHERE session = ? AND call = ?", action.session, call
        )
        spec = action.spec.model_dump(exclude_defaults=True)
        text = to_json([action.id, dump_action(action), spec, reasons, diff])
        self._db.run(
            "INSERT INTO approvals VALUES (?,?,?,?,?,?,'waiting',?,NULL,NULL)",
            *(request.id, action.session, call, turn, time.time(), binding, text),
        )
        return request

    def hold(self, id: str, token: str | None) -> None:
        self._db.run("UPDATE approvals SET held = ? WHERE id = ?", token, id)

    def use(self, id: str) -> bool:
        """True for one caller only, however many race."""
        sql = "UPDATE approvals SET state = 'used' WHERE id = ? AND state = 'answered' RETURNING id"
        return bool(self._db.run(sql, id))

    def close(self, session: str, call: int) -> None:
        self._db.run(
            "UPDATE approvals SET state = 'withdrawn'"
            " WHERE session = ? AND call = ? AND state IN ('waiting', 'answered')",
            *(session, call),
        )

    def _read(self, clause: str, *values: object) -> list[Approval]:
        columns = "id, session, binding, state, request, answer, held"
        sql = f"SELECT {columns} FROM approvals WHERE {clause}"
        return [_load(*row) for row in self._db.run(sql, *values)]


def _load(
    id: str, session: str, binding: str, state: str, text: str, reply: str | None, held: str | None
) -> Approval:
    action_id, facts, spec, reasons, diff = json.loads(text)
    action = load_action(facts, ToolSpec.model_validate(spec), session, action_id)
    why = tuple(Reason(rule, said, name, tuple(by)) for rule, said, name, by in reasons)
    answer = None
    if reply:
        approved, args, remember, note = json.loads(reply)
        answer = Answer(approved, args and unpack(args), remember, note)
    return Approval(Request(id, action, why, diff), binding, state, answer, held)
