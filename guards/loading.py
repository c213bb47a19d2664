"""Builds what `guards.yaml` names. Each key is a kind, and its value is the settings for it."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kraal.guards import KINDS
from kraal.guards.settings import Nested, Settings
from kraal.runtime.errors import PolicyError
from kraal.runtime.oversight import Guard, Monitor, Selector
from kraal.runtime.yamlfile import Keys, YamlFile, suggest

Tools = Mapping[str, Sequence[str] | None]
"""The tools that may be named, each with its parameters if they are known."""

NO_GUARD = "has no `check`, `score` or `select` method, so it is no guard, monitor or selector."


def find(kind: str) -> Any:
    module, _, name = KINDS.get(kind, kind).partition(":")
    return getattr(import_module(module), name)


def is_guard(part: object) -> bool:
    return isinstance(part, Guard | Monitor | Selector) and not isinstance(part, type)


def within(part: object) -> Iterator[object]:
    """The part and all that is nested in it."""
    yield part
    if isinstance(part, Settings):
        for name in _nested_fields(type(part)):
            for inner in getattr(part, name):
                yield from within(inner)


def misnamed(part: object, tools: Tools) -> Iterator[tuple[str, str]]:
    """Each name that fits no tool or argument, and what to say of it. It would guard nothing."""
    for tool, arguments in part.mentions() if isinstance(part, Settings) else ():
        if tool not in tools:
            elsewhere = "If the agent has such a tool, declare it in tools.yaml."
            yield tool, f"there is no tool `{tool}`. {suggest(tool, tools)} {elsewhere}"
        elif (known := tools[tool]) is not None:
            for name in sorted(set(arguments) - set(known)):
                yield tool, f"{tool} has no argument `{name}`. {suggest(name, known)}"


class GuardsFile:
    def __init__(self, text: str, name: str, folders: Sequence[Path]) -> None:
        """`folders` are the policy's, where its own modules may lie."""
        self._file = file = YamlFile(text, name)
        self._folders = folders
        if not isinstance(file.data, dict | None):
            raise self._fault((), "the file must hold `kind: settings` lines, such as `budget:`.")
        self._made: list[tuple[Keys, Any, object]] = []
        self.kinds = [kind for kind in file.data or () if not kind.startswith("x-")]

    def build(self, kind: str) -> list[object]:
        parts = self._kind((kind,), self._file.data[kind])
        if not all(map(is_guard, parts)):
            raise self._fault((kind,), f"`{kind}` {NO_GUARD} A utility goes under `quantilizer`.")
        return parts

    def check_names(self, tools: Tools) -> None:
        problems = [
            self._file.problem(at + (_place(name, value) or ()), problem)
            for at, value, part in self._made
            for name, problem in misnamed(part, tools)
        ]
        if problems:
            raise PolicyError("\n".join(dict.fromkeys(problems)))

    def _kind(self, at: Keys, value: Any, kind: str | None = None) -> list[object]:
        kind = kind or str(at[-1])
        if kind not in KINDS and ":" not in kind:
            own = "Name your own as `module:Class`."
            raise self._fault(at, f"unknown kind `{kind}`. {suggest(kind, KINDS)} {own}")
        if value is False or value == "off":
            return []
        try:
            maker = find(kind)
        except Exception as error:
            where = "Put the module in the policy's folder, or install it."
            raise self._fault(at, f"cannot import `{kind}`: {error}. {where}") from error
        self._check_module(at, kind.rpartition(":")[0])
        if isinstance(value, list):
            return [self._make(maker, (*at, i), item) for i, item in enumerate(value)]
        return [self._make(maker, at, {} if value in (None, True, "on") else value)]

    def _check_module(self, at: Keys, module: str) -> None:
        """Another policy's module of the same name would quietly apply other rules."""
        meant = [path.resolve() for f in self._folders if (path := f / f"{module}.py").exists()]
        if meant and (found := Path(import_module(module).__file__ or "").resolve()) not in meant:
            raise self._fault(at, f"`{module}` is {found}, not {meant[0]}. Rename the latter.")

    def _make(self, maker: Any, at: Keys, value: Any) -> object:
        if not isinstance(value, dict):
            raise self._fault(at, "settings are `key: value` lines.")
        if not isinstance(maker, type):
            if value:
                raise self._fault(at, "only a class takes settings. Remove them.")
            part = maker
        elif issubclass(maker, BaseModel):
            names = [name for name in _nested_fields(maker) if name in value]
            nested = {name: self._nested((*at, name), value[name]) for name in names}
            part = self._file.validate(maker, at, value | nested)
        else:
            part = self._call(maker, at, value)
        self._made.append((at, value, part))
        return part

    def _nested(self, at: Keys, value: Any) -> list[object]:
        if isinstance(value, list):
            return [part for i, item in enumerate(value) for part in self._nested((*at, i), item)]
        if isinstance(value, dict):
            return [part for kind in value for part in self._kind((*at, kind), value[kind])]
        if isinstance(value, str):
            return self._kind(at, None, value)
        raise self._fault(at, "name a kind here, such as `judge: {model: NAME}`.")

    def _call(self, maker: type, at: Keys, value: dict[str, Any]) -> object:
        try:
            return maker(**value)
        except Exception as error:
            known = inspect.signature(maker).parameters
            if not any(p.kind is p.VAR_KEYWORD for p in known.values()):
                for key in value.keys() - known.keys():
                    said = f"unknown key `{key}`. {suggest(key, known)}"
                    raise self._fault((*at, key), said) from None
            raise self._fault(at, f"{maker.__name__} refused its settings: {error}") from error

    def _fault(self, at: Keys, message: str) -> PolicyError:
        return PolicyError(self._file.problem(at, message))


def _nested_fields(cls: type[BaseModel]) -> list[str]:
    return [name for name, field in cls.model_fields.items() if Nested in field.metadata]


def _place(name: str, value: Any) -> Keys | None:
    """Where a name stands within some settings, as a key or a value."""
    if not isinstance(value, dict | list):
        return () if value == name else None
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if key != "name" and (found := () if key == name else _place(name, inner)) is not None:
            return (key, *found)
    return None
