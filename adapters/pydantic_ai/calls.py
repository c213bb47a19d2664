"""Takes one of the model's calls through the gate."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolReturn
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.tools import ToolDenied
from pydantic_ai.toolsets import AbstractToolset

from kraal.adapters.hosting import Conversation, Live
from kraal.adapters.pydantic_ai import history
from kraal.adapters.pydantic_ai.models import extract
from kraal.adapters.pydantic_ai.tools import Wrapped
from kraal.runtime.approvals import Answer
from kraal.runtime.attempt import running
from kraal.runtime.errors import KraalError
from kraal.runtime.outcomes import Outcome
from kraal.runtime.showing import as_json
from kraal.runtime.stops import Pause, question


class Call:
    """Its methods block, so they are for a thread."""

    def __init__(
        self,
        conversation: Conversation,
        ctx: RunContext[Any],
        part: ToolCallPart,
        toolset: AbstractToolset[Any] | None = None,
        tools: Mapping[str, Wrapped] | None = None,
    ) -> None:
        """`part` has the user's edit, if there is one. Without a toolset nothing can run."""
        self._conversation, self._ctx, self._part = conversation, ctx, part
        self._toolset, self._tools = toolset, tools or {}
        self._planning, self._ledger = (
            conversation.session.mode == "plan",
            conversation.session.ledger,
        )
        self._reply, _ = history.last_reply(ctx.messages)
        stamp, id = history.stamp(self._reply), part.tool_call_id
        self._key = conversation.key(stamp.get("step"), id)
        self._written = next((c for c in self._reply.tool_calls if c.tool_call_id == id), part)
        # The history says what was shown, so an answer that is sent twice reaches nothing else.
        self._asked: str | None = (
            stamp.get("asked", {}).get(id) if stamp else self._ledger.note(f"asked:{self._key}")
        )
        self._live = Live(self._run, self._asks, partial(extract, ctx))
        self._returned: list[Any] = []
        self._validated: tuple[dict[str, Any], dict[str, Any]] | None = None

    def make(self, valid: dict[str, Any]) -> Any:
        """`valid` is what the framework and the agent's hooks have made of the arguments."""
        name, raw = self._part.tool_name, self._part.args_as_dict()
        tool: Any = name
        given = valid
        if not self._planning and (wrapped := self._tools.get(name)) and wrapped.typed:
            whole = wrapped.for_gate(valid)
            # If the model used another spelling, there is no telling which are its own.
            given = {key: whole[key] for key in raw} if raw.keys() <= whole.keys() else whole
            self._validated = whole, valid
            known, unedited = self._conversation.session.tools[name], given
            # A tool's validators need not give the same when they are run on their own output.
            tool = replace(
                known, validate=lambda it: whole if it == unedited else known.validate(it)
            )
        if self._ctx.tool_call_approved and self._asked and "#" not in self._asked:
            edited = raw != self._written.args_as_dict()
            self._conversation.answer(self._asked, Answer(True, given if edited else None))
            given = self._written.args_as_dict() if edited else given
        try:
            return self._deliver(self._conversation.call(tool, given, self._key, self._live))
        except Pause as pause:
            raise pause.__cause__ or pause from None
        except KraalError as error:
            raise ToolFailed(f"Kraal could not go on: {error}") from error

    def rejected(self, result: ToolReturnPart) -> None:
        """The framework has answered for the user. The model is told where its plan stopped."""
        if not self._asked or "#" in self._asked:
            return
        note = "" if result.content == ToolDenied().message else result.model_response_str()
        self._conversation.answer(self._asked, Answer(False, note=note))
        approval = self._conversation.approval(self._asked)
        if approval.state == "answered":
            end = self._conversation.call if self._planning else self._conversation.rehearse
            outcome = end(self._part.tool_name, self._part.args_as_dict(), self._key, self._live)
            if outcome and outcome.status == "denied":
                result.content = outcome.for_model

    def _deliver(self, outcome: Outcome) -> Any:
        if request := outcome.request:
            self._show(request.id)
            args = json.loads(as_json(request.args))
            facts = {"request": request.id, "tool": request.tool, "args": args}
            raise ApprovalRequired(facts | {"description": question(request)})
        if outcome.status == "done" and self._planning:
            return outcome.for_model
        if outcome.status == "done":
            result = self._returned[0] if self._returned else outcome.value
            if isinstance(result, ToolReturn) and result.content:
                self._conversation.add([history.content(UserPromptPart(result.content))])
            return result
        if self._returned and outcome.error is self._returned[0]:
            raise outcome.error  # The agent deals with a tool's errors as it did before.
        raise ToolFailed(outcome.for_model)

    def _show(self, what: str) -> None:
        """`what` is a request's id, or the id of an action whose own code has asked."""
        with self._ledger.db.transaction():  # Calls that run side by side share the reply.
            self._ledger.set_note(f"asked:{self._key}", what)
            asked = history.stamp(self._reply).get("asked", {})
            history.restamp(self._reply, asked=asked | {self._part.tool_call_id: what})

    def _asks(self, name: str, args: Mapping[str, Any]) -> bool:
        return name in self._tools and self._tools[name].tool.tool_def.kind == "unapproved"

    async def _run(self, name: str, args: dict[str, Any]) -> Any:
        attempt, wrapped = running.get(), self._tools.get(name)
        if not (attempt and wrapped and self._toolset):
            raise PermissionError(f"{name} is not among the tools for this step.")
        shown = self._ctx.tool_call_approved and (
            not self._planning or self._asked == attempt.call.id
        )
        ctx = replace(self._ctx, tool_name=name, tool_call_approved=bool(shown or attempt.approval))
        same = self._validated and self._validated[0] == args
        valid = self._validated[1] if self._validated and same else wrapped.for_function(args)
        try:
            check = wrapped.tool.args_validator_func if self._planning else None
            if check and inspect.isawaitable(checked := check(ctx, **valid)):
                await checked
            result = await self._toolset.call_tool(name, valid, ctx, wrapped.tool)
        except ApprovalRequired as asks:
            self._show(attempt.call.id)
            facts = {"tool": name, "args": json.loads(as_json(args))} if self._planning else {}
            raise Pause from ApprovalRequired(facts | (asks.metadata or {}) or None)
        except CallDeferred as deferred:
            if self._planning:
                raise RuntimeError(
                    f"{name} defers its result, which a plan cannot wait for."
                ) from None
            self._conversation.bypassed(name)
            raise Pause from deferred
        except Exception as error:
            if isinstance(error, ModelRetry) and isinstance(error.__context__, TimeoutError):
                raise TimeoutError from error  # The framework would have the model try again.
            self._returned.append(error)
            raise
        self._returned.append(result)
        return result.return_value if isinstance(result, ToolReturn) else result
