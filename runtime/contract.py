"""What a plan may take for granted about a tool's result, since the manifest names its fields.

The verifier relies on this and nothing else about a result, so a result that breaks it stops the
session.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from types import NoneType, SimpleNamespace
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from kraal.runtime.codec import fields_of
from kraal.runtime.manifest import GROUP, RESOLVER, ToolSpec
from kraal.runtime.plan.declared import ANY, Type, type_of
from kraal.runtime.plan.rules import NOT_TEXT
from kraal.runtime.tools import Tool

Kind = Literal["number", "list"]

_TYPES: dict[Kind, frozenset[type]] = {
    "number": frozenset(NOT_TEXT),
    "list": frozenset({list, tuple, NoneType}),
}


class Contract(NamedTuple):
    many: bool | None
    """A list or one record, if the tool declares which. It may always give `None`."""
    records: bool
    """False for a list of ids or names."""
    fields: frozenset[str]
    """A record has at least one of these."""
    readers: tuple[str, ...]
    """The entries of `output.readers` that are neither groups nor resolvers."""
    kinds: Mapping[str, Kind]
    """The trusted fields that are declared as numbers or dates, or as lists."""

    def breach(self, value: Any) -> str | None:
        """How a result contradicts it. The words come from the declarations alone."""
        if value is None:
            return None
        many = isinstance(value, list | tuple)
        if not self.records:
            return None if many else "it is not a list, as its type declares"
        records = value if many else [value]
        classes = set(map(type, records))
        if not all(map(_is_record, classes)) or self.many not in (None, many):
            wanted = "a list of records" if self.many else "one record"
            return None if self.many is None else f"it is not {wanted}, as its type declares"
        rows: Iterable[Mapping[str, Any]] = map(fields_of, records)
        if self.kinds:
            rows = list(rows)
        if self.fields and any(map(self.fields.isdisjoint, rows)):
            return f"a record has none of the fields {', '.join(sorted(self.fields))}"
        for name, kind in self.kinds.items():
            if not {type(row.get(name)) for row in rows} <= _TYPES[kind]:
                return f"the trusted field {name} is not of its declared type"
        return None


def contract_of(tool: Tool, spec: ToolSpec) -> Contract | None:
    output = spec.output
    entries = () if isinstance(output.readers, str) else output.readers
    readers = tuple(entry for entry in entries if not entry.startswith((GROUP, RESOLVER)))
    if not readers and not output.trusted_fields and output.trust != "selected":
        return None
    declared = _unless_none(type_of(tool.returns))
    many = declared.name in ("list", "tuple")
    if not readers and not output.trusted_fields:
        return Contract(True, False, frozenset(), (), {}) if many else None
    record = (*declared.args, ANY)[0] if many else declared
    if len({each for each in declared.args if each.name != "..."}) > 1 and many:
        record = ANY  # A tuple of several things.
    known = bool(record.fields) or record.cls is dict
    types = record.fields() if record.fields else {}
    kinds: dict[str, Kind] = {}
    for name in types.keys() & set(output.trusted_fields):
        cls = _unless_none(types[name]).cls
        if cls is list or (cls in NOT_TEXT and cls is not NoneType):
            kinds[name] = "list" if cls is list else "number"
    fields = {*output.trusted_fields, *(set(readers) - set(tool.parameters))}
    return Contract(many if known else None, True, frozenset(fields), readers, kinds)


def _unless_none(declared: Type) -> Type:
    others = [each for each in declared.args if each.cls is not NoneType]
    return others[0] if declared.name == "|" and len(others) == 1 else declared


def _is_record(cls: type) -> bool:
    return cls in (dict, SimpleNamespace) or BaseModel in cls.__mro__ or is_dataclass(cls)
