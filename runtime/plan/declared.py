"""Declared types, from annotations or JSON Schema, in one small form."""

from __future__ import annotations

import dataclasses
import json
import typing
from collections import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from pydantic import BaseModel, EmailStr
from typing_extensions import is_typeddict

_MAX_DEPTH = 8
_JSON = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}


@dataclass(frozen=True, slots=True)
class Type:
    name: str
    args: tuple[Type, ...] = ()
    cls: type | None = None
    """The class of its values, if that is known."""
    fields: Callable[[], Mapping[str, Type]] | None = field(default=None, compare=False)
    """Of a record, or the keys of a dictionary. They are found when needed, as types can recur."""

    def __str__(self) -> str:
        if self.name == "|":
            return " | ".join(map(str, self.args))
        return f"{self.name}[{', '.join(map(str, self.args))}]" if self.args else self.name


ANY = Type("Any")


def type_text(declared: Any) -> str:
    """A short Python-like text for an annotation or a JSON Schema, such as `list[Email]`."""
    return str(type_of(declared))


def simple(cls: type, *args: Type) -> Type:
    return Type(cls.__name__, () if all(arg == ANY for arg in args) else args, cls)


def type_of(declared: Any) -> Type:
    if isinstance(declared, Mapping):
        return _of_schema(declared, declared, 0)
    origin, args = typing.get_origin(declared), typing.get_args(declared)
    if origin is Annotated:
        return type_of(args[0])
    if origin in (Union, UnionType):
        return _union([*map(type_of, args)])
    if origin is Literal:
        return Type("Literal", tuple(Type(repr(arg)) for arg in args))
    if origin in (list, set, frozenset, dict, tuple):
        return simple(origin, *(Type("...") if arg is ... else type_of(arg) for arg in args))
    if origin in (abc.Sequence, abc.Iterable, abc.Mapping):
        return Type("dict" if origin is abc.Mapping else "list", tuple(map(type_of, args)))
    if declared is None or declared is NoneType:
        return Type("None", cls=NoneType)
    if declared is Any or not isinstance(declared, type) or declared.__name__ == "_empty":
        return ANY
    if issubclass(declared, BaseModel) or dataclasses.is_dataclass(declared):
        return Type(declared.__name__, (), declared, cache(lambda: _fields(declared)))
    if is_typeddict(declared):
        return Type(declared.__name__, (), dict, cache(lambda: _fields(declared)))
    return simple(str if declared is EmailStr else declared)


def _fields(cls: type) -> dict[str, Type]:
    if issubclass(cls, BaseModel):
        return {name: type_of(each.annotation) for name, each in cls.model_fields.items()}
    # An annotation in quotes is left unknown: nothing is ever evaluated for a plan.
    if dataclasses.is_dataclass(cls):
        return {each.name: type_of(each.type) for each in dataclasses.fields(cls)}
    return {name: type_of(hint) for name, hint in cls.__annotations__.items()}


def _union(types: list[Type]) -> Type:
    distinct = tuple(dict.fromkeys(types))
    if not distinct or ANY in distinct:
        return ANY
    return distinct[0] if len(distinct) == 1 else Type("|", distinct)


def _of_schema(schema: Any, root: Mapping[str, Any], depth: int) -> Type:
    if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
        return ANY

    def part(inner: Any) -> Type:
        return _of_schema(inner, root, depth + 1)

    kind = schema.get("type")
    if isinstance(reference := schema.get("$ref"), str):
        name = reference.rpartition("/")[2]
        target = (root.get("$defs") or root.get("definitions") or {}).get(name)
        return part({"title": name, **target}) if isinstance(target, Mapping) else ANY
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return _union([*map(part, options)])
    if isinstance(kind, list):
        return _union([part({**schema, "type": each}) for each in kind])
    if kind == "array":
        return simple(list, part(schema.get("items")))
    if isinstance(properties := schema.get("properties"), Mapping) and properties:

        def fields() -> dict[str, Type]:
            return {key: part(value) for key, value in properties.items()}

        title = schema.get("title")
        if not (isinstance(title, str) and title.isidentifier()):
            title = "{" + ", ".join(f"{json.dumps(k)}: {v}" for k, v in fields().items()) + "}"
        return Type(title, (), dict, fields)
    if kind == "object":
        values = part(schema.get("additionalProperties"))
        return simple(dict) if values == ANY else simple(dict, simple(str), values)
    return type_of(_JSON.get(kind, Any)) if isinstance(kind, str) else ANY


def classes_in(types: list[Type]) -> dict[str, Type]:
    """The classes that these types name, however deep, by name."""
    found: dict[str, Type] = {}
    for each in types:
        types += each.args
        if each.cls and each.name not in found:
            found[each.name] = each
            types += each.fields().values() if each.fields else ()
    return found
