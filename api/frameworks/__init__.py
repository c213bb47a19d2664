"""Recognises what users pass as `tools`. A framework is imported only by one of its own tools."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any

from kraal.runtime.errors import UsageError
from kraal.runtime.tools import Tool


def as_tool(tool: Any) -> Tool:
    if isinstance(tool, Tool):
        return tool
    classes = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(tool).__mro__}
    if ("langchain_core", "BaseTool") in classes:
        from kraal.frameworks.langchain import from_langchain

        return from_langchain(tool)
    if ("pydantic_ai", "Tool") in classes:
        return _from_wrapper(tool, tool.function, needs_context=tool.takes_ctx)
    if ("agents", "FunctionTool") in classes:
        function = getattr(tool, "__wrapped__", None)
        names = set(inspect.signature(function).parameters) if function else None
        described = set(tool.params_json_schema.get("properties", ()))
        return _from_wrapper(tool, function, needs_context=names != described)
    if callable(tool):
        return Tool.from_function(tool)
    raise UsageError(f"{tool!r} is not a tool. Pass a function or a framework's tool.")


def _from_wrapper(tool: Any, function: Any, *, needs_context: bool) -> Tool:
    if needs_context:
        raise UsageError(
            f"Tool {tool.name} needs its framework's run context. Leave it on the agent and use "
            "Kraal's adapter for that framework, or pass a plain function."
        )
    made = Tool.from_function(function, tool.name)
    return replace(made, description=tool.description or made.description)
