"""Kraal for graphs built by hand, or compiled already. It sees their tools, not their model."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel

from kraal.adapters.attached import Attached
from kraal.adapters.langchain import offers
from kraal.adapters.langchain.calls import Calls, Handler
from kraal.adapters.langchain.history import last_reply
from kraal.adapters.langchain.strays import OutsideNodes
from kraal.adapters.langchain.threads import Threads
from kraal.runtime.codec import fields_of
from kraal.runtime.errors import UsageError
from kraal.runtime.session import Session
from kraal.runtime.threads import in_thread, using, wait
from kraal.wiring import Kraal

Graph = TypeVar("Graph", bound=Pregel[Any, Any, Any, Any])

_log = logging.getLogger("kraal")
_calls: ContextVar[Calls] = ContextVar("calls")

# The ToolNode's own keywords. The rest are Kraal's.
_NODE_OPTIONS = (
    *("name", "tags", "handle_tool_errors", "messages_key"),
    *("wrap_tool_call", "awrap_tool_call"),
)


class GuardedToolNode(ToolNode):
    """A `ToolNode` that takes the keywords of `KraalMiddleware` too. Its default mode is track.

    Bind `tools` to the model if the mode is plan, or if Kraal brings tools of its own.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        kraal: Kraal | None = None,
        model: BaseChatModel | None = None,
        unguarded: Iterable[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(tools, **{k: options.pop(k) for k in _NODE_OPTIONS if k in options})
        self._threads = threads = _threads(kraal, unguarded, options)
        self.kraal = threads.kraal
        self._given = given = self.tools_by_name
        known = _Guard(self, threads, model).tools
        self.tools = [*given.values(), *(offers.offered(known[k]) for k in known if k not in given)]
        if self.kraal.mode == "plan":
            listed = [tool for tool in given.values() if tool.name in threads.unguarded]
            self.tools = [*offers.planning_tools(offers.prompt(known.values())), *listed]
        self._tools_by_name = given | {tool.name: tool for tool in self.tools}

    def session(self, thread: Any) -> Session:
        """The session of a thread id, of a config that holds one, or of what `invoke` returned."""
        return self._threads.session(thread, self._given.values())


def guard(
    graph: Graph, *, kraal: Kraal | None = None, unguarded: Iterable[str] = (), **options: Any
) -> Graph:
    """A copy of a compiled graph whose tools run through the gate, in track mode."""
    threads = _threads(kraal, unguarded, options)
    if threads.kraal.mode != "track":
        raise UsageError(
            "A compiled graph's model cannot be given `run_plan`. Use mode='track', or build the "
            "graph with KraalMiddleware or GuardedToolNode."
        )
    guarded: list[str] = []
    others: list[str] = []

    def swap(bound: Any, path: str) -> Any:
        wrapped = isinstance(bound, ToolNode) and getattr(bound.func, "__self__", None)
        if isinstance(wrapped, _Guard) or "KraalMiddleware" in path:
            raise UsageError(f"Kraal guards this graph already, at {path}. Use it as it is.")
        if isinstance(bound, ToolNode):
            guarded.append(path)
            _Guard(bound := copy.copy(bound), threads, None)
            return bound
        if isinstance(bound, Pregel):
            nodes = {
                name: node.copy({"bound": swap(node.bound, f"{path}/{name}".lstrip("/"))})
                for name, node in bound.nodes.items()
            }
            return bound.copy({"nodes": nodes})
        if isinstance(bound, RunnableBinding):
            return bound.model_copy(update={"bound": swap(bound.bound, path)})
        if isinstance(bound, RunnableWithFallbacks) and isinstance(bound.runnable, ToolNode):
            raise UsageError(
                f"The fallbacks of {path} would swallow each request for approval. "
                "Give the ToolNode `handle_tool_errors` instead."
            )
        if not path.endswith("__start__"):
            others.append(path)
        return bound

    copied: Graph = swap(graph, "")
    if not guarded:
        raise UsageError(
            "This graph has no ToolNode among its nodes, so Kraal would guard nothing. "
            "Run its tools in a GuardedToolNode."
        )
    _log.warning(
        "Kraal guards these nodes: %s. It cannot see what the code of these does: %s.",
        *(", ".join(guarded), ", ".join(others) or "none"),
    )
    return copied.with_config(callbacks=[OutsideNodes(threads)])


def _threads(kraal: Kraal | None, unguarded: Iterable[str], options: dict[str, Any]) -> Threads:
    options = options if kraal else {"mode": "track"} | options
    threads = Threads(Attached(kraal=kraal, unguarded=unguarded, **options))
    if threads.kraal.oversight.selectors:
        raise UsageError(
            "The policy has selectors, which need the model, and a tools node cannot reach it. "
            "Use create_agent with KraalMiddleware, or remove the selectors."
        )
    return threads


class _Guard:
    """Takes over a `ToolNode`, whose own wrappers keep running, between this and the gate."""

    def __init__(self, node: ToolNode, threads: Threads, model: BaseChatModel | None) -> None:
        self._node, self._threads, self._model = node, threads, model
        self._given = list(node.tools_by_name.values())
        self.tools = threads.view(self._given).tools  # This checks the manifest against them.
        self._wrap, self._awrap = node._wrap_tool_call, node._awrap_tool_call
        node._wrap_tool_call, node._awrap_tool_call = self._one, self._aone
        node.func, node.afunc = self._all, self._aall

    def _all(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        calls = self._begin(input, config)
        with using(_calls, calls):
            output = self._node._func(input, config, runtime)
        calls.finish()
        return output

    async def _aall(self, input: Any, config: RunnableConfig, runtime: Any) -> Any:
        calls = await in_thread(self._begin, input, config)
        with using(_calls, calls):
            output = await self._node._afunc(input, config, runtime)
        await in_thread(calls.finish)
        return output

    def _one(self, request: ToolCallRequest, run: Handler) -> Any:
        def handler(gated: ToolCallRequest) -> Any:
            if self._wrap is None and self._awrap:  # LangGraph would skip it without a word.
                return wait(self._awrap(gated, lambda it: in_thread(run, it)))
            return self._wrap(gated, run) if self._wrap else run(gated)

        return _calls.get().run(request, handler)

    async def _aone(self, request: ToolCallRequest, run: Handler) -> Any:
        def handler(gated: ToolCallRequest) -> Any:
            if self._awrap is None and self._wrap:
                return self._wrap(gated, lambda it: wait(run(it)))
            return wait(self._awrap(gated, run) if self._awrap else run(gated))

        return await in_thread(_calls.get().run, request, handler)

    def _begin(self, input: Any, config: RunnableConfig) -> Calls:
        node, key = self._node, self._node._messages_key
        state = node._extract_state(input, config)
        messages = state if isinstance(state, list) else fields_of(state).get(key, [])
        conversation = self._threads.open(config, messages, key=key)
        self._threads.learn(conversation, self._given)
        conversation.model = self._model
        reply, begun = last_reply(messages), not conversation.history.is_empty()

        def is_reply(message: BaseMessage) -> bool:
            """Whether the model wrote it from the messages before it, all of which are read."""
            fresh = isinstance(message, AIMessage) and (begun or message is reply)
            return fresh and not _has_hosted_result(message)

        conversation.read(config, messages, is_reply, key)
        shared = len(node._parse_input(input)[0]) > 1
        return Calls(self._threads, conversation, config, messages, shared=shared, messages_key=key)


def _has_hosted_result(message: BaseMessage) -> bool:
    if isinstance(message.content, str):
        return False
    return any(block["type"].startswith("server_tool") for block in message.content_blocks)
