"""Refuses the tools that would run where the gate cannot stand."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from kraal.runtime.attempt import running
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


class SubAgents(BaseCallbackHandler):
    """Watches a guarded tool for an agent inside it that has no guard of its own.

    Such an agent may read, and the tool's result is then untrusted. It may do nothing else.
    """

    raise_error = run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = True

    def __init__(self, node: str | None, manifest: Manifest, unguarded: Collection[str]) -> None:
        self._node, self._manifest, self._unguarded = node, manifest, unguarded
        self._attempt = running.get()

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        attempt, name = self._attempt, serialized["name"]
        node = (kwargs.get("metadata") or {}).get("langgraph_checkpoint_ns")
        if attempt is None or running.get() is not attempt or node == self._node:
            return  # It went through a gate, or the tool's own code called it.
        spec = self._manifest.tools.get(name)
        reads = spec is not None and spec.effect == "read" and "://" not in input_str
        if not (reads or name in self._unguarded or attempt.tool.name in self._unguarded):
            raise Unguarded(name, "was called by a sub-agent", "Give that agent a KraalMiddleware")
        attempt.absorbed |= label_of(name)


class OutsideNodes(BaseCallbackHandler):
    """Watches a whole graph for a tool that a node calls itself, or gives to the provider."""

    raise_error = run_inline = True
    ignore_chain = ignore_retriever = True

    def __init__(self, unguarded: Collection[str]) -> None:
        self._unguarded = unguarded

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        if running.get() is None and (name := serialized["name"]) not in self._unguarded:
            raise Unguarded(name, "was called outside a ToolNode", "Move it into one")

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        tools = (kwargs.get("invocation_params") or {}).get("tools") or ()
        check_hosted(filter(is_hosted, tools), self._unguarded)


def is_hosted(tool: Any) -> bool:
    """In the providers' formats, a tool that runs here has no `type`, or one that says so."""
    return isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom")
