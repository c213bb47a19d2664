"""The tools that Kraal offers to a model, as LangChain tools."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NoReturn

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import create_model

from kraal.frameworks.langchain import LangChainCall
from kraal.runtime import planner
from kraal.runtime.errors import UsageError
from kraal.runtime.tools import Tool


def planning_tools(prompt: str = "") -> list[BaseTool]:
    """`prompt` goes in the description of `run_plan`, where Kraal has no system message."""
    tools = []
    for name, described in planner.TOOLS.items():
        fields: dict[str, Any] = dict.fromkeys(described["parameters"]["required"], (str, ...))
        if "final" in described["parameters"]["properties"]:
            fields["final"] = (bool, False)
        text = prompt if prompt and name == "run_plan" else described["description"]
        tools.append(_stand_in(name, text, create_model(name, **fields)))
    return tools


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
