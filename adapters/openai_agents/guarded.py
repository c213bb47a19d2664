"""A copy of an agent with every tool behind the gate, and likewise the agents it hands off to."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, fields, replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool
from agents.sandbox import SandboxAgent

from kraal.adapters.hosting import Host
from kraal.adapters.openai_agents import tools
from kraal.adapters.openai_agents.models import Selecting
from kraal.adapters.openai_agents.runs import current, this_run
from kraal.runtime import planner
from kraal.runtime import tools as runtime
from kraal.runtime.errors import UsageError
from kraal.runtime.threads import in_thread


@dataclass(eq=False, repr=False, kw_only=True)
class Guarded(Agent[Any]):
    """It has no tools of its own, so whatever the SDK makes of it cannot reach an ungated one."""

    original: Agent[Any]
    host: Host

    def __getattr__(self, name: str) -> Any:
        """Hooks are given this agent, and may want what the original's subclass adds."""
        if name.startswith("_") or name == "original":
            raise AttributeError(name)
        return getattr(self.original, name)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        kept, theirs, usable = await self._tools(run_context)
        if self.host.planning:
            offers = [tools.own(**described) for described in planner.TOOLS.values()]
        else:
            offers = [
                theirs.get(tool.name) or tools.own(tool.name, tool.description, tool.schema())
                for tool in usable
            ]
        return [*kept, *(tools.gated(offer, self, theirs) for offer in offers)]

    async def plan_prompt(self, context: RunContextWrapper[Any]) -> str:
        own = await self.original.get_system_prompt(context)
        prompt = planner.prompt((await self._tools(context))[2])
        return f"{own}\n\n{prompt}" if own else prompt

    async def _tools(
        self, context: RunContextWrapper[Any]
    ) -> tuple[list[Tool], dict[str, FunctionTool], list[runtime.Tool]]:
        """Those that stay unguarded, the rest by name, and all that the model may use now."""
        host, kept, theirs = self.host, [], {}
        for tool in await self.original.get_all_tools(context):
            if _is_guardable(host, tool):
                assert isinstance(tool, FunctionTool)
                theirs[tool.qualified_name] = tool
            else:
                kept.append(tool)
        found = list(map(tools.found, theirs.values()))
        if (run := current.get()) is None:  # A saved state is being loaded.
            return kept, theirs, [*map(host.tool, found), *host.kraal.tools.values()]
        for tool in kept:
            if not isinstance(tool, FunctionTool):  # Its results arrive inside the model's reply.
                await in_thread(run.conversation.bypassed, tool.name)
        return kept, theirs, await in_thread(run.conversation.learn, found)


def guard(host: Host, agent: Agent[Any], made: dict[int, Guarded]) -> Guarded:
    """`made` has the copies so far, since hand-offs may go in a circle."""
    if isinstance(agent, Guarded):
        if agent.host is host:
            return agent
        agent = agent.original
    if id(agent) in made:
        return made[id(agent)]
    if isinstance(agent, SandboxAgent):
        raise UsageError(
            f"{agent.name} is a SandboxAgent, whose tools Kraal cannot guard. "
            "Use an Agent, and give Kraal a `workspace`."
        )
    if agent.prompt is not None:
        host.check_listed("prompt", "is stored at the provider and may have tools of its own")
    for tool in agent.tools:
        _is_guardable(host, tool)

    settings = {field.name: getattr(agent, field.name) for field in fields(Agent) if field.init}
    settings |= {"tools": [], "mcp_servers": [], "handoffs": []}
    copy = made[id(agent)] = Guarded(**settings, original=agent, host=host)
    copy._implicit_model_settings = agent._implicit_model_settings
    if host.planning:
        copy.instructions = lambda context, _: copy.plan_prompt(context)
    if host.kraal.oversight.selectors:
        copy.model = Selecting(agent)
    copy.handoffs = [
        _handoff(host, target, made) if isinstance(target, Handoff) else guard(host, target, made)
        for target in agent.handoffs
    ]
    return copy


def _handoff(host: Host, handoff: Handoff[Any, Any], made: dict[int, Guarded]) -> Handoff[Any, Any]:
    async def invoke(context: RunContextWrapper[Any], text: str) -> Agent[Any]:
        this_run()
        return guard(host, await handoff.on_invoke_handoff(context, text), made)

    copy = replace(handoff, on_invoke_handoff=invoke)
    if handoff._agent_ref and (target := handoff._agent_ref()):
        assert isinstance(target, Agent)
        copy._agent_ref = weakref.ref(guard(host, target, made))  # A saved state is loaded by it.
    return copy


def _is_guardable(host: Host, tool: Tool) -> bool:
    """False for a tool that the operator has left unguarded. Raises for one that should be."""
    if not isinstance(tool, FunctionTool):
        host.check_listed(tool.name, "is not a function tool")
    elif (inner := tool._agent_instance) and (
        inner.tools or inner.mcp_servers or inner.handoffs or isinstance(inner, Guarded)
    ):
        fix = "Make it a hand-off, or run it with a KraalRunner inside a function tool"
        host.check_listed(tool.name, "is an agent with tools of its own", fix)
    return tool.name not in host.unguarded
