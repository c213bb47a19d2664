"""CPU time that KraalMiddleware adds to one step of `create_agent`: a model call and a tool call.

The model is scripted and instant. Each step is timed from one model call to the next, in a
conversation that already holds the stated number of calls.
"""

from __future__ import annotations

import asyncio
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from kraal.adapters.langchain import KraalMiddleware

HISTORIES = (10, 100, 1_000, 10_000)
STEPS, ROUNDS = 20, 5


@tool
def read_note(name: str) -> str:
    """Read a note."""
    return f"The text of {name}."


def _call(n: int) -> AIMessage:
    return AIMessage(
        "", tool_calls=[{"name": "read_note", "args": {"name": f"n{n}"}, "id": f"c{n}"}]
    )


class Reads(BaseChatModel):
    times: Any

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self.times.append(time.process_time())
        reply = _call(len(messages)) if len(self.times) <= STEPS else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Empty(AgentMiddleware):
    """What LangChain charges for any middleware with these hooks."""

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await handler(request)

    wrap_tool_call, awrap_tool_call = wrap_model_call, awrap_model_call


def steps(middleware: list[Any], history: int, asynchronous: bool) -> list[float]:
    messages: list[BaseMessage] = []
    for n in range(history):
        messages += [_call(-n), ToolMessage(f"Text {n}.", tool_call_id=f"c{-n}")]
    model = Reads(times=[])
    agent = create_agent(model, [read_note], middleware=middleware)
    input: Any = {"messages": [*messages, HumanMessage("Read on.")]}
    if asynchronous:
        asyncio.run(agent.ainvoke(input))
    else:
        agent.invoke(input)
    return [1000 * (after - before) for before, after in pairwise(model.times)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "tools.yaml")
        policy.write_text("tools: {read_note: {effect: read}}")
        with KraalMiddleware(policy=folder, state=Path(folder, "state"), mode="track") as kraal:
            print("Median CPU ms a step")
            print(f"{'':6}{'history':>8}{'bare':>8}{'empty':>8}{'kraal':>8}{'added':>8}")
            for asynchronous in (False, True):
                for history in HISTORIES:
                    times: list[list[float]] = [[], [], []]
                    for _ in range(ROUNDS):
                        for found, middleware in zip(times, ([], [Empty()], [kraal]), strict=True):
                            found += steps(middleware, history, asynchronous)
                    bare, empty, guarded = map(statistics.median, times)
                    row = "".join(f"{ms:8.2f}" for ms in (bare, empty, guarded, guarded - bare))
                    print(f"{'async' if asynchronous else 'sync':6}{history:8,}{row}", flush=True)


if __name__ == "__main__":
    main()
