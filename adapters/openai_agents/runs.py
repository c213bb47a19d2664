"""One run of an agent: its conversation, and what its model has seen."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from agents import Agent, ItemHelpers, ModelResponse, RunConfig, RunContextWrapper, RunHooks
from agents.items import ToolApprovalItem
from agents.lifecycle import RunHooksBase
from agents.util._approvals import parse_function_tool_arguments
from openai.types.responses import ResponseFunctionToolCall

from kraal.adapters.hosting import Conversation, Host
from kraal.runtime.errors import UsageError
from kraal.runtime.hosts import UNSEEN
from kraal.runtime.ledger import SHARED, Ledger
from kraal.runtime.threads import in_thread

_OPERATOR = ("system", "developer")
_FROM_MODEL = ("message", "reasoning", "function_call")

current: ContextVar[Run | None] = ContextVar("run", default=None)


def this_run() -> Run:
    if (run := current.get()) is None:
        raise UsageError("Run a guarded agent with its KraalRunner, not with Runner.")
    return run


def stamp(context: RunContextWrapper[Any] | None) -> dict[str, Any]:
    """Kraal's note on a run: its `session`, its latest `step`, and the requests that it `asked`.

    `tool_input` is the one field that a saved state keeps, and that a top-level run leaves empty.
    """
    kept = context and context.tool_input
    return dict(kept.get("kraal", {})) if isinstance(kept, dict) else {}


def restamp(context: RunContextWrapper[Any], **facts: Any) -> None:
    context.tool_input = {"kraal": stamp(context) | facts}


class Run:
    def __init__(
        self,
        host: Host,
        conversation: Conversation,
        config: RunConfig,
        hooks: RunHooks[Any] | None,
        *,
        resumed: bool,
    ) -> None:
        self.host, self.conversation, self.config = host, conversation, config
        self.theirs = hooks or RunHooks()
        self._begun, self._input = resumed, list[Any]()

    def hooks(self) -> RunHooks[Any]:
        """The caller's, after three of ours. `on_llm_start` sees exactly what the model will."""
        hooks = RunHooks[Any]()
        for name in filter(lambda name: name.startswith("on_"), dir(RunHooksBase)):
            setattr(hooks, name, getattr(self if hasattr(self, name) else self.theirs, name))
        return hooks

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system: Any, items: list[Any]
    ) -> None:
        await self.theirs.on_llm_start(context, agent, system, items)
        self._input = list(items)
        await in_thread(self._read, self._input)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        calls = [item for item in response.output if isinstance(item, ResponseFunctionToolCall)]
        for call in calls:
            # The SDK would ask a person about arguments that it cannot parse. The gate comes next.
            gated = call.name not in self.host.unguarded
            if gated and parse_function_tool_arguments(call.arguments) is None:
                context.approve_tool(ToolApprovalItem(agent, call, tool_name=call.name))
        step = await in_thread(self._note, response, calls)
        restamp(context, session=self.conversation.id, step=step, asked={})
        await self.theirs.on_llm_end(context, agent, response)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: Any) -> None:
        """A run may end with this result, and the next one must know it."""
        if call := getattr(context, "tool_call", None):
            item = ItemHelpers.tool_call_output_item(call, result)
            await in_thread(self.conversation.add, [content(item)])
        await self.theirs.on_tool_end(context, agent, tool, result)

    def begin(self, input: str | Sequence[Any]) -> None:
        """The user's words are those that end the input."""
        items = [{"role": "user", "content": input}] if isinstance(input, str) else list(input)
        start = len(items)
        while start and _plain(items[start - 1]).get("role") in ("user", *_OPERATOR):
            start -= 1
        said = [content(item) for item in items[start:]]
        texts = (part for role, parts in said if role == "user" for part in parts)
        self.conversation.tell(text for text in texts if isinstance(text, str))
        self.conversation.add(said)

    def _read(self, items: list[Any]) -> None:
        """During a run, an answer to a call has come through the gate or is the SDK's own note."""
        contents, conversation = list(map(content, items)), self.conversation
        opening = next((n for n, c in enumerate(contents) if c[0] not in _OPERATOR), len(contents))
        new = [c for c in contents[opening:] if not conversation.knows(c)]
        if any(not self._begun or kind != "function_call_output" for kind, _ in new):
            conversation.session.observe(UNSEEN)
        conversation.add(new)
        self._begun = True

    def _note(self, response: ModelResponse, calls: list[ResponseFunctionToolCall]) -> str:
        conversation, items = self.conversation, response.to_input_items()
        conversation.add(map(content, items))
        step = conversation.wrote(call.call_id for call in calls)
        for name in self.host.unguarded & {call.name for call in calls}:
            conversation.bypassed(name)
        for item in response.output:
            if item.type not in _FROM_MODEL:  # A hosted tool, whose result is in the reply.
                conversation.bypassed(item.type)
        trails = Trails(self.host)
        trails.leave(trail([*self._input, *items]), conversation.id)
        if response.response_id:
            trails.leave(response.response_id, conversation.id)
        return step


class Trails:
    """Finds the conversation of a run that names none, by the history that it goes on from."""

    def __init__(self, host: Host) -> None:
        self._notes = Ledger(host.kraal.store.db, host.kraal.store.audit, SHARED, "")

    def leave(self, trail: str, session: str) -> None:
        """A trail that two conversations have left leads to neither."""
        with self._notes.db.transaction():
            self._notes.set_note(
                f"trail:{trail}", session if self.follow(trail) in (None, session) else ""
            )

    def follow(self, trail: str) -> str | None:
        return self._notes.note(f"trail:{trail}")  # type: ignore[no-any-return]


def trail(items: Iterable[Any]) -> str:
    """A digest of a history up to the model's last words, with the ids that make it unique."""
    digest, reached = hashlib.blake2b(digest_size=16), ""
    for item in map(_plain, items):
        kind, said = content(item)
        digest.update(repr((kind, said, item.get("id"), item.get("call_id"))).encode())
        if kind in ("assistant", "function_call"):
            reached = digest.hexdigest()
    return reached


def content(item: Any) -> tuple[str, Any]:
    """What the model reads of an item, in a form that is the same after saving and loading."""
    data = _plain(item)
    if role := data.get("role"):
        parts = data.get("content") or []
        parts = [parts] if isinstance(parts, str) else parts
        return role, [part.get("text", part) if isinstance(part, dict) else part for part in parts]
    ignored = ("id", "call_id", "status", "type", "provider_data")
    kept = sorted((k, v) for k, v in data.items() if k not in ignored and v is not None)
    return data.get("type", ""), kept or data.get("id")  # A reference has only its id.


def _plain(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else dict(item.model_dump(exclude_unset=True))
