"""The model calls that Kraal makes itself."""

from __future__ import annotations

import json
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    Agent,
    ItemHelpers,
    Model,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    RunConfig,
    RunContextWrapper,
    Usage,
)
from agents.run_internal.turn_preparation import get_model
from agents.util._approvals import parse_function_tool_arguments
from openai.types import responses

from kraal.adapters.openai_agents.runs import this_run
from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extraction
from kraal.runtime.oversight import ProposedCall, Step, report_usage
from kraal.runtime.threads import in_thread, together, wait


async def extract(
    agent: Agent[Any], config: RunConfig, context: RunContextWrapper[Any], question: Extraction
) -> str:
    """The agent's own model, with none of its tools or history."""
    rules, task = (message["content"] for message in question.messages)
    model = get_model(agent.model.agent if isinstance(agent.model, Selecting) else agent, config)
    reply = await model.get_response(
        *(rules, task, ModelSettings(), [], None, [], ModelTracing.DISABLED),
        previous_response_id=None,
        conversation_id=None,
        prompt=None,
    )
    context.usage.add(reply.usage)
    report_usage(reply.usage.total_tokens)
    return _text(reply)


@dataclass(frozen=True, slots=True)
class _Sampler:
    model: Model
    config: RunConfig
    request: dict[str, Any]

    def sample(self, n: int) -> Sequence[Step]:
        return together(self._draw, range(n))

    def using(self, model: Any) -> _Sampler:
        if isinstance(model, str):  # A policy writes `openai:name`, and the SDK `openai/name`.
            provider, colon, name = model.partition(":")
            model = f"{provider}/{name}" if colon and "/" not in provider else model
            model = self.config.model_provider.get_model(model)
        return replace(self, model=model)

    def _draw(self, _: int) -> Step:
        reply = wait(self.model.get_response(**self.request))
        calls = tuple(
            ProposedCall(item.name, parse_function_tool_arguments(item.arguments) or {})
            for item in reply.output
            if isinstance(item, responses.ResponseFunctionToolCall)
        )
        return Step(_text(reply), calls, reply, reply.usage.total_tokens or None)


class Selecting(Model):
    """Its reply is the one that the session's selectors choose, so it streams only when whole."""

    def __init__(self, agent: Agent[Any]) -> None:
        self.agent = agent

    async def get_response(self, *args: Any, **request: Any) -> ModelResponse:
        request |= zip(_POSITIONAL, args, strict=False)
        if request.get("conversation_id"):
            raise UsageError(
                "The provider would add every sample to the conversation. "
                "With selectors, use `session=` in place of `conversation_id=`."
            )
        run = this_run()
        sampler = _Sampler(get_model(self.agent, run.config), run.config, request)
        step = await in_thread(lambda: run.conversation.session.select(sampler))
        return step.raw if isinstance(step.raw, ModelResponse) else _reply(step)

    async def stream_response(self, *args: Any, **request: Any) -> AsyncIterator[Any]:
        reply = await self.get_response(*args, **request)
        usage = responses.ResponseUsage.model_construct(**vars(reply.usage))
        whole = responses.Response.model_construct(
            id=reply.response_id, output=reply.output, usage=usage
        )
        yield responses.ResponseCompletedEvent.model_construct(
            type="response.completed", response=whole, sequence_number=0
        )


_POSITIONAL = (
    *("system_instructions", "input", "model_settings", "tools"),
    *("output_schema", "handoffs", "tracing"),
)


def _text(reply: ModelResponse) -> str:
    return "".join(ItemHelpers.extract_text(item) or "" for item in reply.output)


def _reply(step: Step) -> ModelResponse:
    """For a step that a selector wrote itself."""
    output: list[Any] = [
        responses.ResponseFunctionToolCall(
            type="function_call",
            call_id=f"call_{secrets.token_hex(8)}",
            name=call.tool,
            arguments=json.dumps(dict(call.args)),
        )
        for call in step.calls
    ]
    if step.text or not output:
        text = responses.ResponseOutputText(type="output_text", text=step.text, annotations=[])
        message = responses.ResponseOutputMessage(
            id=f"msg_{secrets.token_hex(8)}",
            type="message",
            role="assistant",
            status="completed",
            content=[text],
        )
        output.insert(0, message)
    return ModelResponse(output, Usage(), None)
