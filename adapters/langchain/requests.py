"""Puts the gate around the tool itself, inside whatever other wrappers a tools node has.

So a wrapper that edits the call, swaps the tool or retries cannot get past it, in any order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from kraal.runtime.threads import in_thread

Gate = Callable[[BaseTool, ToolCall, RunnableConfig], Any]
"""Gives the call's output, or `None` for a tool that the operator has left unguarded."""


class _GatedTool:
    """To other wrappers this is the tool."""

    def __init__(self, tool: BaseTool, gate: Gate) -> None:
        self._tool, self._gate = tool, gate

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tool)

    def invoke(self, call: ToolCall, config: RunnableConfig) -> Any:
        return self._gate(self._tool, call, config) or self._tool.invoke(call, config)

    async def ainvoke(self, call: ToolCall, config: RunnableConfig) -> Any:
        output = await in_thread(self._gate, self._tool, call, config)
        return output or await self._tool.ainvoke(call, config)


@dataclass(kw_only=True)
class GatedRequest(ToolCallRequest):
    """Its tool is always a gated one. `override` keeps the class, and so does assignment."""

    gate: Gate

    def __init__(self, *, gate: Gate, **fields: Any) -> None:
        vars(self).update(fields, gate=gate)
        self.tool = fields["tool"]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "tool" and value is not None and type(value) is not _GatedTool:
            value = _GatedTool(value, self.gate)
        object.__setattr__(self, name, value)

    @staticmethod
    def of(request: ToolCallRequest, tool: BaseTool | None, gate: Gate) -> GatedRequest:
        return GatedRequest(gate=gate, **vars(request) | {"tool": tool})
