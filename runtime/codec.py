"""Values as JSON text, for the ledger. Reading one back imports nothing and calls no constructor
of a record.

Values are packed a column at a time: a thousand emails become one list of subjects, one of dates
and so on, which leaves nearly all of the work to C. A column is `[kind, ...parts]`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import accumulate, chain, pairwise, repeat
from math import inf
from operator import attrgetter, length_hint, methodcaller
from pathlib import Path, PurePath
from types import NoneType, SimpleNamespace
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

import pydantic_core
from pydantic import BaseModel

Column = list[Any]

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_stored(data: Any) -> str:
    """As `to_json` and several times quicker, for text that is only ever parsed again."""
    try:
        return pydantic_core.to_json(data, ensure_ascii=True).decode()
    except ValueError:  # A lone surrogate, or deep nesting.
        return to_json(data)


_PRIMITIVES = frozenset({NoneType, bool, int, float, str})
_COLLECTIONS: dict[str, type] = {t.__name__: t for t in (list, tuple, set, frozenset)}
_iso, _zone = methodcaller("isoformat"), attrgetter("tzinfo")
_extra = attrgetter("__pydantic_extra__")
# By kind: the type, how to write one and how to read it. A datetime is a date, so it comes first.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime, _iso, datetime.fromisoformat),
    "date": (date, _iso, date.fromisoformat),
    "time": (time, _iso, time.fromisoformat),
    "timedelta": (
        timedelta,
        attrgetter("days", "seconds", "microseconds"),
        lambda t: timedelta(*t),
    ),
    "bytes": (bytes | bytearray, methodcaller("hex"), bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, str, complex),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
    "str": (str, str.__str__, str),
    "int": (int, int, int),
    "float": (float, float, float),
}

_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


class _Room:
    def __init__(self, limit: float) -> None:
        self.limit = self._left = limit

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ValueError(f"it is over {self.limit:,} bytes")


def pack(value: Any, limit: float = inf) -> Column:
    """A form of `value` that JSON can hold, and that shares nothing mutable with it.

    A small value can hold one part a billion times, as YAML's aliases do. So the bytes that it
    needs are counted on the way, and it fails at `limit`.
    """
    if type(value) in _PRIMITIVES:
        return ["=", [value]]
    if type(value) is dict and (flat := _flat_copy(value, limit)) is not None:
        return ["=", [flat]]
    return _pack([value], _Room(limit))


def _flat_copy(value: dict[Any, Any], limit: float) -> dict[str, Any] | None:
    """Nearly all arguments are JSON as they stand, and too small to gain from columns."""
    copy, size = {}, 0
    for key, item in value.items():
        if type(item) is list and _PRIMITIVES.issuperset(map(type, item)):
            item = item.copy()
            size += sum(map(length_hint, item))
        elif type(item) not in _PRIMITIVES:
            return None
        size += length_hint(item)
        if type(key) is not str or size > limit:
            return None
        copy[key] = item
    return copy


def unpack(column: Column) -> Any:
    """A record whose class is not loaded comes back as a `SimpleNamespace`."""
    return _unpack(column)[0]


def _pack(values: list[Any], room: _Room) -> Column:
    types = set(map(type, values))
    if types <= _PRIMITIVES:
        if str in types:
            room.take(sum(map(length_hint, values)))
        return ["=", values]
    if len(types) > 1:
        return _pack_mixed(values, room)
    (cls,) = types
    if cls is list:
        return _pack_collections("list", values, room)
    if cls is dict:
        return _pack_dicts(values, room)
    if issubclass(cls, Enum):
        return ["enum", _name(cls), _pack([v._value_ for v in values], room)]
    if issubclass(cls, BaseModel) or is_dataclass(cls) or hasattr(cls, "_asdict"):
        return ["record", _name(cls), _pack_dicts(fields_of_each(values), room)]
    if cls is datetime and any(map(isinstance, map(_zone, values), repeat(ZoneInfo))):
        zones = [getattr(v.tzinfo, "key", None) for v in values]
        return ["zoned", list(map(_iso, values)), zones]
    for kind, (base, write, _) in _SCALARS.items():
        if issubclass(cls, base):
            return [kind, list(map(write, values))]
    for kind, base in _COLLECTIONS.items():
        if issubclass(cls, base):
            return _pack_collections(kind, values, room)
    if issubclass(cls, Mapping):
        return _pack_dicts(list(map(dict, values)), room)
    if issubclass(cls, Iterator | Sequence | type({}.keys()) | type({}.values())):
        return _pack_collections("list", [listed(each, room.limit) for each in values], room)
    if all(public := list(map(fields_of, values))):
        return ["record", "", _pack_dicts(public, room)]
    return ["=", list(map(str, values))]


def _pack_mixed(values: list[Any], room: _Room) -> Column:
    numbers: dict[type, int] = {}
    order = [numbers.setdefault(type(v), len(numbers)) for v in values]
    groups: list[list[Any]] = [[] for _ in numbers]
    for number, value in zip(order, values, strict=True):
        groups[number].append(value)
    return ["mixed", order, [_pack(group, room) for group in groups]]


def _pack_collections(kind: str, values: list[Any], room: _Room) -> Column:
    lengths = list(map(len, values))
    room.take(2 * sum(lengths))
    if kind.endswith("set"):  # Equal sets must give equal text in every process.
        values = [sorted(v, key=repr) for v in values]
    return [kind, lengths, _pack(list(chain.from_iterable(values)), room)]


def _pack_dicts(values: list[dict[Any, Any]], room: _Room) -> Column:
    lengths = list(map(len, values))
    room.take(2 * sum(lengths))
    if len(values) > 1 and len(layouts := set(map(tuple, values))) == 1:
        (keys,) = layouts
        if set(map(type, keys)) == {str}:
            columns = zip(*map(dict.values, values), strict=True)
            return ["table", keys, [_pack(list(column), room) for column in columns]]
    items = list(chain.from_iterable(map(dict.values, values)))
    return ["dict", lengths, _pack(list(chain.from_iterable(values)), room), _pack(items, room)]


def listed(items: Iterable[Any], limit: float) -> list[Any]:
    """All of an iterator that may never end."""
    found, room = [], _Room(limit)
    for item in items:
        room.take(sys.getsizeof(item))
        found.append(item)
    return found


def _unpack(column: Column) -> list[Any]:
    match column:
        case ["=", values]:
            return values  # type: ignore[no-any-return]
        case ["mixed", order, groups]:
            members = [iter(_unpack(group)) for group in groups]
            return [next(members[number]) for number in order]
        case ["table", keys, columns]:
            rows = zip(*map(_unpack, columns), strict=True)
            return list(map(dict, map(zip, repeat(keys), rows)))
        case ["dict", lengths, keys, items]:
            pairs = list(zip(_unpack(keys), _unpack(items), strict=True))
            return list(map(dict, _split(pairs, lengths)))
        case ["record", name, dicts]:
            return _records(_find(name), _unpack(dicts))
        case ["enum", name, values]:
            cls, plain = _find(name), _unpack(values)
            if not (cls and issubclass(cls, Enum)):
                return plain
            return list(map(cache(cls) if values[0] == "=" else cls, plain))
        case ["zoned", times, zones]:
            dated = zip(map(datetime.fromisoformat, times), zones, strict=True)
            return [when.astimezone(ZoneInfo(zone)) if zone else when for when, zone in dated]
        case [kind, lengths, items]:
            parts = _split(_unpack(items), lengths)
            return parts if kind == "list" else list(map(_COLLECTIONS[kind], parts))
    return list(map(_SCALARS[column[0]][2], column[1]))


def _split(items: list[Any], lengths: list[int]) -> list[list[Any]]:
    if not items:
        return [[] for _ in lengths]
    return [items[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def fields_of(record: Any) -> dict[str, Any]:
    """The data of a dict or a record by name, and nothing for any other value."""
    if type(record) is dict:
        return record
    if BaseModel in type(record).__mro__:  # pydantic's `isinstance` hook is slow.
        extra = record.__pydantic_extra__
        return record.__dict__ | extra if extra else record.__dict__  # type: ignore[no-any-return]
    if isinstance(record, type):
        return {}
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record)}
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    return {k: v for k, v in getattr(record, "__dict__", {}).items() if not k.startswith("_")}


def fields_of_each(records: Sequence[Any]) -> list[dict[str, Any]]:
    classes = set(map(type, records))
    if classes == {dict}:
        return list(records)
    if all(BaseModel in cls.__mro__ for cls in classes) and not any(map(_extra, records)):
        return list(map(vars, records))
    return list(map(fields_of, records))


def _records(cls: type | None, rows: list[dict[str, Any]]) -> list[Any]:
    """Validators and `__post_init__` have had their say, and must not run a second time."""
    put = object.__setattr__
    if cls and issubclass(cls, BaseModel):
        if cls.__private_attributes__ or cls.model_config.get("extra") == "allow":
            return [cls.model_construct(**row) for row in rows]
        models = [object.__new__(cls) for _ in rows]
        for model, row in zip(models, rows, strict=True):
            put(model, "__dict__", row)
            put(model, "__pydantic_fields_set__", set(row))
            put(model, "__pydantic_extra__", None)
            put(model, "__pydantic_private__", None)
        return models
    if cls and is_dataclass(cls):
        records: list[Any] = [object.__new__(cls) for _ in rows]
        for record, row in zip(records, rows, strict=True):
            for name, value in row.items():
                put(record, name, value)
        return records
    return [SimpleNamespace(**row) for row in rows]


def _name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    _classes[name] = cls
    return name


def _find(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found = _classes.get(name) or getattr(sys.modules.get(module), "__dict__", {}).get(qualname)
    return found if isinstance(found, type) else None
