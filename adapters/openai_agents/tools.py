"""An agent's function tools, as Kraal's and behind the gate.

The SDK can stop for a person only before a tool is invoked, so `needs_approval` takes a call to the
gate first. A single call is only rehearsed there. A plan runs there, since nothing else can tell
whether it will wait, and invoking it then gives what was recorded.
"""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Mapping
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, function_span
from agents.function_schema import function_schema
from agents.run_internal.tool_execution import (
    _execute_tool_input_guardrails,
    _execute_tool_output_guardrails,
)
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting, parse_function_tool_arguments

from kraal.adapters.hosting import Found, Live, identity
from kraal.adapters.openai_agents.models import extract
from kraal.adapters.openai_agents.runs import current, restamp, stamp, this_run
from kraal.runtime.errors import KraalError
from kraal.runtime.extraction import Extraction
from kraal.runtime.outcomes import Outcome
from kraal.runtime.schemas import schema_tool
from kraal.runtime.threads import in_thread, using
from kraal.runtime.tools import Tool


def found(tool: FunctionTool) -> Found:
    function = getattr(tool, "__wrapped__", None)

    def make() -> Tool:
        schema, returns, plain = tool.params_json_schema, tool.output_json_schema or Any, None
        if inspect.isfunction(function):  # A strict schema has every argument required.
            read = function_schema(function, strict_json_schema=False)
            schema, plain = read.params_json_schema, None if read.takes_context else function
            if read.return_annotation is not inspect.Signature.empty:
                returns = read.return_annotation
        return schema_tool(tool.qualified_name, tool.description, schema, plain, returns)

    key = identity(tool.description, tool.params_json_schema, function)
    return Found(tool.qualified_name, key, make)


def gated(
    offer: FunctionTool, agent: Agent[Any], tools: Mapping[str, FunctionTool]
) -> FunctionTool:
    """`offer` is what the model is shown, and `tools` are the agent's own for this step."""
    name = offer.qualified_name

    async def needs_approval(
        context: RunContextWrapper[Any], args: dict[str, Any], id: str
    ) -> bool:
        return await _Call(agent, tools, context, name, id).waits(args)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        call = _Call(agent, tools, context, name, context.tool_call_id)
        args = parse_function_tool_arguments(text.strip() or "{}")
        return "The arguments must be a JSON object." if args is None else await call.make(args)

    made = copy.copy(offer)
    made.needs_approval, made.on_invoke_tool = needs_approval, invoke
    made._mcp_tool_binding = None  # The gate asks for the server, so the SDK must not as well.
    return made


def own(name: str, description: str, parameters: dict[str, Any]) -> FunctionTool:
    """Describes one of Kraal's tools, for `gated` to bring to life."""
    return FunctionTool(name, description, parameters, _never, strict_json_schema=False)


async def _never(context: Any, text: str) -> None:
    raise AssertionError("only the gated copy is offered")


class _Call:
    def __init__(
        self,
        agent: Agent[Any],
        tools: Mapping[str, FunctionTool],
        context: RunContextWrapper[Any],
        name: str,
        id: str,
    ) -> None:
        self._agent, self._tools, self._context = agent, tools, context
        self._name, self._id, self._run = name, id, this_run()
        self._planning, self._conversation = self._run.host.planning, self._run.conversation
        self._live = Live(self._invoke, self._asks, self._extract)
        self._raised: Exception | None = None

    async def waits(self, args: dict[str, Any]) -> bool:
        known = self._conversation.session.tools.get(self._name)
        staged = known is not None and known.stager is not None
        tool = None if self._planning else self._tools.get(self._name)
        if tool and await self._refusal(tool, self._tool_context(tool, args)) is not None:
            return False  # The SDK will refuse it too, so nobody is asked.
        outcome = await in_thread(self._at_gate, args, rehearse=not (self._planning or staged))
        if outcome and outcome.request:
            asked = stamp(self._context).get("asked", {})
            restamp(self._context, asked=asked | {self._id: outcome.request.id})
            return True
        return False

    async def make(self, args: dict[str, Any]) -> Any:
        outcome = await in_thread(self._at_gate, args, rehearse=False)
        assert outcome
        if self._planning:
            return outcome.for_model
        if outcome.status == "done":
            return outcome.value
        if (error := self._raised) and error is outcome.error:  # It is dealt with as before.
            said = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tools[self._name], context=self._context, error=error
            )
            if said is None:
                raise error
            return said
        return outcome.for_model

    def _at_gate(self, args: dict[str, Any], *, rehearse: bool) -> Outcome | None:
        conversation = self._conversation
        key = conversation.key(stamp(self._context).get("step"), self._id)
        try:
            conversation.learn(map(found, self._tools.values()))  # A saved state has not yet.
            go = conversation.rehearse if rehearse else conversation.call
            return go(self._name, args, key, self._live)
        except KraalError as error:
            return Outcome("failed", for_model=f"Kraal could not go on: {error}")

    async def _asks(self, name: str, args: Mapping[str, Any]) -> bool:
        wanted = name in self._tools and self._tools[name].needs_approval
        return await evaluate_needs_approval_setting(wanted, self._context, dict(args), self._id)

    async def _extract(self, question: Extraction) -> str:
        return await extract(self._agent, self._run.config, self._context, question)

    async def _invoke(self, name: str, args: dict[str, Any]) -> Any:
        if (tool := self._tools.get(name)) is None:
            raise PermissionError(f"{name} is not among the tools for this step.")
        context = self._tool_context(tool, args)
        # The gate must see an error, and a time-out above all, before the SDK makes text of it.
        bare = set_function_tool_failure_error_function(copy.copy(tool), None)
        bare.timeout_behavior = "raise_exception"
        if self._planning:
            return await self._in_plan(bare, context)
        try:
            with using(current, None):
                return await invoke_function_tool(
                    function_tool=bare, context=context, arguments=context.tool_arguments
                )
        except Exception as error:
            self._raised = error
            raise

    async def _in_plan(self, tool: FunctionTool, context: ToolContext[Any]) -> Any:
        """The SDK knows only of `run_plan`, so the tool's guardrails and hooks are run here."""
        agent = self._agent
        if (refusal := await self._refusal(tool, context)) is not None:
            raise PermissionError(refusal)
        listeners = [hooks for hooks in (self._run.theirs, agent.hooks) if hooks]
        for hooks in listeners:
            await hooks.on_tool_start(context, agent, tool)
        with using(current, None), function_span(tool.name):
            result = await invoke_function_tool(
                function_tool=tool, context=context, arguments=context.tool_arguments
            )
        checked = await _execute_tool_output_guardrails(
            func_tool=tool,
            tool_context=context,
            agent=agent,
            real_result=result,
            tool_output_guardrail_results=[],
        )
        for hooks in listeners:
            await hooks.on_tool_end(context, agent, tool, checked.output)
        match checked.output:
            case {"type": "text", "text": str(text), **rest} if not rest:  # From an MCP server.
                return text
        return checked.output

    async def _refusal(self, tool: FunctionTool, context: ToolContext[Any]) -> str | None:
        return await _execute_tool_input_guardrails(
            func_tool=tool, tool_context=context, agent=self._agent, tool_input_guardrail_results=[]
        )

    def _tool_context(self, tool: FunctionTool, args: dict[str, Any]) -> ToolContext[Any]:
        """With the caller's own configuration, which an agent inside the tool inherits."""
        context = ToolContext.from_agent_context(
            self._context,
            self._id,
            agent=self._agent,
            tool_name=tool.name,
            tool_arguments=json.dumps(args),
            run_config=self._run.config,
        )
        context.tool_input = None
        return context
