"""A LangChain tool as a `Tool`.

LangChain validates, runs and stringifies in one method. The gate must stand between the first two
and needs the value before the third, so this runs copies of the tool with those steps apart.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, get_type_hints

from langchain_core import tools
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException
from langchain_core.tools.base import (
    _get_runnable_config_param,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from langchain_core.utils.pydantic import get_fields, model_json_schema
from langgraph.prebuilt.tool_node import _get_all_injected_args
from langgraph.types import Command
from pydantic import create_model

from kraal.runtime.schemas import schema_tool
from kraal.runtime.threads import using, wait
from kraal.runtime.tools import Tool, rewrites

_ONE_STRING = {"properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}


class Returned(NamedTuple):
    value: Any
    """What the tool's own code returned, without its artifact."""
    output: Any
    """What LangChain made of that: a message, a `Command`, or a list of them."""


runner: ContextVar[Callable[[LangChainCall, dict[str, Any]], Returned] | None] = ContextVar(
    "runner", default=None
)
"""Set by an adapter that can give a tool the graph's state, store and config."""

_values: ContextVar[list[Any]] = ContextVar("values")


def from_langchain(tool: BaseTool) -> Tool:
    call = LangChainCall(tool)
    try:
        returns = get_type_hints(call.__wrapped__).get("return", Any)
    except (NameError, TypeError):
        returns = Any
    if tool.response_format == "content_and_artifact":
        returns = getattr(returns, "__args__", (Any,))[0]
    parameters, schema = call.parameters, lambda: call.schema
    return Tool(
        tool.name,
        tool.description,
        parameters,
        schema,
        call.validate,
        call,
        returns,
        rewrites=lambda: call.rewrites,
    )


class LangChainCall:
    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        func, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
        self.__wrapped__ = func or coroutine or tool._run
        self._async_only = bool(coroutine and not func)
        self._has_async = bool(coroutine) if func else type(tool)._arun is not BaseTool._arun
        self._one_string = isinstance(tool, tools.Tool) and tool.args_schema is None
        self._model: Any = None
        annotations = {}
        if not self._one_string and not isinstance(tool.args_schema, dict):
            self._model = tool.get_input_schema()
            annotations = get_all_basemodel_annotations(self._model)
        found = _get_all_injected_args(tool)
        self.injected = frozenset(filter(None, (*found.all_injected_keys, found.runtime)))
        self._id_keys = [
            name
            for name in self.injected
            if name == "tool_call_id"
            or _is_injected_arg_type(annotations.get(name), injected_type=InjectedToolCallId)
        ]
        names = get_fields(self._model) if self._model else self._by_schema.parameters
        self.parameters = tuple(name for name in names if name not in self.injected)

    @cached_property
    def schema(self) -> dict[str, Any]:
        described = _ONE_STRING if self._one_string else self.tool.tool_call_schema
        return described if isinstance(described, dict) else model_json_schema(described)

    @cached_property
    def rewrites(self) -> bool:
        core = getattr(self._model, "__pydantic_core_schema__", None)
        if not isinstance(core, dict):
            return self._model is not None
        # LangChain passes on only the fields that the model would dump.
        return rewrites(core) or any(f.exclude_if for f in self._model.model_fields.values())

    def from_model(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a model's arguments that LangChain would not ignore or overwrite."""
        if self._one_string and len(args) == 1:
            return {"tool_input": next(iter(args.values()))}
        return {name: value for name, value in args.items() if self._takes(name)}

    def validate(self, args: Mapping[str, Any]) -> dict[str, Any]:
        for name in args:
            if not self._takes(name):
                raise ValueError(f"{name}: no such argument")
        return self._parse(args)

    def invoke(
        self, args: dict[str, Any], id: str, config: RunnableConfig | None, asynchronous: bool
    ) -> Returned:
        """`args` are validated already, and include those that the graph injects."""
        args = args | dict.fromkeys(self._id_keys, id)
        call = {"type": "tool_call", "name": self.tool.name, "args": args, "id": id}
        values: list[Any] = []
        with using(_values, values):
            if self._async_only or (asynchronous and self._has_async):
                output = wait(self._running.ainvoke(call, config))
            else:
                output = self._running.invoke(call, config)
        if not values:  # It raised, and its own handler turned that into a message.
            return Returned(None, output)
        paired = self.tool.response_format == "content_and_artifact"
        return Returned(values[0][0] if paired else values[0], output)

    def __call__(self, /, **args: Any) -> Any:
        """The value for a plan."""
        run = runner.get()
        value, output = run(self, args) if run else self.invoke(args, "plan", None, False)
        if isinstance(output, ToolMessage):
            if output.status == "error":
                raise ToolException(output.text)
            return output.content if value is output else value
        update = output.update if isinstance(output, Command) and not output.goto else None
        if isinstance(update, dict) and update.keys() == {"messages"}:
            return next((m.content for m in update["messages"] if isinstance(m, ToolMessage)), None)
        raise ToolException(
            f"{self.tool.name} returned a Command that changes the graph, which a plan cannot "
            "apply. Use mode='track' with this tool."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A sandbox is sent the tool's own function."""
        return partial, (self.__wrapped__,)

    def _takes(self, name: str) -> bool:
        return name not in self.injected and (self._names is None or name in self._names)

    @cached_property
    def _by_schema(self) -> Tool:
        # With no properties at all, LangChain passes on whatever it is given.
        anything = {} if self.schema.get("properties") else {"additionalProperties": True}
        return schema_tool(self.tool.name, "", anything | self.schema)

    @cached_property
    def _names(self) -> set[str] | None:
        """`None` if any name may be an argument."""
        if self._model is None or getattr(self._model, "model_config", {}).get("extra") == "allow":
            return None
        aliases = model_json_schema(self._parser.args_schema).get("properties", {})  # type: ignore[arg-type]
        return {*self.parameters, *aliases}

    @cached_property
    def _parser(self) -> BaseTool:
        model = self._model
        if late := self.injected & get_fields(model).keys():
            optional: dict[str, Any] = dict.fromkeys(late, (Any, None))
            model = create_model(model.__name__, __base__=model, **optional)
        return self.tool.model_copy(update={"args_schema": model})

    @cached_property
    def _parse(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        if self._model is None:
            return self._by_schema.validate

        def parse(args: Mapping[str, Any]) -> dict[str, Any]:
            parsed: Any = self._parser._parse_input(dict(args), "")
            return {name: value for name, value in parsed.items() if name not in self.injected}

        return parse

    @cached_property
    def _running(self) -> BaseTool:
        """A second validation could change the arguments again, so this copy has none."""
        tool, copy = self.tool, self.tool.model_copy()

        @wraps(tool._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            _values.get().append(value := tool._run(*args, **kwargs))
            return value

        @wraps(tool._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            _values.get().append(value := await tool._arun(*args, **kwargs))
            return value

        def shown(args: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in args.items() if name not in self.injected}

        # LangChain works out these and `shown` afresh for each call.
        for method in (run, arun):
            vars(method)["__signature__"] = inspect.signature(method)
            config = _get_runnable_config_param(method)
            method.__annotations__ = {config: RunnableConfig} if config else {}
        vars(copy).update(
            _run=run, _arun=arun, _parse_input=lambda args, id: args, _filter_injected_args=shown
        )
        return copy
