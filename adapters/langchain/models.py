"""The model calls that Kraal makes itself. None of them appears in a graph's streams."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import CallbackManager
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from kraal.adapters.langchain.history import last_reply
from kraal.oversight import text_of
from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extraction
from kraal.runtime.oversight import ProposedCall, Step
from kraal.runtime.threads import caller_is_async, together, wait

reader: ContextVar[BaseChatModel | None] = ContextVar("reader", default=None)
"""The model that serves `extract` for the plan which is running."""


def extract(question: Extraction) -> str:
    model: Any = reader.get()
    if model is None:
        raise UsageError("extract needs a model. Pass `model=` or `extractor=`.")
    while isinstance(model, RunnableBinding):  # Whatever was bound may include tools.
        model = model.bound
    ask = model.ainvoke if caller_is_async() else model.invoke
    return text_of(wait(ask(question.messages, {"tags": [TAG_NOSTREAM]})))


def unstreamed(config: RunnableConfig) -> RunnableConfig:
    callbacks = CallbackManager.configure(config.get("callbacks"), inheritable_tags=[TAG_NOSTREAM])
    return config | {"callbacks": callbacks, "tags": [*config.get("tags", ()), TAG_NOSTREAM]}


@dataclass(frozen=True, slots=True)
class ModelSampler:
    request: ModelRequest[Any]
    handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]

    def sample(self, n: int) -> Sequence[Step]:
        request, config = self.request, unstreamed(get_config())
        cached = getattr(request.model, "cache", False)
        if cached or (cached is None and get_llm_cache() is not None):
            request = request.override(model=request.model.model_copy(update={"cache": False}))

        def draw(_: int) -> Step:
            var_child_runnable_config.set(config)
            response = self.handler(request)
            reply = last_reply(response.result) or AIMessage("")
            calls = tuple(ProposedCall(call["name"], call["args"]) for call in reply.tool_calls)
            usage = reply.usage_metadata
            return Step(str(reply.text), calls, response, usage["total_tokens"] if usage else None)

        return copy_context().run(together, draw, range(n))

    def using(self, model: str | BaseChatModel) -> ModelSampler:
        other = _named(model) if isinstance(model, str) else model
        return ModelSampler(self.request.override(model=other, model_settings={}), self.handler)


@cache
def _named(model: str) -> BaseChatModel:
    return init_chat_model(model)


def as_response(step: Step) -> ModelResponse[Any]:
    """A selector may choose a step of its own, or one from another model."""
    if isinstance(step.raw, ModelResponse):
        return step.raw
    calls = [
        ToolCall(name=call.tool, args=dict(call.args), id=f"call_{secrets.token_hex(8)}")
        for call in step.calls
    ]
    return ModelResponse([AIMessage(step.text, tool_calls=calls)])
