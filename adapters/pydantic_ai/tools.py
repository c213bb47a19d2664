"""A Pydantic AI tool as one of Kraal's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_type_hints

from pydantic_ai import ToolReturn
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from kraal.adapters.hosting import Found, identity
from kraal.runtime.schemas import schema_tool
from kraal.runtime.tools import Tool


class Wrapped:
    """The gate knows arguments by the names in the tool's schema. Its function may take them as
    one model, or under other names."""

    def __init__(self, name: str, tool: ToolsetTool[Any]) -> None:
        self.name, self.tool = name, tool
        source: Any = tool
        while hasattr(source, "source_tool"):
            source = source.source_tool
        schema = getattr(getattr(source, "call_func", None), "__self__", None)
        self._function = getattr(schema, "function", None)
        self._single = getattr(schema, "single_arg_name", None)
        # Without these the framework checks nothing, and what is behind the tool might coerce.
        self.typed = bool(self._single or getattr(schema, "parameter_fields", None))
        self._aliases = {v: k for k, v in getattr(schema, "parameter_names", {}).items()}
        self._plain = not (getattr(schema, "takes_ctx", True) or self._single or self._aliases)

    def found(self) -> Found:
        described = self.tool.tool_def
        key = identity(described.description, described.parameters_json_schema, self._function)
        return Found(self.name, key, self._make)

    def for_gate(self, valid: Mapping[str, Any]) -> dict[str, Any]:
        if self._single:
            return dict(to_jsonable_python(valid[self._single], by_alias=True))
        return {self._aliases.get(name, name): value for name, value in valid.items()}

    def for_function(self, args: dict[str, Any]) -> dict[str, Any]:
        if self._single:
            return dict(self.tool.args_validator.validate_python(args))
        names = {alias: name for name, alias in self._aliases.items()}
        return {names.get(name, name): value for name, value in args.items()}

    def _make(self) -> Tool:
        described = self.tool.tool_def
        made = schema_tool(
            self.name,
            described.description or "",
            described.parameters_json_schema,
            self._function if self._plain else None,
            self._returns(),
        )
        return replace(made, validate=self._validate, rewrites=lambda: True) if self.typed else made

    def _validate(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return self.for_gate(self.tool.args_validator.validate_python(dict(args)))

    def _returns(self) -> Any:
        try:
            hint = get_type_hints(self._function).get("return", Any)
        except (NameError, TypeError):
            hint = Any
        if hint is Any or getattr(hint, "__origin__", hint) is ToolReturn:
            return self.tool.tool_def.return_schema or Any
        return hint
