"""Finds the session of a LangGraph thread, with the tools that its agent has."""

from __future__ import annotations

import hashlib
import inspect
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from kraal.adapters.attached import Attached
from kraal.adapters.langchain.history import History, Vouch, is_summary, stamp
from kraal.adapters.langchain.inputs import users_words
from kraal.adapters.langchain.models import extract
from kraal.frameworks.langchain import LangChainCall
from kraal.runtime.attempt import Attempt, running
from kraal.runtime.errors import UsageError
from kraal.runtime.labels import join_all
from kraal.runtime.session import Session
from kraal.wiring import Kraal

K = TypeVar("K")
V = TypeVar("V")

# Both are caches of what the store holds.
OPEN_CONVERSATIONS = 1024
TOOL_SETS = 32


@dataclass(slots=True)
class Conversation:
    id: str
    history: History
    kraal: Kraal
    tools: dict[str, BaseTool] = field(default_factory=dict)
    """All that the agent has had so far, since replaying an earlier plan needs that plan's."""
    model: BaseChatModel | None = None
    told: str | None = None
    """The id of the user's latest message."""

    @property
    def session(self) -> Session:
        return self.kraal.session(self.id)

    def read(
        self, config: RunnableConfig, messages: Sequence[BaseMessage], vouch: Vouch, key: str
    ) -> None:
        """Take in the history, in which only what the caller passed in is the user's."""
        inside = running.get()  # A sub-agent's input is a call's, and its session has that label.
        words = users_words(config, key, root=not inside)

        def is_given(message: BaseMessage) -> bool:
            return isinstance(message, HumanMessage | SystemMessage) and message.content in words

        self.history.read(messages, lambda message: is_given(message) or vouch(message))
        last = next((m for m in reversed(messages) if m.type == "human" and is_given(m)), None)
        if last and not inside and last.id != self.told:
            for message in messages:
                if message.type == "human" and is_given(message):
                    self.session.tell(str(message.text), id=message.id)
            self.told = last.id


class Threads:
    def __init__(self, attached: Attached) -> None:
        self.kraal, self.unguarded = attached.kraal, attached.unguarded
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._open: OrderedDict[str, Conversation] = OrderedDict()
        self._views: OrderedDict[frozenset[int], tuple[Kraal, object]] = OrderedDict()
        self._lock = threading.RLock()

    def session(self, thread: Any, tools: Iterable[BaseTool]) -> Session:
        """`thread` is a thread id, a config that holds one, or what the graph returned.

        An undo may need the agent's `tools` before the agent has run in this process.
        """
        if isinstance(thread, dict) and "messages" in thread:
            id = _stamped(thread["messages"])
            if id is None:
                raise UsageError("Kraal has seen none of these messages. Pass the thread id.")
        else:
            options = thread["configurable"] if isinstance(thread, dict) else {"thread_id": thread}
            name = str(options.get("thread_id"))
            id = options.get("kraal_session") or self._latest(name)
        conversation = self._conversation(id)
        self.learn(conversation, (tool for tool in tools if tool.name not in conversation.tools))
        return conversation.session

    def open(
        self,
        config: RunnableConfig,
        messages: Sequence[BaseMessage],
        known: str | None = None,
        key: str = "messages",
    ) -> Conversation:
        """`known` is the session of a run that has no thread, once that has been found."""
        if outer := running.get():
            return self._inside(outer)
        options = config.get("configurable", {})
        if pinned := options.get("kraal_session"):
            id = str(pinned)
        elif (thread := options.get("thread_id")) is not None:
            name = str(thread)

            def first_sight() -> None:
                if _starts_here(config, messages, key):
                    self._begin(name)

            with self._lock:
                _cached(self._seen, name, first_sight)
            id = self._latest(name)  # Never cached: another replica may have begun the thread anew.
        else:
            # Nodes that run side by side share a checkpoint, and so agree on a new session.
            id = known or _stamped(messages) or _short(checkpoint(config) or secrets.token_hex(16))
        return self._conversation(id)

    def learn(self, conversation: Conversation, tools: Iterable[BaseTool]) -> None:
        """Make the session know these tools. The manifest is checked against each new set."""
        known = conversation.tools
        new = {t.name: t for t in tools if known.get(t.name) is not t}
        if new.keys() - self.unguarded:
            with self._lock:
                known = conversation.tools | new
                conversation.kraal = self.view(known.values())
                conversation.tools = known

    def view(self, tools: Iterable[BaseTool]) -> Kraal:
        tools = [tool for tool in tools if tool.name not in self.unguarded]

        def make() -> tuple[Kraal, object]:
            more = [tool for tool in tools if not self._has(tool)]
            return self.kraal.with_tools(more, extractor=extract), tools  # So the ids stay theirs.

        with self._lock:
            return _cached(self._views, frozenset(map(id, tools)), make, TOOL_SETS)[0]

    def _has(self, tool: BaseTool) -> bool:
        """Whether the same tool was also passed to Kraal, perhaps as a plain function."""
        own = self.kraal.tools.get(tool.name)
        if own is None or own.run is None:
            return False
        if isinstance(own.run, LangChainCall) and own.run.tool is tool:
            return True
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        return function is not None and inspect.unwrap(function) == inspect.unwrap(own.run)

    def _conversation(self, id: str) -> Conversation:
        def make() -> Conversation:
            kraal = self.view(())
            return Conversation(id, History(kraal.session(id)), kraal)

        with self._lock:
            return _cached(self._open, id, make)

    def _latest(self, thread: str) -> str:
        """A thread's first session has the thread's id."""
        first = thread if 0 < len(thread) <= 400 and thread.isprintable() else _short(thread)
        return str(self._conversation(first).session.ledger.note("successor") or first)

    def _begin(self, thread: str) -> None:
        """The store outlives a checkpointer in memory, so a script's second run finds its thread
        id taken. A conversation that starts from nothing then gets today's policy."""
        latest = self._conversation(self._latest(thread))
        history, ledger = latest.history, latest.session.ledger
        if history.is_empty() or ledger.status()[1] is not None:
            return
        first = latest.id.removesuffix(str(ledger.note("suffix") or ""))
        suffix = f"~{secrets.token_hex(4)}"
        self._conversation(first + suffix).session.ledger.set_note("suffix", suffix)
        self._conversation(first).session.ledger.set_note("successor", first + suffix)

    def _inside(self, outer: Attempt) -> Conversation:
        """A sub-agent joins the session of the call that runs it, where the rules are the same.

        Else it gets one of its own, since a planner must not see what the sub-agent reads.
        """
        parent, store = outer.call.session, self.kraal.store
        try:
            above = store.session(parent)
        except UsageError:  # The caller keeps its sessions in another store.
            above = None
        if above and outer.run == 0 and above.mode == self.kraal.mode == "track":
            conversation = self._conversation(parent)
            if conversation.session.policy.files == self.kraal.policy.files:
                return conversation
        salt = above.salt if above else outer.call.digest
        inner = self._conversation(f"{parent[:400]}/{_short(f'{salt}{outer.call.id}')}")
        action, session = outer.action, inner.session
        session.observe(join_all(action.labels.values()) | action.control | action.author)
        if above and above.stopped is not None:
            session.stop(above.stopped)
        return inner


def checkpoint(config: RunnableConfig) -> str:
    """Names the step of the graph that is running."""
    options = config.get("configurable", {})
    return "/".join(options.get("checkpoint_map", {}).values())


def _starts_here(config: RunnableConfig, messages: Sequence[BaseMessage], key: str) -> bool:
    """Whether there is nothing but this run's input, and at a tools node the model's reply."""
    earlier = messages[:-1] if messages and isinstance(messages[-1], AIMessage) else messages
    goes_on = any(isinstance(m, AIMessage | ToolMessage) or is_summary(m) for m in earlier)
    return not goes_on and bool(users_words(config, key))


def _stamped(messages: Sequence[BaseMessage]) -> str | None:
    return next((id for m in reversed(messages) if (id := stamp(m).get("session"))), None)


def _short(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _cached(cache: OrderedDict[K, V], key: K, make: Callable[[], V], size: int = 0) -> V:
    if key in cache:
        cache.move_to_end(key)
        return cache[key]
    value = cache[key] = make()
    if len(cache) > (size or OPEN_CONVERSATIONS):
        cache.popitem(last=False)
    return value
