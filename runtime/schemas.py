"""Tools whose arguments are described by a JSON Schema, with no Python signature."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic_core import (
    InitErrorDetails,
    PydanticCustomError,
    ValidationError,
    to_jsonable_python,
)

from kraal.runtime.tools import Tool

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MAX_PROBLEMS = 5


def schema_tool(
    name: str,
    description: str,
    schema: dict[str, Any],
    run: Callable[..., Any] | None = None,
    returns: Any = Any,
) -> Tool:
    """Nothing is coerced, and an argument that the schema does not name is refused unless the
    schema says that it takes others: the tool might act on it, and no manifest could mention it."""
    properties = dict(_properties(schema, schema))
    is_open = any(schema.get(key) not in (None, False) for key in _OPENERS)

    @cache
    def validator() -> Validator:
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        # With its default registry, a validator downloads whatever a `$ref` names.
        return validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    @cache
    def defaults() -> dict[str, Any]:
        """Generated schemas often give `null` as the default of a type that cannot be null."""
        return {
            key: part["default"]
            for key, part in properties.items()
            if "default" in part and validator().evolve(schema=part).is_valid(part["default"])
        }

    def problems(args: dict[str, Any]) -> Iterator[InitErrorDetails]:
        for key in () if is_open else sorted(args.keys() - properties.keys()):
            yield {"type": "extra_forbidden", "loc": (key,), "input": None}
        for key in schema.get("required") or ():
            if key not in args:
                yield {"type": "missing", "loc": (key,), "input": None}
        for error in validator().iter_errors(args):
            rule = error.absolute_schema_path[0]
            if rule != "required":
                # A place is given only if no other argument had a say, since a planner is shown
                # what is wrong with its own literals.
                place = tuple(error.absolute_path) if rule == "properties" else ()
                kind = PydanticCustomError("schema", "{said}", {"said": error.message[:300]})
                yield {"type": kind, "loc": place, "input": None}

    def validate(given: Mapping[str, Any]) -> dict[str, Any]:
        args: dict[str, Any] = to_jsonable_python(given)
        if found := list(islice(problems(args), _MAX_PROBLEMS)):
            raise ValidationError.from_exception_data(name, found)
        return to_jsonable_python(defaults()) | args  # type: ignore[no-any-return]

    names = tuple(properties)
    return Tool(
        name, description, names, lambda: schema, validate, run, returns, rewrites=lambda: False
    )


_OPENERS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


def _properties(part: Any, root: dict[str, Any], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Those of one branch of a union come without their defaults, which may not apply."""
    if not isinstance(part, dict) or depth > 8:
        return
    for branch in (*part.get("anyOf", ()), *part.get("oneOf", ())):
        yield from ((key, {}) for key, _ in _properties(branch, root, depth + 1))
    for branch in part.get("allOf", ()):
        yield from _properties(branch, root, depth + 1)
    if isinstance(part.get("$ref"), str):
        known = root.get("$defs") or root.get("definitions") or {}
        yield from _properties(known.get(part["$ref"].rpartition("/")[2]), root, depth + 1)
    for key, described in (part.get("properties") or {}).items():
        yield key, described if isinstance(described, dict) else {}
