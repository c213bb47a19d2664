"""A tool as the gate knows it, whatever framework it came from."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NotRequired, get_type_hints

from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from kraal.runtime.errors import UsageError
from kraal.runtime.manifest import ToolSpec
from kraal.runtime.protocols import Stager

_CHECKS = frozenset(
    "any bool date datetime default definitions definition-ref dict enum float "  # noqa: SIM905
    "int list literal model model-field model-fields none nullable set str tuple typed-dict "
    "typed-dict-field union".split()
)
_CHANGES = (
    *("to_lower", "to_upper", "strip_whitespace", "str_to_lower", "str_to_upper"),
    *("str_strip_whitespace", "default_factory", "validation_alias", "serialization_exclude"),
    *("custom_init", "post_init", "missing"),
)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: tuple[str, ...]
    """In the order that a plan may pass them by position."""
    schema: Callable[[], dict[str, Any]]
    """Gives the JSON Schema of the arguments. It is called often, and its result is not changed."""
    validate: Callable[[Mapping[str, Any]], dict[str, Any]]
    """Gives the arguments that will really run, defaults included, or raises `ValueError`."""
    run: Callable[..., Any] | None = None
    """Sync or async, called with keywords. It is not called if there is a `stager`."""
    returns: Any = Any
    """The declared type of the result: an annotation, or a JSON Schema."""
    stager: Stager | None = None
    spec: ToolSpec | None = None
    """Applies if the manifest has no entry. Only Kraal's own tools bring one."""
    asks: Callable[[Mapping[str, Any]], bool | Awaitable[bool]] | None = None
    """Whether its framework wants approval for these arguments, which the gate then asks for."""
    rewrites: Callable[[], bool] = lambda: True
    """Whether `validate` may run the tool's own code or change text, and not only check types."""
    drops: bool = True
    """Whether such code could take away an argument that the tool declares."""

    @staticmethod
    def from_function(function: Callable[..., Any], name: str | None = None) -> Tool:
        name = name or getattr(function, "__name__", "")
        if not name.isidentifier():
            raise UsageError(f"{function!r} has no usable name. Define the tool with `def`.")
        parameters = inspect.signature(function).parameters.values()
        for p in parameters:
            if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
                raise UsageError(
                    f"Tool {name} takes `{p}`, which a policy cannot name. "
                    "Wrap it in a function with ordinary named parameters."
                )
        try:
            hints = get_type_hints(function, include_extras=True)
        except NameError as error:
            raise UsageError(
                f"The annotations of tool {name} cannot be resolved: {error}. "
                "Define or import that name at the top level of the tool's module."
            ) from None
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        types = {p.name: hints.get(p.name, Any) for p in parameters}

        @cache
        def adapter() -> TypeAdapter[dict[str, Any]]:
            fields = {k: NotRequired[t] if k in defaults else t for k, t in types.items()}
            config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
            return TypeAdapter(with_config(config)(TypedDict(name, fields)))  # type: ignore[operator]

        @cache
        def schema() -> dict[str, Any]:
            described = adapter().json_schema()
            for key, default in defaults.items():
                if isinstance(default, str | int | float | None):
                    described["properties"][key]["default"] = default
            return described

        def validate(given: Mapping[str, Any]) -> dict[str, Any]:
            args: dict[str, Any] = defaults | adapter().validator.validate_python(given)
            if len(args) < len(types):  # The function could not be called without it.
                raise ValueError(f"its validator dropped {min(types.keys() - args.keys())}")
            return args

        return Tool(
            name=name,
            description=inspect.getdoc(function) or "",
            parameters=tuple(types),
            schema=schema,
            validate=validate,
            run=function,
            returns=hints.get("return", Any),
            rewrites=cache(lambda: rewrites(adapter().core_schema)),
            drops=False,
        )


def rewrites(schema: Any) -> bool:
    """`Tool.rewrites` for a core schema of pydantic's."""
    if isinstance(schema, list | tuple):
        return any(map(rewrites, schema))
    if not isinstance(schema, dict):
        return False
    if not isinstance(schema.get("type"), str):  # Fields by name.
        return rewrites([*schema.values()])
    options = schema | schema.get("config", {})
    if schema["type"] not in _CHECKS or any(map(options.get, _CHANGES)):
        return True
    return rewrites([part for key, part in schema.items() if key not in ("metadata", "default")])


def plan_name(name: str) -> str:
    """What a plan calls a tool whose own name, such as `get-issue`, Python does not allow."""
    name = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name
