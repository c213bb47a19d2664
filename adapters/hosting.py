"""What the Pydantic AI and OpenAI Agents adapters share: a session for each conversation, with the
tools that its agent turns out to have and the history that Kraal has seen."""

from __future__ import annotations

import json
import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json

from kraal.adapters.attached import Attached
from kraal.runtime import planner
from kraal.runtime.approvals import Answer, Approval
from kraal.runtime.attempt import running
from kraal.runtime.errors import UsageError
from kraal.runtime.extraction import Extraction
from kraal.runtime.hosts import UNSEEN, Unguarded, label_of
from kraal.runtime.labels import Label, join_all
from kraal.runtime.outcomes import Outcome
from kraal.runtime.records import dump_label, load_label
from kraal.runtime.session import Session
from kraal.runtime.threads import using, wait
from kraal.runtime.tools import Tool
from kraal.wiring import Kraal

T = TypeVar("T")

# All three are caches.
OPEN_CONVERSATIONS = 1024
TOOL_SETS = 32
TOOLS = 4096


class Live(NamedTuple):
    """How the framework does things for the call that is at the gate."""

    run: Callable[[str, dict[str, Any]], Awaitable[Any]]
    asks: Callable[[str, Mapping[str, Any]], bool | Awaitable[bool]]
    extract: Callable[[Extraction], Awaitable[str]]


live: ContextVar[Live | None] = ContextVar("live", default=None)


class Found(NamedTuple):
    """One of an agent's tools. Frameworks make new objects for them at every step."""

    name: str
    identity: tuple[Any, ...]
    """Equal for the same tool."""
    make: Callable[[], Tool]
    """Its `run` is the tool's function if that needs nothing of the framework, else `None`."""


class Host(Attached):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.planning = self.kraal.mode == "plan"
        self.conversation = lru_cache(OPEN_CONVERSATIONS)(lambda id: Conversation(self, id))
        self._tools: dict[tuple[Any, ...], tuple[Tool, Found]] = {}
        self._views: dict[frozenset[int], Kraal] = {}

    def check_listed(self, name: str, problem: str, fix: str = "Remove it") -> None:
        if name not in self.unguarded:
            raise Unguarded(name, problem, fix)

    def tool(self, found: Found) -> Tool:
        key = (found.name, *found.identity)
        # `found` keeps the function alive, so that no other gets its id.
        return _cached(self._tools, key, lambda: (self._adopt(found.make()), found), TOOLS)[0]

    def view(self, tools: Iterable[Tool]) -> Kraal:
        """The manifest is checked against each new set of tools."""
        tools = list(tools)
        key = frozenset(map(id, tools))
        return _cached(self._views, key, lambda: self.kraal.with_tools(tools, _extract), TOOL_SETS)

    def _adopt(self, tool: Tool) -> Tool:
        name, function = tool.name, tool.run
        spec = self.kraal.policy.manifest.tools.get(name)

        def run(**args: Any) -> Any:
            if now := live.get():
                with using(live, None):
                    return wait(now.run(name, args))
            if function is None:
                raise UsageError(f"{name} needs its framework, so it works only within a run.")
            return function(**args)  # An undo, after the run.

        def asks(args: Mapping[str, Any]) -> bool:
            now = live.get()
            return bool(now and wait(now.asks(name, args)))

        if not (spec and spec.sandbox):
            return replace(tool, run=wraps(function)(run) if function else run, asks=asks)
        if function is None:
            raise UsageError(f"{name} needs its framework, so it cannot say `sandbox: true`.")
        return replace(tool, asks=asks)


class Conversation:
    """All of it but the tools is in the store. Its methods block, so they are for a thread."""

    def __init__(self, host: Host, id: str) -> None:
        self.id, self._host = id, host
        self._tools: dict[str, Tool] = {}
        self._kraal = host.view(())
        self._ledger = self.session.ledger
        self._known: set[str] = set()
        self._gated: set[str] = set()

    @property
    def session(self) -> Session:
        return self._kraal.session(self.id)

    def learn(self, found: Iterable[Found]) -> list[Tool]:
        """Gives the tools that the model may use now, those of the `Kraal` included.

        Tools of earlier steps are kept, since replaying an earlier plan needs them.
        """
        host = self._host
        tools = {item.name: host.tool(item) for item in found}
        if any(self._tools.get(name) is not tool for name, tool in tools.items()):
            self._kraal = host.view((self._tools | tools).values())
            self._tools |= tools
        session = self.session
        hidden = session.hidden_tools() if host.kraal.enforce else frozenset()
        return [session.tools[name] for name in (*tools, *host.kraal.tools) if name not in hidden]

    def tell(self, texts: Iterable[str]) -> None:
        """A sub-agent's request is not the user's: it has the label of the call that runs it."""
        if outer := running.get():
            action = outer.action
            self.session.observe(join_all(action.labels.values()) | action.control | action.author)
        else:
            for text in texts:
                self.session.tell(text)

    def knows(self, content: Any) -> bool:
        key = self._key(content)
        if key not in self._known and self._ledger.note(key):
            self._known.add(key)
        return key in self._known

    def add(self, contents: Iterable[Any]) -> None:
        """For what the session has the label of already. It is known by content, not by role."""
        for key in map(self._key, contents):
            self._ledger.set_note(key, 1)
            self._known.add(key)

    def wrote(self, calls: Iterable[str]) -> str:
        """Note a reply with calls of these ids, and name the step. Models repeat their ids."""
        step, author = secrets.token_hex(6), self.session.author
        for id in calls:
            self._ledger.set_note(f"step:{id}", step)
            self._ledger.set_note(f"author:{step}", dump_label(author))
        self._report(author)
        return step

    def key(self, step: str | None, call: str) -> str:
        """`step` is missing if the history was kept without Kraal's note on it."""
        return f"{step or self._ledger.note(f'step:{call}')}:{call}"

    def author(self, key: str) -> Label | None:
        """Calls that were written together do not see each other's results, whichever is first."""
        text = self._ledger.note(f"author:{key.partition(':')[0]}")
        if not text or self.session.author.sources >= UNSEEN.sources:  # The call may be forged.
            return None
        return load_label(text)

    def call(self, tool: Tool | str, args: Mapping[str, Any], key: str, now: Live) -> Outcome:
        """A model's call, in either mode."""
        session, name = self.session, tool if isinstance(tool, str) else tool.name
        self._gated.add(key)
        with using(live, now):
            if self._host.planning:
                outcome = planner.answer(session, name, args, key)
            else:
                outcome = session.call(tool, args, id=key, author=self.author(key))
        self._report(outcome.label | outcome.printed.label)
        return outcome

    def went_round(self, name: str, key: str) -> bool:
        """Whether something else, such as a cache, has answered a call that was the gate's."""
        return key not in self._gated and (name in self.session.tools or name in planner.TOOLS)

    def rehearse(self, name: str, args: Mapping[str, Any], key: str, now: Live) -> Outcome | None:
        with using(live, now):
            return self.session.rehearse(name, args, id=key, author=self.author(key))

    def approval(self, request: str) -> Approval:
        return self._host.kraal.store.approvals.get(request)

    def answer(self, request: str, answer: Answer) -> None:
        """An earlier answer stands, except that a rejection takes back an unused approval."""
        approvals = self._host.kraal.store.approvals
        with self._ledger.db.transaction(durable=True):
            approval = approvals.get(request)
            if approval.request.session != self.id:
                return
            if approval.state == "waiting":
                approvals.answer(request, answer)
            elif approval.state == "answered" and not answer.approved and _is_yes(approval):
                call = self._ledger.get(approval.request.action.id)
                assert call
                approvals.close(self.id, call.number)

    def bypassed(self, name: str) -> None:
        """The model gets something from this source, and not through the gate."""
        self.session.observe(label_of(name))

    def _report(self, label: Label) -> None:
        """The tool that runs this agent may return its answer, with the handles filled in."""
        if outer := running.get():
            outer.absorbed |= label

    def _key(self, content: Any) -> str:
        text = to_json(content, fallback=str, bytes_mode="base64", by_alias=True)
        return "seen:" + self._ledger.digest(text.decode())


def identity(description: str | None, schema: Any, function: Any) -> tuple[Any, ...]:
    return description, json.dumps(schema, default=str), id(function)


def _is_yes(approval: Approval) -> bool:
    return bool(approval.answer and approval.answer.approved)


def _extract(question: Extraction) -> str:
    if (now := live.get()) is None:
        raise UsageError("Outside a run of the agent, extract needs `extractor=`.")
    return wait(now.extract(question))


def _cached(cache: dict[Any, T], key: Any, make: Callable[[], T], size: int) -> T:
    if (found := cache.get(key)) is None:
        if len(cache) >= size:
            cache.clear()
        found = cache.setdefault(key, make())
    return found
