"""What the policy is told of arguments whose values are not known yet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kraal.runtime.labels import Label
from kraal.runtime.tools import Tool
from kraal.runtime.verify.bounds import Atom, Blob, Bound, Items, known
from kraal.runtime.verify.heap import Heap

OPEN: Any = object()
"""In place of a value that could be anything."""

_NUMBERS = {"integer", "number", "boolean", "null"}
_EXAMPLES = {"array": [], "boolean": False, "integer": 1, "number": 1, "object": {}, "null": None}


class Symbol(str):
    """Stands for the names in one field of one record."""


class Argument(NamedTuple):
    label: Label
    value: Any = OPEN
    leaves: tuple[Any, ...] = (OPEN,)
    """All the atoms that may be in it, with 1 for any number."""


def argument_of(heap: Heap, value: Bound) -> Argument:
    return Argument(heap.deep(value), _exact(heap, value, 0), tuple(_leaves(heap, value, 0)))


def _exact(heap: Heap, value: Bound, depth: int) -> Any:
    value = heap.now(value)
    if (found := known(value)) and type(found.key) is tuple:
        return found.value
    if not isinstance(value, Items) or value.parts is None or value.lazy:
        return OPEN
    parts = [_exact(heap, part, depth + 1) for part in value.parts]
    if any(part is OPEN for part in parts):
        return OPEN
    return parts if value.sites else tuple(parts)


def _leaves(heap: Heap, value: Bound, depth: int) -> Iterator[Any]:
    value = heap.now(value)
    if isinstance(value, Items) and depth < 3:  # A list can hold itself.
        for part in value.parts or (value.item,):
            yield from _leaves(heap, part, depth + 1)
    elif isinstance(value, Atom) and value.options is not None:
        yield from (each.value if type(each.key) is tuple else OPEN for each in value.options)
    elif isinstance(value, Blob) and value.symbol:
        yield Symbol(value.symbol)
    else:
        yield 1 if isinstance(value, Atom) and value.numeric else OPEN


def validated(tool: Tool, given: Mapping[str, Argument]) -> dict[str, Any] | None:
    """The arguments that are sure to run as they are here, defaults included, if that is known."""
    unknown = [name for name, argument in given.items() if argument.value is OPEN]
    if unknown and tool.rewrites():
        return None
    values = {name: argument.value for name, argument in given.items()}
    values |= {name: _EXAMPLES.get(min(_types(tool, name)), "x") for name in unknown}
    try:
        args = tool.validate(values)
    except Exception:
        return None
    return {name: OPEN if name in unknown else value for name, value in args.items()}


def takes_text(tool: Tool, name: str) -> bool:
    return tool.rewrites() or not _types(tool, name) <= _NUMBERS


def _types(tool: Tool, name: str) -> set[str]:
    try:
        described = tool.schema()["properties"][name]
        kinds = [option["type"] for option in described.get("anyOf") or [described]]
    except Exception:  # It has no schema, or none that says.
        return {"string"}
    return {each for kind in kinds for each in ([kind] if isinstance(kind, str) else kind)}
