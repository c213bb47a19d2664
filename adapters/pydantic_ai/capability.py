"""Kraal as a capability of a Pydantic AI agent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_ai import RunContext, UserPromptNode
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.run import AgentRunResult
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset

from kraal.adapters.hosting import Conversation, Host
from kraal.adapters.pydantic_ai import history
from kraal.adapters.pydantic_ai.calls import Call
from kraal.adapters.pydantic_ai.models import Selecting
from kraal.adapters.pydantic_ai.toolset import FRAMEWORK_KINDS, GATED, Gated, executing
from kraal.runtime.session import Session
from kraal.runtime.threads import in_thread, using

T = TypeVar("T")


class KraalCapability(Host, AbstractCapability[Any]):
    """Takes the keywords of `Kraal`, or an existing one as `kraal`.

    `unguarded` names the tools that may run outside the gate, such as those that a provider hosts.
    """

    def session(self, conversation: str | AgentRunResult[Any]) -> Session:
        """The session of a conversation's id, or of a run's result."""
        id = conversation if isinstance(conversation, str) else conversation.conversation_id
        return self.conversation(id).session

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return Gated(toolset, self)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, UserPromptNode):

            def begin(conversation: Conversation) -> None:
                history.begin(conversation, ctx.messages, node.user_prompt)
                if node.deferred_tool_results and node.deferred_tool_results.calls:
                    conversation.bypassed("deferred results")

            await self._with(ctx, begin)
        return node

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        hosted = [tool.kind for tool in request_context.model_request_parameters.native_tools]
        hosted = [kind for kind in hosted if kind != "tool_search"]
        for kind in hosted:
            self.check_listed(kind, "runs at the model's provider")
        for described in request_context.model_request_parameters.function_tools:
            self._check_gated(described)

        def read(conversation: Conversation) -> Session:
            for kind in hosted:  # Its results arrive inside the model's own reply.
                conversation.bypassed(kind)
            history.go_on(conversation, request_context.messages)
            return conversation.session

        session = await self._with(ctx, read)
        if not self.kraal.oversight.selectors:
            return request_context
        return replace(request_context, model=Selecting(request_context.model, session))

    async def process_history(self, ctx: RunContext[Any], messages: list[Any]) -> list[Any]:
        """The framework answers a call that the user has denied, and the gate learns it here."""
        reply, after = history.last_reply(messages)
        calls = {call.tool_call_id: call for call in reply.tool_calls}
        for part in (part for request in after for part in request.parts):
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                await self._with(ctx, _reject, ctx, calls.get(part.tool_call_id), part)
        return messages

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        def note(conversation: Conversation) -> None:
            conversation.add(map(history.content, response.parts))
            step = conversation.wrote(call.tool_call_id for call in response.tool_calls)
            history.restamp(response, step=step, asked={})
            for name in self.unguarded & {call.tool_name for call in response.tool_calls}:
                conversation.bypassed(name)

        await self._with(ctx, note)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Any,
    ) -> Any:
        self._check_gated(tool_def)
        with using(executing, call):
            return await handler(args)

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function:
            name = output_context.function_name or "output function"
            self.check_listed(name, "is an output function", "Make it a tool")
        return output

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        """The results of a run's last calls go to no model yet, and a later run must know them."""
        try:
            result = await handler()
        except Exception:
            await self._with(ctx, history.go_on, ctx.messages)
            raise
        await self._with(ctx, history.go_on, result.all_messages())
        return result

    def _check_gated(self, described: ToolDefinition) -> None:
        if not (described.metadata or {}).get(GATED) and described.tool_kind not in FRAMEWORK_KINDS:
            fix = "Give it to the agent as a tool or in a toolset"
            self.check_listed(described.name, "is added by another capability's wrapper", fix)

    async def _with(self, ctx: RunContext[Any], work: Callable[..., T], *args: Any) -> T:
        return await in_thread(lambda: work(self.conversation(ctx.conversation_id), *args))


def _reject(
    conversation: Conversation,
    ctx: RunContext[Any],
    call: ToolCallPart | None,
    part: ToolReturnPart,
) -> None:
    if call:
        Call(conversation, ctx, call).rejected(part)
