"""Recognises what users pass as `tools`, without importing any framework."""

from __future__ import annotations

from typing import Any

from kraal.runtime.errors import UsageError
from kraal.runtime.tools import Tool


def as_tool(tool: Any) -> Tool:
    if isinstance(tool, Tool):
        return tool
    if callable(tool):
        return Tool.from_function(tool)
    raise UsageError(f"{tool!r} is not a tool. Pass a function or a framework's tool.")
