"""One request of a client: takes it through the gate, and puts the gate's questions to the user.

An older client is sent a question while its request stays open. A current one gets the question as
the result, and sends its request again with the answer. Either way an answer is given to the
request whose id it carries, and to no other.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from kraal.adapters.mcp.catalogue import Catalogue
from kraal.runtime.approvals import Answer, Request
from kraal.runtime.errors import UsageError
from kraal.runtime.outcomes import Outcome
from kraal.runtime.session import Session
from kraal.runtime.showing import as_json
from kraal.runtime.stops import question
from kraal.runtime.text import one_line
from kraal.runtime.threads import in_thread

_KEY = re.compile(r"[0-9a-f]{16}")
_ONCE, _ALWAYS = "this call", "this session"


class NeedsInput(Exception):
    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


class Exchange:
    def __init__(
        self,
        catalogue: Catalogue,
        context: ServerRequestContext[Any],
        params: types.InputResponseRequestParams,
    ) -> None:
        self._catalogue, self._context = catalogue, context
        self._responses = params.input_responses or {}
        self._key = params.request_state if _KEY.fullmatch(params.request_state or "") else None

    async def call(self, name: str, args: Any, run: Callable[[Session, str], Outcome]) -> Outcome:
        """A call has no id that outlasts a retry, so the same call resumes the one that waits."""

        def attempt(session: Session) -> Outcome:
            ledger = session.ledger
            note = "mcp:" + ledger.digest(json.dumps([name, args], sort_keys=True))
            waiting = ledger.note(note)
            key = self._key = self._key or waiting or secrets.token_hex(8)
            outcome = run(session, key)
            if outcome.request or waiting == key:
                ledger.set_note(note, key if outcome.request else None)
            return outcome

        return await self.settle(attempt)

    async def settle(self, attempt: Callable[[Session], Outcome]) -> Outcome:
        """It is left waiting if the client cannot ask, or if the user puts the question away."""
        approvals = self._catalogue.kraal.store.approvals
        while True:
            outcome = await in_thread(lambda: attempt(self._catalogue.session()))
            if not (request := outcome.request):
                return outcome
            reply = await self.ask(request.id, _message(request), _form(request))
            if reply is None or (answer := _answer(reply)) is None:
                return outcome
            with suppress(UsageError):  # Someone else was first, and their answer stands.
                await in_thread(approvals.answer, request.id, answer)

    async def ask(self, id: str, message: str, form: dict[str, Any]) -> types.ElicitResult | None:
        context = self._context
        capabilities = context.session.client_capabilities
        able = capabilities and capabilities.elicitation
        if not able or (able.url and not able.form):
            return None
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            try:
                return await context.session.elicit_form(message, form, context.request_id)
            except MCPError:
                return None
        if isinstance(reply := self._responses.get(id), types.ElicitResult):
            return reply
        asked = types.ElicitRequestFormParams(message=message, requested_schema=form)
        requests: types.InputRequests = {id: types.ElicitRequest(params=asked)}
        raise NeedsInput(
            types.InputRequiredResult(input_requests=requests, request_state=self._key)
        )

    @property
    def progress(self) -> ProgressFnT | None:
        """Passes on a server's numbers, which keep a client from timing out, and not its words."""
        if "progress_token" not in (self._context.meta or ()):
            return None

        async def report(progress: float, total: float | None, message: str | None) -> None:
            await self._context.session.report_progress(progress, total)

        return report


def for_model(outcome: Outcome) -> str:
    if outcome.request is None:
        return outcome.for_model
    return (
        f"{outcome.for_model} Ask the user to answer request {outcome.request.id} with "
        "`kraal approvals`. Then make this same call again, and it goes on from there."
    )


def _message(request: Request) -> str:
    """Each value is one line of JSON, so that none can pose as a line of ours."""
    heading, _, why = question(request).partition("\n")
    lines = [f"{name} = {as_json(value)}" for name, value in request.args.items()]
    if request.action.audience:
        lines.append(f"Seen by: {as_json([person.name for person in request.action.audience])}")
    return "\n".join([heading, *map(one_line, lines), why])


def _form(request: Request) -> dict[str, Any]:
    """Some clients accept a form with no fields by themselves, so approving takes a tick."""
    fields: dict[str, Any] = {"approve": {"type": "boolean", "title": "Approve", "default": False}}
    if request.action.audience:
        choices = {"enum": [_ONCE, _ALWAYS], "default": _ONCE}
        fields["scope"] = {"type": "string", "title": "Approve these recipients for", **choices}
    return {"type": "object", "properties": fields, "required": ["approve"]}


def _answer(reply: types.ElicitResult) -> Answer | None:
    content = reply.content or {}
    if reply.action == "decline" or (reply.action == "accept" and content.get("approve") is False):
        return Answer(False)
    if reply.action == "accept" and content.get("approve") is True:
        return Answer(True, remember=content.get("scope") == _ALWAYS)
    return None
