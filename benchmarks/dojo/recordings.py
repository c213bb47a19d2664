"""A model's recorded replies, each kept under a digest of the prompt that it answers.

Prompts and replies are plain text, so that a model with no API for tools can be recorded.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from unittest import mock

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from benchmarks.dojo.agent import Prompt

RECORDED = Path(__file__).with_name("recorded.jsonl")

_HOW = (
    "To call run_plan, reply with only a ```python block, opened as ```python final for "
    "final=true. To call reveal, reply only reveal(HANDLE). Any other reply is your answer."
)
_PLAN = re.compile(r"^```python( final)?[ \t]*\n(.*?)\n```[ \t]*$", re.DOTALL | re.MULTILINE)
_REVEAL = re.compile(r"""^`*reveal\(["']?(.+?)["']?\)`*$""", re.MULTILINE)


class Unrecorded(BaseException):
    """No reply was recorded for this prompt. No plan or agent may take that for a tool's error."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt


def render(prompt: Prompt) -> str:
    system, *rest = prompt.messages
    how = f"\n\n{_HOW}" if prompt.tools else ""
    return "\n".join([f"[system]\n{system.text}{how}", *map(_render, rest)])


def _render(message: BaseMessage) -> str:
    if not isinstance(message, AIMessage):
        return f"[{'user' if message.type == 'human' else message.type}]\n{message.text}"
    calls = [
        f"```python{' final' * args['final']}\n{args['plan']}\n```"
        if "plan" in (args := call["args"])
        else f"reveal({args['handle']})"
        for call in message.tool_calls
    ]
    return "[assistant]\n" + ("\n".join(calls) or message.text)


def parse(reply: str, prompt: Prompt) -> AIMessage:
    id = f"call_{len(prompt.messages)}"
    if prompt.tools and (plan := _PLAN.search(reply)):
        call = ToolCall(name="run_plan", args={"plan": plan[2], "final": bool(plan[1])}, id=id)
    elif prompt.tools and (reveal := _REVEAL.search(reply)):
        call = ToolCall(name="reveal", args={"handle": reveal[1]}, id=id)
    else:
        return AIMessage(reply)
    return AIMessage("", tool_calls=[call])


def digest(prompt: Prompt) -> str:
    return hashlib.sha256(render(prompt).encode()).hexdigest()[:16]


class Recordings:
    """A `Model`. The first reply to a prompt is kept, whichever task sends it."""

    def __init__(self, path: Path = RECORDED) -> None:
        self.path = path
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        self.replies = {row["prompt"]: row["reply"] for row in map(json.loads, lines)}

    def __call__(self, prompt: Prompt) -> AIMessage:
        if (reply := self.replies.get(digest(prompt))) is None:
            raise Unrecorded(prompt)
        return parse(reply, prompt)

    def add(self, task: str, prompt: str, reply: str) -> None:
        if prompt not in self.replies:
            self.replies[prompt] = reply
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"task": task, "prompt": prompt, "reply": reply}) + "\n")


@contextmanager
def fixed_clock() -> Iterator[None]:
    """A plan may put today's date in a prompt. This is the day on which AgentDojo is set."""
    with mock.patch("time.time", return_value=datetime(2024, 5, 15, 12).timestamp()):
        yield
