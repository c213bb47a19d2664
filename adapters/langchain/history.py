"""Works out what a model has seen from the messages that it is given.

A message is known by its content, never by its role or id, which a tool or a client can choose.
Whatever Kraal did not see arrive is untrusted.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.types import Command

from kraal.runtime.hosts import UNSEEN
from kraal.runtime.session import Session

Vouch = Callable[[BaseMessage], bool]
"""Says whether an unknown message adds nothing to the label of what the model had seen."""


class History:
    """One conversation's known messages. They are kept in the ledger, and the latest list here."""

    def __init__(self, session: Session) -> None:
        self._session, self._ledger = session, session.ledger
        self._latest: list[BaseMessage] = []
        self._added: list[BaseMessage] = []
        self._lock = threading.RLock()

    def is_empty(self) -> bool:
        return not self._ledger.note("langchain")

    def knows(self, message: BaseMessage) -> bool:
        return any(message is m for m in self._added) or bool(self._ledger.note(self._key(message)))

    def add(self, messages: Iterable[BaseMessage]) -> None:
        """For messages whose label the session has taken in already."""
        with self._lock:
            for message in messages:
                self._ledger.set_note(self._key(message), 1)
                self._added.append(message)

    def read(self, messages: Sequence[BaseMessage], vouch: Vouch) -> None:
        """Take in the messages that are new since the last call."""
        with self._lock:
            # Comparing lists of the same objects touches none of them, unlike a copy or a slice.
            latest, self._latest = self._latest, []
            start = len(latest)
            latest += messages[start:]
            if latest != messages:
                latest, start = list(messages), 0
            if new := [n for n in range(start, len(messages)) if not self.knows(messages[n])]:
                with self._ledger.db.transaction():
                    harmless = [_harmless(messages, n) or vouch(messages[n]) for n in new]
                    if not all(harmless):
                        self._session.observe(UNSEEN)
                    self.add(messages[n] for n in new)
                    self._ledger.set_note("langchain", 1)
            self._latest, self._added = latest, []

    def _key(self, message: BaseMessage) -> str:
        calls = [(call["name"], call["args"]) for call in getattr(message, "tool_calls", ())]
        role = "ai" if isinstance(message, AIMessage) else message.type
        return "message:" + self._ledger.digest(repr((role, message.content, calls)))


def _harmless(messages: Sequence[BaseMessage], n: int) -> bool:
    """The operator's prompt, or LangChain's own answer to a call that it could not parse."""
    message = messages[n]
    if isinstance(message, SystemMessage):
        return all(isinstance(m, SystemMessage) for m in messages[:n])
    if not isinstance(message, ToolMessage) or message.status != "error":
        return False
    asked = last_reply(messages[:n])
    return bool(asked and message.tool_call_id in [call["id"] for call in asked.invalid_tool_calls])


def is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def last_reply(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)


def messages_in(output: Any, key: str = "messages") -> Iterator[BaseMessage]:
    """Those that a tool's output adds to the conversation."""
    if isinstance(output, BaseMessage):
        yield output
    elif isinstance(output, list):
        for item in output:
            yield from messages_in(item, key)
    elif isinstance(output, Command):
        update = output.update.get(key, []) if isinstance(output.update, dict) else output.update
        if isinstance(update, list):
            yield from convert_to_messages(update)
        elif isinstance(update, BaseMessage | str | dict | tuple):
            yield from convert_to_messages([update])


def stamp(message: BaseMessage | None) -> dict[str, Any]:
    """What Kraal wrote on a message. It helps to find the session, and proves nothing."""
    found = message and message.response_metadata.get("kraal")
    return found if isinstance(found, dict) else {}
