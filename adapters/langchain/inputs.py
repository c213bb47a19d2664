"""What the caller passed to the graph that is running, which LangGraph shows to no node.

The state will not do. Any node or tool can add a `HumanMessage` to it, and a checkpoint keeps the
answer to an earlier interrupt and offers it again when the graph is resumed with none.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL, INTERRUPT
from langgraph.types import Command

from kraal.adapters.langchain.history import is_summary, messages_in
from kraal.runtime.codec import fields_of


class Resume(NamedTuple):
    command: Command[Any]
    interrupts: frozenset[str]
    """The ids of those in the checkpoint that this run started from, while it is at that step."""


def resume_of(config: RunnableConfig) -> Resume | None:
    for loop in _loops(config):
        if isinstance(loop.input, Command) and loop.input.resume is not None:
            writes = list(loop.checkpoint_pending_writes)
            raised = (value for _, channel, value in writes if channel == INTERRUPT)
            return Resume(loop.input, frozenset(each.id for value in raised for each in value))
    return None


def users_words(config: RunnableConfig, key: str = "messages", *, root: bool = True) -> list[Any]:
    """The contents of the messages that end the input. Those before them are history.

    Without `root`, the input is that of the innermost graph.
    """
    given = [loop.input for loop in _loops(config)][-1 if root else 0 :][:1]
    if not given or given[0] is None:
        return []
    update = given[0].update if isinstance(given[0], Command) else given[0]
    fields = fields_of(update)
    messages = list(messages_in(Command(update=fields or update), key))
    # A graph may take the request in a field of its own, and make the message itself.
    words: list[Any] = [value for value in fields.values() if isinstance(value, str)]
    ending: list[Any] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage):  # That tool may have added all but the last.
            return words + ending[:1]
        if not isinstance(message, HumanMessage | SystemMessage) or is_summary(message):
            break
        ending.append(message.content)
    return words + ending


def _loops(config: RunnableConfig) -> Iterator[Any]:
    """The run of this graph, and then of each that it is a subgraph of."""
    options = config.get("configurable", {})
    while call := options.get(CONFIG_KEY_CALL):
        loop = call.keywords["schedule_task"].__self__
        yield loop
        options = loop.config["configurable"] if loop.is_nested else {}
