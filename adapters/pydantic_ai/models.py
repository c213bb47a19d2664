"""The model calls that Kraal makes itself."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
    infer_model,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from kraal.runtime.extraction import Extraction
from kraal.runtime.oversight import ProposedCall, Step, report_usage
from kraal.runtime.session import Session
from kraal.runtime.threads import in_thread, together, wait


async def extract(ctx: RunContext[Any], question: Extraction) -> str:
    """The agent's own model, with none of its tools or history."""
    rules, task = (message["content"] for message in question.messages)
    assert isinstance(ctx.model, Model)
    reply = await model_request(
        ctx.model, [ModelRequest.user_text_prompt(task, instructions=rules)]
    )
    ctx.usage.incr(reply.usage)
    report_usage(reply.usage.total_tokens)
    return reply.text or ""


@dataclass(frozen=True, slots=True)
class _Sampler:
    model: Model
    messages: list[ModelMessage]
    settings: ModelSettings | None
    parameters: ModelRequestParameters

    def sample(self, n: int) -> Sequence[Step]:
        return together(self._draw, range(n))

    def using(self, model: Any) -> _Sampler:
        return replace(self, model=infer_model(model))

    def _draw(self, _: int) -> Step:
        reply = wait(self.model.request(list(self.messages), self.settings, self.parameters))
        calls = tuple(ProposedCall(c.tool_name, c.args_as_dict()) for c in reply.tool_calls)
        return Step(reply.text or "", calls, reply, reply.usage.total_tokens or None)


class Selecting(WrapperModel):
    """Its reply is the one that the session's selectors choose, so it streams only when whole."""

    def __init__(self, model: Model, session: Session) -> None:
        super().__init__(model)
        self._session = session

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        sampler = _Sampler(self.wrapped, list(messages), model_settings, model_request_parameters)
        step = await in_thread(self._session.select, sampler)
        if isinstance(step.raw, ModelResponse):
            return step.raw
        calls = (ToolCallPart(call.tool, dict(call.args)) for call in step.calls)
        return ModelResponse([*([TextPart(step.text)] if step.text else []), *calls])

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        reply = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            reply, model_request_parameters=model_request_parameters, replay_events=True
        )
