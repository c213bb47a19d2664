"""What the caller passed to the graph that is running, which LangGraph shows to no node.

The state will not do. Any node or tool can add a `HumanMessage` to it, and a checkpoint keeps the
answer to an earlier interrupt and offers it again when the graph is resumed with none.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL
from langgraph.types import Command

from kraal.adapters.langchain.history import is_summary, messages_in
from kraal.runtime.codec import fields_of


def resume_value(config: RunnableConfig) -> Any:
    commands = (given for given in _inputs(config) if isinstance(given, Command))
    return next((command.resume for command in commands if command.resume is not None), None)


def users_words(config: RunnableConfig, key: str = "messages", *, root: bool = True) -> list[Any]:
    """The contents of the messages that end the input. Those before them are history.

    Without `root`, the input is that of the innermost graph.
    """
    given = [*_inputs(config)][-1 if root else 0 :][:1]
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


def _inputs(config: RunnableConfig) -> Iterator[Any]:
    """Of this graph, and then of each that it is a subgraph of."""
    options = config.get("configurable", {})
    while call := options.get(CONFIG_KEY_CALL):
        loop = call.keywords["schedule_task"].__self__
        yield loop.input
        options = loop.config["configurable"] if loop.is_nested else {}
