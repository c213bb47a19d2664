"""From what a caller gave to the arguments that will really run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from kraal.runtime.labels import TRUSTED, Labelled, join_all
from kraal.runtime.plan.host import CallError
from kraal.runtime.tools import Tool
from kraal.runtime.typed import is_typed

Given = Mapping[str, Labelled]


def by_name(tool: Tool, args: Sequence[Labelled], kwargs: Given) -> Given:
    if not args:
        return kwargs
    named = dict(zip(tool.parameters, args))  # noqa: B905 (the keyword is slow)
    if len(args) > len(tool.parameters):
        problem = f"takes {len(tool.parameters)} arguments, and got {len(args)}"
    elif not kwargs:
        return named
    elif twice := named.keys() & kwargs.keys():
        problem = f"got two values for {min(twice)}"
    else:
        return named | dict(kwargs)
    label = join_all(value.label for value in (*args, *kwargs.values()))
    raise CallError(TypeError(f"{tool.name}() {problem}."), label)


def validate(tool: Tool, given: Given) -> dict[str, Any]:
    """The tool's own validators may look at anything, so a refusal carries every label."""
    try:
        return tool.validate({name: argument.value for name, argument in given.items()})
    except ValidationError as error:
        problems = error.errors(include_url=False)
    except Exception as error:
        problems = [{"type": "", "loc": (), "msg": str(error), "input": None}]
    label = join_all(argument.label for argument in given.values())
    # A missing or mistyped literal is wrong whatever the hidden data are, and the planner can
    # repair it only if it is told.
    plain = [
        p
        for p in problems
        if p["loc"]
        and p["type"] not in ("value_error", "assertion_error")
        and given.get(str(p["loc"][0]), Labelled(None, TRUSTED)).label is TRUSTED
    ]
    if plain:
        problems, label = plain, TRUSTED
    lines = []
    for problem in problems[:5]:
        where, said = ".".join(map(str, problem["loc"])), problem["msg"]
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(where, tool.parameters, 1)
            said = "no such argument" + (f", did you mean {close[0]}?" if close else "")
        lines.append(f"{where}: {said}" if where else said)
    raise CallError(TypeError(f"Invalid arguments for {tool.name}: {'; '.join(lines)}"), label)


def typed(tool: Tool, given: Given, messages: Sequence[str]) -> frozenset[str]:
    """Passing an optional argument's default is the same as leaving it out."""
    names = {name for name, argument in given.items() if is_typed(argument.value, messages)}
    if rest := given.keys() - names:
        properties = tool.schema().get("properties", {})
        for name in rest:
            described, value = properties.get(name, {}), given[name].value
            if "default" in described and (value == described["default"]):
                names.add(name)
    return frozenset(names)
