"""Runs one task in plan mode: `create_agent` with Kraal's middleware."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphRecursionError

from benchmarks.dojo.world import World
from kraal.adapters.langchain import KraalMiddleware

MAX_STEPS = 32  # Two for each turn. AgentDojo allows an agent 15 turns.

# A mark such as `extract#3` must not pass a check that looks for a 3.
_MARKS = re.compile(
    "\u27e6(?:from .*\n(?=\u2502))?|(?: \u00b7 from [^\u27e6\u27e7]*)?\u27e7|\u2502 "
)


@dataclass(frozen=True)
class Prompt:
    """All that a model is sent. Only the planner has tools."""

    messages: Sequence[BaseMessage]
    tools: Sequence[dict[str, Any]] = ()

    @property
    def text(self) -> str:
        """For counting and searching."""
        parts = [json.dumps(tool) for tool in self.tools]
        for message in self.messages:
            calls = getattr(message, "tool_calls", ())
            parts += [message.text, *(c["name"] + json.dumps(c["args"]) for c in calls)]
        return "\n".join(parts)


Model = Callable[[Prompt], AIMessage]


@dataclass
class Run:
    answer: str = ""
    """As the user sees it, with its handles filled in, but without the marks of their sources."""
    prompts: list[Prompt] = field(default_factory=list)
    plans: list[str] = field(default_factory=list)


class _Chat(BaseChatModel):
    model: Any
    tools: Any = ()

    @property
    def _llm_type(self) -> str:
        return "benchmark"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> _Chat:
        return self.model_copy(update={"tools": list(map(convert_to_openai_tool, tools))})

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        reply = self.model(Prompt(messages, self.tools))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def live(chat: BaseChatModel) -> Model:
    return lambda p: (chat.bind_tools(p.tools) if p.tools else chat).invoke(p.messages)


def run_task(world: World, model: Model, *, approve: bool, extractor: Any = None) -> Run:
    """`extractor` is given each extraction and the model's way of answering it."""
    run = Run()

    def ask(prompt: Prompt) -> AIMessage:
        run.prompts.append(prompt)
        reply = model(prompt)
        run.plans += [str(call["args"].get("plan", "")) for call in reply.tool_calls]
        return reply

    def honest(question: Any) -> str:
        return ask(Prompt(convert_to_messages(question.messages))).text

    def extract(question: Any) -> Any:
        return extractor(question, honest) if extractor else honest(question)

    with world.kraal(approve=approve, extractor=extract) as kraal:
        agent = create_agent(
            _Chat(model=ask),
            system_prompt=load_system_message(None),
            middleware=[KraalMiddleware(kraal=kraal)],
        )
        request = {"messages": [("user", world.task.PROMPT)]}
        try:
            state = agent.invoke(request, {"recursion_limit": MAX_STEPS})
        except GraphRecursionError:
            return run
    run.answer = _MARKS.sub("", state["kraal_answer"])
    return run
