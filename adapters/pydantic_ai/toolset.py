"""Stands around all of an agent's tools, inside its hooks, so that the gate sees what will run."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import InstructionPart, ToolCallPart
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from kraal.adapters.hosting import Host
from kraal.adapters.pydantic_ai.calls import Call
from kraal.adapters.pydantic_ai.tools import Wrapped
from kraal.runtime import planner
from kraal.runtime.threads import in_thread
from kraal.runtime.tools import Tool

GATED = "kraal_gated"
"""In a tool's metadata, says that its calls come here."""

# They show the model more of the agent's own tools and instructions, and do nothing else.
FRAMEWORK_KINDS = ("tool-search", "capability-load")

executing: ContextVar[ToolCallPart] = ContextVar("executing")

_ANY = SchemaValidator(core_schema.dict_schema(core_schema.str_schema()))  # The gate validates.


@dataclass
class Gated(WrapperToolset[Any]):
    host: Host
    _tools: dict[str, Wrapped] = field(default_factory=dict)
    _usable: list[Tool] = field(default_factory=list)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        host, offered, tools = self.host, {}, {}
        for name, tool in (await self.wrapped.get_tools(ctx)).items():
            if tool.tool_def.kind == "external":
                host.check_listed(name, "runs outside the agent")
            if name in host.unguarded or tool.tool_def.tool_kind in FRAMEWORK_KINDS:
                offered[name] = tool
            elif not host.planning or self._is_loaded(ctx, tool.tool_def):
                tools[name] = Wrapped(name, tool)
        self._tools = tools
        found = [wrapped.found() for wrapped in self._tools.values()]
        self._usable = await in_thread(lambda: host.conversation(ctx.conversation_id).learn(found))
        if host.planning:
            return offered | {name: self._own(**tool) for name, tool in planner.TOOLS.items()}
        for usable in self._usable:
            if wrapped := self._tools.get(usable.name):
                # The gate asks in the framework's place, and only if it would not deny the call.
                metadata = (wrapped.tool.tool_def.metadata or {}) | {GATED: True}
                described = replace(wrapped.tool.tool_def, kind="function", metadata=metadata)
                offered[usable.name] = replace(wrapped.tool, tool_def=described)
            else:
                offered[usable.name] = self._own(usable.name, usable.description, usable.schema())
        return offered

    async def get_instructions(self, ctx: RunContext[Any]) -> Any:
        theirs = await super().get_instructions(ctx)
        if not self.host.planning:
            return theirs
        parts = [theirs] if isinstance(theirs, str | InstructionPart) else theirs or []
        return [*parts, planner.prompt(self._usable)]

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not (tool.tool_def.metadata or {}).get(GATED):
            return await super().call_tool(name, tool_args, ctx, tool)
        part = executing.get(None)
        if part is None or part.tool_name != name:  # Another toolset calls it, or has renamed it.
            part = ToolCallPart(name, tool_args)

        def make() -> Any:
            conversation = self.host.conversation(ctx.conversation_id)
            return Call(conversation, ctx, part, self.wrapped, self._tools).make(tool_args)

        return await in_thread(make)

    def _own(self, name: str, description: str, parameters: dict[str, Any]) -> ToolsetTool[Any]:
        described = ToolDefinition(
            name=name,
            description=description,
            parameters_json_schema=parameters,
            metadata={GATED: True},
            sequential=self.host.planning,
        )
        return ToolsetTool(toolset=self, tool_def=described, max_retries=3, args_validator=_ANY)

    @staticmethod
    def _is_loaded(ctx: RunContext[Any], described: ToolDefinition) -> bool:
        owner = described.capability_id
        return owner is None or owner in ctx.active_capability_ids
