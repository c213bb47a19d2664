"""The tools that Kraal offers to a model, as LangChain tools."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NoReturn

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import create_model

from kraal.frameworks.langchain import LangChainCall
from kraal.runtime import planner
from kraal.runtime.errors import UsageError
from kraal.runtime.tools import Tool

_DESCRIBED = {tool["name"]: tool for tool in (planner.RUN_PLAN, planner.REVEAL)}
PLANNING: dict[str, str] = {k: t["parameters"]["required"][0] for k, t in _DESCRIBED.items()}
"""The one argument of each tool that a planner gets."""


def planning_tools(prompt: str = "") -> list[BaseTool]:
    """`prompt` goes in the description of `run_plan`, where Kraal has no system message."""
    tools = []
    for name, argument in PLANNING.items():
        field: dict[str, Any] = {argument: (str, ...)}
        text = prompt if prompt and name == "run_plan" else _DESCRIBED[name]["description"]
        tools.append(_stand_in(name, text, create_model(name, **field)))
    return tools


def argument(call: ToolCall) -> str | None:
    """Models misname a lone argument, and it can mean only one thing."""
    args = call["args"]
    found = args.get(PLANNING.get(call["name"], ""))
    if found is None and len(args) == 1:
        (found,) = args.values()
    return found if isinstance(found, str) else None


class _Same:
    """A key that is equal for the same tools, whose own fields may not be hashable."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = tuple(tools)
        self._ids = tuple(map(id, self.tools))

    def __hash__(self) -> int:
        return hash(self._ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._ids == other._ids


def prompt(tools: Iterable[Tool]) -> str:
    return _prompt(_Same(tools))


def offered(tool: Tool) -> BaseTool:
    """For a tool that the agent has from Kraal."""
    return tool.run.tool if isinstance(tool.run, LangChainCall) else _offered(_Same([tool]))


def is_ours(tool: BaseTool) -> bool:
    return getattr(tool, "func", None) is _only_through_the_gate


@lru_cache(maxsize=64)
def _prompt(key: _Same) -> str:
    return planner.prompt(key.tools)


@lru_cache(maxsize=1024)
def _offered(key: _Same) -> BaseTool:
    (tool,) = key.tools
    return _stand_in(tool.name, tool.description, tool.schema())


def _stand_in(name: str, description: str, schema: Any) -> BaseTool:
    run = _only_through_the_gate
    return StructuredTool(name=name, description=description, args_schema=schema, func=run)


def _only_through_the_gate(**args: Any) -> NoReturn:
    raise UsageError("This tool runs only in an agent or a tools node that Kraal guards.")
