"""Refuses the tools that would run where the gate cannot stand."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from kraal.adapters.langchain.threads import Threads
from kraal.runtime.attempt import Attempt, running
from kraal.runtime.errors import UsageError
from kraal.runtime.hosts import Unguarded, label_of
from kraal.runtime.manifest import Manifest


def check_hosted(tools: Iterable[dict[str, Any]], unguarded: Collection[str]) -> list[str]:
    """Tools given as dicts run at the provider. Returns their names, if all are listed."""
    names = []
    for tool in tools:
        known_as = (tool.get("name"), tool.get("function", {}).get("name"), tool.get("type"), *tool)
        spellings = [name for name in known_as if isinstance(name, str)] or ["{}"]
        if not any(name in unguarded for name in spellings):
            raise Unguarded(spellings[0], "runs at the model's provider", "Remove it")
        names.append(spellings[0])
    return names


def check_rules(middleware: Iterable[Any], visible: Collection[str]) -> None:
    """Other middleware cannot see the calls inside a plan, so its rules for them would not fire."""
    for other in middleware:
        named = [*getattr(other, "interrupt_on", ()), getattr(other, "tool_name", None)]
        if hidden := [name for name in named if name and name not in visible]:
            raise UsageError(
                f"{type(other).__name__} has a rule for {hidden[0]}, which it cannot see in plan "
                'mode. Move the rule into the policy, or use mode="track".'
            )


class SubAgents(BaseCallbackHandler):
    """Watches a guarded tool for an agent inside it that has no guard of its own.

    Such an agent may read, and the tool's result is then untrusted. It may do nothing else.
    """

    raise_error = run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = True

    def __init__(self, threads: Threads, attempt: Attempt, node: str | None, manifest: Manifest):
        self._threads, self._attempt, self._node, self._manifest = threads, attempt, node, manifest

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        attempt, name = self._attempt, serialized["name"]
        node = (kwargs.get("metadata") or {}).get("langgraph_checkpoint_ns")
        if running.get() is not attempt or node == self._node:
            return  # It went through a gate, or the tool's own code called it.
        spec = self._manifest.tools.get(name)
        if spec is None or spec.effect != "read" or "://" in input_str:
            fix = "Give that agent a KraalMiddleware"
            _refuse(self._threads, name, "was called by a sub-agent", fix)
        attempt.absorbed |= label_of(name)


class OutsideNodes(BaseCallbackHandler):
    """Watches a whole graph for a tool that a node calls itself, or gives to the provider."""

    raise_error = run_inline = True
    ignore_chain = ignore_retriever = True

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        if running.get() is None:
            fix = "Move it into one"
            _refuse(self._threads, serialized["name"], "was called outside a ToolNode", fix)

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        tools = (kwargs.get("invocation_params") or {}).get("tools") or ()
        check_hosted(filter(is_hosted, tools), self._threads.unguarded)


def _refuse(threads: Threads, name: str, problem: str, fix: str) -> None:
    if name in threads.unguarded:
        return
    refusal = Unguarded(name, problem, fix)
    if threads.kraal.enforce:
        raise refusal
    logging.getLogger("kraal").warning("Not enforced: %s", refusal)


def is_hosted(tool: Any) -> bool:
    """In the providers' formats, a tool that runs here has no `type`, or one that says so."""
    return isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom")
