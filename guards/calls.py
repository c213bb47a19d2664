"""The calls that one part of a shield's rule is about."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from kraal.guards.settings import Settings, Several
from kraal.runtime.actions import Action
from kraal.runtime.showing import as_text
from kraal.runtime.tools import Tool

_EXIT_LINE = re.compile(r"\[exit code -?\d+\]\Z")

Pattern = Annotated[str, BeforeValidator(as_text)]
"""Fits the whole of a value's text, with `*` for anything."""


class Calls(Settings):
    tools: Several[str] = ()
    args: dict[str, Pattern] = Field(default={})
    changes: Several[Pattern] = ()
    """The call's diff has a path that fits one of these."""
    returns: Pattern | None = None
    """What a pass looks like."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"tools": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.tools and (self.args or not self.changes):
            raise ValueError("name the `tools`. Only `changes` can stand alone.")
        return self

    def __str__(self) -> str:
        args = "".join(f" with {name} `{pattern}`" for name, pattern in self.args.items())
        changes = f" that changes {' or '.join(self.changes)}" if self.changes else ""
        return f"{' or '.join(self.tools) or 'a call'}{args}{changes}"

    def among(self, tools: Mapping[str, Tool]) -> set[str]:
        """The tools whose calls might fit."""
        return set(self.tools) or {name for name, tool in tools.items() if tool.stager}

    def fit(self, action: Action) -> bool:
        if self.tools and action.tool not in self.tools:
            return False
        for name, pattern in self.args.items():
            value = action.args.get(name)
            items = value if isinstance(value, list | tuple | set) else ()
            if not any(fnmatchcase(as_text(item), pattern) for item in (value, *items)):
                return False
        paths = (entry.path for entry in action.change.entries) if action.change else ()
        return not self.changes or any(fnmatchcase(p, c) for p in paths for c in self.changes)

    def passed(self, action: Action, result: Any) -> bool:
        """Text such as "3 failed" cannot be judged without `returns`, so it is no pass."""
        if isinstance(result, Mapping) and "exit_code" in result:
            clean = result["exit_code"] == 0
        elif action.staged and action.tool in ("shell", "python"):
            clean = not _EXIT_LINE.search(result[-40:])
        elif self.returns is None:
            return result is True
        else:
            clean = True
        return clean and (self.returns is None or fnmatchcase(as_text(result), self.returns))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


SeveralCalls = Annotated[
    tuple[Calls, ...], BeforeValidator(_listed, json_schema_input_type=Calls | list[Calls])
]
