"""CPU time that KraalMiddleware adds to one step of `create_agent`: a model call and a tool call.

The model is scripted and instant, and the conversation already holds the stated number of calls.
A bare step is timed from one model call to the next. What Kraal adds includes the gate.
"""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from kraal.adapters.langchain import KraalMiddleware

HISTORIES = (10, 100, 1_000, 10_000)
STEPS, ROUNDS = 20, 3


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


class Clock(AgentMiddleware):
    """Times whatever stands between it and the tool's result, or between it and an `Inner`."""

    def __init__(self) -> None:
        self.spent: list[float] = []

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        self.spent.append(0.0)
        return self.wrap_tool_call(request, handler)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        self.spent.append(0.0)
        return await self.awrap_tool_call(request, handler)

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        with self.counting(1):
            return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        with self.counting(1):
            return await handler(request)

    @contextmanager
    def counting(self, sign: int) -> Iterator[None]:
        start = time.process_time()
        yield
        self.spent[-1] += sign * 1000 * (time.process_time() - start)


class Inner(AgentMiddleware):
    """Takes the model's time off the clock. It grows with the history, and would drown the rest."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        with self._clock.counting(-1):
            return handler(request)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        with self._clock.counting(-1):
            return await handler(request)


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
            print(f"{'':6}{'history':>8}{'bare step':>11}{'added':>8}")
            for asynchronous, history in product((False, True), HISTORIES):
                bare: list[float] = []
                without, guarded = Clock(), Clock()
                for _ in range(ROUNDS):
                    bare += steps([without, Inner(without)], history, asynchronous)
                    steps([guarded, kraal, Inner(guarded)], history, asynchronous)
                added = median(guarded.spent) - median(without.spent)
                kind = "async" if asynchronous else "sync"
                print(f"{kind:6}{history:8,}{median(bare):11.2f}{added:8.2f}", flush=True)


if __name__ == "__main__":
    main()
